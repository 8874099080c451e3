// RUN: ge-opt %s --shape-for-vector | FileCheck %s

// CHECK-LABEL: func @interleaved
// CHECK-NOT:     graph.concat
// CHECK:         graph.select {{.*}} -> tensor<4096x2xf16>
func.func @interleaved(%a: tensor<4096x1xf16>, %b: tensor<4096x1xf16>) -> tensor<4096x2xf16> {
  %y = graph.concat %a, %b axis 1 : tensor<4096x1xf16>, tensor<4096x1xf16> -> tensor<4096x2xf16>
  return %y : tensor<4096x2xf16>
}

// CHECK-LABEL: func @growing
// CHECK-NEXT:    %[[TWO:.+]] = graph.concat %arg0, %arg1 axis 1
// CHECK-NEXT:    graph.concat %[[TWO]], %arg2 axis 1
!part = tensor<1x16x64xf16>
func.func @growing(%a: !part, %b: !part, %c: !part) -> (tensor<1x32x64xf16>, tensor<1x48x64xf16>) {
  %two = graph.concat %a, %b axis 1 : !part, !part -> tensor<1x32x64xf16>
  %three = graph.concat %a, %b, %c axis 1 : !part, !part, !part -> tensor<1x48x64xf16>
  return %two, %three : tensor<1x32x64xf16>, tensor<1x48x64xf16>
}

// CHECK-LABEL: func @pools
// CHECK-NEXT:    graph.pool max %arg0 size [9, 1] {{.*}} before [4, 0] after [4, 0]
// CHECK-NEXT:    graph.pool max %{{.+}} size [1, 9] {{.*}} before [0, 4] after [0, 4]
// CHECK-NEXT:    graph.pool max %{{.+}} size [3, 3]
!map = tensor<1x16x20x20xf16>
func.func @pools(%x: !map) -> !map {
  %wide = graph.pool max %x size [9, 9] strides [1, 1] dilations [1, 1] before [4, 4] after [4, 4] : !map -> !map
  %narrow = graph.pool max %wide size [3, 3] strides [1, 1] dilations [1, 1] before [1, 1] after [1, 1] : !map -> !map
  return %narrow : !map
}
