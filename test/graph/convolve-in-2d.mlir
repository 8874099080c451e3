// RUN: ge-opt %s --convolve-in-2d | FileCheck %s

// The ReLU stays next to the convolution.
// CHECK-LABEL: func @line
// CHECK:         graph.conv {{.*}} strides [1, 2] dilations [1, 1] before [0, 1] after [0, 0]
// CHECK-NEXT:    graph.relu %{{.+}} : tensor<1x5x1x4xf32>
// CHECK-NEXT:    graph.reshape
func.func @line(%x: tensor<1x2x8xf32>, %w: tensor<5x2x3xf32>) -> tensor<1x5x4xf32> {
  %y = graph.conv %x, %w strides [2] dilations [1] before [1] after [0]
      : tensor<1x2x8xf32>, tensor<5x2x3xf32> -> tensor<1x5x4xf32>
  %z = graph.relu %y : tensor<1x5x4xf32> -> tensor<1x5x4xf32>
  return %z : tensor<1x5x4xf32>
}

// Four output depths become images, and three planes of two channels become six channels.
// CHECK-LABEL: func @volume
// CHECK:         graph.conv {{.*}} : tensor<4x6x7x7xf32>, tensor<5x6x1x1xf32> -> tensor<4x5x7x7xf32>
func.func @volume(%x: tensor<1x2x6x7x7xf32>, %w: tensor<5x2x3x1x1xf32>) -> tensor<1x5x4x7x7xf32> {
  %y = graph.conv %x, %w strides [1, 1, 1] dilations [1, 1, 1] before [0, 0, 0] after [0, 0, 0]
      : tensor<1x2x6x7x7xf32>, tensor<5x2x3x1x1xf32> -> tensor<1x5x4x7x7xf32>
  return %y : tensor<1x5x4x7x7xf32>
}

// CHECK-LABEL: func @plane
// CHECK-NEXT:    graph.conv %arg0, %arg0
// CHECK-NEXT:    return
func.func @plane(%x: tensor<1x1x3x3xf32>) -> tensor<1x1x1x1xf32> {
  %y = graph.conv %x, %x strides [1, 1] dilations [1, 1] before [0, 0] after [0, 0]
      : tensor<1x1x3x3xf32>, tensor<1x1x3x3xf32> -> tensor<1x1x1x1xf32>
  return %y : tensor<1x1x1x1xf32>
}
