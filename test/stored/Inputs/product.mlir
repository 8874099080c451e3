!x = tensor<200x300xf16>
!w = tensor<300x136xf16>
!y = tensor<200x136xf16>
func.func @main(%x: !x {ge.name = "x"}, %w: !w {ge.name = "w"}) -> (!y {ge.name = "y"}) {
  %y = graph.matmul %x, %w : !x, !w -> !y loc("dense"("MatMul"))
  return %y : !y
}
