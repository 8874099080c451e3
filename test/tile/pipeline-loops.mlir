// RUN: ge-opt %s --pipeline-loops --mlir-print-debuginfo=false --mlir-print-local-scope | FileCheck %s

!part = memref<64xf32, strided<[1], offset: ?>>
!tile = memref<64xf32, "ub">

// Two stages only need slots. A tile that no other pipe touches gets none, and given slots stay.
// CHECK-LABEL: func @two
// CHECK-SAME:    attributes {tile.kernel}
// CHECK:         scf.for
// CHECK:           %in = tile.alloc slots 2 :
// CHECK:           %between = tile.alloc :
// CHECK:           %out = tile.alloc slots 5 :
// CHECK-NOT:       tile.earlier
func.func @two(%x: memref<10x64xf32>, %y: memref<10x64xf32>) attributes {tile.kernel, tile.stages = 2} {
  scf.forall (%core) in (1) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c10 = arith.constant 10 : index
    scf.for %row = %c0 to %c10 step %c1 {
      %in = tile.alloc : !tile
      %between = tile.alloc : !tile
      %out = tile.alloc slots 5 : !tile
      %from = memref.subview %x[%row, 0] [1, 64] [1, 1] : memref<10x64xf32> to !part
      %to = memref.subview %y[%row, 0] [1, 64] [1, 1] : memref<10x64xf32> to !part
      tile.load %from -> %in : !part -> !tile
      tile.copy %in -> %between : !tile -> !tile
      tile.copy %between -> %out : !tile -> !tile
      tile.store %out -> %to : !tile -> !part
    }
  }
  return
}

// With 4 stages a load runs 2 iterations ahead, so the 10 rows take 12.
// CHECK-LABEL: func @four
// CHECK:         scf.for %[[I:.+]] = %c0 to %c12
// CHECK-NEXT:      %in = tile.alloc slots 4 ring 0
// CHECK-NEXT:      %[[READY:.+]] = tile.earlier %in by 2
// CHECK-NEXT:      arith.cmpi slt, %[[I]], %c10
// CHECK-NEXT:      scf.if
// CHECK-NEXT:        memref.subview %arg0[%[[I]], 0]
// CHECK-NEXT:        tile.load %{{.*}} -> %in
// CHECK:           arith.cmpi sgt, %[[I]], %c1
// CHECK-NEXT:      scf.if
// CHECK:             tile.copy %[[READY]] -> %out
// CHECK-NEXT:        %[[ROW:.+]] = affine.apply affine_map<(d0) -> (d0 - 2)>(%[[I]])
// CHECK-NEXT:        memref.subview %arg1[%[[ROW]], 0]
func.func @four(%x: memref<10x64xf32>, %y: memref<10x64xf32>) attributes {tile.kernel, tile.stages = 4} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c10 = arith.constant 10 : index
  scf.for %row = %c0 to %c10 step %c1 {
    %in = tile.alloc : !tile
    %from = memref.subview %x[%row, 0] [1, 64] [1, 1] : memref<10x64xf32> to !part
    tile.load %from -> %in : !part -> !tile
    %out = tile.alloc : !tile
    tile.copy %in -> %out : !tile -> !tile
    %to = memref.subview %y[%row, 0] [1, 64] [1, 1] : memref<10x64xf32> to !part
    tile.store %out -> %to : !tile -> !part
  }
  return
}

// A kernel without `tile.stages` has been pipelined, and stays as it is.
// CHECK-LABEL: func @done
// CHECK-NEXT:    %in = tile.alloc :
func.func @done(%x: memref<64xf32>) attributes {tile.kernel} {
  %in = tile.alloc : !tile
  tile.load %x -> %in : memref<64xf32> -> !tile
  return
}
