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

!rest = tensor<?x8xf32, {symbols = ["m{2~3} - 1"]}>
!two = tensor<2x8xf32>

// With m = 2 the operand has one row, which is repeated. With m = 3 it has both.
// CHECK-LABEL: func.func @broadcast
// CHECK:         %[[AT:.+]] = graph.min
// CHECK-NEXT:    %[[ROWS:.+]] = graph.gather %arg0, %[[AT]]
// CHECK-NEXT:    graph.add %[[ROWS]], %arg1
func.func @broadcast(%x: !rest, %w: !two) -> !two {
  %sum = graph.add %x, %w : !rest, !two -> !two
  return %sum : !two
}

!all = tensor<?x8xf32, {symbols = ["4*n{2~9}"]}>

// The parts are joined in pairs, and then the pairs.
// CHECK-LABEL: func.func @concat
// CHECK:         graph.select {{.*}} -> tensor<?x8xf32, {symbols = ["2*n{2~9}"]}>
// CHECK-NOT:     "3*n{2~9}"
// CHECK:         return
func.func @concat(%a: !x, %b: !x, %c: !x, %d: !x) -> !all {
  %all = graph.concat %a, %b, %c, %d axis 0 : !x, !x, !x, !x -> !all
  return %all : !all
}
