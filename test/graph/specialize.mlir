// RUN: ge-opt %s --specialize=sizes=n:3 | FileCheck %s
// RUN: not ge-opt %s --specialize=sizes=n:9 2>&1 | FileCheck %s --check-prefix=RANGE
// RUN: not ge-opt %s --specialize=sizes=n:3,m:2 2>&1 | FileCheck %s --check-prefix=CLASH

!n = tensor<?xf32, {symbols = ["n{1~8}"]}>
!m = tensor<?xf32, {symbols = ["m"]}>

// `m` has no value, and stays.
// CHECK: func @main(%arg0: tensor<3xf32>{{.*}}, %arg1: tensor<?xf32, {symbols = ["m"]}>{{.*}}) -> tensor<1xf32>
// CHECK: graph.slice %{{.+}} starts [2]

// RANGE: n is 9, outside its range 1~8
// CLASH: node "sum": sizes 3 and 2 of axis 0 do not broadcast
func.func @main(%x: !n, %y: !m) -> tensor<1xf32> {
  %sum = graph.add %x, %y : !n, !m -> !n loc("sum")
  %last = graph.slice %sum starts ["n{1~8} - 1"] steps [1] : !n -> tensor<1xf32>
  return %last : tensor<1xf32>
}

// With n = 3 the first side never runs, so its reshape need not suit. Nor does the loop have a round.
// CHECK-LABEL: func @decided
// CHECK-NEXT:    %[[Y:.+]] = graph.neg
// CHECK-NEXT:    return %[[Y]]
func.func @decided(%x: !n) -> !n {
  %n = graph.dim_value("n{1~8}") : tensor<i64>
  %eight = graph.splat(8) : tensor<i64>
  %is_full = graph.compare eq %n, %eight : tensor<i64>, tensor<i64> -> tensor<i1>
  %y = graph.if %is_full : tensor<i1> -> (!n) {
    %rows = graph.reshape %x : !n -> tensor<2x4xf32>
    %flat = graph.reshape %rows : tensor<2x4xf32> -> !n
    graph.yield %flat : !n
  } else {
    %negated = graph.neg %x : !n -> !n
    graph.yield %negated : !n
  }
  %r:2 = graph.while %is_full, %y : (tensor<i1>, !n) -> (tensor<i1>, !n) {
  ^round(%going: tensor<i1>, %state: !n):
    graph.yield %going, %x : tensor<i1>, !n
  }
  return %r#1 : !n
}

// CHECK-LABEL: func @size
// CHECK-NEXT:    graph.splat(4
func.func @size() -> tensor<i64> {
  %n = graph.dim_value("n{1~8} + 1") : tensor<i64>
  return %n : tensor<i64>
}
