// RUN: dsp-opt %s --split-input-file --verify-diagnostics --convert-dsp-to-graph | FileCheck %s

// The builder folds constants, so the lowering's numbers show.
// CHECK-LABEL: func @numbers
// CHECK-NEXT:    graph.constant dense<[2.000000e+00, 5.000000e+00, 4.000000e+00]>
func.func @numbers() -> tensor<3xf32> {
  %x = graph.constant dense<[1.0, 3.0, 7.0, 1.0]> : tensor<4xf32>
  %y = dsp.moving_average %x over 2 : tensor<4xf32> -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// -----

func.func @too_wide(%x: tensor<4xf32>) -> tensor<1xf32> {
  // expected-error @+1 {{needs a window of 1 to 4 samples}}
  %y = dsp.moving_average %x over 9 : tensor<4xf32> -> tensor<1xf32>
  return %y : tensor<1xf32>
}
