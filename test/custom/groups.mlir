// A hand-written kernel for a group: its Cube core multiplies, and each Vector core finishes half of the rows.
// RUN: rm -rf %t && mkdir %t && cd %t
// DEFINE: %{run} = ge run %S/Inputs/square.mlir --check --target ascend910b4 --custom-ops
// RUN: %{run} %s --report report.json --trace own | FileCheck %s
// RUN: FileCheck %s --check-prefix=REPORT < report.json
// RUN: sed '/^ *ascend.cross_/d' %s > race.mlir
// RUN: not %{run} race.mlir 2>&1 | FileCheck %s --check-prefix=RACE
// RUN: sed '/^ *ascend.cross_set/d' %s > stuck.mlir
// RUN: not %{run} stuck.mlir 2>&1 | FileCheck %s --check-prefix=STUCK
// RUN: sed '/^  *[%a].*bias/d' %s > plain.mlir
// RUN: not ge run %S/Inputs/square.mlir --custom-ops plain.mlir 2>&1 | FileCheck %s --check-prefix=COUPLED

// CHECK: on 1 of 20 groups
// CHECK: cube core 0, the slowest of 1
// CHECK: FIX fixpipe.gm.f32.f32
// CHECK: vector core {{[12]}}, the slowest of 2
// CHECK: S cross_wait id=0

// REPORT:      "cores": 3,
// REPORT-NEXT: "cube_cores": 1,
// REPORT-NEXT: "vector_cores": 2,

// RACE:    hazard {{.*}} vector core 1, at race.mlir:{{.*}} (byte 0 of the workspace), which pipe fix of cube core 0 writes at race.mlir:
// STUCK:   deadlock: cube core 0 has ended; vector core 1 waits at stuck.mlir:{{.*}} for counter 0 from cube core 0
// COUPLED: ascend310p has no core that runs set_flag.m.fix

func.func @Own(%core: i64, %x: !ascend.buffer, %y: !ascend.buffer, %w: !ascend.buffer) attributes {
    ascend.kernel, ascend.synchronized, ascend.max_cores = 1, ascend.workspace_bytes = 1024,
    ascend.signature = (tensor<16x16xf32>) -> tensor<16x16xf32>} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %c16 = arith.constant 16 : i64
  %row = arith.constant 64 : i64
  %half = arith.constant 512 : i64
  %groups = ascend.cores
  %is_cube = arith.cmpi slt, %core, %groups : i64
  scf.if %is_cube {
    %l = ascend.alloc l1 1024
    %a = ascend.alloc l0a 1024
    %b = ascend.alloc l0b 1024
    %c = ascend.alloc l0c 1024
    %bias = ascend.alloc bias 64
    ascend.load_nz dst %l[%c0] src %x[%c0] rows %c16 bytes %row dst_stride %half src_stride %row
    ascend.set_flag mte2 -> mte1 id %c0
    ascend.wait_flag mte2 -> mte1 id %c0
    ascend.load_a f32 dst %a[%c0] src %l[%c0] rows %c16 depth %c16 src_stride %half
    ascend.load_b f32 dst %b[%c0] src %l[%c0] rows %c16 depth %c16 src_stride %half
    ascend.load_bias f32 dst %bias[%c0] src %l[%c0] count %c16
    ascend.set_flag mte1 -> m id %c0
    ascend.wait_flag mte1 -> m id %c0
    ascend.mmad_bias f32 dst %c[%c0] a %a[%c0] b %b[%c0] bias %bias[%c0] m %c16 k %c16 n %c16
    ascend.set_flag m -> fix id %c0
    ascend.wait_flag m -> fix id %c0
    ascend.fixpipe gm f32 -> f32 dst %w[%c0] src %c[%c0] rows %c16 columns %c16 src_stride %c0
        row_stride %row group %c16 group_stride %c0 slope %c0 scale 0.5
    ascend.cross_set fix id %c0
  } else {
    %which = arith.subi %core, %groups : i64
    %own = arith.muli %which, %half : i64
    %v = ascend.alloc ub 512
    ascend.cross_wait id %c0
    ascend.copy_in ub dst %v[%c0] src %w[%own] bursts %c1 bytes %half dst_stride %c0 src_stride %c0
    ascend.set_flag mte2 -> v id %c0
    ascend.wait_flag mte2 -> v id %c0
    ascend.vunary abs f32 dst %v[%c0] src %v[%c0] repeats %c2
    ascend.set_flag v -> mte3 id %c0
    ascend.wait_flag v -> mte3 id %c0
    ascend.copy_out dst %y[%own] src %v[%c0] bursts %c1 bytes %half dst_stride %c0 src_stride %c0
  }
  return
}
