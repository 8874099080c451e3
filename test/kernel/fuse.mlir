// The ways in which a user steers fusion.

// RUN: ge-opt %s --fuse | FileCheck %s --check-prefix=DEFAULT
// DEFAULT:     kernel.fused "project" {{.*}}rule = "MatMulEpilogue"
// DEFAULT-NOT: kernel.fused

// RUN: ge-opt %s --fuse=fusion-rules=%root/examples/fusion/rules.yaml | FileCheck %s --check-prefix=USER
// USER: kernel.fused "project" {{.*}}rule = "GatedProjection"

// RUN: ge-opt %s --fuse=no-fuse | FileCheck %s --check-prefixes=APART,WHOLE -DWHY="fusion is off"
// RUN: ge-opt %s --fuse='no-fuse-nodes=ga*' | FileCheck %s --check-prefixes=APART,WHOLE -DWHY=--no-fuse-nodes
// RUN: ge-opt %s --fuse=fusion-switch-file=%root/examples/fusion/switches.json \
// RUN:   | FileCheck %s --check-prefix=APART -DWHY="no enabled rule"
// APART: ["project", "gate", "[[WHY]]
// APART: kernel.fused "project"
// APART: kernel.fused "gate"
// WHOLE-NOT: kernel.fused

// RUN: echo '{"fusion_pattern": "Mine", "match_rules": [{"op_type": "Sigmod"}]}' > %t.json
// RUN: not ge-opt %s --fuse=fusion-rules=%t.json 2>&1 | FileCheck %s --check-prefix=MISSPELT
// MISSPELT:      error: {{.*}}.json: line 1: rule "Mine", match_rules[0].op_type: unknown op type "Sigmod"
// MISSPELT-NEXT: help: did you mean "Sigmoid"?

func.func @main(%x: tensor<64x128xf32>, %w: tensor<128x128xf32>) -> tensor<64x128xf32> {
  %p = graph.matmul %x, %w : tensor<64x128xf32>, tensor<128x128xf32> -> tensor<64x128xf32> loc("project"("MatMul"))
  // Simplifying, which --fuse starts with, removes this.
  // DEFAULT-NOT: graph.transpose
  %same = graph.transpose %p [0, 1] : tensor<64x128xf32> -> tensor<64x128xf32>
  // The two ops of one node share a kernel even where fusion is off.
  %s = graph.sigmoid %same : tensor<64x128xf32> -> tensor<64x128xf32> loc("gate"("Sigmoid"))
  %y = graph.neg %s : tensor<64x128xf32> -> tensor<64x128xf32> loc("gate"("Sigmoid"))
  return %y : tensor<64x128xf32>
}
