// RUN: ge-opt %s --configure-kernels='kernel-config=block:0/*:tile_m=32,Order=NM;act:cores=2' | FileCheck %s

// The glob ends at the last colon. Both entries name the first kernel, through different nodes.
// CHECK:      kernel.fused "product" {{.*}} {config = {order = "nm", tile_m = 32 : i64}, config_hash = "{{.*}}", cores = 2 : i64, pinned = ["cores", "order", "tile_m"]}
// CHECK:      kernel.fused "sort" on npu (%{{[0-9]+}}) :

// The search then keeps them, and adds the rest.
// RUN: ge-opt %s --plan-memory=kernel-config=act:tile_m=32,cores=2 | FileCheck %s --check-prefix=PLANNED
// PLANNED: task.launch "product" {{.*}}cores = 2
// PLANNED: kernel.fused "product" {{.*}}tile_m = 32 : i64, tile_n = {{.*}} pinned = ["cores", "tile_m"], schedule = "cube"

// DEFINE: %{refuse} = not ge-opt %s 2>>%t --plan-memory=kernel-config
// RUN: rm -f %t
// RUN: %{refuse}=akt:tile_m=32
// RUN: %{refuse}='act:tile_m=32;block*:tile_m=64'
// RUN: %{refuse}=act:tile_q=4
// RUN: %{refuse}=sort:stages=3
// RUN: %{refuse}=sine:stages=3
// RUN: %{refuse}=act
// RUN: FileCheck %s --check-prefix=ERROR < %t
// ERROR:      no kernel holds a node that matches "akt"
// ERROR-NEXT: help: did you mean "act"?
// ERROR:      node "block:0/product" (MatMul): {{.*}} both tile_m=32 (for "act") and tile_m=64 (for "block*")
// ERROR:      node "block:0/product" (MatMul): tile_q is no setting of this cube kernel
// ERROR:      help: {{.*}} by itself gives {{.*}}tile_m=
// ERROR:      node "sort" (TopK): there is no setting stages, since the kernel has the scalar schedule
// ERROR:      node "sine" (Sin): --kernel-config cannot set stages=3, since the node runs on the host
// ERROR:      "act" is not a node and its settings

!t = tensor<64x64xf16>
!order = tensor<64x64xi64>
func.func @main(%x: !t, %w: !t) -> (!order, !t) {
  %y = kernel.fused "product" on npu (%x, %w) : (!t, !t) -> !t {
  ^bb0(%a: !t, %b: !t):
    %product = graph.matmul %a, %b : !t, !t -> !t
    %out = graph.relu %product : !t -> !t
    kernel.yield %out : !t
  } loc(fused["block:0/product"("MatMul"), "act"("Relu")])
  %order = kernel.fused "sort" on npu (%y) : (!t) -> !order {
  ^bb0(%in: !t):
    %wide = graph.cast %in : !t -> !order
    %out = graph.arg_sort %wide axis 0 : !order -> !order
    kernel.yield %out : !order
  } loc("sort"("TopK"))
  %sine = kernel.fused "sine" on host (%y) : (!t) -> !t {
  ^bb0(%in: !t):
    %out = graph.sin %in : !t -> !t
    kernel.yield %out : !t
  } loc("sine"("Sin"))
  return %order, %sine : !order, !t
}
