// RUN: ge-opt %S/Inputs/backward.mlir --insert-all-reduce="data-parallel=12 gradients=grad_* shard=x" | FileCheck %s

// "grad_b" is averaged only after "w" has read this rank's own value.
// CHECK:      task.program attributes {averaged = array<i64: 0, 1, 2>, servers = array<i64: 8, 4>, sharded = array<i64: 0>}
// CHECK:      task.launch "w"
// CHECK-NEXT: %[[READY:.+]] = task.record on 0
// CHECK-NEXT: task.wait %[[READY]] on 1
// CHECK-NEXT: task.all_reduce "average grad_b" %{{.+}} by tree on 1
// CHECK-NEXT: task.all_reduce "average grad_w"
// CHECK:      task.launch "late"
// CHECK:      task.all_reduce "average grad_late"
// CHECK-NOT:  task.all_reduce

// RUN: ge-opt %S/Inputs/backward.mlir --insert-all-reduce="data-parallel=2 gradients=grad_* no-overlap" | FileCheck %s --check-prefix=SERIAL
// SERIAL:         task.launch "late"
// SERIAL-COUNT-3: task.all_reduce {{.+}} on 0

// The caller's input is not averaged in place.
// RUN: ge-opt %S/Inputs/backward.mlir --insert-all-reduce="data-parallel=2 gradients=copy_*" | FileCheck %s --check-prefix=INPUT
// INPUT: task.copy "copy x" %{{.+}} to %[[OWN:.+]] on 0
// INPUT: task.all_reduce "average x" %[[OWN]]

// Unchanged without the options, and one device has nobody to talk to.
// RUN: ge-opt %S/Inputs/backward.mlir --insert-all-reduce | FileCheck %s --check-prefix=ALONE
// RUN: ge-opt %S/Inputs/backward.mlir --insert-all-reduce="data-parallel=1 gradients=grad_*" | FileCheck %s --check-prefix=ALONE
// ALONE-NOT: task.all_reduce

// RUN: not ge-opt %S/Inputs/backward.mlir --insert-all-reduce="data-parallel=2 gradients=d_*" 2>&1 | FileCheck %s --check-prefix=GLOB
// GLOB: --gradients "d_*" matches no output; the model has "grad_b", "grad_w", "grad_late", "loss", "copy_of_x"
// RUN: not ge-opt %S/Inputs/backward.mlir --insert-all-reduce="data-parallel=2 shard=y" 2>&1 | FileCheck %s --check-prefix=SHARD
// SHARD: --shard: "y" is not an input; the model has "x"
// RUN: not ge-opt %S/Inputs/backward.mlir --insert-all-reduce="gradients=grad_*" 2>&1 | FileCheck %s --check-prefix=DEVICES
// DEVICES: --gradients needs several devices
