// RUN: ge-opt %s --shape-for-cube | FileCheck %s

// Sixteen groups of one channel fill a block of f16. The third merged group has only eight.
// CHECK-LABEL: func @depthwise
// CHECK:       graph.select
// CHECK:       graph.conv {{.+}} group_width 16 : tensor<1x40x8x8xf16>, tensor<40x16x3x3xf16>
func.func @depthwise(%x: tensor<1x40x8x8xf16>, %w: tensor<40x1x3x3xf16>) -> tensor<1x40x6x6xf16> {
  %y = graph.conv %x, %w strides [1, 1] dilations [1, 1] before [0, 0] after [0, 0] group_width 1
      : tensor<1x40x8x8xf16>, tensor<40x1x3x3xf16> -> tensor<1x40x6x6xf16>
  return %y : tensor<1x40x6x6xf16>
}

// Too few channels for two merged groups leave one dense convolution.
// CHECK-LABEL: func @few_groups
// CHECK:       graph.conv {{.+}} after [0, 0] : tensor<1x6x8x8xf16>, tensor<6x6x3x3xf16>
func.func @few_groups(%x: tensor<1x6x8x8xf16>, %w: tensor<6x2x3x3xf16>) -> tensor<1x6x6x6xf16> {
  %y = graph.conv %x, %w strides [1, 1] dilations [1, 1] before [0, 0] after [0, 0] group_width 2
      : tensor<1x6x8x8xf16>, tensor<6x2x3x3xf16> -> tensor<1x6x6x6xf16>
  return %y : tensor<1x6x6x6xf16>
}

// Three channels are padded to four, and 2 x 2 pixels make that sixteen. A padding of 3 becomes two
// whole steps, so the window grows to 8 before it is halved: 16 blocks for each output, not 49.
// CHECK-LABEL: func @stem
// CHECK:       graph.conv {{.+}} strides [1, 1] dilations [1, 1] before [2, 2] after [1, 1]
// CHECK-SAME:  tensor<1x16x16x16xf16>, tensor<8x16x4x4xf16> -> tensor<1x8x16x16xf16>
func.func @stem(%x: tensor<1x3x32x32xf16>, %w: tensor<8x3x7x7xf16>) -> tensor<1x8x16x16xf16> {
  %y = graph.conv %x, %w strides [2, 2] dilations [1, 1] before [3, 3] after [3, 3]
      : tensor<1x3x32x32xf16>, tensor<8x3x7x7xf16> -> tensor<1x8x16x16xf16>
  return %y : tensor<1x8x16x16xf16>
}

// CHECK-LABEL: func @full_blocks
// CHECK-NEXT:  graph.conv %arg0, %arg1 strides [2, 2]
func.func @full_blocks(%x: tensor<1x16x9x9xf16>, %w: tensor<8x16x3x3xf16>) -> tensor<1x8x4x4xf16> {
  %y = graph.conv %x, %w strides [2, 2] dilations [1, 1] before [0, 0] after [0, 0]
      : tensor<1x16x9x9xf16>, tensor<8x16x3x3xf16> -> tensor<1x8x4x4xf16>
  return %y : tensor<1x8x4x4xf16>
}

// The product of these strides does not fit 64 bits.
// CHECK-LABEL: func @huge_strides
// CHECK-NEXT:  graph.conv %arg0, %arg1 strides [4294967296, 4294967296]
func.func @huge_strides(%x: tensor<1x3x9x9xf16>, %w: tensor<8x3x3x3xf16>) -> tensor<1x8x1x1xf16> {
  %y = graph.conv %x, %w strides [4294967296, 4294967296] dilations [1, 1] before [0, 0] after [0, 0]
      : tensor<1x3x9x9xf16>, tensor<8x3x3x3xf16> -> tensor<1x8x1x1xf16>
  return %y : tensor<1x8x1x1xf16>
}
