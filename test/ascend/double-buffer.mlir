// RUN: ge-opt %s --double-buffer --mlir-print-debuginfo=false 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=WARN --implicit-check-not=warning < %t

// UB has 256 KiB. Doubling both would take 320, so the larger stays single.
// CHECK-LABEL: func @largest_gives_way
// CHECK:         ascend.alloc ub 98304{{$}}
// CHECK-NEXT:    ascend.alloc ub 65536 slots 2{{$}}
// WARN: warning: {{.*}}double-buffer.mlir:[[@LINE+3]]:10 wants 2 slots of 98304 bytes and gets 1, since no more fit in the 262144 bytes of ub
func.func @largest_gives_way(%core: i64) attributes {ascend.kernel} {
  scf.for %i = %core to %core step %core : i64 {
    %a = ascend.alloc ub 98304 wants 2
    %b = ascend.alloc ub 65536 wants 2
  }
  return
}

// CHECK-LABEL: func @as_many_as_fit
// CHECK:         ascend.alloc ub 100000 slots 2 {name
// WARN: warning: {{.*}}buffer "rows" wants 3 slots of 100000 bytes and gets 2
func.func @as_many_as_fit(%core: i64) attributes {ascend.kernel} {
  scf.for %i = %core to %core step %core : i64 {
    %a = ascend.alloc ub 100000 wants 3 {name = "rows"}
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
