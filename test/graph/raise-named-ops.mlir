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

!wide = tensor<4x4xf64>
!wide_column = tensor<4x1xf64>

// CHECK-LABEL: func @variance_in_f64
// CHECK-NEXT:    %[[Y:.+]] = graph.layer_norm %arg0 [1] epsilon 0.0
// CHECK-NEXT:    return %[[Y]]
func.func @variance_in_f64(%x: !t) -> !t {
  %wide = graph.cast %x : !t -> !wide
  %wide_mean = graph.reduce mean %wide [1] : !wide -> !wide_column
  %deviations = graph.sub %wide, %wide_mean : !wide, !wide_column -> !wide
  %squares = graph.mul %deviations, %deviations : !wide, !wide -> !wide
  %wide_variance = graph.reduce mean %squares [1] : !wide -> !wide_column
  %variance = graph.cast %wide_variance : !wide_column -> !column
  %factor = graph.rsqrt %variance : !column -> !column
  %mean = graph.reduce mean %x [1] : !t -> !column
  %centred = graph.sub %x, %mean : !t, !column -> !t
  %y = graph.mul %centred, %factor : !t, !column -> !t
  return %y : !t
}

// CHECK-LABEL: func @moments_and_an_early_gain
// CHECK-NEXT:    %[[NORM:.+]] = graph.layer_norm %arg0 [1]
// CHECK-NEXT:    graph.mul %[[NORM]], %arg1
func.func @moments_and_an_early_gain(%x: !t, %gain: !row) -> !t {
  %mean = graph.reduce mean %x [1] : !t -> !column
  %squares = graph.mul %x, %x : !t, !t -> !t
  %power = graph.reduce mean %squares [1] : !t -> !column
  %offset = graph.mul %mean, %mean : !column, !column -> !column
  %variance = graph.sub %power, %offset : !column, !column -> !column
  %root = graph.rsqrt %variance : !column -> !column
  %factor = graph.mul %root, %gain : !column, !row -> !t
  %centred = graph.sub %x, %mean : !t, !column -> !t
  %y = graph.mul %centred, %factor : !t, !t -> !t
  return %y : !t
}

// CHECK-LABEL: func @sigmoid
// CHECK-NEXT:    graph.sigmoid %arg0
func.func @sigmoid(%x: !t) -> !t {
  %one = graph.splat(1.0) : !one
  %negative = graph.neg %x : !t -> !t
  %odds = graph.exp %negative : !t -> !t
  %sum = graph.add %odds, %one : !t, !one -> !t
  %y = graph.reciprocal %sum : !t -> !t
  return %y : !t
}

// The mask may hide a whole row, so the guard stays, as the test that attention knows.
// CHECK-LABEL: func @guarded_softmax
// CHECK:         %[[WEIGHTS:.+]] = graph.softmax
// CHECK-NEXT:    %[[IS_NAN:.+]] = graph.compare ne %[[WEIGHTS]], %[[WEIGHTS]]
// CHECK-NEXT:    graph.select %[[IS_NAN]], %{{.+}}, %[[WEIGHTS]]
func.func @guarded_softmax(%x: !t, %mask: !t) -> !t {
  %zero = graph.splat(0.0) : !one
  %hidden = graph.splat(0xFFF0000000000000 : f64) : !one
  %scores = graph.matmul %x, %x : !t, !t -> !t
  %logits = graph.add %scores, %mask : !t, !t -> !t
  %weights = graph.softmax %logits [1] : !t -> !t
  %is_hidden = graph.compare eq %logits, %hidden : !t, !one -> tensor<4x4xi1>
  %is_empty = graph.reduce min %is_hidden [1] : tensor<4x4xi1> -> tensor<4x1xi1>
  %y = graph.select %is_empty, %zero, %weights : tensor<4x1xi1>, !one, !t -> !t
  return %y : !t
}
