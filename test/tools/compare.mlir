// RUN: rm -f %t.keep
// RUN: not ge compare %s --precision fp16 --write-keep-dtype %t.keep --report %t.json 2>&1 | FileCheck %s
// RUN: FileCheck %s --check-prefix=KEEP --implicit-check-not=other < %t.keep
// RUN: grep -q '"first_mismatch": "grow"' %t.json
// RUN: ge compare %s --precision fp16 --keep-dtype %t.keep
// RUN: ge compile %s --precision fp16 -o %t.gom && ge run %t.gom 2>&1 | FileCheck %s --check-prefix=WARN

// WARN:      warning: output "wide" has infinite or NaN values. {{.*}} overflow {{.*}} "grow"
// WARN-NEXT: --write-keep-dtype

// The products of "grow" reach 200,000, and f16 ends at 65504.
// CHECK:      other {{.*}} 0{{$}}
// CHECK:      error: output "wide" is not within 2e-2, from node "grow" on
// CHECK-NEXT: precision is the cause
// KEEP: {{grow|last}}
func.func @main(%x: tensor<16x16xf32>, %y: tensor<16x16xf32>)
    -> (tensor<16x16xf32>, tensor<16x16xf32> {ge.name = "wide"}) {
  %other = graph.matmul %y, %y : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32> loc("other"("MatMul"))
  %steps = graph.iota axis 1 : tensor<16x16xf32>
  %scale = graph.splat(4000.0 : f64) : tensor<1x1xf32>
  %large = graph.mul %steps, %scale : tensor<16x16xf32>, tensor<1x1xf32> -> tensor<16x16xf32>
  %grow = graph.matmul %x, %large : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32> loc("grow"("MatMul"))
  %last = graph.matmul %grow, %y : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32> loc("last"("MatMul"))
  return %other, %last : tensor<16x16xf32>, tensor<16x16xf32>
}
