func.func @main(%x: tensor<16x1024xf32> {ge.name = "x"}) -> (tensor<16x1020xf32> {ge.name = "y"}) {
  %mean = dsp.moving_average %x over 5 : tensor<16x1024xf32> -> tensor<16x1020xf32> loc("smooth")
  %y = graph.relu %mean : tensor<16x1020xf32> -> tensor<16x1020xf32> loc("rectify")
  return %y : tensor<16x1020xf32>
}
