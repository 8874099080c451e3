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

// No tiled schedule takes the whole region, so it is split, and only the sort is scalar.
// CHECK-LABEL: func @misfit
// CHECK:         kernel.fused "relu" {{.*}}schedule = "vector"
// CHECK:         kernel.fused "arg_sort" {{.*}}reason = "{{.+}}", schedule = "scalar"
func.func @misfit(%x: tensor<64xf32>) -> tensor<64xi64> {
  %y = kernel.fused "both" on npu (%x) {rule = "Mine"} : (tensor<64xf32>) -> tensor<64xi64> {
  ^bb0(%in: tensor<64xf32>):
    %positive = graph.relu %in : tensor<64xf32> -> tensor<64xf32>
    %order = graph.arg_sort %positive axis 0 : tensor<64xf32> -> tensor<64xi64>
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
