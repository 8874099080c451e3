// DEFINE: %{state} = --state "past.*=present.*" --state-length 40
// RUN: rm -rf %t.ir && ge compile %s %{state} -o %t.gom --dump-ir %t.ir | FileCheck %s --check-prefix=COMPILED
// COMPILED: 5.0 KiB of state
// COMPILED: variants take all sizes within the ranges

// RUN: ge run %t.gom --check --report %t.json | FileCheck %s --check-prefix=RAN
// RAN: variant 0 of {{[0-9]+}} ran, which takes x:2,1,16
// RUN: FileCheck %s --check-prefix=REPORT < %t.json
// REPORT-DAG: "state_bytes": 5120
// REPORT-DAG: "specialised": 0

// The kernels take the length, and store only the new rows. Their text goes on to code.
// RUN: cat %t.ir/variant0-*convert-kernel-to-tile.mlir > %t.mlir && FileCheck %s --check-prefix=TILES < %t.mlir
// TILES-DAG: tile.sizes = ["past.next{1~40}"
// TILES-DAG: tile.put
// RUN: ge-opt %t.mlir --canonicalize --tile --lower -o /dev/null

// RUN: not ge compare %s %{state} 2>&1 | FileCheck %s --check-prefix=COMPARE
// COMPARE: help: leave out --state

!past = tensor<2x?x16xf32, {symbols = ["past"]}>
!new = tensor<2x?x16xf32, {symbols = ["new"]}>
!all = tensor<2x?x16xf32, {symbols = ["past + new"]}>
!scores = tensor<2x?x?xf32, {symbols = ["new", "past + new"]}>
func.func @main(%cache: !past {ge.name = "past.0"}, %x: !new {ge.name = "x"})
    -> (!all {ge.name = "present.0"}, !new {ge.name = "y"}) {
  %all = graph.concat %cache, %x axis 1 : !past, !new -> !all loc("append")
  %scores = graph.matmul %x, %all transposed : !new, !all -> !scores loc("scores")
  %weights = graph.softmax %scores [2] : !scores -> !scores loc("weights")
  %y = graph.matmul %weights, %all : !scores, !all -> !new loc("y")
  return %all, %y : !all, !new
}
