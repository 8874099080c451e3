func.func @main(%x: tensor<200x512xf32> {ge.name = "x"}) -> (tensor<200x512xf32> {ge.name = "y"}) {
  %y = graph.cumulative sum %x axis 0 : tensor<200x512xf32> -> tensor<200x512xf32> loc("integrate")
  return %y : tensor<200x512xf32>
}
