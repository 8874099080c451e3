// RUN: ge-opt %s --split-input-file --assign-streams | FileCheck %s
// RUN: ge-opt %s --split-input-file --assign-streams=streams=1 | FileCheck %s --check-prefix=ONE
// ONE-NOT: {{on 1|task.wait}}

// One event starts the second branch, and one ends it. "join" also reads the fork's result, which
// needs no further event.
// CHECK-LABEL: func @diamond
// CHECK:      task.launch "fork" {{.+}} on 0
// CHECK-NEXT: %[[FORKED:.+]] = task.record on 0
// CHECK:      task.launch "left" {{.+}} on 0
// CHECK:      task.wait %[[FORKED]] on 1
// CHECK-NEXT: task.launch "right" {{.+}} on 1
// CHECK-NEXT: %[[DONE:.+]] = task.record on 1
// CHECK-NOT:  task.wait
// CHECK:      task.wait %[[DONE]] on 0
// CHECK-NEXT: task.launch "join" {{.+}} on 0
!t = tensor<4xf32>
func.func private @k()
func.func @diamond() {
  task.program {
    %x = task.buffer "x" in arena : !t
    %a = task.buffer "a" in arena : !t
    %b = task.buffer "b" in arena : !t
    %y = task.buffer "y" in output : !t
    task.launch "fork" @k ins() outs(%x) on 0 {cores = 8, schedule = "vector", cycles = 5000}
    task.launch "left" @k ins(%x) outs(%a) on 0 {cores = 4, schedule = "vector", cycles = 5000}
    task.launch "right" @k ins(%x) outs(%b) on 0 {cores = 4, schedule = "vector", cycles = 5000}
    task.launch "join" @k ins(%a, %b, %x) outs(%y) on 0 {cores = 8, schedule = "vector", cycles = 5000}
    task.yield
  }
  return
}

// -----

// Copies to and from the host run beside a kernel that does not need them.
// CHECK-LABEL: func @host
// CHECK: task.launch "busy" {{.+}} on 0
// CHECK: task.copy "out" {{.+}} on 1
// CHECK: task.copy "back" {{.+}} on 1
!t = tensor<4xf32>
func.func private @k()
func.func @host(%input: !t) {
  task.program {
    %x = task.bind "x" %input : !t
    %a = task.buffer "a" in output : !t
    %b = task.buffer "b" in output : !t
    %h = task.buffer "h" in host : !t
    task.launch "busy" @k ins(%x) outs(%a) on 0 {cores = 8, schedule = "vector", cycles = 50000}
    task.copy "out" %x to %h on 0
    task.copy "back" %h to %b on 0
    task.yield
  }
  return
}

// -----

// Unchanged: each kernel holds all the cores for a millisecond, so a stream would gain nothing.
// CHECK-LABEL: func @full
// CHECK-NOT: on 1
!t = tensor<4xf32>
func.func private @k()
func.func @full() {
  task.program {
    %a = task.buffer "a" in output : !t
    %b = task.buffer "b" in output : !t
    task.launch "a" @k ins() outs(%a) on 0 {cores = 8, schedule = "cube", cycles = 1000000}
    task.launch "b" @k ins() outs(%b) on 0 {cores = 8, schedule = "cube", cycles = 1000000}
    task.yield
  }
  return
}

// -----

// On a split chip, a task of all Cube cores runs beside one of all Vector cores.
// CHECK-LABEL: func @kinds
// CHECK: task.launch "product" {{.+}} on 0
// CHECK: task.launch "sum" {{.+}} on 1
!t = tensor<4xf32>
module attributes {ge.target = "ascend910b4"} {
  func.func private @k()
  func.func @kinds() {
    task.program {
      %a = task.buffer "a" in output : !t
      %b = task.buffer "b" in output : !t
      task.launch "product" @k ins() outs(%a) on 0 {cores = 20, takes = "cube", schedule = "cube", cycles = 1000000}
      task.launch "sum" @k ins() outs(%b) on 0 {cores = 40, schedule = "vector", cycles = 1000000}
      task.yield
    }
    return
  }
}
