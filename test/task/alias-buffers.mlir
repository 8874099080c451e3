// RUN: ge-opt %s --split-input-file --schedule-kernels --form-tasks --alias-buffers | FileCheck %s
// RUN: ge-opt %s --split-input-file --schedule-kernels --form-tasks --alias-buffers=row-major-views \
// RUN:   | FileCheck %s --check-prefix=ROW-MAJOR

// Row 1 of the input is a view, and both halves of the result are written where they belong.
// CHECK-LABEL: func @rows
// CHECK:      %[[X:.+]] = task.bind
// CHECK-NEXT: %[[ROW:.+]] = task.view "row" %[[X]] at 32
// CHECK-NEXT: %[[JOIN:.+]] = task.buffer "join" in output
// CHECK-NEXT: %[[A:.+]] = task.view "two:0" %[[JOIN]] at 32
// CHECK-NEXT: %[[B:.+]] = task.view "two:1" %[[JOIN]] at 0
// CHECK-NEXT: task.launch "two" @{{.+}} ins(%[[ROW]]) outs(%[[A]], %[[B]])
// CHECK-NEXT: task.yield %[[JOIN]]
!row = tensor<1x8xf32>
!rows = tensor<2x8xf32>
func.func @rows(%x: !rows) -> !rows {
  %row = kernel.fused "row" on npu (%x) : (!rows) -> !row {
  ^bb0(%in: !rows):
    %out = graph.slice %in starts [1, 0] steps [1, 1] : !rows -> !row
    kernel.yield %out : !row
  }
  %a, %b = kernel.fused "two" on npu (%row) : (!row) -> (!row, !row) {
  ^bb0(%in: !row):
    %neg = graph.neg %in : !row -> !row
    %abs = graph.abs %in : !row -> !row
    kernel.yield %neg, %abs : !row, !row
  }
  %y = kernel.fused "join" on npu (%b, %a) : (!row, !row) -> !rows {
  ^bb0(%p: !row, %q: !row):
    %out = graph.concat %p, %q axis 0 : !row, !row -> !rows
    kernel.yield %out : !rows
  }
  return %y : !rows
}

// -----

// Unchanged: columns are not contiguous, and the caller's input cannot move into a concatenation.
// CHECK-LABEL: func @kept
// CHECK: task.launch "columns"
// CHECK: task.launch "join"
!all = tensor<2x8xf32>
!half = tensor<2x4xf32>
func.func @kept(%x: !all, %z: !half) -> tensor<4x4xf32> {
  %columns = kernel.fused "columns" on npu (%x) : (!all) -> !half {
  ^bb0(%in: !all):
    %out = graph.slice %in starts [0, 4] steps [1, 1] : !all -> !half
    kernel.yield %out : !half
  }
  %y = kernel.fused "join" on npu (%columns, %z) : (!half, !half) -> tensor<4x4xf32> {
  ^bb0(%p: !half, %q: !half):
    %out = graph.concat %p, %q axis 0 : !half, !half -> tensor<4x4xf32>
    kernel.yield %out : tensor<4x4xf32>
  }
  return %y : tensor<4x4xf32>
}

// -----

// A branch computes straight into its result. The other one has only an input to give.
// CHECK-LABEL: func @branch
// CHECK:      %[[Y:.+]] = task.buffer "if" in output
// CHECK-NEXT: %[[NEG:.+]] = task.view "neg" %[[Y]] at 0
// CHECK-NEXT: task.if
// CHECK-NEXT:   task.launch "neg" @{{.+}} outs(%[[NEG]])
// CHECK-NEXT: } else {
// CHECK-NEXT:   task.copy "{{.+}}" %{{.+}} to %[[Y]]
!t = tensor<8xf32>
func.func @branch(%flag: tensor<i1>, %x: !t) -> !t {
  %y = graph.if %flag : tensor<i1> -> (!t) {
    %neg = kernel.fused "neg" on npu (%x) : (!t) -> !t {
    ^bb0(%in: !t):
      %out = graph.neg %in : !t -> !t
      kernel.yield %out : !t
    }
    graph.yield %neg : !t
  } else {
    graph.yield %x : !t
  }
  return %y : !t
}

// -----

// The second block of channels is a run of bytes only in this layout.
// CHECK-LABEL: func @channels
// CHECK-NOT:   task.launch "block"
// CHECK:       task.view "block" %{{.+}} at 128

// ROW-MAJOR-LABEL: func @rows
// ROW-MAJOR:       task.view "row"
// ROW-MAJOR-LABEL: func @channels
// ROW-MAJOR:       task.launch "block"
!map = tensor<1x32x2x2xf16, {layout = "NC1HWC0"}>
!block = tensor<1x16x2x2xf16, {layout = "NC1HWC0"}>
func.func @channels(%x: !map) -> !block {
  %y = kernel.fused "block" on npu (%x) : (!map) -> !block {
  ^bb0(%in: !map):
    %out = graph.slice %in starts [0, 16, 0, 0] steps [1, 1, 1, 1] : !map -> !block
    kernel.yield %out : !block
  }
  return %y : !block
}
