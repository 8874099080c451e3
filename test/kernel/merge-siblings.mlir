// RUN: ge-opt %s --merge-siblings | FileCheck %s

// The second product has no bias, so its columns of the joined bias are zero.
// CHECK-LABEL: func @projections
// CHECK-NEXT:    %[[W:.+]] = graph.constant dense<{{\[\[}}1.0{{.*}}, 2.0{{.*}}, 5.0{{.*}}], [3.0{{.*}}, 4.0{{.*}}, 6.0{{.*}}]]>
// CHECK-NEXT:    %[[P:.+]] = graph.matmul %arg0, %[[W]]
// CHECK-NEXT:    %[[B:.+]] = graph.constant dense<{{\[\[}}7.0{{.*}}, 8.0{{.*}}, 0.0{{.*}}]]>
// CHECK-NEXT:    %[[S:.+]] = graph.add %[[P]], %[[B]]
// CHECK-NEXT:    %[[Q:.+]] = graph.slice %[[S]] starts [0, 0] {{.*}} -> tensor<16x2xf32>
// CHECK-NEXT:    %[[K:.+]] = graph.slice %[[S]] starts [0, 2] {{.*}} -> tensor<16x1xf32>
// CHECK-NEXT:    graph.softmax %[[Q]]
// CHECK-NEXT:    graph.softmax %[[K]]
func.func @projections(%x: tensor<16x2xf32>) -> (tensor<16x2xf32>, tensor<16x1xf32>) {
  %wq = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %wk = graph.constant dense<[[5.0], [6.0]]> : tensor<2x1xf32>
  %bias = graph.constant dense<[[7.0, 8.0]]> : tensor<1x2xf32>
  %p = graph.matmul %x, %wq : tensor<16x2xf32>, tensor<2x2xf32> -> tensor<16x2xf32>
  %q = graph.add %p, %bias : tensor<16x2xf32>, tensor<1x2xf32> -> tensor<16x2xf32>
  %k = graph.matmul %x, %wk : tensor<16x2xf32>, tensor<2x1xf32> -> tensor<16x1xf32>
  %a = graph.softmax %q [0] : tensor<16x2xf32> -> tensor<16x2xf32>
  %b = graph.softmax %k [0] : tensor<16x1xf32> -> tensor<16x1xf32>
  return %a, %b : tensor<16x2xf32>, tensor<16x1xf32>
}

// These two meet again, so they share a kernel as they are.
// CHECK-LABEL:   func @gated
// CHECK-COUNT-2:   graph.matmul
func.func @gated(%x: tensor<16x2xf32>) -> tensor<16x2xf32> {
  %wg = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %wu = graph.constant dense<[[5.0, 6.0], [7.0, 8.0]]> : tensor<2x2xf32>
  %g = graph.matmul %x, %wg : tensor<16x2xf32>, tensor<2x2xf32> -> tensor<16x2xf32>
  %u = graph.matmul %x, %wu : tensor<16x2xf32>, tensor<2x2xf32> -> tensor<16x2xf32>
  %s = graph.sigmoid %g : tensor<16x2xf32> -> tensor<16x2xf32>
  %y = graph.mul %s, %u : tensor<16x2xf32>, tensor<16x2xf32> -> tensor<16x2xf32>
  return %y : tensor<16x2xf32>
}

// Each slice would be a kernel that copies, which costs more than the launch that is saved.
// CHECK-LABEL:   func @returned
// CHECK-COUNT-2:   graph.matmul
func.func @returned(%x: tensor<16x2xf32>) -> (tensor<16x2xf32>, tensor<16x2xf32>) {
  %wa = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %wb = graph.constant dense<[[5.0, 6.0], [7.0, 8.0]]> : tensor<2x2xf32>
  %a = graph.matmul %x, %wa : tensor<16x2xf32>, tensor<2x2xf32> -> tensor<16x2xf32>
  %b = graph.matmul %x, %wb : tensor<16x2xf32>, tensor<2x2xf32> -> tensor<16x2xf32>
  return %a, %b : tensor<16x2xf32>, tensor<16x2xf32>
}
