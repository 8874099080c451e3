// Two custom ops in `tile` ops, for `ge run model.onnx --custom-ops ops.mlir`. Each node gets a copy of
// its function for its own shapes, in which `memref.dim` and all that follows from it are numbers.

!matrix = tensor<?x?xf32, {symbols = ["rows", "width"]}>
!rows = memref<?x?xf32, strided<[?, 1], offset: ?>>
!tile = memref<?x?xf32, "ub">
!column = memref<?x1xf32, "ub">

// The softmax of each row. A row must fit in UB a few times.
func.func @RowSoftmax(%x: memref<?x?xf32>, %y: memref<?x?xf32>)
    attributes {tile.kernel, tile.stages = 2, tile.signature = (!matrix) -> !matrix} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %x, %c0 : memref<?x?xf32>
  %width = memref.dim %x, %c1 : memref<?x?xf32>
  %cores = tile.cores

  // A tile is whole blocks wide, and as high as 32 KiB or a core's share of the rows allow.
  %lanes = affine.apply affine_map<(width) -> (width ceildiv 8 * 8)>(%width)
  %most = affine.min affine_map<()[rows, cores, lanes] -> (rows ceildiv cores, 8192 floordiv lanes)>()[%rows, %cores, %lanes]
  %height = arith.maxsi %most, %c1 : index

  scf.forall (%row) = (0) to (%rows) step (%height) {
    %count = affine.min affine_map<(row)[rows, height] -> (height, rows - row)>(%row)[%rows, %height]
    %from = memref.subview %x[%row, 0] [%count, %width] [1, 1] : memref<?x?xf32> to !rows
    %to = memref.subview %y[%row, 0] [%count, %width] [1, 1] : memref<?x?xf32> to !rows

    %in = tile.alloc(%height, %lanes) : !tile
    tile.load %from -> %in : !rows -> !tile
    tile.pad 0.0 -> %in outside [%count, %width] : !tile
    tile.fill -inf -> %in from_lane [%width] : !tile
    %largest = tile.alloc(%height) : !column
    tile.reduce max %in -> %largest : !tile -> !column

    %powers = tile.alloc(%height, %lanes) : !tile
    tile.map (%in, %largest) -> %powers : (!tile, !column) -> !tile {
    ^bb0(%value: f32, %peak: f32):
      %below = arith.subf %value, %peak : f32
      %power = math.exp %below : f32
      tile.yield %power : f32
    }
    %sum = tile.alloc(%height) : !column
    tile.reduce add %powers -> %sum : !tile -> !column

    // The reciprocal varies only with the row, so it is computed once for each.
    %out = tile.alloc(%height, %lanes) : !tile
    tile.map (%powers, %sum) -> %out : (!tile, !column) -> !tile {
    ^bb0(%power: f32, %total: f32):
      %one = arith.constant 1.0 : f32
      %factor = arith.divf %one, %total : f32
      %share = arith.mulf %power, %factor : f32
      tile.yield %share : f32
    }
    tile.store %out -> %to : !tile -> !rows
  }
  return
}

!x = tensor<?x?xf16, {symbols = ["m", "k"]}>
!w = tensor<?x?xf16, {symbols = ["k", "n"]}>
!bias = tensor<1x?xf16, {symbols = ["n"]}>
!y = tensor<?x?xf16, {symbols = ["m", "n"]}>
!whole = memref<?x?xf16>
!part = memref<?x?xf16, strided<[?, 1], offset: ?>>

// relu(x * w + bias), in tiles of 128 rows, 256 columns and a K of 64.
func.func @DenseRelu(%x: !whole, %w: !whole, %bias: !whole, %y: !whole)
    attributes {tile.kernel, tile.stages = 4, tile.signature = (!x, !w, !bias) -> !y} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %m = memref.dim %x, %c0 : !whole
  %k = memref.dim %x, %c1 : !whole
  %n = memref.dim %w, %c1 : !whole

  scf.forall (%row, %column) = (0, 0) to (%m, %n) step (128, 256) {
    %rows = affine.min affine_map<(at)[size] -> (128, size - at)>(%row)[%m]
    %columns = affine.min affine_map<(at)[size] -> (256, size - at)>(%column)[%n]

    %sums = tile.alloc : memref<16x128x16xf32, "l0c">
    scf.for %first = %c0 to %k step %c64 {
      %depth = affine.min affine_map<(at)[size] -> (64, size - at)>(%first)[%k]
      %x_part = memref.subview %x[%row, %first] [%rows, %depth] [1, 1] : !whole to !part
      %w_part = memref.subview %w[%first, %column] [%depth, %columns] [1, 1] : !whole to !part

      // The Cube reads all rows and columns of a tile, so those are padded, but only the K that there is.
      %a = tile.alloc : memref<4x128x16xf16, "l1">
      tile.load %x_part -> %a : !part -> memref<4x128x16xf16, "l1">
      tile.pad 0.0 -> %a outside [%rows, 64] : memref<4x128x16xf16, "l1">
      %b = tile.alloc : memref<16x64x16xf16, "l1">
      tile.load %w_part -> %b : !part -> memref<16x64x16xf16, "l1">
      tile.pad 0.0 -> %b outside [64, %columns] : memref<16x64x16xf16, "l1">

      %left = tile.alloc : memref<8x4x16x16xf16, "l0a">
      tile.copy %a -> %left over [128, %depth] : memref<4x128x16xf16, "l1"> -> memref<8x4x16x16xf16, "l0a">
      %right = tile.alloc : memref<4x16x16x16xf16, "l0b">
      tile.copy transposed %b -> %right over [256, %depth] : memref<16x64x16xf16, "l1"> -> memref<4x16x16x16xf16, "l0b">
      tile.mma %left, %right -> %sums over [128, 256, %depth] adding [%first]
          : memref<8x4x16x16xf16, "l0a">, memref<4x16x16x16xf16, "l0b"> -> memref<16x128x16xf32, "l0c">
    }

    %bias_part = memref.subview %bias[0, %column] [%c1, %columns] [1, 1] : !whole to !part
    %shift = tile.alloc : memref<1x256xf16, "ub">
    tile.load %bias_part -> %shift : !part -> memref<1x256xf16, "ub">
    tile.pad 0.0 -> %shift outside [1, %columns] : memref<1x256xf16, "ub">

    %out = tile.alloc : memref<128x256xf16, "ub">
    tile.drain %sums -> %out : memref<16x128x16xf32, "l0c"> -> memref<128x256xf16, "ub">
    tile.map (%out, %shift) -> %out : (memref<128x256xf16, "ub">, memref<1x256xf16, "ub">) -> memref<128x256xf16, "ub"> {
    ^bb0(%product: f16, %offset: f16):
      %sum = arith.addf %product, %offset : f16
      %result = tile.apply relu %sum : f16
      tile.yield %result : f16
    }
    %y_part = memref.subview %y[%row, %column] [%rows, %columns] [1, 1] : !whole to !part
    tile.store %out -> %y_part : memref<128x256xf16, "ub"> -> !part
  }
  return
}
