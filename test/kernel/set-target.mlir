// RUN: ge-opt %s --set-target=target=ascend910 | FileCheck %s
// CHECK: ge.target = "ascend910"

// Without the option, the module keeps its target.
// RUN: ge-opt %s --set-target | FileCheck %s --check-prefix=KEPT
// KEPT: ge.target = "ascend310p"

// A schedule that was made for a larger chip is refused.
// RUN: not ge-opt %s --set-target=target=ascend310 --schedule-kernels 2>&1 | FileCheck %s --check-prefix=SMALL
// SMALL: error: node "act" (Relu): the kernel is scheduled for 8 cores, and ascend310 has 2

!t = tensor<4096xf32>
module attributes {ge.target = "ascend310p"} {
  func.func @main(%x: !t) -> !t {
    %y = kernel.fused "act" on npu (%x) {schedule = "scalar", cores = 8} : (!t) -> !t {
    ^bb0(%in: !t):
      %out = graph.relu %in : !t -> !t
      kernel.yield %out : !t
    } loc("act"("Relu"))
    return %y : !t
  }
}
