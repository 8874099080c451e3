// RUN: not ge-opt %s --place-buffers 2>&1 | FileCheck %s

// CHECK:      error: {{.*}}the model needs 28.0 GiB (weights 0 B, inputs and outputs 0 B, arena 28.0 GiB) of global memory, and ascend310p has 24.0 GiB
// CHECK-NEXT:   the largest live tensors:
// CHECK-NEXT:     "wider"  f32[4, 1073741824]  16.0 GiB
// CHECK-NEXT:     "wide"  f32[3, 1073741824]  12.0 GiB
// CHECK-NEXT:   help:
func.func private @k()
func.func @main() {
  task.program {
    %gone = task.buffer "gone" in arena : tensor<5x1073741824xf32>
    %a = task.buffer "wide" in arena : tensor<3x1073741824xf32>
    %b = task.buffer "wider" in arena : tensor<4x1073741824xf32>
    task.launch "gone" @k ins() outs(%gone) on 0 {cores = 1, schedule = "vector"}
    task.launch "both" @k ins() outs(%a, %b) on 0 {cores = 1, schedule = "vector"}
    task.yield
  }
  return
}
