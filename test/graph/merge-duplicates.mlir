// RUN: ge-opt %s --merge-duplicates --mlir-print-local-scope | FileCheck %s

!t = tensor<2x2xf32>

// CHECK-LABEL: func @same
// CHECK-NEXT:    %[[Y:.+]] = graph.exp {{.*}} loc(fused["a", "b"])
// CHECK-NEXT:    return %[[Y]], %[[Y]]
func.func @same(%x: !t) -> (!t, !t) {
  %a = graph.exp %x : !t -> !t loc("a")
  %b = graph.exp %x : !t -> !t loc("b")
  return %a, %b : !t, !t
}

// The two halves of a split differ only in an attribute.
// CHECK-LABEL: func @halves
// CHECK-COUNT-2: graph.slice
func.func @halves(%x: !t) -> (tensor<1x2xf32>, tensor<1x2xf32>) {
  %a = graph.slice %x starts [0, 0] steps [1, 1] : !t -> tensor<1x2xf32>
  %b = graph.slice %x starts [1, 0] steps [1, 1] : !t -> tensor<1x2xf32>
  return %a, %b : tensor<1x2xf32>, tensor<1x2xf32>
}

// One branch cannot see into the other.
// CHECK-LABEL: func @branches
// CHECK-COUNT-2: graph.exp
func.func @branches(%c: tensor<i1>, %x: !t) -> !t {
  %y = graph.if %c : tensor<i1> -> (!t) {
    %a = graph.exp %x : !t -> !t
    graph.yield %a : !t
  } else {
    %b = graph.exp %x : !t -> !t
    graph.yield %b : !t
  }
  return %y : !t
}
