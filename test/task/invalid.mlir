// RUN: ge-opt %s --split-input-file --verify-diagnostics

!t = tensor<256xf32>
func.func private @k()
func.func @overlap() {
  // expected-error @+1 {{buffers "left" and "right" overlap at arena offset 512 while both are live}}
  task.program arena 1536 {
    %a = task.buffer "left" in arena at 0 : !t
    %b = task.buffer "right" in arena at 512 : !t
    task.launch "a" @k ins() outs(%a) on 0 {cores = 1, schedule = "vector"}
    task.launch "b" @k ins(%a) outs(%b) on 0 {cores = 1, schedule = "vector"}
    task.yield
  }
  return
}

// -----

!t = tensor<4xf32>
func.func private @k()
func.func @reuse_without_an_event() {
  // expected-error @+1 {{"second" may touch "right" before "first" is done with "left"}}
  task.program arena 512 {
    %a = task.buffer "left" in arena at 0 : !t
    %b = task.buffer "right" in arena at 0 : !t
    task.launch "first" @k ins() outs(%a) on 0 {cores = 1, schedule = "vector"}
    task.launch "second" @k ins() outs(%b) on 1 {cores = 1, schedule = "vector"}
    task.yield
  }
  return
}

// -----

!t = tensor<4xf32>
func.func private @k()
func.func @event_too_early() {
  // expected-error @+1 {{"writer" on stream 0 and "reader" on stream 1 both use buffer "shared", and no event orders them}}
  task.program {
    %a = task.buffer "shared" in arena : !t
    %early = task.record on 0
    task.launch "writer" @k ins() outs(%a) on 0 {cores = 1, schedule = "vector"}
    task.wait %early on 1
    task.launch "reader" @k ins(%a) outs() on 1 {cores = 1, schedule = "vector"}
    task.yield
  }
  return
}

// -----

func.func private @k()
func.func @small_arena() {
  // expected-error @+1 {{has an arena of 512 bytes, and its buffers reach to 1024}}
  task.program arena 512 {
    %a = task.buffer "a" in arena at 512 : tensor<4xf32>
    task.launch "a" @k ins() outs(%a) on 0 {cores = 1, schedule = "vector"}
    task.yield
  }
  return
}

// -----

func.func private @k()
func.func @wrong_lifetime() {
  // expected-error @+1 {{says that buffer "a" is live [0, 3], but its tasks are [0, 0]}}
  task.program arena 512 {
    %a = task.buffer "a" in arena at 0 live [0, 3] : tensor<4xf32>
    task.launch "a" @k ins() outs(%a) on 0 {cores = 1, schedule = "vector"}
    task.yield
  }
  return
}

// -----

func.func @view_past_the_end() {
  // expected-error @+1 {{view "tail" ends outside "a"}}
  task.program {
    %a = task.buffer "a" in arena : tensor<4xf32>
    %tail = task.view "tail" %a at 8 : tensor<4xf32>
    task.yield
  }
  return
}

// -----

func.func private @k()
func.func @writes_an_input(%input: tensor<4xf32>) {
  // expected-error @+1 {{"clobber" writes "x", which is read-only}}
  task.program {
    %x = task.bind "x" %input : tensor<4xf32>
    task.launch "clobber" @k ins() outs(%x) on 0 {cores = 1, schedule = "vector"}
    task.yield
  }
  return
}

// -----

func.func private @k()
func.func @npu_reads_the_host() {
  // expected-error @+1 {{"far" cannot reach "h", which lies on the host}}
  task.program {
    %h = task.buffer "h" in host : tensor<4xf32>
    task.launch "far" @k ins(%h) outs() on 0 {cores = 1, schedule = "vector"}
    task.yield
  }
  return
}

// -----

func.func @no_kernel() {
  // expected-error @+1 {{"lost" runs @k, which is not defined}}
  task.program {
    task.launch "lost" @k ins() outs() on 0 {cores = 1, schedule = "vector"}
    task.yield
  }
  return
}

// -----

func.func @unaligned() {
  task.program arena 1024 {
    // expected-error @+1 {{needs an offset that is a multiple of 512}}
    %a = task.buffer "a" in arena at 32 : tensor<4xf32>
    task.yield
  }
  return
}

// -----

!t = tensor<64xf32>
func.func private @k(%x: !t) -> !t {
  %y = kernel.fused "k" on npu (%x) {schedule = "scalar", cores = 8} : (!t) -> !t {
  ^bb0(%in: !t):
    kernel.yield %in : !t
  }
  return %y : !t
}
func.func @too_few_cores() {
  // expected-error @+1 {{"half" has `cores = 4`, but @k is scheduled for 8}}
  task.program {
    %a = task.buffer "a" in arena : !t
    %b = task.buffer "b" in arena : !t
    task.launch "half" @k ins(%a) outs(%b) on 0 {cores = 4, schedule = "scalar"}
    task.yield
  }
  return
}
func.func private @roomy(%x: !t) -> !t {
  %y = kernel.fused "k" on npu (%x) {schedule = "scalar", cores = 8, workspace_bytes = 256} : (!t) -> !t {
  ^bb0(%in: !t):
    kernel.yield %in : !t
  }
  return %y : !t
}
func.func @no_workspace() {
  // expected-error @+1 {{"cramped" has 0 bytes of workspace, but @roomy needs 256}}
  task.program {
    %a = task.buffer "a" in arena : !t
    %b = task.buffer "b" in arena : !t
    task.launch "cramped" @roomy ins(%a) outs(%b) on 0 {cores = 8, schedule = "scalar"}
    task.yield
  }
  return
}
