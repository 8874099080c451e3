// RUN: ge-opt %s --simplify-graph -o %t.mlir && FileCheck %s < %t.mlir
// RUN: ge-opt %s --keep-weights-narrow | FileCheck %s --check-prefix=UNFOLDED
// RUN: ge compare %s --precision fp16 --target ascend910b4
// RUN: ge compare %s --precision bf16
// RUN: rm -rf %t.ir && ge run %s --check --dump-ir %t.ir && cat %t.ir/*convert-kernel-to-tile.mlir | FileCheck %s --check-prefix=TILES
// RUN: ge-opt %t.mlir --convert-graph-to-linalg -o /dev/null

!x = tensor<4x128xf32>
!y = tensor<4x48xf32>
!w = tensor<128x48xf32>
!rows = tensor<128x48xi32>
!columns = tensor<1x48xf32>

// Only constant levels can be packed.
// UNFOLDED-NOT: dequantize_blocks

// Levels from 0 to 15 take four bits, and those up to 127 eight. Each column has one scale.
// CHECK: graph.dequantize_blocks {{.*}} bits 4 block 128 : tensor<3x128x8xi8>, tensor<3x1x16xf32>, tensor<1x1x1xf32>
// CHECK: graph.dequantize_blocks {{.*}} bits 8 block 128 : tensor<3x128x16xi8>
// TILES: tile.unpack
func.func @main(%x: !x) -> (!y, !y) {
  %row = graph.iota axis 0 : !rows
  %sixteen = graph.splat(16) : tensor<1x1xi32>
  %few = graph.rem %row, %sixteen : !rows, tensor<1x1xi32> -> !rows
  %nibbles = graph.cast %few : !rows -> tensor<128x48xi8>
  %bytes = graph.cast %row : !rows -> tensor<128x48xi8>
  %column = graph.iota axis 1 : !columns
  %scales = graph.sigmoid %column : !columns -> !columns
  %zero = graph.splat(7) : tensor<1x1xi8>
  %w4 = graph.dequantize %nibbles, %scales, %zero : tensor<128x48xi8>, !columns, tensor<1x1xi8> -> !w
  %w8 = graph.dequantize %bytes, %scales, %zero : tensor<128x48xi8>, !columns, tensor<1x1xi8> -> !w
  %y4 = graph.matmul %x, %w4 : !x, !w -> !y loc("four")
  %y8 = graph.matmul %x, %w8 : !x, !w -> !y loc("eight")
  return %y4, %y8 : !y, !y
}
