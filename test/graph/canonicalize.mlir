// Upstream's pass runs the rules of simplify-ops.
// RUN: ge-opt %s --canonicalize | FileCheck %s

!a = tensor<3x5xf32>
!b = tensor<5x3xf32>
!n = tensor<?xf32, {symbols = ["n"]}>

// The ReLU that takes the place of the maximum keeps its node's name.
// CHECK-LABEL: func @rules
// CHECK-NEXT:    %[[Y:.+]] = graph.relu %arg0 {{.*}} loc(#[[FLOOR:.+]])
// CHECK-NEXT:    return %[[Y]]
func.func @rules(%x: !a) -> !a {
  %zero = graph.splat(0.0) : tensor<1x1xf32>
  %there = graph.transpose %x [1, 0] : !a -> !b
  %back = graph.transpose %there [1, 0] : !b -> !a
  %y = graph.max %zero, %back : tensor<1x1xf32>, !a -> !a loc("floor")
  return %y : !a
}

// CHECK-LABEL: func @known_branch
// CHECK-NEXT:    graph.constant dense<[-1, -2]>
// CHECK-NEXT:    return
func.func @known_branch(%x: tensor<2xi32>) -> tensor<2xi32> {
  %yes = graph.splat(1) : tensor<i1>
  %y = graph.if %yes : tensor<i1> -> (tensor<2xi32>) {
    %list = graph.constant dense<[1, 2]> : tensor<2xi32>
    %negated = graph.neg %list : tensor<2xi32> -> tensor<2xi32>
    graph.yield %negated : tensor<2xi32>
  } else {
    graph.yield %x : tensor<2xi32>
  }
  return %y : tensor<2xi32>
}

// CHECK-LABEL: func @open_size
// CHECK:         graph.require eq ["n"], [8]
// CHECK:         return %arg0
func.func @open_size(%x: !n) -> !n {
  %rows = graph.reshape %x : !n -> tensor<2x4xf32>
  %y = graph.reshape %rows : tensor<2x4xf32> -> !n
  return %y : !n
}

// Ops on the host and in a kernel stay as they are.
// CHECK-LABEL: func @unchanged
// CHECK-COUNT-4: graph.neg
func.func @unchanged(%x: !a) -> !a {
  %once = graph.neg %x {ge.host = "asked for"} : !a -> !a
  %twice = graph.neg %once : !a -> !a
  %y = kernel.fused "signs" on npu (%twice) : (!a) -> !a {
  ^bb0(%in: !a):
    %flipped = graph.neg %in : !a -> !a
    %out = graph.neg %flipped : !a -> !a
    kernel.yield %out : !a
  }
  return %y : !a
}

// CHECK: #[[FLOOR]] = loc("floor")
