// RUN: ge-opt %s --double-buffer --mlir-print-debuginfo=false | FileCheck %s

// UB has 256 KiB. Doubling both would take 320, so the larger stays single.
// CHECK-LABEL: func @largest_gives_way
// CHECK:         ascend.alloc ub 98304{{$}}
// CHECK-NEXT:    ascend.alloc ub 65536 slots 2{{$}}
func.func @largest_gives_way(%core: i64) attributes {ascend.kernel} {
  scf.for %i = %core to %core step %core : i64 {
    %a = ascend.alloc ub 98304 wants 2
    %b = ascend.alloc ub 65536 wants 2
  }
  return
}

// Outside a loop there is no next execution to overlap with.
// CHECK-LABEL: func @stays_single
// CHECK-NOT:     slots
func.func @stays_single(%core: i64) attributes {ascend.kernel} {
  %a = ascend.alloc ub 256 wants 2
  scf.for %i = %core to %core step %core : i64 {
    %b = ascend.alloc ub 256
  }
  return
}
