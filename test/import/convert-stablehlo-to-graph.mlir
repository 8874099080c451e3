// RUN: ge-opt %s --split-input-file --convert-stablehlo-to-graph --simplify-ops --remove-dead-code --verify-diagnostics \
// RUN:     --mlir-print-local-scope | FileCheck %s

!x = tensor<1x8x8x3xf32>
!w = tensor<3x3x3x4xf32>
!y = tensor<1x4x4x4xf32>

// CHECK-LABEL: func @main
// CHECK-DAG:     %[[X:.+]] = graph.transpose %arg0 [0, 3, 1, 2]
// CHECK-DAG:     %[[W:.+]] = graph.transpose %arg1 [3, 2, 0, 1]
// CHECK:         graph.conv %[[X]], %[[W]] strides [2, 2] dilations [1, 1] before [0, 0] after [1, 1]
// CHECK-SAME:    loc("net/stem"("stablehlo.convolution"("net.py":7:4)))
// CHECK-NOT:     func @stem
func.func @main(%x: !x, %w: !w) -> !y {
  %y = call @stem(%x, %w) : (!x, !w) -> !y
  return %y : !y
}
func.func private @stem(%x: !x, %w: !w) -> !y {
  %y = "stablehlo.convolution"(%x, %w) <{batch_group_count = 1, feature_group_count = 1,
      dimension_numbers = #stablehlo.conv<[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]>,
      padding = dense<[[0, 1], [0, 1]]> : tensor<2x2xi64>, window_strides = array<i64: 2, 2>}>
      : (!x, !w) -> !y loc("net/stem"(callsite("forward"("net.py":7:4) at "main"("train.py":30:0))))
  return %y : !y
}

// -----

!m = tensor<4x4xf32>
!i = tensor<i32>

// The loop carries neither its counter nor its weights.
// CHECK-LABEL: func @scan
// CHECK:         graph.while {{.*}} : (tensor<i1>, tensor<i64>, tensor<4x4xf32>)
// CHECK:         graph.matmul %{{.+}}, %arg1 :
func.func @scan(%x: !m, %w: !m) -> !m {
  %zero = "stablehlo.constant"() <{value = dense<0> : !i}> : () -> !i
  %last:3 = "stablehlo.while"(%zero, %w, %x) ({
  ^bb0(%trip: !i, %weights: !m, %state: !m):
    %trips = "stablehlo.constant"() <{value = dense<9> : !i}> : () -> !i
    %goes_on = "stablehlo.compare"(%trip, %trips) <{comparison_direction = #stablehlo<comparison_direction LT>}> : (!i, !i) -> tensor<i1>
    "stablehlo.return"(%goes_on) : (tensor<i1>) -> ()
  }, {
  ^bb0(%trip: !i, %weights: !m, %state: !m):
    %one = "stablehlo.constant"() <{value = dense<1> : !i}> : () -> !i
    %next = "stablehlo.add"(%trip, %one) : (!i, !i) -> !i
    %product = "stablehlo.dot_general"(%state, %weights)
        <{dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>}> : (!m, !m) -> !m
    "stablehlo.return"(%next, %weights, %product) : (!i, !m, !m) -> ()
  }) : (!i, !m, !m) -> (!i, !m, !m)
  return %last#2 : !m
}

// -----

// CHECK-LABEL: func @without_stablehlo
// CHECK-NEXT:    arith.negf
func.func @without_stablehlo(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.negf %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @own_syntax(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{print_generic_op_form=True}}
  %y = stablehlo.negate %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
