// RUN: ge-opt %s --append-in-place | FileCheck %s

!past = tensor<2x?x8xf32, {symbols = ["past{0~64}"]}>
!present = tensor<2x?x8xf32, {symbols = ["past{0~64} + 1"]}>
!new = tensor<2x1x8xf32>
!table = tensor<64x8xf32>

// The cache has its new length from the start, and the row goes to its old one.
// CHECK:      func @main(%arg0: tensor<2x?x8xf32, {symbols = ["past.next{1~64}"]}>
// CHECK:        graph.dim_value("past.next{1~64} - 1")
// CHECK:        graph.put %arg0, %{{.+}}, %arg2 axis 1
// CHECK:        graph.put %arg1, %{{.+}} axis 0
// What is no state stays as it is.
// CHECK:        graph.scatter %arg5
func.func @main(%cache: !past {ge.state = 0}, %static: !table {ge.state = 1}, %new: !new, %at: tensor<1xi64>,
                %row: tensor<1x8xf32>, %other: !table) -> (!present, !table, !table) {
  %present = graph.concat %cache, %new axis 1 : !past, !new -> !present
  %next = graph.scatter %static, %at, %row : !table, tensor<1xi64>, tensor<1x8xf32> -> !table
  %copy = graph.scatter %other, %at, %row : !table, tensor<1xi64>, tensor<1x8xf32> -> !table
  return %present, %next, %copy : !present, !table, !table
}
