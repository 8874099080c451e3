// What an export holds and what it refuses. python/tests/test_export.py runs the kernels.

// RUN: rm -rf %t && split-file %s %t && cd %t
// DEFINE: %{export} = ge export --format triton -o out

// RUN: not %{export} open.mlir 2>&1 | FileCheck %s --check-prefix=OPEN
// OPEN: error: open.mlir: an export needs fixed shapes, and input "x" is f32[batch, 8]

// RUN: not %{export} open.mlir --dynamic-batch-size 1,4 --host-ops Exp 2>&1 | FileCheck %s --check-prefix=HOST
// HOST:      error: open.mlir: an export has only kernels, and these nodes need the host:
// HOST-NEXT:   node "grow" (Exp): --host-ops names Exp

// RUN: not %{export} %root/examples/digits/digits.onnx --input-shape image:1,1,8,8 --aipp %S/Inputs/grey.cfg 2>&1 \
// RUN:   | FileCheck %s --check-prefix=AIPP
// AIPP: error: {{.*}}Triton cannot reach AIPP

// RUN: ge-opt scan.mlir --plan-memory -o planned.mlir
// RUN: not %{export} planned.mlir --target ascend310p 2>&1 | FileCheck %s --check-prefix=PLANNED
// PLANNED: error: planned.mlir: this IR is already planned

// RUN: not %{export} scan.mlir --streams 2 2>&1 | FileCheck %s --check-prefix=STREAMS
// STREAMS: error: an export launches on one stream
// RUN: not test -e out

// RUN: mkdir out && echo mine > out/model.py
// RUN: not %{export} scan.mlir 2>&1 | FileCheck %s --check-prefix=TAKEN
// RUN: grep mine out/model.py && rm out/model.py
// TAKEN: error: out/model.py exists, and is not from an export

// A compiled model would scan on the host. Three rounds of 16 and one of 2 cover 8,000 elements.
// RUN: %{export} scan.mlir | FileCheck %s --check-prefix=SCAN
// SCAN: wrote out, with 4 distinct Triton kernels

// The cache of whole models has no regions, so a second export must not use it.
// RUN: %{export} open.mlir --dynamic-batch-size 1,4 --cache-dir cache
// RUN: %{export} open.mlir --dynamic-batch-size 1,4 --cache-dir cache
// RUN: FileCheck %s --check-prefix=GEARS < out/model.py
// GEARS:      Gear(gear_0, {"x": (torch.float32, [1, 8])}
// GEARS-NEXT: Gear(gear_1, {"x": (torch.float32, [4, 8])}

// RUN: %{export} %root/examples/dense/dense.mlir --kernel-config dense:tile_m=32,tile_n=16,tile_k=64 2>&1 \
// RUN:   | FileCheck %s --check-prefix=WARNED
// RUN: FileCheck %s --check-prefix=TILES < out/kernels.py
// WARNED: warning: of --kernel-config, only the tile sizes reach Triton
// TILES:  sums = tl.full([32, 16], 0.0, tl.float32)
// TILES:  for k_start in range(0, 1024, 64):

//--- open.mlir
!t = tensor<?x8xf32, {symbols = ["batch"]}>
func.func @main(%x: !t {ge.name = "x"}) -> (!t {ge.name = "y"}) {
  %y = graph.exp %x : !t -> !t loc("grow"("Exp"))
  return %y : !t
}

//--- scan.mlir
!t = tensor<8000xf32>
func.func @main(%x: !t {ge.name = "x"}) -> (!t {ge.name = "y"}) {
  %y = graph.cumulative sum %x axis 0 : !t -> !t loc("running"("CumSum"))
  return %y : !t
}
