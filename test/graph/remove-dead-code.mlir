// RUN: ge-opt %s --remove-dead-code | FileCheck %s

!t = tensor<4xf32>
!n = tensor<?xi64, {symbols = ["n"]}>

// CHECK-LABEL: func @known_branch
// CHECK-NEXT:    %[[Y:.+]] = graph.neg
// CHECK-NEXT:    return %[[Y]]
func.func @known_branch(%x: !t, %length: tensor<i64>) -> !t {
  %unused = graph.arange %length : tensor<i64> -> !n
  %no = graph.splat(0) : tensor<i1>
  %y = graph.if %no : tensor<i1> -> (!t) {
    graph.yield %x : !t
  } else {
    %b = graph.neg %x : !t -> !t
    graph.yield %b : !t
  }
  return %y : !t
}

// Nothing uses the result, but a type uses the symbol.
// CHECK-LABEL: func @defines_a_size
// CHECK-NEXT:    graph.arange
func.func @defines_a_size(%length: tensor<i64>) -> !n {
  %unused = graph.arange %length : tensor<i64> -> !n
  %ones = graph.splat(1) : !n
  return %ones : !n
}

// The first branch does nothing that is needed. The second defines the size of the result.
// CHECK-LABEL: func @branch_defines_a_size
// CHECK-NEXT:    graph.if {{.*}}symbols = ["n"]
// CHECK-NOT:     graph.if
func.func @branch_defines_a_size(%flag: tensor<i1>, %a: tensor<2xi64>, %b: tensor<3xi64>) -> !n {
  %idle = graph.if %flag : tensor<i1> -> (tensor<2xi64>) {
    graph.yield %a : tensor<2xi64>
  } else {
    graph.yield %a : tensor<2xi64>
  }
  %unused = graph.if %flag : tensor<i1> -> (!n) {
    graph.yield %a : tensor<2xi64>
  } else {
    graph.yield %b : tensor<3xi64>
  }
  %ones = graph.splat(1) : !n
  return %ones : !n
}
