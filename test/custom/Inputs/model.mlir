func.func @main(%x: tensor<1000x6xf32> {ge.name = "x"}, %gain: tensor<1x6xf32> {ge.name = "gain"})
    -> (tensor<1000x6xf32> {ge.name = "y"}) {
  %swish = graph.custom "GatedSwish"(%x, %gain)
      : (tensor<1000x6xf32>, tensor<1x6xf32>) -> tensor<1000x6xf32> loc("swish"("GatedSwish"))
  %y = graph.custom "SquaredDistance"(%swish, %x)
      : (tensor<1000x6xf32>, tensor<1000x6xf32>) -> tensor<1000x6xf32> loc("distance"("SquaredDistance"))
  return %y : tensor<1000x6xf32>
}
