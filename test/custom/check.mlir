// Each `sed` puts one mistake into this kernel. `--check` names its lines and its buffers.
// RUN: rm -rf %t && mkdir %t && cd %t
// DEFINE: %{run} = ge run %S/Inputs/one-op.mlir --check --custom-ops
// RUN: %{run} %s
// RUN: sed 's/ascend.kernel,/& ascend.synchronized,/' %s > race.mlir
// RUN: not %{run} race.mlir 2>&1 | FileCheck %s --check-prefix=RACE
// RUN: sed 's/abs f32 dst .v..c0/abs f32 dst %%v[%%own/' %s > spill.mlir
// RUN: not %{run} spill.mlir 2>&1 | FileCheck %s --check-prefix=SPILL
// RUN: sed 's/src .x..own/src %%x[%%past/' %s > past.mlir
// RUN: not %{run} past.mlir 2>&1 | FileCheck %s --check-prefix=PAST
// RUN: sed 's/src .x..own/src %%y[%%own/' %s > stale.mlir
// RUN: not %{run} stale.mlir 2>&1 | FileCheck %s --check-prefix=STALE
// RUN: sed 's/max_cores = 2/max_cores = 1/' %s > half.mlir
// RUN: not %{run} half.mlir 2>&1 | FileCheck %s --check-prefix=HALF
// RUN: sed 's/cmpi eq/cmpi sge/' %s > cores.mlir
// RUN: not %{run} cores.mlir 2>&1 | FileCheck %s --check-prefix=CORES
// RUN: sed 's/^  ascend.sync_all/scf.if %%is_first { & }/' %s > stuck.mlir
// RUN: not ge run %S/Inputs/one-op.mlir --custom-ops stuck.mlir 2>&1 | FileCheck %s --check-prefix=STUCK
// RUN: sed 's/load .w..c0/load %%w[%%core/' %s > odd.mlir
// RUN: not %{run} odd.mlir 2>&1 | FileCheck %s --check-prefix=ODD

func.func @Own(%core: i64, %x: !ascend.buffer, %y: !ascend.buffer, %w: !ascend.buffer) attributes {
    ascend.kernel, ascend.max_cores = 2, ascend.workspace_bytes = 64,
    ascend.signature = (tensor<256xf32>) -> tensor<256xf32>} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %half = arith.constant 512 : i64
  %own = arith.muli %core, %half : i64
  %past = arith.addi %own, %c2 : i64
  %is_first = arith.cmpi eq, %core, %c0 : i64
  %v = ascend.alloc ub 512

  // PAST:  past.mlir:[[#@LINE+2]], {{.*}} leaves its buffer: it reads bytes 514 to 1026 of input "before", which has 1024
  // STALE: stale.mlir:[[#@LINE+1]], {{.*}} (byte 0 of result "own"), which nothing wrote
  ascend.copy_in ub dst %v[%c0] src %x[%own] bursts %c1 bytes %half dst_stride %c0 src_stride %c0
  // RACE:  race.mlir:[[#@LINE+2]], {{.*}} (byte 0 of the ub buffer of race.mlir:[[#@LINE-5]]), {{.*}} at race.mlir:[[#@LINE-1]],
  // SPILL: spill.mlir:[[#@LINE+1]], {{.*}} it writes bytes 512 to 1024 of the ub buffer of spill.mlir:[[#@LINE-6]], which has 512
  ascend.vunary abs f32 dst %v[%c0] src %v[%c0] repeats %c2

  scf.if %is_first {
    %one = arith.constant 1.0 : f32
    // CORES: core 0 (at cores.mlir:[[#@LINE+1]], {{.*}}) writes and core 1 (at cores.mlir:[[#@LINE+1]], {{.*}}) writes {{.*}} (byte 0 of the workspace)
    ascend.store %one, %w[%c0] : f32
  }
  // STUCK: trap {{.*}} deadlock: the sync_all of core 0 at stuck.mlir:[[#@LINE+1]], {{.*}} waits for core 1
  ascend.sync_all
  // ODD: trap {{.*}} core 1, at odd.mlir:[[#@LINE+2]], {{.*}} out of alignment
  // ODD-NEXT: it uses the workspace (64 bytes)
  %shared = ascend.load %w[%c0] : f32
  ascend.store %shared, %v[%c0] : f32

  // HALF: hazard {{.*}} it never wrote 512 of the 1024 bytes of result "own", {{.*}} (byte 512)
  ascend.copy_out dst %y[%own] src %v[%c0] bursts %c1 bytes %half dst_stride %c0 src_stride %c0
  return
}
