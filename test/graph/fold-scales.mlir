// RUN: ge-opt %s --fold-scales | FileCheck %s

!m = tensor<2x2xf32>
!row = tensor<1x2xf32>
!h = tensor<2x2xf16>
!one = tensor<1x1xf16>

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

// In f16, weights of 0.005 / 4096 would keep 4 bits. The mean of 1000 is there to cancel, so neither
// the gain nor the next bias may be rounded into it.
// CHECK-LABEL: func @would_lose_digits
// CHECK:         graph.matmul
// CHECK-NEXT:    graph.mul
// CHECK-NEXT:    graph.matmul
// CHECK-NEXT:    graph.add
// CHECK-NEXT:    graph.mul
// CHECK-NEXT:    graph.matmul
// CHECK-NEXT:    graph.add
// CHECK-NEXT:    graph.add
func.func @would_lose_digits(%x: !h) -> (!h, !h, !h) {
  %w = graph.constant dense<[[0.005, -0.004], [0.003, 0.006]]> : !h
  %tiny = graph.splat(2.44140625e-4) : !one
  %mean = graph.splat(-1000.0) : !one
  %gain = graph.splat(1.1) : !one
  %p = graph.matmul %x, %w : !h, !h -> !h
  %a = graph.mul %p, %tiny : !h, !one -> !h
  %q = graph.matmul %x, %w : !h, !h -> !h
  %centred = graph.add %q, %mean : !h, !one -> !h
  %b = graph.mul %centred, %gain : !h, !one -> !h
  %r = graph.matmul %x, %w : !h, !h -> !h
  %shifted = graph.add %r, %mean : !h, !one -> !h
  %c = graph.add %shifted, %gain : !h, !one -> !h
  return %a, %b, %c : !h, !h, !h
}

// One weight near zero, and a channel that is switched off, are no reason to keep a scale.
// CHECK-LABEL: func @ordinary_halves
// CHECK-NOT:     graph.mul
func.func @ordinary_halves(%x: tensor<1x4xf16>) -> tensor<1x4xf16> {
  %w = graph.constant dense<[[1.0e-5, 0.1, 0.2, 0.3], [0.1, 0.2, 0.3, 0.4], [0.2, 0.3, 0.4, 0.5], [0.3, 0.4, 0.5, 0.6]]>
      : tensor<4x4xf16>
  %gain = graph.constant dense<[[0.1, 0.0, 2.0, 0.01]]> : tensor<1x4xf16>
  %p = graph.matmul %x, %w : tensor<1x4xf16>, tensor<4x4xf16> -> tensor<1x4xf16>
  %y = graph.mul %p, %gain : tensor<1x4xf16>, tensor<1x4xf16> -> tensor<1x4xf16>
  return %y : tensor<1x4xf16>
}

// CHECK-LABEL: func @scores_of_merged_heads
// CHECK:         %[[Q:.+]] = graph.reshape %arg0
// CHECK:         %[[SCORES:.+]] = graph.matmul %[[Q]], %arg1
// CHECK:         graph.mul %[[SCORES]]
func.func @scores_of_merged_heads(%q: tensor<1x2x2xf32>, %k: !m) -> !m {
  %scale = graph.splat(0.5) : tensor<1x1x1xf32>
  %scaled = graph.mul %q, %scale : tensor<1x2x2xf32>, tensor<1x1x1xf32> -> tensor<1x2x2xf32>
  %merged = graph.reshape %scaled : tensor<1x2x2xf32> -> !m
  %scores = graph.matmul %merged, %k : !m, !m -> !m
  %y = graph.softmax %scores [1] : !m -> !m
  return %y : !m
}
