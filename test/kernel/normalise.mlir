// RUN: ge-opt %s --split-input-file --normalise | FileCheck %s

// CHECK-LABEL: func @loose
// CHECK-NEXT:    return %arg0
func.func @loose(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %same = graph.transpose %x [0, 1] : tensor<4x8xf32> -> tensor<4x8xf32>
  return %same : tensor<4x8xf32>
}

// -----

// Once there are kernels, nothing is simplified.
// CHECK-LABEL: func @fused
// CHECK:         graph.transpose
!t = tensor<4x8xf32>
func.func @fused(%x: !t) -> !t {
  %y = kernel.fused "act" on npu (%x) : (!t) -> !t {
  ^bb0(%in: !t):
    %out = graph.relu %in : !t -> !t
    kernel.yield %out : !t
  }
  %same = graph.transpose %y [0, 1] : !t -> !t
  return %same : !t
}
