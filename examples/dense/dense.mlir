// A matmul with a bias and a ReLU. Its weights are inputs, to keep this file small.
!x = tensor<512x1024xf16>
!w = tensor<1024x384xf16>
!bias = tensor<1x384xf16>
!y = tensor<512x384xf16>

func.func @main(%x: !x {ge.name = "x"}, %w: !w {ge.name = "w"}, %bias: !bias {ge.name = "bias"})
    -> (!y {ge.name = "y"}) {
  %product = graph.matmul %x, %w : !x, !w -> !y loc("dense"("MatMul"))
  %shifted = graph.add %product, %bias : !y, !bias -> !y loc("bias"("Add"))
  %y = graph.relu %shifted : !y -> !y loc("relu"("Relu"))
  return %y : !y
}
