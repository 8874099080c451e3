#loc2 = loc("<stdin>":5:19)
#loc4 = loc(unknown)
module attributes {ge.rule_counts = {ElementwiseWeb = array<i64: 4, 0>, MatMulEpilogue = array<i64: 1, 1>}, ge.version = 2 : i64} {
  func.func @main(%arg0: tensor<4x16xf32> {ge.name = "x"} loc("<stdin>":5:19)) -> (tensor<4x16xf32> {ge.name = "y"}) {
    %0 = graph.constant dense_resource<weights1> : tensor<16x16xf32, {layout = "FRACTAL_ZN"}> loc(#loc3)
    %1 = task.program arena 0 lower_bound 0 {
      %2 = task.bind "x" %arg0 : tensor<4x16xf32> loc(#loc4)
      %3 = task.bind "constant" %0 : tensor<16x16xf32, {layout = "FRACTAL_ZN"}> loc(#loc4)
      %4 = task.buffer "y" in output at 0 live [0, 0] : tensor<4x16xf32> loc(#loc4)
      task.launch "product" @k0_product ins(%2, %3) outs(%4) on 0 {config = {acc_slots = 2 : i64, grid_m = 1 : i64, grid_n = 1 : i64, keep_a = 0 : i64, keep_b = 0 : i64, order = "mn", prologue_slice = 21845 : i64, slice_m = 4 : i64, slice_n = 16 : i64, split_k = 1 : i64, stages = 2 : i64, step_k = 16 : i64, tile_k = 16 : i64, tile_m = 4 : i64, tile_n = 16 : i64}, config_hash = "b593a03a", cores = 1 : i64, cycles = 590 : i64, rule = "MatMulEpilogue", schedule = "cube"} loc(#loc16)
      task.yield %4 loc(#loc4)
    } : tensor<4x16xf32> loc(#loc4)
    return %1 : tensor<4x16xf32> loc(#loc4)
  } loc(#loc1)
  func.func private @k0_product(%arg0: memref<4x16xf32> loc(unknown), %arg1: memref<2x16x8xf32> loc(unknown), %arg2: memref<4x16xf32> loc(unknown)) attributes {tile.kernel, tile.stages = 2 : i64} {
    scf.forall (%arg3) in (1) {
      %in = tile.alloc : memref<4x16xf32, "ub"> loc(#loc17)
      tile.load %arg0 -> %in : memref<4x16xf32> -> memref<4x16xf32, "ub"> loc(#loc17)
      %t = tile.alloc : memref<4x16xf32, "ub"> loc(#loc17)
      tile.map (%in) -> %t : (memref<4x16xf32, "ub">) -> memref<4x16xf32, "ub"> {
      ^bb0(%arg4: f32 loc(unknown)):
        %0 = math.ceil %arg4 : f32 loc(#loc17)
        %1 = math.absf %0 : f32 loc(#loc17)
        tile.yield %1 : f32 loc(#loc17)
      } loc(#loc17)
      %acc = tile.alloc slots 2 : memref<1x16x16xf32, "l0c"> loc(#loc17)
      %b1 = tile.alloc : memref<2x16x8xf32, "l1"> loc(#loc17)
      tile.load %arg1 -> %b1 : memref<2x16x8xf32> -> memref<2x16x8xf32, "l1"> loc(#loc17)
      %a1 = tile.alloc : memref<2x4x8xf32, "l1"> loc(#loc17)
      %operand = tile.alloc : memref<4x16xf32, "ub"> loc(#loc17)
      tile.copy %t -> %operand : memref<4x16xf32, "ub"> -> memref<4x16xf32, "ub"> loc(#loc17)
      tile.copy %operand -> %a1 over [4, 16] : memref<4x16xf32, "ub"> -> memref<2x4x8xf32, "l1"> loc(#loc17)
      %a0 = tile.alloc : memref<1x2x16x8xf32, "l0a"> loc(#loc17)
      tile.copy %a1 -> %a0 over [4, 16] : memref<2x4x8xf32, "l1"> -> memref<1x2x16x8xf32, "l0a"> loc(#loc17)
      %b0 = tile.alloc : memref<2x1x16x8xf32, "l0b"> loc(#loc17)
      tile.copy %b1 -> %b0 over [16, 16] : memref<2x16x8xf32, "l1"> -> memref<2x1x16x8xf32, "l0b"> loc(#loc17)
      tile.mma %a0, %b0 -> %acc over [4, 16, 16] : memref<1x2x16x8xf32, "l0a">, memref<2x1x16x8xf32, "l0b"> -> memref<1x16x16xf32, "l0c"> loc(#loc17)
      %sums = tile.alloc : memref<4x16xf32, "ub"> loc(#loc17)
      %reinterpret_cast = memref.reinterpret_cast %acc to offset: [0], sizes: [1, 4, 16], strides: [64, 16, 1] : memref<1x16x16xf32, "l0c"> to memref<1x4x16xf32, "l0c"> loc(#loc17)
      tile.drain %reinterpret_cast -> %sums : memref<1x4x16xf32, "l0c"> -> memref<4x16xf32, "ub"> loc(#loc17)
      %out = tile.alloc : memref<4x16xf32, "ub"> loc(#loc17)
      tile.map (%sums) -> %out : (memref<4x16xf32, "ub">) -> memref<4x16xf32, "ub"> {
      ^bb0(%arg4: f32 loc(unknown)):
        %cst = arith.constant -1.000000e+02 : f32 loc(#loc17)
        %0 = arith.addf %arg4, %cst : f32 loc(#loc17)
        %1 = tile.apply relu %0 : f32 loc(#loc17)
        tile.yield %1 : f32 loc(#loc17)
      } loc(#loc17)
      tile.store %out -> %arg2 : memref<4x16xf32, "ub"> -> memref<4x16xf32> loc(#loc17)
    } loc(#loc17)
    return loc(#loc4)
  } loc(#loc17)
} loc(#loc)
#loc = loc("<stdin>":4:1)
#loc1 = loc("<stdin>":5:3)
#loc3 = loc("<stdin>":6:10)
#loc5 = loc("MatMul")
#loc6 = loc("Ceil")
#loc7 = loc("Abs")
#loc8 = loc("Add")
#loc9 = loc("Relu")
#loc10 = loc("<stdin>":7:13)
#loc11 = loc("product"(#loc5))
#loc12 = loc("whole"(#loc6))
#loc13 = loc("size"(#loc7))
#loc14 = loc("shift"(#loc8))
#loc15 = loc("y"(#loc9))
#loc16 = loc(fused[#loc11, #loc12, #loc13, #loc14, #loc15])
#loc17 = loc(fused[#loc11, #loc12, #loc13, #loc10, #loc14, #loc15, #loc3])

{-#
  dialect_resources: {
    builtin: {
      weights1: "0x0400000000000000000000000000000000000000000000000000000000000000000000000000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000004000000040000000400000004000000040000000400000004000000040000040400000404000004040000040400000404000004040000040400000404000008040000080400000804000008040000080400000804000008040000080400000A0400000A0400000A0400000A0400000A0400000A0400000A0400000A0400000C0400000C0400000C0400000C0400000C0400000C0400000C0400000C0400000E0400000E0400000E0400000E0400000E0400000E0400000E0400000E0400000004100000041000000410000004100000041000000410000004100000041000010410000104100001041000010410000104100001041000010410000104100002041000020410000204100002041000020410000204100002041000020410000304100003041000030410000304100003041000030410000304100003041000040410000404100004041000040410000404100004041000040410000404100005041000050410000504100005041000050410000504100005041000050410000604100006041000060410000604100006041000060410000604100006041000070410000704100007041000070410000704100007041000070410000704100000000000000000000000000000000000000000000000000000000000000000000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000004000000040000000400000004000000040000000400000004000000040000040400000404000004040000040400000404000004040000040400000404000008040000080400000804000008040000080400000804000008040000080400000A0400000A0400000A0400000A0400000A0400000A0400000A0400000A0400000C0400000C0400000C0400000C0400000C0400000C0400000C0400000C0400000E0400000E0400000E0400000E0400000E0400000E0400000E0400000E04000000041000000410000004100000041000000410000004100000041000000410000104100001041000010410000104100001041000010410000104100001041000020410000204100002041000020410000204100002041000020410000204100003041000030410000304100003041000030410000304100003041000030410000404100004041000040410000404100004041000040410000404100004041000050410000504100005041000050410000504100005041000050410000504100006041000060410000604100006041000060410000604100006041000060410000704100007041000070410000704100007041000070410000704100007041"
    }
  }
#-}

