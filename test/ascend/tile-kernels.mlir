// RUN: ge-opt %s --tile-kernels | FileCheck %s

// Each of 4 cores takes 3 of the 10 elements, and the last takes what is left.
// CHECK-LABEL: func private @scalar
// CHECK-SAME:    (%[[CORE:[^:]+]]: i64{{.*}}, %[[X:[^:]+]]: !ascend.buffer{{.*}}, %[[Y:[^:]+]]: !ascend.buffer
// CHECK-SAME:    ascend.kernel
// CHECK:         arith.muli %[[CORE]], %c3_i64
// CHECK:         %[[COUNT:.+]] = arith.minsi
// CHECK:         scf.for %{{.*}} = %c0_i64 to %[[COUNT]]
// CHECK:           %[[V:.+]] = ascend.load %[[X]][%[[AT:.+]]] : f32
// CHECK-NEXT:      %[[NEG:.+]] = arith.negf %[[V]]
// CHECK-NEXT:      ascend.store %[[NEG]], %[[Y]][%[[AT]]]
func.func private @scalar(%x: tensor<10xf32>) -> tensor<10xf32> {
  %y = kernel.fused "neg" on npu (%x) {schedule = "scalar", cores = 4} : (tensor<10xf32>) -> tensor<10xf32> {
  ^bb0(%in: tensor<10xf32>):
    %out = graph.neg %in : tensor<10xf32> -> tensor<10xf32>
    kernel.yield %out : tensor<10xf32>
  }
  return %y : tensor<10xf32>
}

// CHECK-LABEL: func private @on_the_host
// CHECK:         graph.neg
func.func private @on_the_host(%x: tensor<10xf32>) -> tensor<10xf32> {
  %y = kernel.fused "neg" on host (%x) : (tensor<10xf32>) -> tensor<10xf32> {
  ^bb0(%in: tensor<10xf32>):
    %out = graph.neg %in : tensor<10xf32> -> tensor<10xf32>
    kernel.yield %out : tensor<10xf32>
  }
  return %y : tensor<10xf32>
}
