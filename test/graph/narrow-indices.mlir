// RUN: ge-opt %s --narrow-indices | FileCheck %s

!f = tensor<64xf32>
!i = tensor<64xi64>
!one = tensor<1xi64>

// A float saturates, so a position that is clamped afterwards is exact in 32 bits.
// CHECK-LABEL: func @clamped
// CHECK-NOT:     xi64
// CHECK:         graph.gather {{.*}} tensor<64xi32> -> tensor<64xf32>
func.func @clamped(%x: !f, %table: tensor<300xf32>) -> !f {
  %last = graph.splat(99) : !one
  %three = graph.splat(3) : !one
  %any = graph.cast %x : !f -> !i
  %positive = graph.relu %any : !i -> !i
  %pixel = graph.min %positive, %last : !i, !one -> !i
  %place = graph.mul %pixel, %three : !i, !one -> !i
  %y = graph.gather %table, %place axis 0 : tensor<300xf32>, !i -> !f
  return %y : !f
}

// The sums of a mask fit. The model's result keeps its type.
// CHECK-LABEL: func @counted
// CHECK:         %[[SUMS:.+]] = graph.cumulative sum {{.*}} -> tensor<64xi32>
// CHECK-NEXT:    graph.cast %[[SUMS]] : tensor<64xi32> -> tensor<64xi64>
func.func @counted(%mask: tensor<64xi1>) -> !i {
  %ones = graph.cast %mask : tensor<64xi1> -> !i
  %sums = graph.cumulative sum %ones axis 0 : !i -> !i
  return %sums : !i
}

// CHECK-LABEL: func @may_overflow
// CHECK:         graph.mul {{.*}} -> tensor<64xi64>
// CHECK:         graph.add {{.*}} -> tensor<64xi64>
func.func @may_overflow(%small: tensor<64xi32>, %unknown: !i) -> (!i, !i) {
  %wide = graph.cast %small : tensor<64xi32> -> !i
  %square = graph.mul %wide, %wide : !i, !i -> !i
  %sum = graph.add %unknown, %wide : !i, !i -> !i
  return %square, %sum : !i, !i
}
