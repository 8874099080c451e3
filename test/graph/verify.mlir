// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @inner(%a: tensor<2x3xf32>, %b: tensor<4x5xf32>) {
  // expected-error @below {{inner dimensions 3 and 4 differ}}
  %0 = graph.matmul %a, %b : tensor<2x3xf32>, tensor<4x5xf32> -> tensor<2x5xf32>
  return
}

// -----

func.func @no_promotion(%a: tensor<2xf32>, %b: tensor<2xf16>) {
  // expected-error @below {{element types f32 and f16 differ}}
  %0 = graph.add %a, %b : tensor<2xf32>, tensor<2xf16> -> tensor<2xf32>
  return
}

// -----

func.func @result(%a: tensor<2x3xf32>) {
  // expected-error @below {{the result should be f32[3, 2], not f32[2, 3]}}
  %0 = graph.transpose %a [1, 0] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @branches(%c: tensor<i1>, %a: tensor<2xf32>, %b: tensor<3xf32>) {
  // expected-error @below {{the yielded values are (f32[3]), and should be (f32[2])}}
  %0 = graph.if %c : tensor<i1> -> (tensor<2xf32>) {
    graph.yield %a : tensor<2xf32>
  } else {
    graph.yield %b : tensor<3xf32>
  }
  return
}
