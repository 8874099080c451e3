// RUN: ge-opt %s --convert-kernel-to-tile --mlir-print-local-scope | FileCheck %s

// 100 rows in tiles of 16 are 7 tiles, which 2 cores take in turn. The last has 4 rows.
// CHECK-LABEL: func private @vector
// CHECK-SAME:    (%[[X:[^:]+]]: memref<100x64xf32>{{.*}}, %[[B:[^:]+]]: memref<1x64xf32>{{.*}}, %[[Y:[^:]+]]: memref<100x64xf32>
// CHECK-SAME:    attributes {tile.kernel, tile.stages = 3 : i64}
// CHECK:         scf.forall (%[[CORE:.+]]) in (2)
// CHECK:           tile.load %{{.*}} loc("shift")
// CHECK:           scf.for %{{.*}} = %[[CORE]] to %c7 step %c2
// CHECK:             %[[ROWS:.+]] = affine.min
// CHECK:             %[[PART:.+]] = memref.subview %[[X]][%{{.*}}, 0] [%[[ROWS]], 64] [1, 1]
// CHECK:             tile.load %[[PART]] -> %{{.*}} -> memref<16x64xf32, "ub">
// CHECK:             tile.map
// CHECK:               %[[SUM:.+]] = arith.addf
// CHECK-NEXT:          math.tanh %[[SUM]]
// CHECK:             memref.subview %[[Y]]
// CHECK-NEXT:        tile.store
func.func private @vector(%x: tensor<100x64xf32>, %b: tensor<1x64xf32>) -> tensor<100x64xf32> {
  %y = kernel.fused "shift" on npu (%x, %b) {schedule = "vector", cores = 2, config = {stages = 3, tile_0 = 16, tile_1 = 64}}
      : (tensor<100x64xf32>, tensor<1x64xf32>) -> tensor<100x64xf32> {
  ^bb0(%in: tensor<100x64xf32>, %bias: tensor<1x64xf32>):
    %sum = graph.add %in, %bias : tensor<100x64xf32>, tensor<1x64xf32> -> tensor<100x64xf32>
    %out = graph.tanh %sum : tensor<100x64xf32> -> tensor<100x64xf32>
    kernel.yield %out : tensor<100x64xf32>
  } loc("shift")
  return %y : tensor<100x64xf32>
}

// CHECK-LABEL: func private @cube
// CHECK:         scf.forall (%{{.*}}) in (1)
// CHECK:           %[[SUMS:.+]] = tile.alloc {{.*}}: memref<2x64x16xf32, "l0c">
// CHECK:           scf.for
// CHECK-DAG:         tile.load {{.*}} -> memref<8x64x16xf16, "l1">
// CHECK-DAG:         tile.copy transposed {{.*}} "l0b">
// CHECK:             tile.mma {{.*}} -> %[[SUMS]] over [64, 32, 128] adding
// CHECK:           tile.drain %[[SUMS]]
// CHECK:           tile.store
func.func private @cube(%a: tensor<64x512xf16>, %b: tensor<512x32xf16>) -> tensor<64x32xf16> {
  %y = kernel.fused "product" on npu (%a, %b)
      {schedule = "cube", cores = 1, config = {tile_m = 64, tile_n = 32, tile_k = 128, step_k = 128, slice_m = 64, slice_n = 32}}
      : (tensor<64x512xf16>, tensor<512x32xf16>) -> tensor<64x32xf16> {
  ^bb0(%left: tensor<64x512xf16>, %right: tensor<512x32xf16>):
    %out = graph.matmul %left, %right : tensor<64x512xf16>, tensor<512x32xf16> -> tensor<64x32xf16>
    kernel.yield %out : tensor<64x32xf16>
  }
  return %y : tensor<64x32xf16>
}

// The scalar schedule has no tiles.
// CHECK-LABEL: func private @scalar
// CHECK-NEXT:    kernel.fused
func.func private @scalar(%x: tensor<10xf32>) -> tensor<10xf32> {
  %y = kernel.fused "neg" on npu (%x) {schedule = "scalar", cores = 4} : (tensor<10xf32>) -> tensor<10xf32> {
  ^bb0(%in: tensor<10xf32>):
    %out = graph.neg %in : tensor<10xf32> -> tensor<10xf32>
    kernel.yield %out : tensor<10xf32>
  }
  return %y : tensor<10xf32>
}
