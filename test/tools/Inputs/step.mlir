// One training step of y = tanh(x w), with the loss sum(y).
!batch = tensor<4x8xf32>
!square = tensor<8x8xf32>
!row = tensor<1x8xf32>
func.func @main(%x: !batch {ge.name = "x"}, %w: !square {ge.name = "w"})
    -> (!square {ge.name = "grad_w"}, !row {ge.name = "grad_b"}, !batch {ge.name = "y"},
        tensor<f32> {ge.name = "loss"}) {
  %product = graph.matmul %x, %w : !batch, !square -> !batch
  %y = graph.tanh %product : !batch -> !batch
  %sum = graph.reduce sum %y [0, 1] : !batch -> tensor<1x1xf32>
  %loss = graph.reshape %sum : tensor<1x1xf32> -> tensor<f32>
  %one = graph.splat(1.0) : tensor<1x1xf32>
  %square = graph.mul %y, %y : !batch, !batch -> !batch
  %error = graph.sub %one, %square : tensor<1x1xf32>, !batch -> !batch
  %grad_b = graph.reduce sum %error [0] : !batch -> !row
  %turned = graph.transpose %x [1, 0] : !batch -> tensor<8x4xf32>
  %grad_w = graph.matmul %turned, %error : tensor<8x4xf32>, !batch -> !square
  return %grad_w, %grad_b, %y, %loss : !square, !row, !batch, tensor<f32>
}
