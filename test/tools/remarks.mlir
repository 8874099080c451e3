// Fusion says what it joined and what it did not, but only if it is asked.

// RUN: ge-opt %s --fuse --remarks-filter=form-kernels --verify-diagnostics -o /dev/null
// RUN: grep -v // %s | ge-opt --fuse -o /dev/null 2>&1 | count 0

// RUN: ge-opt %s --fuse --remarks-filter-missed=form-kernels --remark-format=yaml --remarks-output-file=%t.yaml -o /dev/null
// RUN: FileCheck %s --check-prefix=YAML --implicit-check-not=Passed < %t.yaml
// YAML: --- !Missed
// YAML: Name: {{ *}}NotFused
// YAML: Function: {{ *}}main

// RUN: env GE_LOG=form-kernels=debug ge compile %s -o %t.gom 2>&1 | FileCheck %s --check-prefix=LOG
// LOG: form-kernels: {{.*}}: fused graph.exp, graph.tanh by
// LOG: form-kernels: kernels = 2

// RUN: ge-opt %s --plan-memory --mlir-pass-statistics -o /dev/null 2>&1 | FileCheck %s --check-prefix=NESTED
// NESTED:      Pass statistics report
// NESTED:      {{^}}plan-memory
// NESTED:      form-kernels
// NESTED-NEXT:   (S) 2 fused-ops
// NESTED-NEXT:   (S) 2 kernels
// NESTED-NEXT:   (S) 1 not-fused
// NESTED-NEXT:   (S) 5 ops-in
// NESTED-NEXT:   (S) 9 ops-out
// NESTED:      place-buffers

// As a list, the times that a pass ran add up.
// RUN: ge-opt %s --simplify-ops --simplify-ops --mlir-pass-statistics --mlir-pass-statistics-display=list \
// RUN:   -o /dev/null 2>&1 | FileCheck %s --check-prefix=LIST
// LIST:      simplify-ops
// LIST-NEXT:   (S) 10 ops-in
// LIST-NOT:  simplify-ops

func.func @main(%x: tensor<64xf32>, %at: tensor<64xi32>) -> tensor<64xf32> {
  %a = graph.exp %x : tensor<64xf32> -> tensor<64xf32>
  // expected-remark @+1 {{fused graph.exp, graph.tanh by}}
  %b = graph.tanh %a : tensor<64xf32> -> tensor<64xf32>
  // expected-remark @+1 {{not fused with graph.tanh: }}
  %c = graph.gather %b, %at axis 0 : tensor<64xf32>, tensor<64xi32> -> tensor<64xf32>
  return %c : tensor<64xf32>
}
