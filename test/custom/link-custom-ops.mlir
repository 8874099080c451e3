// RUN: not ge-opt %s --split-input-file --link-custom-ops=custom-ops=%root/examples/custom-ops/ops.mlir 2> %t \
// RUN:   | FileCheck %s
// RUN: FileCheck %s --check-prefix=ERROR < %t

// The function's symbols take the node's sizes, which may be open too.
// CHECK-LABEL: func @inlined
// CHECK-NEXT:    graph.sigmoid {{.*}} -> tensor<?x8xf32, {symbols = ["batch"]}>
// CHECK-COUNT-2: graph.mul
// CHECK-NOT:   @GatedSwish
!x = tensor<?x8xf32, {symbols = ["batch"]}>
func.func @inlined(%x: !x, %gain: tensor<1x8xf32>) -> !x {
  %y = graph.custom "GatedSwish"(%x, %gain) : (!x, tensor<1x8xf32>) -> !x
  return %y : !x
}

// -----

// A kernel is copied once, and an op that the file lacks stays as it is.
// CHECK-LABEL:   func @hand_written
// CHECK-COUNT-2:   graph.custom "SquaredDistance"
// CHECK-NEXT:      graph.custom "Other"
// CHECK:         func private @SquaredDistance
// CHECK-NOT:     func.func
func.func @hand_written(%x: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %a = graph.custom "SquaredDistance"(%x, %x) : (tensor<3x5xf32>, tensor<3x5xf32>) -> tensor<3x5xf32>
  %b = graph.custom "SquaredDistance"(%a, %x) : (tensor<3x5xf32>, tensor<3x5xf32>) -> tensor<3x5xf32>
  %c = graph.custom "Other"(%b) : (tensor<3x5xf32>) -> tensor<3x5xf32>
  return %c : tensor<3x5xf32>
}

// -----

// ERROR: @SquaredDistance ({{.*}}ops.mlir{{.*}}) takes f32[4] as input 1, not f16[4]
func.func @wrong_type(%a: tensor<4xf32>, %b: tensor<4xf16>) -> tensor<4xf32> {
  %y = graph.custom "SquaredDistance"(%a, %b) : (tensor<4xf32>, tensor<4xf16>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// ERROR: takes f32[1, 8] as input 1, not f32[1, 9]
func.func @sizes_disagree(%x: tensor<2x8xf32>, %gain: tensor<1x9xf32>) -> tensor<2x8xf32> {
  %y = graph.custom "GatedSwish"(%x, %gain) : (tensor<2x8xf32>, tensor<1x9xf32>) -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}

// -----

// ERROR: it has the attributes {"by": 2}, which a function cannot read
func.func @attributes(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = graph.custom "SquaredDistance"(%x, %x) {settings = "{\"by\": 2}"}
      : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
