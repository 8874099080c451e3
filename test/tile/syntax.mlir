// RUN: ge-opt %s --mlir-print-debuginfo=false | ge-opt --mlir-print-debuginfo=false | FileCheck %s
// RUN: ge-opt %s --emit-bytecode | ge-opt --mlir-print-debuginfo=false | FileCheck %s

// CHECK-LABEL: func @vector
func.func @vector(%x: memref<100x64xf32>, %y: memref<16x64xf32>) attributes {tile.kernel} {
  // A tile keeps its name, and an unnamed one gets none.
  // CHECK: %rows = tile.alloc : memref<16x64xf32, "ub">
  // CHECK: %ids = tile.alloc
  // CHECK: %0 = tile.alloc : memref<16x1xf32, "ub">
  %rows = tile.alloc : memref<16x64xf32, "ub">
  %ids = tile.alloc : memref<16xi32, "ub">
  %7 = tile.alloc : memref<16x1xf32, "ub">
  %c10 = arith.constant 10 : index
  // CHECK: tile.iota steps [3] -> %ids from [%c10] : memref<16xi32, "ub">
  tile.iota steps [3] -> %ids from [%c10] : memref<16xi32, "ub">
  // CHECK: tile.gather %arg0, %ids -> %rows over [%c10] : memref<100x64xf32>, memref<16xi32, "ub"> -> memref<16x64xf32, "ub">
  tile.gather %x, %ids -> %rows over [%c10] : memref<100x64xf32>, memref<16xi32, "ub"> -> memref<16x64xf32, "ub">
  // CHECK: tile.pad -0.5 -> %rows outside [%c10, 64] :
  tile.pad -0.5 -> %rows outside [%c10, 64] : memref<16x64xf32, "ub">
  // CHECK: tile.fill -inf -> %rows from_lane [60] :
  tile.fill -inf -> %rows from_lane [60] : memref<16x64xf32, "ub">
  // CHECK: tile.fill -7 -> %ids :
  tile.fill -7 -> %ids : memref<16xi32, "ub">
  // CHECK: tile.reduce max %rows -> %0 : memref<16x64xf32, "ub"> -> memref<16x1xf32, "ub">
  tile.reduce max %rows -> %7 : memref<16x64xf32, "ub"> -> memref<16x1xf32, "ub">
  // CHECK:      tile.map (%rows, %0) -> %rows : (memref<16x64xf32, "ub">, memref<16x1xf32, "ub">) -> memref<16x64xf32, "ub"> {
  // CHECK:        tile.apply gelu coarse %{{.*}} : f32
  // CHECK-NEXT:   tile.convert floor %{{.*}} : f32 to i32
  // CHECK-NEXT:   tile.bitcast %{{.*}} : i32 to f32
  tile.map (%rows, %7) -> %rows : (memref<16x64xf32, "ub">, memref<16x1xf32, "ub">) -> memref<16x64xf32, "ub"> {
  ^bb0(%a: f32, %b: f32):
    %below = arith.subf %a, %b : f32
    %gelu = tile.apply gelu coarse %below : f32
    %whole = tile.convert floor %gelu : f32 to i32
    %bits = tile.bitcast %whole : i32 to f32
    tile.yield %bits : f32
  }
  // CHECK: tile.store atomic %rows -> %arg1 :
  tile.store atomic %rows -> %y : memref<16x64xf32, "ub"> -> memref<16x64xf32>
  return
}

// CHECK-LABEL: func @cube
func.func @cube(%x: memref<1x1x4x4x16xf16>, %w: memref<144x16xf16>) attributes {tile.kernel} {
  %patch = tile.alloc : memref<1x1x4x4x16xf16, "l1">
  %b = tile.alloc : memref<1x144x16xf16, "l1">
  %left = tile.alloc : memref<1x9x16x16xf16, "l0a">
  %right = tile.alloc : memref<9x1x16x16xf16, "l0b">
  %sums = tile.alloc : memref<1x16x16xf32, "l0c">
  %y = tile.alloc : memref<16x16xf16, "ub">
  // CHECK: tile.load packed %arg0 -> %patch :
  tile.load packed %x -> %patch : memref<1x1x4x4x16xf16> -> memref<1x1x4x4x16xf16, "l1">
  tile.load %w -> %b : memref<144x16xf16> -> memref<1x144x16xf16, "l1">
  // CHECK: tile.img2col %patch -> %left over [1, 4, 4, 144] at [4, 4, 1, 1, 0] window [3, 3] strides [1, 1] dilations [1, 1] pad 0.0 :
  tile.img2col %patch -> %left over [1, 4, 4, 144] at [4, 4, 1, 1, 0] window [3, 3] strides [1, 1] dilations [1, 1] pad 0.0
      : memref<1x1x4x4x16xf16, "l1"> -> memref<1x9x16x16xf16, "l0a">
  // CHECK: tile.copy transposed %b -> %right over [16, 144] :
  tile.copy transposed %b -> %right over [16, 144] : memref<1x144x16xf16, "l1"> -> memref<9x1x16x16xf16, "l0b">
  // CHECK: tile.mma %left, %right -> %sums over [16, 16, 144] adding [0] :
  tile.mma %left, %right -> %sums over [16, 16, 144] adding [0]
      : memref<1x9x16x16xf16, "l0a">, memref<9x1x16x16xf16, "l0b"> -> memref<1x16x16xf32, "l0c">
  // CHECK: tile.drain %sums -> %y scale 0.125 relu :
  tile.drain %sums -> %y scale 0.125 relu : memref<1x16x16xf32, "l0c"> -> memref<16x16xf16, "ub">
  return
}
