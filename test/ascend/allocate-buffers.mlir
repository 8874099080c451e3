// RUN: not ge-opt %s --split-input-file --allocate-buffers 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=ERROR < %t

// With room to spare nothing is shared, since sharing would make pipes wait. The
// author's own address stays, and L0A rounds a slot up to 512 bytes.
// CHECK-LABEL: func @side_by_side
// CHECK:         ascend.alloc ub 64 at 0
// CHECK:         ascend.alloc ub 512 at 64
// CHECK:         ascend.alloc ub 256 at 576
// CHECK:         ascend.alloc l0a 600 slots 2 at 0
// CHECK:         ascend.alloc l0a 512 at 2048
func.func @side_by_side(%core: i64) attributes {ascend.kernel} {
  %pinned = ascend.alloc ub 64 at 0
  %a = ascend.alloc ub 512
  %b = ascend.alloc ub 256
  %c = ascend.alloc l0a 600 slots 2
  %d = ascend.alloc l0a 512
  return
}

// CHECK-LABEL:   func @one_after_another
// CHECK-COUNT-2:   ascend.alloc ub 200000 at 0
func.func @one_after_another(%n: i64) attributes {ascend.kernel} {
  %a = ascend.alloc ub 200000
  ascend.store %n, %a[%n] : i64
  %b = ascend.alloc ub 200000
  ascend.store %n, %b[%n] : i64
  return
}

// An unrolled loop's buffers keep their slots, and take turns in the same room.
// CHECK-LABEL:   func @unrolled
// CHECK-COUNT-2:   ascend.alloc ub 100000 slots 2 at 0
func.func @unrolled(%n: i64) attributes {ascend.kernel} {
  scf.for %i = %n to %n step %n : i64 {
    %a = ascend.alloc ub 100000 slots 2
    ascend.store %n, %a[%n] : i64
    %b = ascend.alloc ub 100000 slots 2
    ascend.store %n, %b[%n] : i64
  }
  return
}

// -----

// What a later iteration reads cannot make room. The last buffer is not to blame.
// ERROR:      kernel @kept_for_later needs 340000 bytes of ub, and the target has 262144
// ERROR-NEXT:   buffer "rows": 3 slots of 80000 bytes
// ERROR-NEXT:   the buffer at {{.*}}: 100000 bytes
// ERROR-NEXT:   help: use smaller tiles or fewer slots
func.func @kept_for_later(%n: i64) attributes {ascend.kernel} {
  scf.for %i = %n to %n step %n : i64 {
    %a = ascend.alloc ub 80000 slots 3 {name = "rows"}
    %e = ascend.earlier %a by 1
    ascend.store %n, %e[%n] : i64
    %b = ascend.alloc ub 100000
    ascend.store %n, %b[%n] : i64
  }
  %c = ascend.alloc ub 64
  ascend.store %n, %c[%n] : i64
  return
}

// -----

// A buffer that a loop uses is live for the whole loop.
// ERROR: kernel @too_large needs 400000 bytes of ub, and the target has 262144
func.func @too_large(%n: i64) attributes {ascend.kernel} {
  %a = ascend.alloc ub 200000
  scf.for %i = %n to %n step %n : i64 {
    ascend.store %n, %a[%n] : i64
    %b = ascend.alloc ub 200000
    ascend.store %n, %b[%n] : i64
  }
  return
}
