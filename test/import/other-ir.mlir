// `ge` takes another compiler's IR as text or bytecode, with the options of any source model.

// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: ge run %s --input-shape input_0:5,4 --check --tasks | FileCheck %s
// RUN: ge-opt %s -o net.mlirbc && ge compile net.mlirbc -o open.gom
// RUN: ge run open.gom --check | FileCheck %s --check-prefix=OPEN
// RUN: ge compile %s --dynamic-batch-size 2,4 -o gears.gom | grep '2 gears'
// RUN: ge run %s --out-nodes gate | FileCheck %s --check-prefix=CUT
// RUN: not ge run %s --input-shape input_0:5,3 2>&1 | FileCheck %s --check-prefix=MISFIT

// CHECK: output "output_0" f32[5, 4]
// CHECK: gate {{.*}} other-ir.mlir:[[@LINE+7]]
// OPEN:  output "output_0" f32[1, 4]
// CUT:   output "gate"
func.func @only_public(%x: tensor<?x4xf32>, %y: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %gate = math.tanh %x : tensor<?x4xf32> loc("gate")
  // MISFIT: error: {{.*}}other-ir.mlir: node "gate" (math.tanh): f32[5, 3] should have the shape [5, 4]
  // MISFIT: help: --input-shape is "input_0:5,3"
  %z = arith.mulf %gate, %y : tensor<?x4xf32>
  return %z : tensor<?x4xf32>
}
