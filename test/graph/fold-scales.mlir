// RUN: ge-opt %s --fold-scales | FileCheck %s

!m = tensor<2x2xf32>
!row = tensor<1x2xf32>

// (x w + [1, 2]) * [2, 10] + [1, 2] is x (w * [2, 10]) + [3, 22].
// CHECK-LABEL: func @batch_norm
// CHECK-DAG:     %[[W:.+]] = graph.constant dense<{{\[}}[2.0{{.*}}, 2.0{{.*}}e+01], [6.0{{.*}}, 4.0{{.*}}e+01]]>
// CHECK-DAG:     %[[B:.+]] = graph.constant dense<{{\[}}[3.0{{.*}}, 2.2{{.*}}e+01]]>
// CHECK-DAG:     %[[P:.+]] = graph.matmul %arg0, %[[W]]
// CHECK:         %[[Y:.+]] = graph.add %[[P]], %[[B]]
// CHECK-NEXT:    return %[[Y]]
func.func @batch_norm(%x: !m) -> !m {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !m
  %bias = graph.constant dense<[[1.0, 2.0]]> : !row
  %gain = graph.constant dense<[[2.0, 10.0]]> : !row
  %p = graph.matmul %x, %w : !m, !m -> !m
  %a = graph.add %p, %bias : !m, !row -> !m
  %b = graph.mul %a, %gain : !m, !row -> !m
  %c = graph.add %b, %bias : !m, !row -> !m
  return %c : !m
}

// A scale for each row, one behind a ReLU, and one whose operand is an output all stay.
// CHECK-LABEL: func @unchanged
// CHECK-COUNT-3: graph.mul
func.func @unchanged(%x: !m) -> (!m, !m, !m, !m) {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !m
  %rows = graph.constant dense<[[2.0], [3.0]]> : tensor<2x1xf32>
  %gain = graph.constant dense<[[2.0, -1.0]]> : !row
  %p = graph.matmul %x, %w : !m, !m -> !m
  %a = graph.mul %p, %rows : !m, tensor<2x1xf32> -> !m
  %q = graph.matmul %x, %w : !m, !m -> !m
  %positive = graph.relu %q : !m -> !m
  %b = graph.mul %positive, %gain : !m, !row -> !m
  %r = graph.matmul %x, %w : !m, !m -> !m
  %c = graph.mul %r, %gain : !m, !row -> !m
  return %a, %b, %c, %r : !m, !m, !m, !m
}
