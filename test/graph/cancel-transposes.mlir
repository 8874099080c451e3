// RUN: ge-opt %s --cancel-transposes --simplify-ops | FileCheck %s

!nchw = tensor<1x2x3x4xf32>
!nhwc = tensor<1x3x4x2xf32>

// The bias and the axis of the concatenation follow the channels.
// CHECK-LABEL: func @residual
// CHECK-NOT:     graph.transpose
// CHECK:         graph.add %arg0, %{{.+}} : tensor<1x2x3x4xf32>, tensor<1x2x1x1xf32>
// CHECK-NEXT:    %[[Y:.+]] = graph.concat %{{.+}}, %arg1 axis 1
// CHECK-NEXT:    return %[[Y]]
func.func @residual(%x: !nchw, %y: !nchw) -> tensor<1x4x3x4xf32> {
  %bias = graph.constant dense<[[[[1.0, 2.0]]]]> : tensor<1x1x1x2xf32>
  %a = graph.transpose %x [0, 2, 3, 1] : !nchw -> !nhwc
  %b = graph.transpose %y [0, 2, 3, 1] : !nchw -> !nhwc
  %sum = graph.add %a, %bias : !nhwc, tensor<1x1x1x2xf32> -> !nhwc
  %both = graph.concat %sum, %b axis 3 : !nhwc, !nhwc -> tensor<1x3x4x4xf32>
  %back = graph.transpose %both [0, 3, 1, 2] : tensor<1x3x4x4xf32> -> tensor<1x4x3x4xf32>
  return %back : tensor<1x4x3x4xf32>
}

// Moving this one would make two.
// CHECK-LABEL: func @no_gain
// CHECK-NEXT:    graph.transpose
// CHECK-NEXT:    graph.add
// CHECK-NEXT:    return
func.func @no_gain(%x: !nchw, %y: !nhwc) -> !nhwc {
  %a = graph.transpose %x [0, 2, 3, 1] : !nchw -> !nhwc
  %sum = graph.add %a, %y : !nhwc, !nhwc -> !nhwc
  return %sum : !nhwc
}
