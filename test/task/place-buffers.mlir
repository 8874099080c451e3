// RUN: ge-opt %s --split-input-file --place-buffers | FileCheck %s
// RUN: ge-opt %s --split-input-file --place-buffers=no-memory-reuse | FileCheck %s --check-prefix=APART

// "c" takes the place of "a", whose last reader has ended.
// CHECK-LABEL: func @chain
// CHECK: task.program arena 1536 lower_bound 1536
// CHECK: task.buffer "a" in arena at 0 live [0, 1]
// CHECK: task.buffer "b" in arena at 1024 live [1, 2]
// CHECK: task.buffer "c" in arena at 0 live [2, 2]
// APART-LABEL: func @chain
// APART: task.program arena 2560 lower_bound 1536
!big = tensor<256xf32>
func.func private @k()
func.func @chain() {
  task.program {
    %a = task.buffer "a" in arena : !big
    %b = task.buffer "b" in arena : tensor<4xf32>
    %c = task.buffer "c" in arena : !big
    task.launch "a" @k ins() outs(%a) on 0 {cores = 1, schedule = "vector"}
    task.launch "b" @k ins(%a) outs(%b) on 0 {cores = 1, schedule = "vector"}
    task.launch "c" @k ins(%b) outs(%c) on 0 {cores = 1, schedule = "vector"}
    task.yield
  }
  return
}

// -----

// In the list the two never meet, but their streams may run at the same time.
// CHECK-LABEL: func @streams
// CHECK: task.program arena 1024 lower_bound 512
!t = tensor<4xf32>
func.func private @k()
func.func @streams() {
  task.program {
    %a = task.buffer "a" in arena : !t
    %b = task.buffer "b" in arena : !t
    task.launch "a" @k ins() outs(%a) on 0 {cores = 1, schedule = "vector"}
    task.launch "b" @k ins() outs(%b) on 1 {cores = 1, schedule = "vector"}
    task.yield
  }
  return
}

// -----

// The next round reads "outer" again, so "late" may not take its place.
// CHECK-LABEL: func @loop
// CHECK: task.buffer "outer" in arena at 0 live [0, 2]
// CHECK: task.buffer "late" in arena at 512 live [2, 2]
!t = tensor<4xf32>
func.func private @k()
func.func @loop() {
  task.program {
    %go = task.buffer "go" in output : tensor<i1>
    %outer = task.buffer "outer" in arena : !t
    %late = task.buffer "late" in arena : !t
    task.launch "start" @k ins() outs(%outer, %go) on 0 {cores = 1, schedule = "vector"}
    task.while %go {
      task.launch "read" @k ins(%outer) outs(%go) on 0 {cores = 1, schedule = "vector"}
      task.launch "late" @k ins() outs(%late) on 0 {cores = 1, schedule = "vector"}
    }
    task.yield
  }
  return
}

// -----

// Unchanged: a plan that is already there stays, however wasteful.
// CHECK-LABEL: func @by_hand
// CHECK: task.buffer "a" in arena at 4096
func.func private @k()
func.func @by_hand() {
  task.program arena 4608 {
    %a = task.buffer "a" in arena at 4096 : tensor<4xf32>
    task.launch "a" @k ins() outs(%a) on 0 {cores = 1, schedule = "vector"}
    task.yield
  }
  return
}
