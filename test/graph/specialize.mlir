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
