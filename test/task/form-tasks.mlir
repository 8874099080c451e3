// RUN: ge-opt %s --split-input-file --schedule-kernels --form-tasks | FileCheck %s
// A second run finds nothing to do.
// RUN: ge-opt %s --split-input-file --schedule-kernels --form-tasks --form-tasks --verify-roundtrip | FileCheck %s

// Equal kernels share a definition. The reshape is a view, and the result is written in place.
// CHECK-LABEL: func @chain
// CHECK:      %[[X:.+]] = task.bind "x"
// CHECK-NEXT: %[[A:.+]] = task.buffer "first" in arena :
// CHECK-NEXT: task.launch "first" @[[K:k0_first]] ins(%[[X]]) outs(%[[A]]) on 0
// CHECK-NEXT: %[[B:.+]] = task.buffer "second" in output :
// CHECK-NEXT: task.launch "second" @[[K]] ins(%[[A]]) outs(%[[B]]) on 0
// CHECK-NEXT: %[[Y:.+]] = task.view "y" %[[B]] at 0 : tensor<2x4xf32>
// CHECK-NEXT: task.yield %[[Y]], %[[X]]
// CHECK:      func private @[[K]]
// CHECK-NEXT:   kernel.fused
// CHECK-NOT:  func private
!t = tensor<8xf32>
func.func @chain(%x: !t {ge.name = "x"}) -> (tensor<2x4xf32> {ge.name = "y"}, !t) {
  %a = kernel.fused "first" on npu (%x) : (!t) -> !t {
  ^bb0(%in: !t):
    %out = graph.neg %in : !t -> !t
    kernel.yield %out : !t
  }
  %b = kernel.fused "second" on npu (%a) : (!t) -> !t {
  ^bb0(%in: !t):
    %out = graph.neg %in : !t -> !t
    kernel.yield %out : !t
  }
  %y = graph.reshape %b : !t -> tensor<2x4xf32>
  return %y, %x : tensor<2x4xf32>, !t
}

// -----

// An operand crosses to the host once, and a constant does not cross at all.
// CHECK-LABEL: func @host
// CHECK:     task.copy "copy x to host" %{{.+}} to %[[X:.+]] on 0
// CHECK-NOT: task.copy
// CHECK:     task.host "sum" @{{.+}} ins(%[[X]], %[[X]], %{{.+}}) outs(%[[Y:.+]]) on 0 {reason = "asked for"}
// CHECK:     %[[OUT:.+]] = task.buffer "sum" in output
// CHECK:     task.copy "copy sum to device" %[[Y]] to %[[OUT]]
!t = tensor<2xf32>
func.func @host(%x: !t {ge.name = "x"}) -> !t {
  %w = graph.constant dense<[1.0, 2.0]> : !t
  %y = kernel.fused "sum" on host (%x, %x, %w) {reason = "asked for"} : (!t, !t, !t) -> !t {
  ^bb0(%a: !t, %b: !t, %c: !t):
    %ab = graph.add %a, %b : !t, !t -> !t
    %abc = graph.add %ab, %c : !t, !t -> !t
    kernel.yield %abc : !t
  }
  return %y : !t
}

// -----

// The state swaps places, so both values are put aside before either is overwritten.
// CHECK-LABEL: func @swap
// CHECK:      task.copy "copy a" %{{.+}} to %[[A:.+]] on 0
// CHECK:      task.copy "copy b" %{{.+}} to %[[B:.+]] on 0
// CHECK:      task.while
// CHECK:        task.copy "{{.+}} aside" %[[B]] to %[[OLD_B:.+]] on 0
// CHECK-NEXT:   task.copy "{{.+}} aside" %[[A]] to %[[OLD_A:.+]] on 0
// CHECK:        task.copy "{{.+}}" %[[OLD_B]] to %[[A]] on 0
// CHECK-NEXT:   task.copy "{{.+}}" %[[OLD_A]] to %[[B]] on 0
!t = tensor<2xf32>
!flag = tensor<i1>
func.func @swap(%go: !flag, %a: !t {ge.name = "a"}, %b: !t {ge.name = "b"}) -> !t {
  %r:3 = graph.while %go, %a, %b : (!flag, !t, !t) -> (!flag, !t, !t) {
  ^round(%going: !flag, %p: !t, %q: !t):
    %stop = graph.splat(0) : !flag
    graph.yield %stop, %q, %p : !flag, !t, !t
  }
  return %r#1 : !t
}

// -----

// The loop's table is copied once, and each round then writes only its row.
// CHECK-LABEL: func @collect
// CHECK:      task.copy "copy table" %{{.+}} to %[[TABLE:.+]] on 0
// CHECK:      task.while
// CHECK:        task.copy_row "collect row" %{{.+}} to %[[TABLE]][%{{.+}}] on 0
// CHECK-NOT:    %[[TABLE]]
// CHECK:      }
!table = tensor<9x2xf32>
!row = tensor<1x2xf32>
!flag = tensor<i1>
func.func @collect(%go: !flag, %table: !table {ge.name = "table"}, %row: !row {ge.name = "row"},
                   %at: tensor<1xi64>) -> !table {
  %r:2 = graph.while %go, %table : (!flag, !table) -> (!flag, !table) {
  ^round(%going: !flag, %rows: !table):
    %more = graph.scatter %rows, %at, %row : !table, tensor<1xi64>, !row -> !table
    %stop = graph.splat(0) : !flag
    graph.yield %stop, %more : !flag, !table
  }
  return %r#1 : !table
}
