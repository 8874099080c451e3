// RUN: ge-opt %s --fold-constants --mlir-elide-resource-strings-if-larger=64 | FileCheck %s

// The result carries the names of both nodes.
// CHECK-LABEL: func @chain
// CHECK-NEXT:    graph.constant dense<[-3, -4]> : tensor<2xi32> loc(#[[LOC:.+]])
// CHECK-NEXT:    return
func.func @chain() -> tensor<2xi32> {
  %a = graph.constant dense<[1, 2]> : tensor<2xi32>
  %two = graph.splat(2) : tensor<1xi32>
  %sum = graph.add %a, %two : tensor<2xi32>, tensor<1xi32> -> tensor<2xi32> loc("sum")
  %y = graph.neg %sum : tensor<2xi32> -> tensor<2xi32> loc("negate")
  return %y : tensor<2xi32>
}

// A splat folds at any size.
// CHECK-LABEL: func @vast_splat
// CHECK-NEXT:    graph.splat(2.0{{.*}} : tensor<1048576x1048576xf32>
!vast = tensor<1048576x1048576xf32>
func.func @vast_splat() -> !vast {
  %four = graph.splat(4.0) : !vast
  %y = graph.sqrt %four : !vast -> !vast
  return %y : !vast
}

// 128 MiB is past the limit on growth.
// CHECK-LABEL: func @too_large
// CHECK:         graph.broadcast
func.func @too_large() -> tensor<16777216x2xf32> {
  %row = graph.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %y = graph.broadcast %row : tensor<1x2xf32> -> tensor<16777216x2xf32>
  return %y : tensor<16777216x2xf32>
}

// A constant that is joined to itself counts once, or a few such ops could double it without end.
// CHECK-LABEL: func @doubled
// CHECK:         graph.concat
!part = tensor<1x5000000xi64>
func.func @doubled() -> tensor<3x5000000xi64> {
  %row = graph.iota axis 1 : !part
  %y = graph.concat %row, %row, %row axis 0 : !part, !part, !part -> tensor<3x5000000xi64>
  return %y : tensor<3x5000000xi64>
}

// Its operands and its result are small enough, but it takes 2^33 steps.
// CHECK-LABEL: func @too_slow
// CHECK:         graph.matmul
!square = tensor<2048x2048xf32>
func.func @too_slow() -> !square {
  %one = graph.splat(1.0) : !square
  %y = graph.matmul %one, %one : !square, !square -> !square
  return %y : !square
}

// CHECK-DAG: #[[SUM:.+]] = loc("sum")
// CHECK-DAG: #[[NEGATE:.+]] = loc("negate")
// CHECK-DAG: #[[LOC]] = loc(fused[{{.*}}#[[SUM]], #[[NEGATE]]])
