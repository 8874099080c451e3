// RUN: ge-opt %s --index-by-sizes | FileCheck %s
// RUN: ge compare %s

!x = tensor<?x8xf32, {symbols = ["n{2~9}"]}>
!head = tensor<?x8xf32, {symbols = ["n{2~9} - 1"]}>
!row = tensor<1x8xf32>

// CHECK: module attributes {ge.takes_sizes
// The first rows are at the same place for every n. The last is not.
// CHECK:      graph.slice %arg0 starts [0, 0]
// CHECK-NOT:  graph.slice
// CHECK:      graph.dim_value("n{2~9} - 1")
// CHECK:      graph.gather %arg0
func.func @main(%x: !x) -> (!head, !row) {
  %head = graph.slice %x starts [0, 0] steps [1, 1] : !x -> !head
  %last = graph.slice %x starts ["n{2~9} - 1", 0] steps [1, 1] : !x -> !row
  return %head, %last : !head, !row
}
