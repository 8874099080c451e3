func.func @main(%x: tensor<16x256xf32> {ge.name = "x"}) -> (tensor<16x256xf32> {ge.name = "y"}) {
  %y = graph.cumulative sum %x axis 0 : tensor<16x256xf32> -> tensor<16x256xf32> loc("integrate")
  return %y : tensor<16x256xf32>
}
