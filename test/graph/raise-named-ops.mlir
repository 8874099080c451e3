// RUN: ge-opt %s --raise-named-ops | FileCheck %s

!t = tensor<4x4xf32>
!one = tensor<1x1xf32>
!row = tensor<1x4xf32>
!column = tensor<4x1xf32>

// CHECK-LABEL: func @layer_norm
// CHECK-NEXT:    %[[Y:.+]] = graph.layer_norm %arg0 [0] epsilon 2.5{{0*}}e-01
// CHECK-NEXT:    return %[[Y]]
func.func @layer_norm(%x: !t) -> !t {
  %epsilon = graph.splat(0.25) : !one
  %mean = graph.reduce mean %x [0] : !t -> !row
  %centred = graph.sub %x, %mean : !t, !row -> !t
  %squares = graph.mul %centred, %centred : !t, !t -> !t
  %variance = graph.reduce mean %squares [0] : !t -> !row
  %guarded = graph.add %variance, %epsilon : !row, !one -> !row
  %spread = graph.sqrt %guarded : !row -> !row
  %y = graph.div %centred, %spread : !t, !row -> !t
  return %y : !t
}

// The maximum is along another axis, so it is no part of the softmax.
// CHECK-LABEL: func @softmax
// CHECK:         %[[SHIFTED:.+]] = graph.sub
// CHECK-NEXT:    graph.softmax %[[SHIFTED]] [1]
func.func @softmax(%x: !t) -> !t {
  %largest = graph.reduce max %x [0] : !t -> !row
  %shifted = graph.sub %x, %largest : !t, !row -> !t
  %weights = graph.exp %shifted : !t -> !t
  %total = graph.reduce sum %weights [1] : !t -> !column
  %y = graph.div %weights, %total : !t, !column -> !t
  return %y : !t
}

// The second divides by 1.414, which is not the root of 2.
// CHECK-LABEL: func @gelu
// CHECK:         graph.gelu %arg0
// CHECK-NOT:     graph.gelu
// CHECK:         graph.erf
func.func @gelu(%x: !t) -> (!t, !t) {
  %root = graph.splat(1.4142135623730951) : !one
  %near = graph.splat(1.414) : !one
  %unit = graph.splat(1.0) : !one
  %half = graph.splat(0.5) : !one
  %halved = graph.mul %x, %half : !t, !one -> !t
  %0 = graph.div %x, %root : !t, !one -> !t
  %1 = graph.erf %0 : !t -> !t
  %2 = graph.add %1, %unit : !t, !one -> !t
  %exact = graph.mul %halved, %2 : !t, !t -> !t
  %3 = graph.div %x, %near : !t, !one -> !t
  %4 = graph.erf %3 : !t -> !t
  %5 = graph.add %4, %unit : !t, !one -> !t
  %other = graph.mul %halved, %5 : !t, !t -> !t
  return %exact, %other : !t, !t
}
