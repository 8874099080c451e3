// RUN: ge-opt %s --convert-graph-to-linalg | %llvm/bin/mlir-opt --mlir-print-local-scope | FileCheck %s

// Unsigned levels become signless, and the extension remembers what they were.
// CHECK-LABEL: func @main(%arg0: tensor<2x3xi8> {ge.name = "x"}) -> tensor<2x2xi32>
// CHECK:         affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d1, d2)>
// CHECK-SAME:    ["parallel", "parallel", "reduction"]
// CHECK:         arith.extui
func.func @main(%x: tensor<2x3xui8> {ge.name = "x"}) -> tensor<2x2xi32> {
  %y = graph.matmul %x, %x transposed : tensor<2x3xui8>, tensor<2x3xui8> -> tensor<2x2xi32>
  return %y : tensor<2x2xi32>
}

// CHECK-LABEL: func @no_graph(%arg0: i32) -> i32
// CHECK-NEXT:    return %arg0
func.func @no_graph(%x: i32) -> i32 {
  return %x : i32
}
