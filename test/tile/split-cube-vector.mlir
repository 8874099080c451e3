// RUN: ge-opt %s --set-target=target=ascend910b4 --split-cube-vector --mlir-print-debuginfo=false \
// RUN:   --mlir-print-local-scope | FileCheck %s
// RUN: ge-opt %s --split-cube-vector | FileCheck %s --check-prefix=COUPLED
// RUN: not ge-opt %s --set-target=target=ascend910b4 --expand-maps --lower-tiles 2>&1 | FileCheck %s --check-prefix=UNSPLIT
// RUN: sed 's/ring_room = 2048/ring_room = 512/' %s | not ge-opt --set-target=target=ascend910b4 --split-cube-vector 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ROOM

// COUPLED-NOT: tile.fixpipe
// UNSPLIT: no core of ascend910b4 has both L1 and UB; run --split-cube-vector first
// ROOM: its rings take 1024 bytes, and its workspace keeps 512 for them

!gm = memref<16x16xf32>
!ub = memref<16x16xf32, "ub">
!row = memref<16xf32, "ub">
!a = memref<1x2x16x8xf32, "l0a">
!b = memref<2x1x16x8xf32, "l0b">
!sums = memref<1x16x16xf32, "l0c">

// The bias goes into the bias table, and the ReLU into FixPipe. Nothing is left for a Vector core.
// CHECK-LABEL: func @finished
// CHECK:         tile.load %arg0 -> %bias1 : {{.*}}"l1">
// CHECK:         tile.copy %bias1 -> %bias : {{.*}}"bias">
// CHECK:         tile.mma %a, %b, %bias -> %sums
// CHECK-NEXT:    tile.fixpipe %sums -> %arg1 over [16, 16] slope 0.0
// CHECK-NOT:     "ub"
func.func @finished(%bias: memref<16xf32>, %y: !gm) attributes {tile.kernel} {
  %a = tile.alloc : !a
  %b = tile.alloc : !b
  %sums = tile.alloc : !sums
  tile.mma %a, %b -> %sums over [16, 16, 16] : !a, !b -> !sums
  %row = tile.alloc : !row
  tile.load %bias -> %row : memref<16xf32> -> !row
  %t = tile.alloc : !ub
  tile.drain %sums -> %t : !sums -> !ub
  tile.map (%t, %row) -> %t : (!ub, !row) -> !ub {
  ^bb0(%sum: f32, %shift: f32):
    %shifted = arith.addf %sum, %shift : f32
    %out = tile.apply relu %shifted : f32
    tile.yield %out : f32
  }
  tile.store %t -> %y : !ub -> !gm
  return
}

// CHECK-LABEL: func @scaled
// CHECK:         tile.load %arg0 -> %scales : {{.*}}"l1">
// CHECK:         tile.fixpipe atomic %sums, %scales -> %arg1 over [16, 16] slope 0.25
// CHECK-NOT:     "ub"
func.func @scaled(%scales: memref<16xf32>, %y: !gm) attributes {tile.kernel} {
  %sums = tile.alloc : !sums
  %row = tile.alloc : !row
  tile.load %scales -> %row : memref<16xf32> -> !row
  %t = tile.alloc : !ub
  tile.drain %sums -> %t : !sums -> !ub
  tile.map (%t, %row) -> %t : (!ub, !row) -> !ub {
  ^bb0(%sum: f32, %scale: f32):
    %zero = arith.constant 0.0 : f32
    %slope = arith.constant 0.25 : f32
    %x = arith.mulf %sum, %scale : f32
    %low = arith.mulf %x, %slope : f32
    %is_low = arith.cmpf olt, %x, %zero : f32
    %out = arith.select %is_low, %low, %x : f32
    tile.yield %out : f32
  }
  tile.store atomic %t -> %y : !ub -> !gm
  return
}

// FixPipe has no exp. Each Vector core takes 8 of the ring's 16 rows.
// CHECK-LABEL: func @shared
// CHECK:         scf.forall (%{{.*}}) in (1)
// CHECK:           %[[OUT:.+]] = tile.ring 0 slots 1 at 0 : memref<16x16xf32>
// CHECK-NEXT:      tile.fixpipe %sums -> %[[OUT]] over [16, 16] scale 0.5
// CHECK:         scf.forall (%[[CORE:.+]]) in (2)
// CHECK-NEXT:      %t = tile.alloc : memref<8x16xf32, "ub">
// CHECK-NEXT:      %[[IN:.+]] = tile.ring 0 slots 1 at 0
// CHECK-NEXT:      %[[ROW:.+]] = affine.apply affine_map<(d0) -> (d0 * 8)>(%[[CORE]])
// CHECK-NEXT:      memref.subview %[[IN]][%[[ROW]], 0] [8, 16]
// CHECK:           math.exp
// CHECK:           memref.subview %arg0[%[[ROW]], 0] [8, 16]
func.func @shared(%y: !gm, %workspace: memref<2048xui8>) attributes {tile.kernel, tile.ring_room = 2048} {
  %sums = tile.alloc : !sums
  %t = tile.alloc : !ub
  tile.drain %sums -> %t scale 0.5 : !sums -> !ub
  tile.map (%t) -> %t : (!ub) -> !ub {
  ^bb0(%sum: f32):
    %out = math.exp %sum : f32
    tile.yield %out : f32
  }
  tile.store %t -> %y : !ub -> !gm
  return
}

// A sum over the rows needs all of them, so the first Vector core works alone. Both take the ring's slot.
// CHECK-LABEL: func @alone
// CHECK:         scf.forall (%{{.*}}) in (2)
// CHECK-NEXT:      %t = tile.alloc : memref<16x16xf32, "ub">
// CHECK-NEXT:      tile.ring 0
// CHECK:           scf.if
// CHECK-NEXT:        tile.load
// CHECK:             tile.reduce add
// CHECK-NEXT:        tile.store
func.func @alone(%y: memref<1x16xf32>, %workspace: memref<2048xui8>) attributes {tile.kernel, tile.ring_room = 2048} {
  %sums = tile.alloc : !sums
  %t = tile.alloc : !ub
  tile.drain %sums -> %t : !sums -> !ub
  %total = tile.alloc : memref<1x16xf32, "ub">
  tile.reduce add %t -> %total : !ub -> memref<1x16xf32, "ub">
  tile.store %total -> %y : memref<1x16xf32, "ub"> -> memref<1x16xf32>
  return
}
