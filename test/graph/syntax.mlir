// RUN: ge-opt %s --verify-roundtrip | FileCheck %s

!row = tensor<?x4xf32, {symbols = ["n{1~8}"]}>

// CHECK-LABEL: func @sources
// CHECK: graph.constant dense<[1, 2]> : tensor<2xi32>
// CHECK: graph.splat(0xFFF0000000000000 : f64) : tensor<?x4xf32, {symbols = ["n{1~8}"]}>
// CHECK: graph.iota axis 1
// CHECK: graph.dim_value("2*n{1~8} + 1") : tensor<i64>
func.func @sources(%x: !row) {
  %0 = graph.constant dense<[1, 2]> : tensor<2xi32>
  %1 = graph.splat(0xFFF0000000000000 : f64) : !row
  %2 = graph.iota axis 1 : !row
  %3 = graph.dim_value("2*n{1~8} + 1") : tensor<i64>
  return
}

// CHECK-LABEL: func @options
// CHECK: graph.conv %{{.+}} strides [2] dilations [1] before [1] after [0] with(-3 : i64) group_width 2 :
// CHECK: graph.pool max %{{.+}} size [2] strides [1] dilations [1] before [0] after [0] :
// CHECK: graph.matmul %{{.+}} transposed :
// CHECK: graph.scatter %{{.+}} by sum :
// CHECK: graph.slice %{{.+}} starts [0, 0, 7] steps [1, 1, -2] :
// CHECK: graph.custom "Shift"(%{{.+}}) {domain = "example"} :
func.func @options(%x: tensor<1x4x8xi8>, %w: tensor<4x2x3xi8>, %at: tensor<1xi64>) {
  %0 = graph.conv %x, %w strides [2] dilations [1] before [1] after [0] with(-3) group_width 2
      : tensor<1x4x8xi8>, tensor<4x2x3xi8> -> tensor<1x4x4xi32>
  %1 = graph.pool max %x size [2] strides [1] dilations [1] before [0] after [0] : tensor<1x4x8xi8> -> tensor<1x4x7xi8>
  %2 = graph.matmul %x, %x transposed : tensor<1x4x8xi8>, tensor<1x4x8xi8> -> tensor<1x4x4xi32>
  %3 = graph.scatter %x, %at, %x by sum : tensor<1x4x8xi8>, tensor<1xi64>, tensor<1x4x8xi8> -> tensor<1x4x8xi8>
  %4 = graph.slice %x starts [0, 0, 7] steps [1, 1, -2] : tensor<1x4x8xi8> -> tensor<1x4x4xi8>
  %5 = graph.custom "Shift"(%x) {domain = "example"} : (tensor<1x4x8xi8>) -> tensor<1x4x8xi8>
  return
}

// CHECK-LABEL: func @control
// CHECK: graph.while
// CHECK: graph.if
// CHECK: } else {
func.func @control(%go: tensor<i1>) {
  %0 = graph.while %go : (tensor<i1>) -> tensor<i1> {
  ^round(%going: tensor<i1>):
    %1 = graph.if %going : tensor<i1> -> (tensor<i1>) {
      %2 = graph.not %going : tensor<i1> -> tensor<i1>
      graph.yield %2 : tensor<i1>
    } else {
      graph.yield %go : tensor<i1>
    }
    graph.yield %1 : tensor<i1>
  }
  return
}
