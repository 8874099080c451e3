// RUN: ge-opt %s --weigh-host | FileCheck %s
// RUN: ge-opt %s --weigh-host=no-host-fallback | FileCheck %s --check-prefix=STAYS
// RUN: ge-opt %s --weigh-host=prefer-npu | FileCheck %s --check-prefix=STAYS
// STAYS-NOT: ge.host

// The best few of a long row fit on chip, and all of it in order does not.
// CHECK-LABEL: func @sorts
// CHECK-NEXT:    graph.arg_sort %arg0 axis 0 descending :
// CHECK:         graph.arg_sort {{.*}} {ge.host = "the NPU would sort on its scalar unit in {{[0-9]+}} \C2\B5s, and the host takes
!long = tensor<50000xf32>
func.func @sorts(%x: !long) -> (tensor<50xi64>, tensor<50000xi64>) {
  %order = graph.arg_sort %x axis 0 descending : !long -> tensor<50000xi64>
  %best = graph.slice %order starts [0] steps [1] : tensor<50000xi64> -> tensor<50xi64>
  %all = graph.arg_sort %x axis 0 : !long -> tensor<50000xi64>
  return %best, %all : tensor<50xi64>, tensor<50000xi64>
}

// Only the scalar unit has 64 bits. An open size counts as the end of its range.
// CHECK-LABEL: func @open
// CHECK-NEXT:    graph.cumulative sum %{{[^ ]+}} axis 0 :
// CHECK-NEXT:    graph.cumulative {{.*}} {ge.host = "the NPU would scan on its scalar unit
!few = tensor<?xi64, {symbols = ["few{0~20}"]}>
!many = tensor<?xi64, {symbols = ["many{0~9000}"]}>
func.func @open(%a: !few, %b: !many) -> (!few, !many) {
  %few = graph.cumulative sum %a axis 0 : !few -> !few
  %many = graph.cumulative sum %b axis 0 : !many -> !many
  return %few, %many : !few, !many
}
