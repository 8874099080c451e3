// RUN: not ge-opt %s --split-input-file --link-custom-ops=custom-ops=%S/Inputs/ranged.mlir 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=ERROR < %t

// CHECK-LABEL: func @inside
// CHECK-NEXT:    return
func.func @inside(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = graph.custom "Short"(%x) : (tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

// ERROR: `n` is 9, outside its range 1~8
func.func @outside(%x: tensor<9xf32>) -> tensor<9xf32> {
  %y = graph.custom "Short"(%x) : (tensor<9xf32>) -> tensor<9xf32>
  return %y : tensor<9xf32>
}
