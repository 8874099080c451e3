// RUN: ge check %s | FileCheck %s
// CHECK-DAG: task "hits" runs on the host
// CHECK-DAG: task "order" runs on the slow scalar schedule

// The bank goes into the compiled model, and gives the time that the tuner reports.
// RUN: ge tune %s -o %t.json --budget 20 > %t.log
// RUN: ge compile %s --tuning %t.json -o %t.gom 2>&1 | FileCheck %s --check-prefix=QUIET
// RUN: ge run %t.gom --check >> %t.log
// RUN: FileCheck %s --check-prefix=TUNED < %t.log
// QUIET-NOT: warning
// TUNED: -> [[TIME:[0-9.]+]] µs modelled
// TUNED: time [[TIME]] µs modelled

// RUN: ge compare %s && ge compare %s --no-fuse

!at = tensor<1x?xi64, {symbols = ["found"]}>
!picked = tensor<1x?xf32, {symbols = ["found"]}>
func.func @main(%x: tensor<64xf32>) -> (!picked, !at) {
  %positive = graph.relu %x : tensor<64xf32> -> tensor<64xf32> loc("positive"("Relu"))
  %at = graph.non_zero %positive : tensor<64xf32> -> !at loc("hits"("NonZero"))
  %picked = graph.gather %x, %at axis 0 : tensor<64xf32>, !at -> !picked loc("pick"("Gather"))
  %order = graph.arg_sort %at axis 1 : !at -> !at loc("order"("TopK"))
  return %picked, %order : !picked, !at
}
