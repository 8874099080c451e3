#loc1 = loc(unknown)
module attributes {ge.last_step = "convert-kernel-to-tile", ge.rule_counts = {ElementwiseWeb = array<i64: 4, 0>, MatMulEpilogue = array<i64: 1, 1>}, ge.takes_sizes, ge.target = "ascend310p"} {
  func.func @main(%arg0: tensor<?x16xf32, {symbols = ["batch{3~4}"]}> {ge.name = "x"} loc(unknown)) -> (tensor<?x16xf32, {symbols = ["batch{3~4}"]}> {ge.name = "y"}) {
    %0 = graph.constant dense_resource<weights2> : tensor<16x16xf32, {layout = "FRACTAL_ZN"}> loc(#loc2)
    %1 = task.program arena 0 lower_bound 0 {
      %2 = task.bind "x" %arg0 : tensor<?x16xf32, {symbols = ["batch{3~4}"]}> loc(#loc1)
      %3 = task.bind "constant" %0 : tensor<16x16xf32, {layout = "FRACTAL_ZN"}> loc(#loc1)
      %4 = task.buffer "y" in output at 0 live [0, 0] : tensor<?x16xf32, {symbols = ["batch{3~4}"]}> loc(#loc1)
      task.launch "product" @k0_product ins(%2, %3) outs(%4) on 0 {config = {acc_slots = 2 : i64, grid_m = 1 : i64, grid_n = 1 : i64, keep_a = 0 : i64, keep_b = 0 : i64, order = "nm", prologue_slice = 21845 : i64, slice_m = 4 : i64, slice_n = 16 : i64, split_k = 1 : i64, stages = 2 : i64, step_k = 16 : i64, tile_k = 16 : i64, tile_m = 4 : i64, tile_n = 16 : i64}, config_hash = "fdf71aac", cores = 1 : i64, cycles = 888 : i64, rule = "MatMulEpilogue", schedule = "cube", task.sizes = ["batch{3~4}"]} loc(#loc14)
      task.yield %4 loc(#loc1)
    } : tensor<?x16xf32, {symbols = ["batch{3~4}"]}> loc(#loc1)
    return %1 : tensor<?x16xf32, {symbols = ["batch{3~4}"]}> loc(#loc1)
  } loc(#loc1)
  func.func private @k0_product(%arg0: memref<4x16xf32> loc(unknown), %arg1: memref<2x16x8xf32> loc(unknown), %arg2: memref<4x16xf32> loc(unknown), %arg3: index loc(unknown)) attributes {tile.kernel, tile.sizes = ["batch{3~4}"], tile.stages = 2 : i64, tile.uncached = array<i64: 0, 1, 2>} {
    scf.forall (%arg4) in (1) {
      %in = tile.alloc : memref<4x16xf32, "ub"> loc(#loc15)
      %subview = memref.subview %arg0[0, 0] [%arg3, 16] [1, 1] : memref<4x16xf32> to memref<?x16xf32, strided<[16, 1]>> loc(#loc15)
      tile.load %subview -> %in : memref<?x16xf32, strided<[16, 1]>> -> memref<4x16xf32, "ub"> loc(#loc15)
      tile.pad 0.0 -> %in outside [%arg3, 16] : memref<4x16xf32, "ub"> loc(#loc15)
      %t = tile.alloc : memref<4x16xf32, "ub"> loc(#loc15)
      tile.map (%in) -> %t : (memref<4x16xf32, "ub">) -> memref<4x16xf32, "ub"> {
      ^bb0(%arg5: f32 loc(unknown)):
        %0 = math.ceil %arg5 : f32 loc(#loc15)
        %1 = math.absf %0 : f32 loc(#loc15)
        tile.yield %1 : f32 loc(#loc15)
      } loc(#loc15)
      %acc = tile.alloc slots 2 : memref<1x16x16xf32, "l0c"> loc(#loc15)
      %b1 = tile.alloc : memref<2x16x8xf32, "l1"> loc(#loc15)
      tile.load %arg1 -> %b1 : memref<2x16x8xf32> -> memref<2x16x8xf32, "l1"> loc(#loc15)
      %a1 = tile.alloc : memref<2x4x8xf32, "l1"> loc(#loc15)
      %operand = tile.alloc : memref<4x16xf32, "ub"> loc(#loc15)
      tile.copy %t -> %operand : memref<4x16xf32, "ub"> -> memref<4x16xf32, "ub"> loc(#loc15)
      tile.copy %operand -> %a1 over [4, 16] : memref<4x16xf32, "ub"> -> memref<2x4x8xf32, "l1"> loc(#loc15)
      %a0 = tile.alloc : memref<1x2x16x8xf32, "l0a"> loc(#loc15)
      tile.copy %a1 -> %a0 over [4, 16] : memref<2x4x8xf32, "l1"> -> memref<1x2x16x8xf32, "l0a"> loc(#loc15)
      %b0 = tile.alloc : memref<2x1x16x8xf32, "l0b"> loc(#loc15)
      tile.copy %b1 -> %b0 over [16, 16] : memref<2x16x8xf32, "l1"> -> memref<2x1x16x8xf32, "l0b"> loc(#loc15)
      tile.mma %a0, %b0 -> %acc over [4, 16, 16] : memref<1x2x16x8xf32, "l0a">, memref<2x1x16x8xf32, "l0b"> -> memref<1x16x16xf32, "l0c"> loc(#loc15)
      %sums = tile.alloc : memref<4x16xf32, "ub"> loc(#loc15)
      %reinterpret_cast = memref.reinterpret_cast %acc to offset: [0], sizes: [1, 4, 16], strides: [64, 16, 1] : memref<1x16x16xf32, "l0c"> to memref<1x4x16xf32, "l0c"> loc(#loc15)
      tile.drain %reinterpret_cast -> %sums : memref<1x4x16xf32, "l0c"> -> memref<4x16xf32, "ub"> loc(#loc15)
      %out = tile.alloc : memref<4x16xf32, "ub"> loc(#loc15)
      tile.map (%sums) -> %out : (memref<4x16xf32, "ub">) -> memref<4x16xf32, "ub"> {
      ^bb0(%arg5: f32 loc(unknown)):
        %cst = arith.constant -1.000000e+02 : f32 loc(#loc15)
        %0 = arith.addf %arg5, %cst : f32 loc(#loc15)
        %1 = tile.apply relu %0 : f32 loc(#loc15)
        tile.yield %1 : f32 loc(#loc15)
      } loc(#loc15)
      %subview_0 = memref.subview %arg2[0, 0] [%arg3, 16] [1, 1] : memref<4x16xf32> to memref<?x16xf32, strided<[16, 1]>> loc(#loc15)
      tile.store %out -> %subview_0 : memref<4x16xf32, "ub"> -> memref<?x16xf32, strided<[16, 1]>> loc(#loc15)
    } loc(#loc15)
    return loc(#loc1)
  } loc(#loc15)
} loc(#loc)
#loc = loc("the model's embedded IR":0:0)
#loc2 = loc("graph.mlir":6:10)
#loc3 = loc("MatMul")
#loc4 = loc("Ceil")
#loc5 = loc("Abs")
#loc6 = loc("Add")
#loc7 = loc("Relu")
#loc8 = loc("graph.mlir":7:13)
#loc9 = loc("product"(#loc3))
#loc10 = loc("whole"(#loc4))
#loc11 = loc("size"(#loc5))
#loc12 = loc("shift"(#loc6))
#loc13 = loc("y"(#loc7))
#loc14 = loc(fused[#loc9, #loc10, #loc11, #loc12, #loc13])
#loc15 = loc(fused[#loc9, #loc10, #loc11, #loc8, #loc12, #loc13, #loc2])

{-#
  dialect_resources: {
    builtin: {
      weights2: "0x0400000000000000000000000000000000000000000000000000000000000000000000000000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000004000000040000000400000004000000040000000400000004000000040000040400000404000004040000040400000404000004040000040400000404000008040000080400000804000008040000080400000804000008040000080400000A0400000A0400000A0400000A0400000A0400000A0400000A0400000A0400000C0400000C0400000C0400000C0400000C0400000C0400000C0400000C0400000E0400000E0400000E0400000E0400000E0400000E0400000E0400000E0400000004100000041000000410000004100000041000000410000004100000041000010410000104100001041000010410000104100001041000010410000104100002041000020410000204100002041000020410000204100002041000020410000304100003041000030410000304100003041000030410000304100003041000040410000404100004041000040410000404100004041000040410000404100005041000050410000504100005041000050410000504100005041000050410000604100006041000060410000604100006041000060410000604100006041000070410000704100007041000070410000704100007041000070410000704100000000000000000000000000000000000000000000000000000000000000000000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000004000000040000000400000004000000040000000400000004000000040000040400000404000004040000040400000404000004040000040400000404000008040000080400000804000008040000080400000804000008040000080400000A0400000A0400000A0400000A0400000A0400000A0400000A0400000A0400000C0400000C0400000C0400000C0400000C0400000C0400000C0400000C0400000E0400000E0400000E0400000E0400000E0400000E0400000E0400000E04000000041000000410000004100000041000000410000004100000041000000410000104100001041000010410000104100001041000010410000104100001041000020410000204100002041000020410000204100002041000020410000204100003041000030410000304100003041000030410000304100003041000030410000404100004041000040410000404100004041000040410000404100004041000050410000504100005041000050410000504100005041000050410000504100006041000060410000604100006041000060410000604100006041000060410000704100007041000070410000704100007041000070410000704100007041"
    }
  }
#-}
