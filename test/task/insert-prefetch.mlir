// RUN: echo 'base = "ascend910b4"' > %t.toml
// RUN: echo 'l2_mib = 8' >> %t.toml
// RUN: ge-opt %s --set-target=target=ascend910b4 --insert-prefetch | FileCheck %s
// RUN: ge-opt %s --set-target=target=%t.toml --insert-prefetch | FileCheck %s --check-prefix=PACED

// Unchanged: a coupled chip, no stream to spare, or switched off.
// RUN: ge-opt %s --insert-prefetch | FileCheck %s --check-prefix=NONE
// RUN: ge-opt %s --set-target=target=ascend910b4 --insert-prefetch=streams=1 | FileCheck %s --check-prefix=NONE
// RUN: ge-opt %s --set-target=target=ascend910b4 --insert-prefetch=no-prefetch | FileCheck %s --check-prefix=NONE
// NONE-NOT: task.prefetch

// The first kernel leaves no time for its own weights. One stream reads the 1 MiB of "second" in
// good time. Those of "third" would save under 2% of its time.
// CHECK:      %[[B:.+]] = task.bind "b"
// CHECK-NEXT: task.prefetch "prefetch b" %[[B]] on 1
// CHECK-NOT:  {{task.prefetch|task.wait}}

// With little L2, the prefetch waits until the kernel that would evict its lines has ended.
// PACED:      task.launch "flood"
// PACED-NEXT: %[[ENDED:.+]] = task.record on 0
// PACED:      task.wait %[[ENDED]] on 1
// PACED-NEXT: task.prefetch "prefetch b"
// PACED:      task.launch "first"

!w = tensor<524288xf16>
!t = tensor<4xf32>
func.func private @k()
func.func @main() {
  %wa = graph.splat(1.0) : !w
  %wb = graph.splat(2.0) : !w
  %wc = graph.splat(3.0) : !w
  task.program {
    %a = task.bind "a" %wa : !w
    %b = task.bind "b" %wb : !w
    %c = task.bind "c" %wc : !w
    %big = task.buffer "big" in arena : tensor<2097152xf16>
    %x = task.buffer "x" in arena : !t
    %y = task.buffer "y" in output : !t
    task.launch "flood" @k ins(%a) outs(%big) on 0 {cores = 20, takes = "cube", schedule = "cube", cycles = 20000}
    task.launch "first" @k ins() outs(%x) on 0 {cores = 40, schedule = "vector", cycles = 20000}
    task.launch "second" @k ins(%x, %b) outs(%x) on 0 {cores = 20, takes = "cube", schedule = "cube", cycles = 3000}
    task.launch "third" @k ins(%x, %c) outs(%y) on 0 {cores = 20, takes = "cube", schedule = "cube", cycles = 200000}
    task.yield
  }
  return
}
