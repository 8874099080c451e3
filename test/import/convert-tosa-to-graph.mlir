// RUN: ge-opt %s --split-input-file --convert-tosa-to-graph --simplify-graph --mlir-print-local-scope | FileCheck %s

!x = tensor<1x8x8x3xi8>
!sums = tensor<1x8x8x2xi32>
!y = tensor<1x8x8x2xi8>

// The product is one of i8, its zero point is the padding, and the rescaling needs no i64.
// CHECK-LABEL: func @int8
// CHECK:         graph.conv {{.*}} before [1, 1] after [1, 1] with(-3 : i64) {{.*}} -> tensor<1x2x8x8xi32> {{.*}}"tosa.conv2d"
// CHECK-NOT:     xi64>
// CHECK:         return
func.func @int8(%x: !x, %w: tensor<2x3x3x3xi8>, %bias: tensor<2xi32>) -> !y {
  %zero_point = "tosa.const"() <{values = dense<-3> : tensor<1xi8>}> : () -> tensor<1xi8>
  %zero = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %wide_zero = "tosa.const"() <{values = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
  %multipliers = "tosa.const"() <{values = dense<[1073741824, 1518500250]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %shifts = "tosa.const"() <{values = dense<[38, 40]> : tensor<2xi8>}> : () -> tensor<2xi8>
  %sums = tosa.conv2d %x, %w, %bias, %zero_point, %zero
      {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>}
      : (!x, tensor<2x3x3x3xi8>, tensor<2xi32>, tensor<1xi8>, tensor<1xi8>) -> !sums
  %y = tosa.rescale %sums, %multipliers, %shifts, %wide_zero, %zero_point
      {scale32 = true, rounding_mode = DOUBLE_ROUND, per_channel = true, input_unsigned = false, output_unsigned = false}
      : (!sums, tensor<2xi32>, tensor<2xi8>, tensor<1xi32>, tensor<1xi8>) -> !y
  return %y : !y
}

// -----

!t = tensor<?x4xf32>
!column = tensor<?x1xf32>

// Upstream broadcasts an open size in a branch, and none is left.
// CHECK-LABEL: func @softmax
// CHECK-NEXT:    %[[Y:.+]] = graph.softmax %arg0 [1]
// CHECK-NEXT:    return %[[Y]]
func.func @softmax(%x: !t) -> !t {
  %shift = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %largest = tosa.reduce_max %x {axis = 1 : i32} : (!t) -> !column
  %shifted = tosa.sub %x, %largest : (!t, !column) -> !t
  %weights = tosa.exp %shifted : (!t) -> !t
  %total = tosa.reduce_sum %weights {axis = 1 : i32} : (!t) -> !column
  %share = tosa.reciprocal %total : (!column) -> !column
  %y = tosa.mul %weights, %share, %shift : (!t, !column, tensor<1xi8>) -> !t
  return %y : !t
}

// -----

// Upstream would need rank 10.
// CHECK-LABEL: func @tile
// CHECK-NEXT:    graph.broadcast %arg0 {{.*}} -> tensor<2x3x4x2x2xf32> {{.*}}"tosa.tile"
func.func @tile(%x: tensor<2x1x4x2x2xf32>) -> tensor<2x3x4x2x2xf32> {
  %multiples = tosa.const_shape {values = dense<[1, 3, 1, 1, 1]> : tensor<5xindex>} : () -> !tosa.shape<5>
  %y = tosa.tile %x, %multiples : (tensor<2x1x4x2x2xf32>, !tosa.shape<5>) -> tensor<2x3x4x2x2xf32>
  return %y : tensor<2x3x4x2x2xf32>
}

// -----

// CHECK-LABEL: func @without_tosa
// CHECK-NEXT:    arith.negf
func.func @without_tosa(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.negf %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
