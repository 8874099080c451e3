// RUN: ge-opt %s --split-input-file --convert-linalg-to-graph --simplify-ops --remove-dead-code --verify-diagnostics \
// RUN:     --mlir-print-local-scope | FileCheck %s

// The two `?`s must be equal, so they share a name. The sum starts at the bias.
// CHECK-LABEL: func @dense
// CHECK-SAME:    symbols = ["input_0.0"]}> {ge.name = "input_0"}
// CHECK-SAME:    symbols = ["input_0.0"]}> {ge.name = "input_2"}
// CHECK-SAME:    {ge.name = "output_0"}
// CHECK-NEXT:    %[[P:.+]] = graph.matmul %arg0, %arg1 : {{.*}} loc("fc"("linalg.matmul"
// CHECK-NEXT:    graph.add %[[P]], %arg2
func.func @dense(%x: tensor<?x4xf32>, %w: tensor<4x8xf32>, %bias: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %y = linalg.matmul ins(%x, %w : tensor<?x4xf32>, tensor<4x8xf32>) outs(%bias : tensor<?x8xf32>) -> tensor<?x8xf32> loc("fc")
  return %y : tensor<?x8xf32>
}

// -----

// Weights that were broadcast over the batch are stored once.
// CHECK-LABEL: func @shared_weights
// CHECK:         graph.matmul %arg0, %{{.+}} : tensor<5x3x2xf32>, tensor<2x2xf32>
func.func @shared_weights(%x: tensor<5x3x2xf32>, %bias: tensor<5x3x2xf32>) -> tensor<5x3x2xf32> {
  %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %empty = tensor.empty() : tensor<5x2x2xf32>
  %copies = linalg.broadcast ins(%w : tensor<2x2xf32>) outs(%empty : tensor<5x2x2xf32>) dimensions = [0]
  %y = linalg.batch_matmul ins(%x, %copies : tensor<5x3x2xf32>, tensor<5x2x2xf32>) outs(%bias : tensor<5x3x2xf32>) -> tensor<5x3x2xf32>
  return %y : tensor<5x3x2xf32>
}

// -----

// A convolution is found by its maps, in any layout. Its operands stay 16 bits wide.
// CHECK-LABEL: func @depthwise
// CHECK:         graph.conv {{.*}} strides [2] dilations [3] {{.*}} group_width 1 : tensor<1x4x9xf16>, tensor<4x1x2xf16> -> tensor<1x4x3xf32>
// CHECK-SAME:    loc("convert-linalg-to-graph.mlir{{.*}}"("linalg.generic"
func.func @depthwise(%x: tensor<9x4xf16>, %w: tensor<2x4xf16>) -> tensor<3x4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<3x4xf32>
  %y = linalg.generic {
      indexing_maps = [affine_map<(p, c, t) -> (2 * p + 3 * t, c)>, affine_map<(p, c, t) -> (t, c)>, affine_map<(p, c, t) -> (p, c)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w : tensor<9x4xf16>, tensor<2x4xf16>) outs(%zeros : tensor<3x4xf32>) {
  ^bb0(%a: f16, %b: f16, %total: f32):
    %wide_a = arith.extf %a : f16 to f32
    %wide_b = arith.extf %b : f16 to f32
    %product = arith.mulf %wide_a, %wide_b : f32
    %next = arith.addf %total, %product : f32
    linalg.yield %next : f32
  } -> tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}

// -----

// Whole rows are looked up. The first select keeps a NaN and is a relu; the second does not.
// CHECK-LABEL: func @embedding
// CHECK:         %[[ROWS:.+]] = graph.gather %arg0, %arg1 axis 0 : tensor<50x8xf32>, tensor<3xi32> -> tensor<3x8xf32>
// CHECK:         graph.relu %[[ROWS]]
// CHECK:         graph.select
func.func @embedding(%table: tensor<50x8xf32>, %ids: tensor<3xi32>) -> tensor<3x8xf32> {
  %empty = tensor.empty() : tensor<3x8xf32>
  %zero = arith.constant 0.0 : f32
  %six = arith.constant 6.0 : f32
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]} ins(%ids : tensor<3xi32>) outs(%empty : tensor<3x8xf32>) {
  ^bb0(%id: i32, %old: f32):
    %row = arith.index_cast %id : i32 to index
    %column = linalg.index 1 : index
    %x = tensor.extract %table[%row, %column] : tensor<50x8xf32>
    %is_positive = arith.cmpf ugt, %x, %zero : f32
    %positive = arith.select %is_positive, %x, %zero : f32
    %is_small = arith.cmpf olt, %positive, %six : f32
    %small = arith.select %is_small, %positive, %six : f32
    linalg.yield %small : f32
  } -> tensor<3x8xf32>
  return %y : tensor<3x8xf32>
}

// -----

// CHECK-LABEL: func @graph_stays
// CHECK-SAME:    (%arg0: tensor<4xf32> loc
// CHECK-NEXT:    graph.neg %arg0
func.func @graph_stays(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = graph.neg %x : tensor<4xf32> -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @recurrence(%x: tensor<4x8xf32>, %start: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{linalg.reduce: result 0 is no sum, product, maximum or minimum}}
  %y = linalg.reduce ins(%x : tensor<4x8xf32>) outs(%start : tensor<4xf32>) dimensions = [1] (%item: f32, %total: f32) {
    %decayed = math.tanh %total : f32
    %next = arith.addf %decayed, %item : f32
    linalg.yield %next : f32
  }
  return %y : tensor<4xf32>
}

// -----

func.func @strided_result(%x: tensor<4xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{the map of result 0 must give each axis a loop of its own}}
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (2 * i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%start : tensor<8xf32>) {
  ^bb0(%item: f32, %old: f32):
    linalg.yield %item : f32
  } -> tensor<8xf32>
  return %y : tensor<8xf32>
}
