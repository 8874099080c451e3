// RUN: ge-opt %s --record-size-checks | FileCheck %s
// RUN: ge-opt %s --simplify-graph --specialize=sizes=n:8 | FileCheck %s --check-prefix=MET
// RUN: not ge-opt %s --simplify-graph --specialize=sizes=n:6 2>&1 | FileCheck %s --check-prefix=BROKEN

!n = tensor<?xf32, {symbols = ["n"]}>

// The reshapes cancel, and what they ask of `n` stays. It is written down once.
// CHECK-LABEL: func @merged
// CHECK:         graph.require eq ["n"], [8] else "n elements cannot take the shape [2, 4], which has 8"
// CHECK:         graph.require eq [8], ["n"]
// CHECK-NOT:     graph.require
// MET-LABEL:   func @merged
// MET-NEXT:      return %arg0
// BROKEN:      node "fold": n elements cannot take the shape [2, 4], which has 8, when n is 6
func.func @merged(%x: !n) -> !n {
  %rows = graph.reshape %x : !n -> tensor<2x4xf32> loc("fold")
  %unused = graph.reshape %x : !n -> tensor<4x2xf32>
  %y = graph.reshape %rows : tensor<2x4xf32> -> !n
  return %y : !n
}

// These hold for every `n`.
// CHECK-LABEL: func @unchanged
// CHECK-NOT:     graph.require
func.func @unchanged(%x: !n, %one: tensor<1xf32>) -> tensor<1x?xf32, {symbols = ["n"]}> {
  %sum = graph.add %x, %one : !n, tensor<1xf32> -> !n
  %y = graph.reshape %sum : !n -> tensor<1x?xf32, {symbols = ["n"]}>
  return %y : tensor<1x?xf32, {symbols = ["n"]}>
}
