// RUN: ge-opt %s --mix-precision=precision=fp16 | FileCheck %s
// RUN: ge-opt %s --mix-precision=precision=origin | FileCheck %s --check-prefix=ORIGIN
// RUN: ge-opt %s --mix-precision="precision=fp16 keep-dtype=%S/Inputs/keep-dtype.cfg" | FileCheck %s --check-prefix=KEEP
// RUN: ge-opt %s --mix-precision="precision=fp16 mixlist=%S/Inputs/mixlist.json" | FileCheck %s --check-prefix=LIST

// ORIGIN-NOT: f16

!t = tensor<2x2xf32>
!one = tensor<1x1xf32>

// CHECK-LABEL: func @layers
// CHECK:         graph.matmul {{.*}} : tensor<2x2xf16>, tensor<2x2xf16> -> tensor<2x2xf16>
// CHECK-NEXT:    graph.relu {{.*}} -> tensor<2x2xf16>
// CHECK-NEXT:    graph.matmul {{.*}} : tensor<2x2xf16>, tensor<2x2xf16> -> tensor<2x2xf32>
// KEEP-LABEL:  func @layers
// KEEP:          graph.matmul %arg0, %arg0
// KEEP-NEXT:     graph.relu {{.*}} -> tensor<2x2xf32>
// LIST-LABEL:  func @layers
// LIST:          graph.relu {{.*}} -> tensor<2x2xf32>
func.func @layers(%x: !t) -> !t {
  %a = graph.matmul %x, %x : !t, !t -> !t loc("first"("MatMul"))
  %b = graph.relu %a : !t -> !t loc("act"("Relu"))
  %c = graph.matmul %b, %x : !t, !t -> !t loc("second"("MatMul"))
  return %c : !t
}

// The squares could overflow and the epsilon would become 0, so all stays wide up to the tanh.
// CHECK-LABEL: func @sensitive
// CHECK:         graph.mul {{.*}} -> tensor<2x2xf32>
// CHECK-NEXT:    graph.add {{.*}} -> tensor<2x2xf32>
// CHECK-NEXT:    graph.tanh {{.*}} -> tensor<2x2xf32>
// CHECK:         graph.max {{.*}} -> tensor<2x2xf16>
func.func @sensitive(%x: !t) -> !t {
  %epsilon = graph.splat(1.0e-12) : !one
  %a = graph.matmul %x, %x : !t, !t -> !t
  %squares = graph.mul %a, %a : !t, !t -> !t
  %guarded = graph.add %squares, %epsilon : !t, !one -> !t
  %bounded = graph.tanh %guarded : !t -> !t
  %y = graph.max %bounded, %a : !t, !t -> !t
  return %y : !t
}

// As infinity, this constant would turn each 0 into NaN.
// CHECK-LABEL: func @mask
// CHECK:         graph.mul {{.*}} -> tensor<2x2xf32>
func.func @mask(%x: !t) -> !t {
  %penalty = graph.splat(-1.0e12) : !one
  %a = graph.matmul %x, %x : !t, !t -> !t
  %masked = graph.mul %a, %penalty : !t, !one -> !t
  %y = graph.sigmoid %masked : !t -> !t
  return %y : !t
}

// The product that gives the angles is wide. What lies behind its ReLU, or after the sine, is not.
// CHECK-LABEL: func @angles
// CHECK:         graph.matmul {{.*}} : tensor<2x2xf16>, tensor<2x2xf16>
// CHECK:         graph.relu {{.*}} -> tensor<2x2xf16>
// CHECK:         graph.matmul {{.*}} : tensor<2x2xf32>, tensor<2x2xf32>
// CHECK-NEXT:    graph.transpose {{.*}} -> tensor<2x2xf32>
// CHECK-NEXT:    graph.sin {{.*}} -> tensor<2x2xf32>
// CHECK:         graph.matmul {{.*}} : tensor<2x2xf16>, tensor<2x2xf16>
func.func @angles(%x: !t) -> !t {
  %a = graph.matmul %x, %x : !t, !t -> !t
  %features = graph.relu %a : !t -> !t
  %angles = graph.matmul %features, %x : !t, !t -> !t
  %turned = graph.transpose %angles [1, 0] : !t -> !t
  %waves = graph.sin %turned : !t -> !t
  %y = graph.matmul %waves, %x : !t, !t -> !t
  return %y : !t
}

// An index is wide even where a branch hands it on. The bytes of a picture need not be.
// CHECK-LABEL: func @indices
// CHECK:         graph.matmul {{.*}} : tensor<2x2xf16>, tensor<2x2xf16>
// CHECK:         graph.if
// CHECK-NEXT:      graph.matmul {{.*}} : tensor<2x2xf32>, tensor<2x2xf32>
func.func @indices(%x: !t, %flag: tensor<i1>) -> (tensor<2x2xui8>, tensor<2x2xi64>) {
  %light = graph.matmul %x, %x : !t, !t -> !t
  %pixels = graph.cast %light : !t -> tensor<2x2xui8>
  %places = graph.if %flag : tensor<i1> -> (!t) {
    %moved = graph.matmul %x, %x : !t, !t -> !t
    graph.yield %moved : !t
  } else {
    graph.yield %x : !t
  }
  %indices = graph.cast %places : !t -> tensor<2x2xi64>
  return %pixels, %indices : tensor<2x2xui8>, tensor<2x2xi64>
}

// A loop's table is not converted in each round.
// CHECK-LABEL: func @collect
// CHECK:         graph.matmul {{.*}} : tensor<1x2xf16>, tensor<2x2xf16>
// CHECK:         graph.scatter {{.*}} : tensor<2x2xf32>, tensor<1xi64>, tensor<1x2xf32>
func.func @collect(%go: tensor<i1>, %x: !t, %v: tensor<1x2xf32>, %at: tensor<1xi64>) -> !t {
  %r:2 = graph.while %go, %x : (tensor<i1>, !t) -> (tensor<i1>, !t) {
  ^round(%going: tensor<i1>, %rows: !t):
    %row = graph.matmul %v, %x : tensor<1x2xf32>, !t -> tensor<1x2xf32>
    %more = graph.scatter %rows, %at, %row : !t, tensor<1xi64>, tensor<1x2xf32> -> !t
    %stop = graph.splat(0) : tensor<i1>
    graph.yield %stop, %more : tensor<i1>, !t
  }
  return %r#1 : !t
}
