// RUN: not ge compare %s --precision fp16 --report %t.json 2>&1 | FileCheck %s
// RUN: grep -q '"first_mismatch": "cube"' %t.json

// "harmless" overflows first, but a tanh follows it. In the kernel of "fits", it is "cube" that overflows.
// CHECK:      error: output "output1" is not within 2e-2, from node "cube" on
// CHECK-NEXT: precision is the cause
// CHECK-NEXT: 16 bits are too few for "cube"
!m = tensor<16x16xf32>
!one = tensor<1x1xf32>
func.func @main(%x: !m) -> (!m, !m) {
  %steps = graph.iota axis 1 : !m
  %scale = graph.splat(4000.0 : f64) : !one
  %large = graph.mul %steps, %scale : !m, !one -> !m
  %harmless = graph.matmul %x, %large : !m, !m -> !m loc("harmless"("MatMul"))
  %bounded = graph.tanh %harmless : !m -> !m loc("bound"("Tanh"))
  %fits = graph.matmul %bounded, %steps : !m, !m -> !m loc("fits"("MatMul"))
  %size = graph.abs %fits : !m -> !m loc("size"("Abs"))
  %first = graph.mul %size, %fits : !m, !m -> !m loc("first"("Mul"))
  %cube = graph.mul %first, %size : !m, !m -> !m loc("cube"("Mul"))
  %last = graph.matmul %cube, %x : !m, !m -> !m loc("last"("MatMul"))
  return %bounded, %last : !m, !m
}
