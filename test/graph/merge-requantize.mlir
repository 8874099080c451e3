// RUN: ge-opt %s --merge-requantize --simplify-ops | FileCheck %s

!x = tensor<4xf32>
!q = tensor<4xi8>
!s = tensor<1xf32>
!z = tensor<1xi8>

// (q - 4) * 0.5 / 2 - 128 is q / 4 - 129. The cast saturates at the zero point, which is the ReLU.
// CHECK-LABEL: func @relu
// CHECK-DAG:     graph.splat(2.5{{0*}}e-01
// CHECK-DAG:     graph.splat(-1.29{{0*}}e+02
// CHECK:         graph.add
// CHECK-NEXT:    graph.round
// CHECK-NEXT:    graph.cast
// CHECK-NEXT:    return
func.func @relu(%q: !q) -> !q {
  %from = graph.splat(0.5) : !s
  %to = graph.splat(2.0) : !s
  %old = graph.splat(4) : !z
  %new = graph.splat(-128) : !z
  %real = graph.dequantize %q, %from, %old : !q, !s, !z -> !x
  %positive = graph.relu %real : !x -> !x
  %y = graph.quantize %positive, %to, %new : !x, !s, !z -> !q
  return %y : !q
}

// CHECK-LABEL: func @from_floats
// CHECK:         graph.quantize %arg0
func.func @from_floats(%x: !x) -> !q {
  %scale = graph.splat(0.1) : !s
  %zero = graph.splat(0) : !z
  %y = graph.quantize %x, %scale, %zero : !x, !s, !z -> !q
  return %y : !q
}

// f32 holds only every 128th number near 1.7e9, so the integers must be subtracted first.
// CHECK-LABEL: func @time_stamps
// CHECK:         %[[SECONDS:.+]] = graph.add %arg0, {{.*}} -> tensor<4xi32>
// CHECK:         graph.cast %[[SECONDS]]
func.func @time_stamps(%stamps: tensor<4xi32>) -> !q {
  %start = graph.splat(-1700000000) : tensor<1xi32>
  %scale = graph.splat(0.3) : !s
  %zero = graph.splat(0) : !z
  %seconds = graph.add %stamps, %start : tensor<4xi32>, tensor<1xi32> -> tensor<4xi32>
  %real = graph.cast %seconds : tensor<4xi32> -> !x
  %y = graph.quantize %real, %scale, %zero : !x, !s, !z -> !q
  return %y : !q
}
