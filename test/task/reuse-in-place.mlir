// RUN: ge-opt %s --split-input-file --schedule-kernels --form-tasks --reuse-in-place | FileCheck %s

// "b" may not overwrite "a", which the residual add still needs. The add is its last reader.
// CHECK-LABEL: func @residual
// CHECK: %[[A:.+]] = task.buffer "a" in output
// CHECK: task.buffer "b" in arena
// CHECK: %[[SUM:.+]] = task.view "sum" %[[A]] at 0
// CHECK: task.launch "sum" {{.+}} outs(%[[SUM]])
!t = tensor<64x64xf32>
func.func @residual(%x: !t) -> !t {
  %a = kernel.fused "a" on npu (%x) : (!t) -> !t {
  ^bb0(%in: !t):
    %out = graph.abs %in : !t -> !t
    kernel.yield %out : !t
  }
  %b = kernel.fused "b" on npu (%a) : (!t) -> !t {
  ^bb0(%in: !t):
    %out = graph.exp %in : !t -> !t
    kernel.yield %out : !t
  }
  %y = kernel.fused "sum" on npu (%a, %b) : (!t, !t) -> !t {
  ^bb0(%p: !t, %q: !t):
    %out = graph.add %p, %q : !t, !t -> !t
    kernel.yield %out : !t
  }
  return %y : !t
}

// -----

// Unchanged: a transpose would overwrite what it has yet to read.
// CHECK-LABEL: func @transposed
// CHECK-NOT: task.view
!t = tensor<64x64xf32>
func.func @transposed(%x: !t) -> !t {
  %a = kernel.fused "a" on npu (%x) : (!t) -> !t {
  ^bb0(%in: !t):
    %out = graph.abs %in : !t -> !t
    kernel.yield %out : !t
  }
  %y = kernel.fused "turn" on npu (%a) : (!t) -> !t {
  ^bb0(%in: !t):
    %out = graph.transpose %in [1, 0] : !t -> !t
    kernel.yield %out : !t
  }
  return %y : !t
}
