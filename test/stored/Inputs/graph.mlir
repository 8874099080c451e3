!rows = tensor<?x16xf32, {symbols = ["batch{1~8}"]}>

// Whole numbers throughout, so that no change of tiling can change the result.
module attributes {ge.version = 1 : i64} {
  func.func @main(%x: !rows {ge.name = "x"}) -> (!rows {ge.name = "y"}) {
    %w = graph.iota axis 1 : tensor<16x16xf32>
    %bias = graph.splat(-100.0 : f64) : tensor<1x1xf32>
    %whole = graph.ceil %x : !rows -> !rows loc("whole"("Ceil"))
    %size = graph.abs %whole : !rows -> !rows loc("size"("Abs"))
    %product = graph.matmul %size, %w : !rows, tensor<16x16xf32> -> !rows loc("product"("MatMul"))
    %shifted = graph.add %product, %bias : !rows, tensor<1x1xf32> -> !rows loc("shift"("Add"))
    %y = graph.relu %shifted : !rows -> !rows loc("y"("Relu"))
    return %y : !rows
  }
}
