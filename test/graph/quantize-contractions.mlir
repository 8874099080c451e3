// RUN: ge-opt %s --quantize-contractions | FileCheck %s

!x = tensor<1x1x4xf32>
!q = tensor<1x1x4xui8>
!s = tensor<1x1x1xf32>

// u8 with zero point 100 is i8 with zero point -28. The padding holds it, and the weights sum to 6.
// CHECK-LABEL: func @conv
// CHECK:         %[[X:.+]] = graph.quantize {{.*}} -> tensor<1x1x4xi8>
// CHECK:         %[[SUMS:.+]] = graph.conv %[[X]], {{.*}} with(-28 : i64) {{.*}} -> tensor<1x1x4xi32>
// CHECK:         %[[OFFSET:.+]] = graph.splat(168 : i64)
// CHECK:         graph.add %[[SUMS]], %[[OFFSET]]
func.func @conv(%x: !x) -> !x {
  %scale = graph.splat(0.5) : !s
  %zero = graph.splat(100) : tensor<1x1x1xui8>
  %none = graph.splat(0) : tensor<1x1x1xi8>
  %levels = graph.constant dense<[[[1, 2, 3]]]> : tensor<1x1x3xi8>
  %q = graph.quantize %x, %scale, %zero : !x, !s, tensor<1x1x1xui8> -> !q
  %real = graph.dequantize %q, %scale, %zero : !q, !s, tensor<1x1x1xui8> -> !x
  %w = graph.dequantize %levels, %scale, %none : tensor<1x1x3xi8>, !s, tensor<1x1x1xi8> -> tensor<1x1x3xf32>
  %y = graph.conv %real, %w strides [1] dilations [1] before [1] after [1] : !x, tensor<1x1x3xf32> -> !x
  return %y : !x
}

// This scale varies along the summed axis, so the product stays in floats.
// CHECK-LABEL: func @scale_inside_the_sum
// CHECK:         graph.matmul {{.*}} -> tensor<1x1x1xf32>
func.func @scale_inside_the_sum(%q: !q, %scales: !x, %zero: tensor<1x1x1xui8>) -> !s {
  %real = graph.dequantize %q, %scales, %zero : !q, !x, tensor<1x1x1xui8> -> !x
  %y = graph.matmul %real, %real transposed : !x, !x -> !s
  return %y : !s
}
