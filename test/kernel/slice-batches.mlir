// RUN: echo 'base = "ascend310p"' > %t.toml
// RUN: echo 'l2_mib = 8' >> %t.toml
// RUN: ge-opt %s --set-target=target=%t.toml --fuse=no-fuse --slice-batches | FileCheck %s
// RUN: ge-opt %s --set-target=target=ascend910b4 --fuse=no-fuse --slice-batches | FileCheck %s --check-prefix=FITS
// FITS-NOT: [1]

// The slices and their concat are views, and the results are the same to the bit.
// RUN: ge run %s --target %t.toml --no-fuse --check --outputs %t.sliced.npz --tasks | FileCheck %s --check-prefix=VIEWS
// RUN: ge run %s --target %t.toml --no-fuse --disable-pass slice-batches --outputs %t.whole.npz
// RUN: cmp %t.sliced.npz %t.whole.npz
// VIEWS-NOT: {{^ *(slice|concat)}}

// CHECK:      kernel.fused "first [1]" {{.*}} -> tensor<2x262144xf32>
// CHECK:      kernel.fused "last [1]"
// CHECK:      kernel.fused "first [4]"
// CHECK:      kernel.fused "concat" {{.*}} -> tensor<8x262144xf32>
// A kernel that mixes the samples takes them all.
// CHECK:      kernel.fused "mixed" {{.*}} (tensor<8x262144xf32>) -> tensor<8x262144xf32>
!t = tensor<8x262144xf32>
func.func @main(%x: !t) -> !t {
  %a = graph.abs %x : !t -> !t loc("first"("Abs"))
  %b = graph.sqrt %a : !t -> !t loc("second"("Sqrt"))
  %c = graph.neg %b : !t -> !t loc("third"("Neg"))
  %d = graph.exp %c : !t -> !t loc("fourth"("Exp"))
  %e = graph.neg %d : !t -> !t loc("fifth"("Neg"))
  %f = graph.abs %e : !t -> !t loc("last"("Abs"))
  %y = graph.slice %f starts [7, 0] steps [-1, 1] : !t -> !t loc("mixed"("Slice"))
  return %y : !t
}
