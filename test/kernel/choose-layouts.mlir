// RUN: ge-opt %s --choose-layouts --choose-layouts | FileCheck %s

!map = tensor<1x16x4x4xf16>
!weights = tensor<16x16x1x1xf16>

// Only the model's input is converted, and once for both of its users. The last op writes the
// model's layout itself.
// CHECK-LABEL: func @kept_between_layers
// CHECK:       %[[X:.+]] = graph.relayout %arg0 : tensor<1x16x4x4xf16> -> tensor<{{.+}}NC1HWC0
// CHECK:       %[[W:.+]] = graph.constant {{.+}}FRACTAL_Z
// CHECK-NOT:   graph.relayout
// CHECK:       %[[A:.+]] = graph.conv %[[X]], %[[W]] {{.+}} -> tensor<{{.+}}NC1HWC0
// CHECK-NEXT:  %[[B:.+]] = graph.relu %[[A]] {{.+}} -> tensor<{{.+}}NC1HWC0
// CHECK-NEXT:  %[[C:.+]] = graph.conv %[[B]], %[[W]] {{.+}} -> tensor<{{.+}}NC1HWC0
// CHECK-NEXT:  graph.add %[[C]], %[[X]] {{.+}} -> tensor<1x16x4x4xf16>
// CHECK-NEXT:  return
func.func @kept_between_layers(%x: !map) -> !map {
  %w = graph.splat(1.0) : !weights
  %a = graph.conv %x, %w strides [1, 1] dilations [1, 1] before [0, 0] after [0, 0] : !map, !weights -> !map
  %b = graph.relu %a : !map -> !map
  %c = graph.conv %b, %w strides [1, 1] dilations [1, 1] before [0, 0] after [0, 0] : !map, !weights -> !map
  %y = graph.add %c, %x : !map, !map -> !map
  return %y : !map
}

// Weights that arrive with each run are packed at run time. A slice that starts inside a block of
// channels reads the plain layout.
// CHECK-LABEL: func @converted_at_run_time
// CHECK:       graph.relayout %arg1 {{.+}}FRACTAL_Z
// CHECK:       graph.conv {{.+}} -> tensor<1x16x4x4xf16>
// CHECK-NEXT:  graph.slice
func.func @converted_at_run_time(%x: !map, %w: !weights) -> tensor<1x8x4x4xf16> {
  %a = graph.conv %x, %w strides [1, 1] dilations [1, 1] before [0, 0] after [0, 0] : !map, !weights -> !map
  %y = graph.slice %a starts [0, 3, 0, 0] steps [1, 1, 1, 1] : !map -> tensor<1x8x4x4xf16>
  return %y : tensor<1x8x4x4xf16>
}

// CHECK-LABEL: func @matmul_weights
// CHECK:       graph.constant {{.+}}FRACTAL_ZN
func.func @matmul_weights(%x: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %y = graph.matmul %x, %w : tensor<3x2xf32>, tensor<2x2xf32> -> tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}

// CHECK-LABEL: func @no_convolution
// CHECK-NOT:   NC1HWC0
// CHECK:       return
func.func @no_convolution(%x: !map) -> !map {
  %a = graph.relu %x : !map -> !map
  %y = graph.matmul %a, %x : !map, !map -> !map
  return %y : !map
}
