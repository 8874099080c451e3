// RUN: ge-opt %s --convolve-early | FileCheck %s
// RUN: sed '/^\/\/ A pool/,$d' %s > %t.mlir && ge compare %t.mlir

!large = tensor<1x128x64x64xf32>
!y = tensor<1x16x64x64xf32>

// The upsampled part is convolved first, and the other part's convolution is added.
// CHECK-LABEL: func @main
// CHECK:         graph.conv %arg0, {{.*}} -> tensor<1x16x16x16xf32>
// CHECK:         graph.gather {{.*}} -> tensor<1x16x16x64xf32>
// CHECK:         %[[UP:.+]] = graph.gather {{.*}} -> tensor<1x16x64x64xf32>
// CHECK:         %[[REST:.+]] = graph.conv {{.*}} tensor<16x8x1x1xf32> ->
// CHECK:         graph.add %[[UP]], %[[REST]]
func.func @main(%x: tensor<1x1024x16x16xf32>, %skip: tensor<1x8x64x64xf32>) -> !y {
  %places = graph.iota axis 0 : tensor<64xi32>
  %four = graph.splat(4) : tensor<1xi32>
  %from = graph.div %places, %four : tensor<64xi32>, tensor<1xi32> -> tensor<64xi32>
  %columns = graph.gather %x, %from axis 3 : tensor<1x1024x16x16xf32>, tensor<64xi32> -> tensor<1x1024x16x64xf32>
  %up = graph.gather %columns, %from axis 2 : tensor<1x1024x16x64xf32>, tensor<64xi32> -> tensor<1x1024x64x64xf32>
  %both = graph.concat %skip, %up axis 1 : tensor<1x8x64x64xf32>, tensor<1x1024x64x64xf32> -> tensor<1x1032x64x64xf32>
  %w = graph.splat(0.01) : tensor<16x1032x1x1xf32>
  %y = graph.conv %both, %w strides [1, 1] dilations [1, 1] before [0, 0] after [0, 0]
      : tensor<1x1032x64x64xf32>, tensor<16x1032x1x1xf32> -> !y
  return %y : !y
}

// A pool goes after a convolution that leaves fewer channels. A max pool is not linear.
// CHECK-LABEL: func @pools
// CHECK:         %[[FEWER:.+]] = graph.conv %arg0
// CHECK:         graph.pool sum %[[FEWER]]
// CHECK-SAME:      tensor<1x16x64x64xf32>
// CHECK:         %[[MAX:.+]] = graph.pool max %arg0
// CHECK:         graph.conv %[[MAX]]
func.func @pools(%x: !large) -> (!y, !y) {
  %w = graph.splat(0.01) : tensor<16x128x1x1xf32>
  %sum = graph.pool sum %x size [3, 3] strides [1, 1] dilations [1, 1] before [1, 1] after [1, 1] : !large -> !large
  %a = graph.conv %sum, %w strides [1, 1] dilations [1, 1] before [0, 0] after [0, 0] : !large, tensor<16x128x1x1xf32> -> !y
  %max = graph.pool max %x size [3, 3] strides [1, 1] dilations [1, 1] before [1, 1] after [1, 1] : !large -> !large
  %b = graph.conv %max, %w strides [1, 1] dilations [1, 1] before [0, 0] after [0, 0] : !large, tensor<16x128x1x1xf32> -> !y
  return %a, %b : !y, !y
}
