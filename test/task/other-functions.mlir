// RUN: ge-opt %s --plan-memory | FileCheck %s --implicit-check-not=@uncalled
// RUN: ge compare %s

!t = tensor<64x64xf16>

func.func @uncalled(%x: !t) -> !t {
  %y = graph.matmul %x, %x : !t, !t -> !t
  %z = graph.matmul %y, %x : !t, !t -> !t
  return %z : !t
}

// CHECK: func.func @main
func.func @main(%x: !t) -> !t {
  %y = graph.tanh %x : !t -> !t
  return %y : !t
}
