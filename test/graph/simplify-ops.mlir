// RUN: ge-opt %s --simplify-ops | FileCheck %s

!t = tensor<4xf32>

// Composing in the wrong order would give [0, 2, 1].
// CHECK-LABEL: func @transposes
// CHECK-NEXT:    %[[Y:.+]] = graph.transpose %arg0 [2, 1, 0]
// CHECK-NEXT:    return %[[Y]]
func.func @transposes(%x: tensor<2x3x4xf32>) -> tensor<4x3x2xf32> {
  %a = graph.transpose %x [1, 2, 0] : tensor<2x3x4xf32> -> tensor<3x4x2xf32>
  %b = graph.transpose %a [1, 0, 2] : tensor<3x4x2xf32> -> tensor<4x3x2xf32>
  return %b : tensor<4x3x2xf32>
}

// CHECK-LABEL: func @spaced_gather
// CHECK-NEXT:    graph.slice %arg0 starts [3] steps [-2]
func.func @spaced_gather(%x: !t) -> tensor<2xf32> {
  %at = graph.constant dense<[-1, 1]> : tensor<2xi64>
  %y = graph.gather %x, %at axis 0 : !t, tensor<2xi64> -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// 41 * (1 / 41) would round down to 0.
// CHECK-LABEL: func @division
// CHECK:         graph.mul %arg0
// CHECK:         graph.div %arg1
func.func @division(%x: !t, %y: !t) -> (!t, !t) {
  %divisor = graph.splat(41.0) : tensor<1xf32>
  %smooth = graph.div %x, %divisor : !t, tensor<1xf32> -> !t
  %steps = graph.div %y, %divisor : !t, tensor<1xf32> -> !t
  %whole = graph.floor %steps : !t -> !t
  return %smooth, %whole : !t, !t
}

// Only a first cast that loses nothing goes.
// CHECK-LABEL: func @casts
// CHECK-NEXT:    graph.cast %arg0 : tensor<4xf32> -> tensor<4xi32>
// CHECK-NEXT:    %[[Y:.+]] = graph.cast
// CHECK-NEXT:    return %[[Y]], %arg0
func.func @casts(%x: !t) -> (!t, !t) {
  %whole = graph.cast %x : !t -> tensor<4xi32>
  %a = graph.cast %whole : tensor<4xi32> -> !t
  %wide = graph.cast %x : !t -> tensor<4xf64>
  %b = graph.cast %wide : tensor<4xf64> -> !t
  return %a, %b : !t, !t
}

// Zeros take part in a maximum, so that padding stays.
// CHECK-LABEL: func @paddings
// CHECK-NEXT:    %[[PADDED:.+]] = graph.pad
// CHECK-NEXT:    graph.pool sum %arg0 {{.*}} before [1] after [1]
// CHECK-NEXT:    graph.pool max %[[PADDED]] {{.*}} before [0] after [0]
!map = tensor<1x1x4xf32>
!padded = tensor<1x1x6xf32>
func.func @paddings(%x: !map) -> (!map, !map) {
  %p = graph.pad %x before [0, 0, 1] after [0, 0, 1] with(0.0) : !map -> !padded
  %a = graph.pool sum %p size [3] strides [1] dilations [1] before [0] after [0] : !padded -> !map
  %b = graph.pool max %p size [3] strides [1] dilations [1] before [0] after [0] : !padded -> !map
  return %a, %b : !map, !map
}

// At a dilation of 4, only the middle tap reaches these 4 values. At 3, all do.
// CHECK-LABEL: func @idle_taps
// CHECK:         graph.splat(2.0{{.*}}) : tensor<1x1x1xf32>
// CHECK:         graph.conv {{.*}} dilations [4] before [0] after [0]
// CHECK-NEXT:    graph.conv {{.*}} dilations [3] before [3] after [3]
func.func @idle_taps(%x: !map) -> (!map, !map) {
  %w = graph.constant dense<[[[1.0, 2.0, 3.0]]]> : tensor<1x1x3xf32>
  %a = graph.conv %x, %w strides [1] dilations [4] before [4] after [4] : !map, tensor<1x1x3xf32> -> !map
  %b = graph.conv %x, %w strides [1] dilations [3] before [3] after [3] : !map, tensor<1x1x3xf32> -> !map
  return %a, %b : !map, !map
}

// CHECK-LABEL: func @flattened_gemm
// CHECK-NEXT:    %[[Y:.+]] = graph.matmul %arg0, %arg1 transposed
// CHECK-NEXT:    return %[[Y]]
func.func @flattened_gemm(%x: tensor<2x3x4xf32>, %w: tensor<5x4xf32>) -> tensor<2x3x5xf32> {
  %rows = graph.reshape %x : tensor<2x3x4xf32> -> tensor<6x4xf32>
  %t = graph.transpose %w [1, 0] : tensor<5x4xf32> -> tensor<4x5xf32>
  %p = graph.matmul %rows, %t : tensor<6x4xf32>, tensor<4x5xf32> -> tensor<6x5xf32>
  %y = graph.reshape %p : tensor<6x5xf32> -> tensor<2x3x5xf32>
  return %y : tensor<2x3x5xf32>
}

// CHECK-LABEL: func @count_in_i32
// CHECK:         graph.cast {{.*}} -> tensor<1x50xi32>
// CHECK-NEXT:    graph.reduce {{.*}} -> tensor<1x1xi32>
// CHECK-NOT:     xi64
// CHECK:         return
func.func @count_in_i32(%mask: tensor<1x50xi64>) -> tensor<1x1xi32> {
  %one = graph.splat(1) : tensor<1x1xi64>
  %sum = graph.reduce sum %mask [1] : tensor<1x50xi64> -> tensor<1x1xi64>
  %last = graph.sub %sum, %one : tensor<1x1xi64>, tensor<1x1xi64> -> tensor<1x1xi64>
  %y = graph.cast %last : tensor<1x1xi64> -> tensor<1x1xi32>
  return %y : tensor<1x1xi32>
}

// The largest of wrapped numbers is not the wrapped largest.
// CHECK-LABEL: func @largest_stays_i64
// CHECK:         graph.reduce {{.*}} -> tensor<1x1xi64>
func.func @largest_stays_i64(%x: tensor<1x50xi64>) -> tensor<1x1xi32> {
  %most = graph.reduce max %x [1] : tensor<1x50xi64> -> tensor<1x1xi64>
  %y = graph.cast %most : tensor<1x1xi64> -> tensor<1x1xi32>
  return %y : tensor<1x1xi32>
}

// Two sums merge, the reduced axes are kept, and the division makes a mean. The second divisor is no count.
// CHECK-LABEL: func @mean_by_axis
// CHECK:         %[[MEAN:.+]] = graph.reduce mean %arg0 [1, 2]
// CHECK:         graph.reduce sum %arg0 [2]
// CHECK:         return %[[MEAN]]
func.func @mean_by_axis(%x: tensor<2x3x5xf64>) -> (tensor<2x1x1xf64>, tensor<2x3x1xf64>) {
  %count = graph.splat(15.0) : tensor<1xf64>
  %rows = graph.reduce sum %x [2] : tensor<2x3x5xf64> -> tensor<2x3x1xf64>
  %all = graph.reduce sum %rows [1] : tensor<2x3x1xf64> -> tensor<2x1x1xf64>
  %dropped = graph.reshape %all : tensor<2x1x1xf64> -> tensor<2xf64>
  %mean = graph.div %dropped, %count : tensor<2xf64>, tensor<1xf64> -> tensor<2xf64>
  %y = graph.reshape %mean : tensor<2xf64> -> tensor<2x1x1xf64>
  %three = graph.splat(3.0) : tensor<1x1x1xf64>
  %again = graph.reduce sum %x [2] : tensor<2x3x5xf64> -> tensor<2x3x1xf64>
  %z = graph.div %again, %three : tensor<2x3x1xf64>, tensor<1x1x1xf64> -> tensor<2x3x1xf64>
  return %y, %z : tensor<2x1x1xf64>, tensor<2x3x1xf64>
}

// 0.1 rounds up in f32, so that value itself is greater. No f32 equals 0.1.
// CHECK-LABEL: func @compare_in_f32
// CHECK:         graph.compare ge %arg0, {{.*}} : tensor<4xf32>
// CHECK:         graph.compare eq {{.*}} : tensor<4xf64>
func.func @compare_in_f32(%x: !t) -> (tensor<4xi1>, tensor<4xi1>) {
  %bound = graph.splat(0.1) : tensor<1xf64>
  %wide = graph.cast %x : !t -> tensor<4xf64>
  %above = graph.compare gt %wide, %bound : tensor<4xf64>, tensor<1xf64> -> tensor<4xi1>
  %equal = graph.compare eq %wide, %bound : tensor<4xf64>, tensor<1xf64> -> tensor<4xi1>
  return %above, %equal : tensor<4xi1>, tensor<4xi1>
}
