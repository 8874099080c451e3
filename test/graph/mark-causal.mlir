// RUN: ge-opt %s --mark-causal --mark-causal | FileCheck %s

!s = tensor<256x256xf32>
!i = tensor<256x256xi32>
!b = tensor<256x256xi1>
!one = tensor<1x1xf32>

// An additive mask gets the schedule's form on top, once.
// CHECK-LABEL: func @causal
// CHECK:         %[[SUM:.+]] = graph.add %arg0
// CHECK:         %[[SEEN:.+]] = graph.compare le
// CHECK:         %[[MASKED:.+]] = graph.select %[[SEEN]], %[[SUM]],
// CHECK-NEXT:    graph.softmax %[[MASKED]]
func.func @causal(%scores: !s, %values: !s) -> !s {
  %query = graph.iota axis 0 : !i
  %key = graph.iota axis 1 : !i
  %is_later = graph.compare gt %key, %query : !i, !i -> !b
  %lowest = graph.splat(-3.0e38) : !one
  %zero = graph.splat(0.0) : !one
  %mask = graph.select %is_later, %lowest, %zero : !b, !one, !one -> !s
  %logits = graph.add %scores, %mask : !s, !s -> !s
  %weights = graph.softmax %logits [1] : !s -> !s
  %y = graph.matmul %weights, %values : !s, !s -> !s
  return %y : !s
}

// This one hides the earlier keys.
// CHECK-LABEL: func @reversed
// CHECK:         %[[LOGITS:.+]] = graph.select %{{.+}}, %{{.+}}, %arg0
// CHECK-NEXT:    graph.softmax %[[LOGITS]]
func.func @reversed(%scores: !s, %values: !s) -> !s {
  %query = graph.iota axis 0 : !i
  %key = graph.iota axis 1 : !i
  %is_earlier = graph.compare lt %key, %query : !i, !i -> !b
  %lowest = graph.splat(-3.0e38) : !one
  %logits = graph.select %is_earlier, %lowest, %scores : !b, !one, !s -> !s
  %weights = graph.softmax %logits [1] : !s -> !s
  %y = graph.matmul %weights, %values : !s, !s -> !s
  return %y : !s
}
