// RUN: ge-opt %s --assign-engines | FileCheck %s
// RUN: ge-opt %s --assign-engines=host-ops=maxpoolv3,Exp | FileCheck %s --check-prefix=FORCED
// RUN: not ge-opt %s --assign-engines=no-host-fallback 2>&1 | FileCheck %s --check-prefix=REFUSED

!t = tensor<1x1x4xf32>
!found = tensor<3x?xi64, {symbols = ["n"]}>

// CHECK-NOT:   ge.host
// CHECK:       graph.non_zero {{.*}} {ge.host = "the shape of its result depends on data"}
// CHECK-NOT:   ge.host

// FORCED:      graph.pool {{.*}} {ge.host = "--host-ops names maxpoolv3"}
// FORCED-NEXT: graph.neg {{.*}} {ge.host = "it lies between ops on the host"}
// FORCED-NEXT: graph.exp {{.*}} {ge.host = "--host-ops names Exp"}
// FORCED-NEXT: graph.abs %{{[0-9]+}} :

// REFUSED:     node "pick" (NonZero): --no-host-fallback is set, but the host is needed: the shape of its result depends on data
func.func @main(%x: !t) -> (!t, !found) {
  %a = graph.pool max %x size [2] strides [1] dilations [1] before [1] after [0] : !t -> !t loc("pool"("MaxPool"))
  %b = graph.neg %a : !t -> !t
  %c = graph.exp %b : !t -> !t
  %d = graph.abs %c : !t -> !t
  %at = graph.non_zero %x : !t -> !found loc("pick"("NonZero"))
  return %d, %at : !t, !found
}
