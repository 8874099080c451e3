// RUN: ge-opt %s --expand-maps --mlir-print-debuginfo=false | FileCheck %s
// RUN: ge-opt %s --canonicalize --cse --expand-maps --canonicalize --expand-maps --lower-tiles -o %t

!tile = memref<8x64xf32, "ub">
!column = memref<8x1xf32, "ub">

// A sigmoid is 1 / (1 + exp(-x)). The square root varies only with the row, so it stays a column.
// CHECK-LABEL: func @composed
// CHECK:         tile.map (%scale) -> %[[ROOT:[a-z_0-9]+]] : ({{.*}}) -> memref<8x1xf32, "ub">
// CHECK:           math.sqrt
// CHECK:         tile.map (%x, %[[ROOT]])
// CHECK:           arith.mulf
// CHECK:         tile.map
// CHECK:           arith.constant -1.0
// CHECK:         tile.map
// CHECK:           math.exp
// CHECK:         tile.map
// CHECK:           arith.addf
// CHECK:         tile.map ({{.*}}) -> %y
// CHECK:           arith.divf
func.func @composed() attributes {tile.kernel} {
  %x = tile.alloc : !tile
  %scale = tile.alloc : !column
  %y = tile.alloc : !tile
  tile.map (%x, %scale) -> %y : (!tile, !column) -> !tile {
  ^bb0(%a: f32, %b: f32):
    %root = math.sqrt %b : f32
    %scaled = arith.mulf %a, %root : f32
    %gate = tile.apply sigmoid %scaled : f32
    tile.yield %gate : f32
  }
  return
}

// The Vector unit has no general power.
// CHECK-LABEL: func @scalar_unit
// CHECK:         tile.each (%x, %x) -> %y
// CHECK:           graph.pow
func.func @scalar_unit() attributes {tile.kernel} {
  %x = tile.alloc : !tile
  %y = tile.alloc : !tile
  tile.map (%x) -> %y : (!tile) -> !tile {
  ^bb0(%a: f32):
    %power = math.powf %a, %a : f32
    tile.yield %power : f32
  }
  return
}

// A number is an operand of its instruction, wherever it is defined, so nothing changes.
// CHECK-LABEL: func @one_instruction
// CHECK-NEXT:    %[[HALF:.+]] = arith.constant
// CHECK-NEXT:    tile.alloc
// CHECK-NEXT:    tile.map (%x) -> %x
// CHECK:           arith.mulf %[[HALF]]
// CHECK-NOT:     tile.map
func.func @one_instruction() attributes {tile.kernel} {
  %half = arith.constant 0.5 : f32
  %x = tile.alloc : !tile
  tile.map (%x) -> %x : (!tile) -> !tile {
  ^bb0(%a: f32):
    %halved = arith.mulf %half, %a : f32
    tile.yield %halved : f32
  }
  return
}
