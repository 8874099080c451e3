// RUN: ge-opt %s --split-reductions | FileCheck %s
// RUN: ge-opt %s --split-reductions --schedule-kernels | FileCheck %s --check-prefix=SPLIT
// RUN: ge-opt %s --schedule-kernels | FileCheck %s --check-prefix=WHOLE

!a = tensor<16x65536xf16>
!b = tensor<65536x16xf16>
!y = tensor<16x16xf16>

// The result is one fractal, so only a split of K gives a second core any work. It is not pinned.
// CHECK-LABEL: func @deep
// CHECK-NEXT:    {config = {split_k = 8 : i64}, config_hash = "{{[0-9a-f]+}}"} :
// SPLIT-LABEL: func @deep
// SPLIT-NEXT:    split_k = 8 {{.*}} cores = 8 {{.*}} workspace_bytes = {{[1-9]}}
// WHOLE-LABEL: func @deep
// WHOLE-NEXT:    split_k = 1 {{.*}} cores = 1 {{.*}} workspace_bytes = 0
func.func @deep(%a: !a, %b: !b) -> !y {
  %y = kernel.fused "deep" on npu (%a, %b) : (!a, !b) -> !y {
  ^bb0(%left: !a, %right: !b):
    %out = graph.matmul %left, %right : !a, !b -> !y
    kernel.yield %out : !y
  }
  return %y : !y
}

// Unchanged: the user has chosen.
// CHECK-LABEL: func @fixed
// CHECK-NEXT:    {config = {split_k = 2 : i64}} :
// SPLIT-LABEL: func @fixed
// SPLIT-NEXT:    split_k = 2 {{.*}} pinned = ["split_k"]
func.func @fixed(%a: !a, %b: !b) -> !y {
  %y = kernel.fused "fixed" on npu (%a, %b) {config = {split_k = 2}} : (!a, !b) -> !y {
  ^bb0(%left: !a, %right: !b):
    %out = graph.matmul %left, %right : !a, !b -> !y
    kernel.yield %out : !y
  }
  return %y : !y
}

// Unchanged: its rows and columns are work enough for all cores.
// CHECK-LABEL: func @wide
// CHECK-NEXT:    on npu (%arg0, %arg1) :
!t = tensor<1024x1024xf16>
func.func @wide(%a: !t, %b: !t) -> !t {
  %y = kernel.fused "wide" on npu (%a, %b) : (!t, !t) -> !t {
  ^bb0(%left: !t, %right: !t):
    %out = graph.matmul %left, %right : !t, !t -> !t
    kernel.yield %out : !t
  }
  return %y : !t
}
