// RUN: ge-opt %s | ge-opt --mlir-print-debuginfo=false | FileCheck %s

// CHECK-LABEL: func @every_form
func.func @every_form(%core: i64, %x: !ascend.buffer) attributes {ascend.kernel} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c16 = arith.constant 16 : i64
  // CHECK: %[[U:.+]] = ascend.alloc ub 512 wants 2
  %u = ascend.alloc ub 512 wants 2
  // CHECK: ascend.alloc l1 512 slots 2 at 1024
  %l = ascend.alloc l1 512 slots 2 at 1024
  // CHECK: ascend.earlier %{{.+}} by 1
  %before = ascend.earlier %l by 1
  // CHECK: ascend.turn 3
  %turn = ascend.turn 3
  %a = ascend.alloc l0a 512
  // CHECK: ascend.vbinary mul_add f16 dst %[[U]][%c0_i64] a %[[U]][%c0_i64] strides [0, 1] b %[[U]][%c0_i64] repeats %c1_i64 lanes [0, 8, 16, 24]
  ascend.vbinary mul_add f16 dst %u[%c0] a %u[%c0] strides [0, 1] b %u[%c0] repeats %c1 lanes [0, 8, 16, 24]
  // CHECK: ascend.vconvert f32 -> i8 floor dst
  ascend.vconvert f32 -> i8 floor dst %u[%c0] src %u[%c0] repeats %c1
  // CHECK: ascend.load_a f16 transposed dst
  ascend.load_a f16 transposed dst %a[%c0] src %l[%c0] rows %c16 depth %c16 src_stride %c0
  // CHECK: ascend.copy_out atomic add_f32 dst
  ascend.copy_out atomic add_f32 dst %x[%c0] src %u[%c0] bursts %c1 bytes %c16 dst_stride %c0 src_stride %c0
  // CHECK: ascend.batch {
  ascend.batch {
    // CHECK: ascend.load %[[U]][%c16_i64] : f32
    %v = ascend.load %u[%c16] : f32
    ascend.store %v, %x[%c0] : f32
  }
  %slot = ascend.slot %l
  // CHECK: ascend.set_flag mte2 -> v id
  ascend.set_flag mte2 -> v id %slot
  // CHECK: ascend.barrier v
  ascend.barrier v
  return
}
