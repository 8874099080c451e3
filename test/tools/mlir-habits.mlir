// What works in mlir-opt works in ge-opt, for our passes too.

// RUN: ge-opt %s --pass-pipeline='builtin.module(cse,fuse{no-fuse=true})' | FileCheck %s --check-prefix=PIPELINE
// PIPELINE-COUNT-2: kernel.fused

// RUN: ge-opt --help | FileCheck %s --check-prefix=HELP
// HELP: --form-kernels {{ *}}- Groups graph ops into kernels
// HELP: --no-fuse-nodes=<string>

// RUN: ge-opt %s --fuse --mlir-print-ir-after=form-kernels -o /dev/null 2>&1 | FileCheck %s --check-prefix=PRINT
// PRINT:     IR Dump After form-kernels
// PRINT:     kernel.fused
// PRINT-NOT: IR Dump After

// RUN: ge-opt %s --fuse --mlir-timing -o /dev/null 2>&1 | FileCheck %s --check-prefix=TIMING
// TIMING: Execution time report
// TIMING: form-kernels

// Names survive bytecode and text, unless locations are turned off.
// RUN: ge-opt %s --fuse --emit-bytecode | ge-opt | ge-opt --verify-roundtrip | FileCheck %s --check-prefix=NAMES
// NAMES: loc("second"(
// RUN: ge-opt %s --mlir-print-debuginfo=false | FileCheck %s --check-prefix=BARE
// BARE-NOT: loc(

// Unlike mlir-opt, it reads text with a byte order mark, and takes bytecode from the output's name.
// RUN: iconv -t UTF-16 %s | ge-opt -o %t.mlirbc
// RUN: head -c 2 %t.mlirbc | grep ML
// RUN: ge-opt %t.mlirbc | FileCheck %s --check-prefix=NAMES

// A failure leaves a reproducer, which fails in the same way.
// RUN: rm -f %t.mlir
// RUN: not ge-opt %s --fuse=fusion-rules=absent.json --mlir-pass-pipeline-crash-reproducer=%t.mlir
// RUN: not ge-opt %t.mlir --run-reproducer 2>&1 | FileCheck %s --check-prefix=REPRODUCED
// REPRODUCED: error: {{.*}}absent.json

// RUN: echo '"notes.mark"() : () -> ()' | ge-opt --irdl-file=%S/Inputs/notes.irdl.mlir | FileCheck %s --check-prefix=IRDL
// IRDL: notes.mark

// RUN: echo 'module attributes {ge.version = 99} {}' | not ge-opt --fuse 2>&1 | FileCheck %s --check-prefix=NEWER
// NEWER: error: the IR has format version 99

// RUN: echo 'Absent:off' > %t.cfg
// RUN: ge-opt %s --fuse=fusion-switch-file=%t.cfg -o /dev/null 2>&1 | FileCheck %s --check-prefix=NOTICE
// NOTICE: the fusion switch "Absent" matches no rule

func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %a = graph.exp %x : tensor<64xf32> -> tensor<64xf32> loc("first"("Exp"))
  %b = graph.tanh %a : tensor<64xf32> -> tensor<64xf32> loc("second"("Tanh"))
  return %b : tensor<64xf32>
}
