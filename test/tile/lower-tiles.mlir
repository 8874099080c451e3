// RUN: ge-opt %s --split-input-file --verify-diagnostics --lower-tiles --mlir-print-local-scope | FileCheck %s

!part = memref<8x64xf32, strided<[128, 1], offset: ?>>
!tile = memref<8x64xf32, "ub">

// Each core takes half of the columns: 8 bursts of 256 bytes, 512 apart. 512 lanes are 8 repeats.
// An instruction has the location of its tile op.
// CHECK-LABEL: func private @halves
// CHECK-SAME:    (%[[CORE:[^:]+]]: i64{{.*}}, %[[X:[^:]+]]: !ascend.buffer{{.*}}, %[[Y:[^:]+]]: !ascend.buffer
// CHECK:         %[[T:.+]] = ascend.alloc ub 2048
// CHECK:         ascend.copy_in ub dst %[[T]][%c0_i64] src %[[X]][%{{.*}}] bursts %c8_i64 bytes %c256_i64 dst_stride %c256_i64 src_stride %c512_i64 loc("in")
// CHECK-NEXT:    ascend.vunary exp f32 {{.*}} repeats %c8_i64 loc("exp")
// CHECK-NEXT:    ascend.copy_out dst %[[Y]]{{.*}} loc("out")
func.func @halves(%x: memref<8x128xf32>, %y: memref<8x128xf32>) attributes {tile.kernel} {
  scf.forall (%column) = (0) to (128) step (64) {
    %from = memref.subview %x[0, %column] [8, 64] [1, 1] : memref<8x128xf32> to !part
    %to = memref.subview %y[0, %column] [8, 64] [1, 1] : memref<8x128xf32> to !part
    %t = tile.alloc : !tile
    tile.load %from -> %t : !part -> !tile loc("in")
    tile.map (%t) -> %t : (!tile) -> !tile {
    ^bb0(%a: f32):
      %power = math.exp %a : f32
      tile.yield %power : f32
    } loc("exp")
    tile.store %t -> %to : !tile -> !part loc("out")
  }
  return
}

// -----

func.func @unexpanded() attributes {tile.kernel} {
  %t = tile.alloc : memref<64xf32, "ub">
  // expected-error @+1 {{run --expand-maps first}}
  tile.map (%t) -> %t : (memref<64xf32, "ub">) -> memref<64xf32, "ub"> {
  ^bb0(%a: f32):
    %bent = math.tanh %a : f32
    tile.yield %bent : f32
  }
  return
}

// -----

func.func private @untiled(%x: tensor<64xf32>) -> tensor<64xf32> {
  // expected-error @+1 {{run --convert-kernel-to-tile first}}
  %y = kernel.fused "neg" on npu (%x) {schedule = "vector", cores = 1} : (tensor<64xf32>) -> tensor<64xf32> {
  ^bb0(%in: tensor<64xf32>):
    %out = graph.neg %in : tensor<64xf32> -> tensor<64xf32>
    kernel.yield %out : tensor<64xf32>
  }
  return %y : tensor<64xf32>
}
