// RUN: ge-opt %s --convert-graph-to-linalg | %llvm/bin/mlir-opt --mlir-print-local-scope | FileCheck %s

// Unsigned levels become signless, and the extension remembers what they were.
// CHECK-LABEL: func @main(%arg0: tensor<2x3xi8> {ge.name = "x"}) -> tensor<2x2xi32>
// CHECK:         affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d1, d2)>
// CHECK-SAME:    ["parallel", "parallel", "reduction"]
// CHECK:         arith.extui
func.func @main(%x: tensor<2x3xui8> {ge.name = "x"}) -> tensor<2x2xi32> {
  %y = graph.matmul %x, %x transposed : tensor<2x3xui8>, tensor<2x3xui8> -> tensor<2x2xi32>
  return %y : tensor<2x2xi32>
}

// CHECK-LABEL: func @no_graph(%arg0: i32) -> i32
// CHECK-NEXT:    return %arg0
func.func @no_graph(%x: i32) -> i32 {
  return %x : i32
}

// CHECK-LABEL: func @products
// CHECK:         tensor.collapse_shape %arg0 {{\[}}[0, 1], [2]]
// CHECK:         linalg.matmul ins({{.*}} : tensor<6x4xf32>, tensor<4x4xf32>)
// CHECK:         linalg.batch_matmul indexing_maps = {{.*}} -> (d0, d2, d3)>
func.func @products(%x: tensor<2x3x4xf32>, %w: tensor<4x4xf32>) -> tensor<2x3x3xf32> {
  %q = graph.matmul %x, %w : tensor<2x3x4xf32>, tensor<4x4xf32> -> tensor<2x3x4xf32>
  %y = graph.matmul %q, %x transposed : tensor<2x3x4xf32>, tensor<2x3x4xf32> -> tensor<2x3x3xf32>
  return %y : tensor<2x3x3xf32>
}

!image = tensor<1x4x6x6xf32>

// CHECK-LABEL: func @windows
// CHECK:         tensor.pad %arg0 low[0, 0, 1, 1] high[0, 0, 1, 1]
// CHECK:         linalg.conv_2d_nchw_fchw
// CHECK:         linalg.depthwise_conv_2d_nchw_chw
// CHECK:         linalg.conv_2d_ngchw_gfchw
// CHECK:         linalg.pooling_nchw_max {{.*}} strides = dense<2>
// CHECK-NOT:     linalg.generic
// CHECK:         return
func.func @windows(%x: !image, %all: tensor<4x4x3x3xf32>, %own: tensor<4x1x1x1xf32>, %pairs: tensor<4x2x1x1xf32>) -> tensor<1x4x3x3xf32> {
  %a = graph.conv %x, %all strides [1, 1] dilations [1, 1] before [1, 1] after [1, 1] : !image, tensor<4x4x3x3xf32> -> !image
  %b = graph.conv %a, %own strides [1, 1] dilations [1, 1] before [0, 0] after [0, 0] group_width 1
      : !image, tensor<4x1x1x1xf32> -> !image
  %c = graph.conv %b, %pairs strides [1, 1] dilations [1, 1] before [0, 0] after [0, 0] group_width 2
      : !image, tensor<4x2x1x1xf32> -> !image
  %y = graph.pool max %c size [2, 2] strides [2, 2] dilations [1, 1] before [0, 0] after [0, 0] : !image -> tensor<1x4x3x3xf32>
  return %y : tensor<1x4x3x3xf32>
}
