// RUN: ge-opt %s --split-input-file --form-kernels | FileCheck %s
// RUN: ge-opt %s --split-input-file --form-kernels --form-kernels | FileCheck %s

// A value that is also used outside is a second output. The splat moves inside,
// and the reshape, which moves no data, stays outside.
// CHECK-LABEL: func @web
// CHECK-NEXT:    %[[K:.+]]:2 = kernel.fused "scale" on npu (%arg0) {rule = "ElementwiseWeb"}
// CHECK-NEXT:    ^bb0
// CHECK-NEXT:      graph.splat
// CHECK-NEXT:      %[[A:.+]] = graph.mul
// CHECK-NEXT:      graph.sigmoid
// CHECK-NEXT:      %[[B:.+]] = graph.add
// CHECK-NEXT:      kernel.yield %[[A]], %[[B]]
// CHECK-NEXT:    }
// CHECK-NEXT:    %[[FLAT:.+]] = graph.reshape %[[K]]#1
// CHECK-NEXT:    return %[[K]]#0, %[[FLAT]]
func.func @web(%x: tensor<4x64xf32>) -> (tensor<4x64xf32>, tensor<256xf32>) {
  %two = graph.splat(2.0) : tensor<1x1xf32>
  %a = graph.mul %x, %two : tensor<4x64xf32>, tensor<1x1xf32> -> tensor<4x64xf32> loc("scale"("Mul"))
  %s = graph.sigmoid %a : tensor<4x64xf32> -> tensor<4x64xf32>
  %b = graph.add %a, %s : tensor<4x64xf32>, tensor<4x64xf32> -> tensor<4x64xf32>
  %flat = graph.reshape %b : tensor<4x64xf32> -> tensor<256xf32>
  return %a, %flat : tensor<4x64xf32>, tensor<256xf32>
}

// -----

// Fusing the first and the last op would leave no time at which the host can run.
// CHECK:       ge.not_fused = {{.*}}["first", "last", "another task lies on a path between them
// CHECK-LABEL: func @cycle
// CHECK:         kernel.fused "first" on npu
// CHECK:         kernel.fused "middle" on host (%{{.+}}) {reason = "asked for"}
// CHECK:         kernel.fused "last" on npu
func.func @cycle(%x: tensor<64xf32>) -> tensor<64xf32> {
  %a = graph.relu %x : tensor<64xf32> -> tensor<64xf32> loc("first")
  %h = graph.exp %a {ge.host = "asked for"} : tensor<64xf32> -> tensor<64xf32> loc("middle")
  %b = graph.add %a, %h : tensor<64xf32>, tensor<64xf32> -> tensor<64xf32> loc("last")
  return %b : tensor<64xf32>
}

// -----

!heads = tensor<4x?x64xf32, {symbols = ["n"]}>
!scores = tensor<4x?x?xf32, {symbols = ["n", "n"]}>

// Symbolic shapes are priced at a representative size.
// CHECK-LABEL: func @attention
// CHECK-NEXT:    kernel.fused {{.*}} {rule = "FlashAttention"}
// CHECK-NOT:     kernel.fused
func.func @attention(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %s = graph.matmul %q, %k transposed : !heads, !heads -> !scores
  %p = graph.softmax %s [2] : !scores -> !scores
  %y = graph.matmul %p, %v : !scores, !heads -> !heads
  return %y : !heads
}

// -----

// Each branch gets its own kernels, and the kernel that a branch reads comes before it.
// CHECK-LABEL: func @branch
// CHECK-NEXT:    %[[A:.+]] = kernel.fused "relu"
// CHECK:         graph.if
// CHECK-NEXT:      kernel.fused "add" on npu (%[[A]]) :
// CHECK-NEXT:      ^bb0
// CHECK-NEXT:        graph.splat
func.func @branch(%c: tensor<i1>, %x: tensor<64xf32>) -> tensor<64xf32> {
  %one = graph.splat(1.0) : tensor<1xf32>
  %a = graph.relu %x : tensor<64xf32> -> tensor<64xf32>
  %y = "graph.if"(%c) ({
    %b = graph.add %a, %one : tensor<64xf32>, tensor<1xf32> -> tensor<64xf32>
    graph.yield %b : tensor<64xf32>
  }, {
    graph.yield %x : tensor<64xf32>
  }) : (tensor<i1>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}

// -----

// CHECK-LABEL: func @nothing_to_compute
// CHECK-NEXT:    graph.reshape
// CHECK-NEXT:    return
func.func @nothing_to_compute(%x: tensor<4x64xf32>) -> tensor<256xf32> {
  %flat = graph.reshape %x : tensor<4x64xf32> -> tensor<256xf32>
  return %flat : tensor<256xf32>
}
