// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @wrong_argument(%x: tensor<4xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{has inputs [tensor<4xf32>], but its region takes [tensor<8xf32>]}}
  %y = kernel.fused "k" on npu (%x) : (tensor<4xf32>) -> tensor<8xf32> {
  ^bb0(%in: tensor<8xf32>):
    kernel.yield %in : tensor<8xf32>
  }
  return %y : tensor<8xf32>
}

// -----

func.func @unknown_engine(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{"gpu" is not a known Engine}}
  %y = kernel.fused "k" on gpu (%x) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    kernel.yield %in : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @schedule_without_cores(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{has a schedule, so it needs `cores`}}
  %y = kernel.fused "k" on npu (%x) {schedule = "vector"} : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    kernel.yield %in : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @stray_yield(%x: tensor<4xf32>) {
  // expected-error @+1 {{must be inside a kernel.fused}}
  kernel.yield %x : tensor<4xf32>
}

// -----

!t = tensor<4xf32>
func.func @custom_op_with_company(%x: !t) -> !t {
  // expected-error @+1 {{holds a custom op, which must be alone in it}}
  %y = kernel.fused "k" on host (%x) : (!t) -> !t {
  ^bb0(%in: !t):
    %shifted = graph.custom "Shift"(%in) : (!t) -> !t
    %out = graph.relu %shifted : !t -> !t
    kernel.yield %out : !t
  }
  return %y : !t
}

// -----

func.func @settings(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{did you mean `config`?}}
  %y = kernel.fused "k" on npu (%x) {confg = {stages = 3}} : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    kernel.yield %in : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @settings(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{has `cores` inside its `config`}}
  %y = kernel.fused "k" on npu (%x) {config = {cores = 2}} : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    kernel.yield %in : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @settings(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{stages must be a count or a string}}
  %y = kernel.fused "k" on npu (%x) {config = {stages = 2.5}} : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    kernel.yield %in : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}
