// RUN: ge-opt %s --insert-sync | FileCheck %s --implicit-check-not=_flag --implicit-check-not=ascend.barrier
// RUN: ge-opt %s --insert-sync=sync-everywhere | FileCheck %s --check-prefix=EVERYWHERE

// Both loads share their flags. Each slot has its own flag back, primed before
// the loop and drained after it. Those flags also order the writes of one pipe,
// so there is no barrier.
// CHECK-LABEL:   func @pipelined
// CHECK-COUNT-2:   set_flag v -> mte2
// CHECK-COUNT-2:   set_flag mte3 -> v
// CHECK:           scf.for
// CHECK:             %[[SLOT:.+]] = ascend.turn 2
// CHECK:             wait_flag v -> mte2 id %[[SLOT]]
// CHECK-COUNT-2:     ascend.copy_in
// CHECK-NEXT:        set_flag mte2 -> v
// CHECK-DAG:         wait_flag mte2 -> v
// CHECK-DAG:         wait_flag mte3 -> v id %[[SLOT]]
// CHECK:             ascend.vbinary
// CHECK-DAG:         set_flag v -> mte2 id %[[SLOT]]
// CHECK-DAG:         set_flag v -> mte3
// CHECK:             wait_flag v -> mte3
// CHECK-NEXT:        ascend.copy_out
// CHECK-NEXT:        set_flag mte3 -> v id %[[SLOT]]
// CHECK-NEXT:      }
// CHECK-COUNT-2:   wait_flag v -> mte2
// CHECK-COUNT-2:   wait_flag mte3 -> v

// EVERYWHERE-LABEL: func @pipelined
// EVERYWHERE:         ascend.copy_in
// EVERYWHERE-NEXT:    set_flag v -> mte2
// EVERYWHERE-NEXT:    wait_flag v -> mte2
// EVERYWHERE-NEXT:    set_flag mte3 -> mte2
// EVERYWHERE-NEXT:    wait_flag mte3 -> mte2
// EVERYWHERE-NEXT:    barrier mte2
// EVERYWHERE-NEXT:    ascend.copy_in
func.func @pipelined(%core: i64, %x: !ascend.buffer, %y: !ascend.buffer) attributes {ascend.kernel} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c256 = arith.constant 256 : i64
  %c4096 = arith.constant 4096 : i64
  scf.for %at = %c0 to %c4096 step %c256 : i64 {
    %a = ascend.alloc ub 256 slots 2 at 0
    %b = ascend.alloc ub 256 slots 2 at 512
    %sum = ascend.alloc ub 256 slots 2 at 1024
    ascend.copy_in ub dst %a[%c0] src %x[%at] bursts %c1 bytes %c256 dst_stride %c0 src_stride %c0
    ascend.copy_in ub dst %b[%c0] src %x[%at] bursts %c1 bytes %c256 dst_stride %c0 src_stride %c0
    ascend.vbinary add f32 dst %sum[%c0] a %a[%c0] b %b[%c0] repeats %c1
    ascend.copy_out dst %y[%at] src %sum[%c0] bursts %c1 bytes %c256 dst_stride %c0 src_stride %c0
  }
  return
}

// The load runs three iterations ahead of its use, so their flag has three ids. Of five
// slots that leaves two between the use and the next load of the same slot. An id is
// waited for before it is set again.
// CHECK-LABEL:   func @loads_ahead
// CHECK-COUNT-3:   set_flag mte2 -> v
// CHECK-COUNT-2:   set_flag v -> mte2
// CHECK:           scf.for
// CHECK-DAG:         %[[OF3:.+]] = ascend.turn 3
// CHECK-DAG:         %[[OF2:.+]] = ascend.turn 2
// CHECK:             wait_flag v -> mte2 id %[[OF2]]
// CHECK-NEXT:        ascend.copy_in
// CHECK:             wait_flag mte2 -> v id %[[OF3]]
// CHECK-NEXT:        scf.if
// CHECK-NEXT:          ascend.vunary
// CHECK-NEXT:        }
// CHECK-NEXT:        set_flag mte2 -> v id %[[OF3]]
// CHECK-NEXT:        set_flag v -> mte2 id %[[OF2]]
// CHECK-NEXT:      }
// CHECK-COUNT-3:   wait_flag mte2 -> v
// CHECK-COUNT-2:   wait_flag v -> mte2
func.func @loads_ahead(%n: i64, %x: !ascend.buffer) attributes {ascend.kernel} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c3 = arith.constant 3 : i64
  %c256 = arith.constant 256 : i64
  scf.for %i = %c0 to %c256 step %c1 : i64 {
    %next = ascend.alloc ub 256 slots 5 at 0
    %ready = ascend.earlier %next by 3
    ascend.copy_in ub dst %next[%c0] src %x[%i] bursts %c1 bytes %c256 dst_stride %c0 src_stride %c0
    %has_begun = arith.cmpi sge, %i, %c3 : i64
    scf.if %has_begun {
      ascend.vunary exp f32 dst %ready[%c0] src %ready[%c0] repeats %c1
    }
  }
  return
}

// The target has 8 ids, so a load waits for the use 8 iterations ago, and not 32.
// CHECK-LABEL:   func @more_slots_than_ids
// CHECK-COUNT-8:   set_flag v -> mte2
// CHECK:           %[[OF8:.+]] = ascend.turn 8
// CHECK:           wait_flag v -> mte2 id %[[OF8]]
// CHECK:           set_flag mte2 -> v
// CHECK:           wait_flag mte2 -> v
// CHECK:           set_flag v -> mte2 id %[[OF8]]
// CHECK-COUNT-8:   wait_flag v -> mte2
func.func @more_slots_than_ids(%n: i64, %x: !ascend.buffer) attributes {ascend.kernel} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c256 = arith.constant 256 : i64
  scf.for %i = %c0 to %c256 step %c1 : i64 {
    %u = ascend.alloc ub 256 slots 32 at 0
    ascend.copy_in ub dst %u[%c0] src %x[%i] bursts %c1 bytes %c256 dst_stride %c0 src_stride %c0
    ascend.vunary exp f32 dst %u[%c0] src %u[%c0] repeats %c1
  }
  return
}

// The halves are apart, and one barrier serves both. The scalar unit is a pipe too.
// CHECK-LABEL:   func @one_pipe
// CHECK-COUNT-2:   ascend.vfill
// CHECK-NEXT:      ascend.barrier v
// CHECK-COUNT-2:   ascend.vunary
// CHECK-NEXT:      set_flag v -> s
// CHECK-NEXT:      wait_flag v -> s
// CHECK-NEXT:      ascend.load
func.func @one_pipe(%core: i64) attributes {ascend.kernel} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c256 = arith.constant 256 : i64
  %u = ascend.alloc ub 512 at 0
  ascend.vfill f32 dst %u[%c0] repeats %c1 value %c0
  ascend.vfill f32 dst %u[%c256] repeats %c1 value %c0
  ascend.vunary exp f32 dst %u[%c0] src %u[%c0] repeats %c1
  ascend.vunary exp f32 dst %u[%c256] src %u[%c256] repeats %c1
  %v = ascend.load %u[%c256] : f32
  return
}

// Different buffers at one address depend on each other.
// CHECK-LABEL: func @shared_address
// CHECK:         ascend.vfill
// CHECK-NEXT:    ascend.barrier v
func.func @shared_address(%n: i64) attributes {ascend.kernel} {
  %a = ascend.alloc ub 256 at 0
  %b = ascend.alloc ub 256 at 0
  ascend.vfill f32 dst %a[%n] repeats %n value %n
  ascend.vfill f32 dst %b[%n] repeats %n value %n
  return
}

// A batch promises that its iterations are apart, so nothing is added.
// CHECK-LABEL: func @batched
func.func @batched(%n: i64) attributes {ascend.kernel} {
  %c0 = arith.constant 0 : i64
  %c256 = arith.constant 256 : i64
  %c4096 = arith.constant 4096 : i64
  %u = ascend.alloc ub 4096 at 0
  ascend.batch {
    scf.for %at = %c0 to %c4096 step %c256 : i64 {
      ascend.vfill f32 dst %u[%at] repeats %n value %c0
    }
  }
  return
}

// `sync_all` drains every pipe, so nothing that it separates needs a flag.
// CHECK-LABEL: func @drained
// CHECK:         ascend.sync_all
func.func @drained(%n: i64, %x: !ascend.buffer) attributes {ascend.kernel} {
  %u = ascend.alloc ub 4096 at 0
  scf.for %i = %n to %n step %n : i64 {
    ascend.copy_out dst %x[%n] src %u[%n] bursts %n bytes %n dst_stride %n src_stride %n
    ascend.sync_all
    ascend.copy_in ub dst %u[%n] src %x[%n] bursts %n bytes %n dst_stride %n src_stride %n
    ascend.sync_all
  }
  return
}
