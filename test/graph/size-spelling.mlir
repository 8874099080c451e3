// RUN: ge-opt %s --remove-dead-code | FileCheck %s
// RUN: ge-opt %s --index-by-sizes -o %t.mlir
// RUN: ge compare %s

// However a size is written, the values that passes make have the same type as those that they replace.
!x = tensor<?x8xf32, {symbols = [" n{2~9} "]}>
!twice = tensor<?x8xf32, {symbols = ["n{2~9}+n{2~9}"]}>

// CHECK:      @main(%arg0: tensor<?x8xf32, {symbols = ["n{2~9}"]}>
// CHECK-SAME:   -> tensor<?x8xf32, {symbols = ["2*n{2~9}"]}>
// CHECK-NEXT:   graph.concat {{.*}} -> tensor<?x8xf32, {symbols = ["2*n{2~9}"]}>
func.func @main(%x: !x) -> !twice {
  %twice = graph.concat %x, %x axis 0 : !x, !x -> !twice
  return %twice : !twice
}
