// RUN: ge-opt %s --insert-cross-sync --insert-cross-sync --mlir-print-debuginfo=false | FileCheck %s
// RUN: sed '0,/ring 3 slots [2]/s//ring 3 slots 1/' %s | not ge-opt 2>&1 | FileCheck %s --check-prefix=ENDS
// RUN: sed 's/ascend910b4/ascend910/' %s | not ge-opt 2>&1 | FileCheck %s --check-prefix=COUPLED

// ENDS: ring 3 needs two ends, with the same size, slots and place
// COUPLED: ascend910 is no split chip

!slot = memref<16x16xf32>

module attributes {ge.target = "ascend910b4"} {
  func.func @ring(%workspace: memref<2048xui8>) attributes {tile.kernel, tile.ring_room = 2048} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c5 = arith.constant 5 : index
    scf.forall (%cube) in (1) {
      %sums = tile.alloc : memref<1x16x16xf32, "l0c">
      scf.for %i = %c0 to %c5 step %c1 {
        %slot = tile.ring 3 slots 2 at 0 : !slot
        tile.fixpipe %sums -> %slot over [16, 16] : memref<1x16x16xf32, "l0c"> -> !slot
      }
    }
    scf.forall (%vector) in (2) {
      scf.for %i = %c0 to %c5 step %c1 {
        %t = tile.alloc : memref<16x16xf32, "ub">
        %slot = tile.ring 3 slots 2 at 0 : !slot
        tile.load %slot -> %t : !slot -> memref<16x16xf32, "ub">
      }
    }
    return
  }
}

// The writer waits for a free slot, and at the end for both. A second run of the pass adds nothing.
// CHECK:      tile.ring 3
// CHECK-NEXT: tile.await 3
// CHECK-NEXT: tile.fixpipe
// CHECK-NEXT: tile.signal 3 after fix
// CHECK-NEXT: }
// CHECK-NEXT: tile.await 3
// CHECK-NEXT: tile.await 3
// CHECK-NEXT: }

// The reader starts by calling both slots free.
// CHECK-NEXT: scf.forall
// CHECK-NEXT: tile.signal 3 after mte2
// CHECK-NEXT: tile.signal 3 after mte2
// CHECK-NEXT: scf.for
// CHECK:      tile.ring 3
// CHECK-NEXT: tile.await 3
// CHECK-NEXT: tile.load
// CHECK-NEXT: tile.signal 3 after mte2
// CHECK-NEXT: }
