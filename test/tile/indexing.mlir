// RUN: ge-opt %s --split-input-file --verify-diagnostics | ge-opt --split-input-file | FileCheck %s --check-prefix=READ
// RUN: ge-opt %s --split-input-file --verify-diagnostics --lower-tiles | FileCheck %s

// READ: tile.check_index {{.*}} valid [4, 60] limit 256
// READ: tile.pick
// READ: tile.scan add {{.*}} along 1
// READ: tile.sort
// READ: tile.scatter {{.*}} from [8] limit 100 by max

// CHECK: ascend.fail
// CHECK: ascend.vgather f32
// Eight runs of 32 become two lists, of whose 128 pairs only 16 are merged again.
// CHECK: ascend.vsort {{.*}} repeats %c32_i64
// CHECK: ascend.vmerge {{.*}} lists %c4_i64 length %c16_i64
// CHECK: ascend.vmerge {{.*}} lists %c2_i64 length %c16_i64
// CHECK: ascend.vbinary max f32
// CHECK: ascend.vtranspose f32 {{.*}} tiles %c4_i64
!rows = memref<4x256xf32, "ub">
!places = memref<4x64xi32, "ub">
!picked = memref<4x64xf32, "ub">
func.func @all() attributes {tile.kernel} {
  %ids = tile.alloc : memref<4x64xi64, "ub">
  %at = tile.alloc : !places
  tile.check_index %ids -> %at valid [4, 60] limit 256 : memref<4x64xi64, "ub"> -> !places
  %table = tile.alloc : !rows
  %y = tile.alloc : !picked
  tile.pick %table, %at -> %y : !rows, !places -> !picked
  tile.scan add %y -> %y along 1 : !picked -> !picked
  %labels = tile.alloc : memref<4x256xi32, "ub">
  %best = tile.alloc : memref<4x16xi32, "ub">
  tile.sort %table, %labels -> %best : !rows, memref<4x256xi32, "ub"> -> memref<4x16xi32, "ub">
  %numbers = tile.alloc : memref<4xi64, "ub">
  %part = tile.alloc : memref<16x64xf32, "ub">
  tile.scatter %numbers, %y -> %part from [8] limit 100 by max : memref<4xi64, "ub">, !picked -> memref<16x64xf32, "ub">
  %columns = memref.transpose %part (i, j) -> (j, i) : memref<16x64xf32, "ub"> to memref<64x16xf32, strided<[1, 64]>, "ub">
  %turned = tile.alloc : memref<64x16xf32, "ub">
  tile.copy %columns -> %turned : memref<64x16xf32, strided<[1, 64]>, "ub"> -> memref<64x16xf32, "ub">
  return
}

// -----

func.func @ragged() attributes {tile.kernel} {
  %keys = tile.alloc : memref<4x40xf32, "ub">
  %best = tile.alloc : memref<4x8xf32, "ub">
  // expected-error @+1 {{its last extent must be a multiple of 32}}
  tile.sort %keys, %keys -> %best : memref<4x40xf32, "ub">, memref<4x40xf32, "ub"> -> memref<4x8xf32, "ub">
  return
}
