// RUN: ge-opt %s --fuse=no-fuse --plan-memory=super-kernel -o %t.mlir
// RUN: ge-opt %t.mlir --tile="super-kernel no-prefetch" | FileCheck %s
// RUN: ge-opt %t.mlir --tile=super-kernel -o %t.joined.mlir && FileCheck %s --check-prefix=AHEAD < %t.joined.mlir
// RUN: ge-opt %t.mlir --tile | FileCheck %s --check-prefix=APART
// APART-NOT: super_kernel

// Joined IR runs as it is, and gives the same bits.
// RUN: ge run %t.joined.mlir --check --outputs %t.joined.npz
// RUN: ge run %t.mlir --outputs %t.apart.npz && cmp %t.joined.npz %t.apart.npz

// The checker finds a missing wait.
// RUN: grep -v ascend.sync_all %t.joined.mlir > %t.racing.mlir
// RUN: not ge run %t.racing.mlir --check 2>&1 | FileCheck %s --check-prefix=RACE
// RACE: hazard{{.*}}no sync_all orders the two

// CHECK-COUNT-4: task.launch {{.*}} super_kernel = "super_kernel_0"

// The two branches need no wait between them.
// CHECK-LABEL: func private @super_kernel_0
// CHECK-NOT:     ascend.sync_all
// CHECK:         ascend.call @k0_left
// CHECK-NOT:     ascend.sync_all
// CHECK:         ascend.call @k1_right
// CHECK:         ascend.sync_all
// CHECK-NEXT:    ascend.mark
// CHECK:         ascend.call @k2_sum
// CHECK:         ascend.sync_all
// CHECK:         ascend.call @k3_dense

// An earlier kernel takes the weights too, and reads a byte of each line.
// AHEAD: task.launch "left" @k0_left.ahead0 ins(%{{[0-9]+}}, %{{[0-9]+}})
// AHEAD: ascend.copy_in l1 {{.*}} bytes %c1_i64

!t = tensor<64x512xf16>
func.func @main(%x: !t) -> !t {
  %w = graph.splat(0.01) : tensor<512x512xf16>
  %a = graph.tanh %x : !t -> !t loc("left"("Tanh"))
  %b = graph.abs %x : !t -> !t loc("right"("Abs"))
  %c = graph.add %a, %b : !t, !t -> !t loc("sum"("Add"))
  %y = graph.matmul %c, %w : !t, tensor<512x512xf16> -> !t loc("dense"("MatMul"))
  return %y : !t
}
