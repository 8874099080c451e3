// RUN: ge-opt %S/Inputs/backward.mlir --insert-all-reduce="data-parallel=4 gradients=grad_*" -o %t.mlir

// The two early gradients are written into one bucket, which need not wait for the late one.
// RUN: ge-opt %t.mlir --form-buckets | FileCheck %s
// CHECK:      %[[BUCKET:.+]] = task.buffer "grad_b to grad_w" in output : tensor<1028xf32>
// CHECK-NEXT: task.view "grad_b" %[[BUCKET]] at 0
// CHECK:      task.view "grad_w" %[[BUCKET]] at 16
// CHECK:      task.all_reduce "average grad_b to grad_w" %[[BUCKET]]
// CHECK:      task.launch "late"
// CHECK:      task.all_reduce "average grad_late"

// 4096 bytes go in pieces of whole elements, the last one shorter.
// RUN: ge-opt %t.mlir --form-buckets=bucket-bytes=3001 | FileCheck %s --check-prefix=SPLIT
// SPLIT: task.all_reduce "average grad_b"
// SPLIT: task.view "grad_w part 1" %[[W:.+]] at 0 : tensor<750xf32>
// SPLIT: task.view "grad_w part 2" %[[W]] at 3000 : tensor<274xf32>

// Unchanged.
// RUN: ge-opt %t.mlir --form-buckets=bucket-bytes=0 | FileCheck %s --check-prefix=EACH
// EACH-COUNT-3: task.all_reduce "average grad_{{b|w|late}}"

// RUN: not ge-opt %t.mlir --form-buckets=bucket-bytes=2 2>&1 | FileCheck %s --check-prefix=TINY
// TINY: --bucket-bytes 2 is too small for the gradient "grad_b"
