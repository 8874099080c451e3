// RUN: ge-opt %s --split-input-file --order-tasks | FileCheck %s

// Each wide value is narrowed before the next one is made, which halves the peak.
// CHECK-LABEL: func @wide
// CHECK: task.launch "widen a"
// CHECK: task.launch "narrow a"
// CHECK: task.launch "widen b"
// CHECK: task.launch "narrow b"
!t = tensor<4xf32>
func.func private @k()
func.func @wide() -> (!t, !t) {
  %y:2 = task.program {
    %a = task.buffer "a" in arena : tensor<4096xf32>
    %b = task.buffer "b" in arena : tensor<4096xf32>
    %p = task.buffer "p" in output : !t
    %q = task.buffer "q" in output : !t
    task.launch "widen a" @k ins() outs(%a) on 0 {cores = 1, schedule = "vector"}
    task.launch "widen b" @k ins() outs(%b) on 0 {cores = 1, schedule = "vector"}
    task.launch "narrow a" @k ins(%a) outs(%p) on 0 {cores = 1, schedule = "vector"}
    task.launch "narrow b" @k ins(%b) outs(%q) on 0 {cores = 1, schedule = "vector"}
    task.yield %p, %q
  } : !t, !t
  return %y#0, %y#1 : !t, !t
}

// -----

// What the host waits for goes first, and the rest joins the same sunk run.
// CHECK-LABEL: func @host
// CHECK: task.launch "feeds host"
// CHECK: task.launch "early"
// CHECK: task.launch "late"
// CHECK: task.copy "out"
// CHECK: task.copy "back"
!t = tensor<4xf32>
func.func private @k()
func.func @host() {
  task.program {
    %a = task.buffer "a" in output : !t
    %b = task.buffer "b" in output : !t
    %c = task.buffer "c" in output : !t
    %h = task.buffer "h" in host : !t
    task.launch "early" @k ins() outs(%a) on 0 {cores = 1, schedule = "vector"}
    task.launch "feeds host" @k ins() outs(%b) on 0 {cores = 1, schedule = "vector"}
    task.copy "out" %b to %h on 0
    task.copy "back" %h to %b on 0
    task.launch "late" @k ins(%a) outs(%c) on 0 {cores = 1, schedule = "vector"}
    task.yield
  }
  return
}

// -----

// Unchanged: no order has a lower peak.
// CHECK-LABEL: func @kept
// CHECK: task.launch "b"
// CHECK: task.launch "a"
// CHECK: task.launch "both"
!t = tensor<4xf32>
func.func private @k()
func.func @kept() {
  task.program {
    %a = task.buffer "a" in arena : tensor<4096xf32>
    %b = task.buffer "b" in arena : !t
    %c = task.buffer "c" in output : !t
    task.launch "b" @k ins() outs(%b) on 0 {cores = 1, schedule = "vector"}
    task.launch "a" @k ins() outs(%a) on 0 {cores = 1, schedule = "vector"}
    task.launch "both" @k ins(%a, %b) outs(%c) on 0 {cores = 1, schedule = "vector"}
    task.yield
  }
  return
}
