// RUN: ge-opt %s --set-target=target=ascend310 --schedule-kernels | FileCheck %s

// CHECK: module attributes {ge.target = "ascend310"}

// CHECK-LABEL: func @large
// CHECK-NEXT:    config = {lane_axis = 0{{.*}}, cores = 2 : i64{{.*}}schedule = "vector"
func.func @large(%x: tensor<65536xf32>) -> tensor<65536xf32> {
  %y = kernel.fused "act" on npu (%x) : (tensor<65536xf32>) -> tensor<65536xf32> {
  ^bb0(%in: tensor<65536xf32>):
    %out = graph.relu %in : tensor<65536xf32> -> tensor<65536xf32>
    kernel.yield %out : tensor<65536xf32>
  }
  return %y : tensor<65536xf32>
}

// The model's input and output will miss in L2, and what lies between two kernels will not.
// CHECK-LABEL: func @chain
// CHECK:         kernel.fused "first" {{.*}} uncached = array<i64: 0>
// CHECK:         kernel.fused "second" {{.*}} uncached = array<i64: 2>
!short = tensor<64xf32>
func.func @chain(%x: !short) -> !short {
  %between = kernel.fused "first" on npu (%x) : (!short) -> !short {
  ^bb0(%in: !short):
    %out = graph.relu %in : !short -> !short
    kernel.yield %out : !short
  }
  %y = kernel.fused "second" on npu (%between, %x) : (!short, !short) -> !short {
  ^bb0(%a: !short, %b: !short):
    %out = graph.add %a, %b : !short, !short -> !short
    kernel.yield %out : !short
  }
  return %y : !short
}

// No tiled schedule takes the whole region, so it is split, and only the sort is scalar.
// CHECK-LABEL: func @misfit
// CHECK:         kernel.fused "relu" {{.*}}schedule = "vector"
// CHECK:         kernel.fused "arg_sort" {{.*}}reason = "{{.+}}", schedule = "scalar"
func.func @misfit(%x: tensor<64xi64>) -> tensor<64xi64> {
  %y = kernel.fused "both" on npu (%x) {rule = "Mine"} : (tensor<64xi64>) -> tensor<64xi64> {
  ^bb0(%in: tensor<64xi64>):
    %positive = graph.relu %in : tensor<64xi64> -> tensor<64xi64>
    %order = graph.arg_sort %positive axis 0 : tensor<64xi64> -> tensor<64xi64>
    kernel.yield %order : tensor<64xi64>
  }
  return %y : tensor<64xi64>
}

!open = tensor<?xf32, {symbols = ["n"]}>

// A kernel of an open size is scheduled once the size is known.
// CHECK-LABEL: func @open
// CHECK-NEXT:    kernel.fused "act" on npu (%arg0) :
func.func @open(%x: !open) -> !open {
  %y = kernel.fused "act" on npu (%x) : (!open) -> !open {
  ^bb0(%in: !open):
    %out = graph.relu %in : !open -> !open
    kernel.yield %out : !open
  }
  return %y : !open
}

!t = tensor<65536xf32>

// What is written is pinned, and the search adds the rest.
// CHECK-LABEL: func @partial
// CHECK-NEXT:    {config = {lane_axis = 0 : i64, split_k = 1 : i64, stages = 1 : i64, tile_0 = {{[0-9]+}} : i64}
// CHECK-SAME:    cores = 1 {{.*}} pinned = ["cores", "stages"], schedule = "vector"
func.func @partial(%x: !t) -> !t {
  %y = kernel.fused "act" on npu (%x) {config = {stages = 1}, cores = 1} : (!t) -> !t {
  ^bb0(%in: !t):
    %out = graph.relu %in : !t -> !t
    kernel.yield %out : !t
  }
  return %y : !t
}

// Version 1's numbers are the lane axis and the tile. One tile leaves the second core idle, and the
// estimate that came with them is replaced.
// CHECK-LABEL: func @positional
// CHECK-NEXT:    stages = 2 : i64, tile_0 = 1024 : i64}, config_hash = "{{.*}}", cores = 1 : i64, cycles = {{[0-9][0-9]+}} :
// CHECK-NOT:     tiling
!small = tensor<1024xf32>
func.func @positional(%x: !small) -> !small {
  %y = kernel.fused "act" on npu (%x) {schedule = "vector", cores = 2, cycles = 1, tiling = array<i64: 1, 1, 1024>}
      : (!small) -> !small {
  ^bb0(%in: !small):
    %out = graph.relu %in : !small -> !small
    kernel.yield %out : !small
  }
  return %y : !small
}
