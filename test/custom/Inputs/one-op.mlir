func.func @main(%x: tensor<256xf32> {ge.name = "x"}) -> (tensor<256xf32> {ge.name = "y"}) {
  %before = graph.neg %x : tensor<256xf32> -> tensor<256xf32> loc("before"("Neg"))
  %own = graph.custom "Own"(%before) : (tensor<256xf32>) -> tensor<256xf32> loc("own"("Own"))
  %y = graph.neg %own : tensor<256xf32> -> tensor<256xf32> loc("after"("Neg"))
  return %y : tensor<256xf32>
}
