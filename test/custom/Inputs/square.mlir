func.func @main(%x: tensor<16x16xf32> {ge.name = "x"}) -> (tensor<16x16xf32> {ge.name = "y"}) {
  %y = graph.custom "Own"(%x) : (tensor<16x16xf32>) -> tensor<16x16xf32> loc("own"("Own"))
  return %y : tensor<16x16xf32>
}
