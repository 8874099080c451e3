// One head of attention, with 1024 keys.
!q = tensor<64x64xf16>
!k = tensor<64x1024xf16>
!v = tensor<1024x64xf16>
!scores = tensor<64x1024xf16>

func.func @main(%q: !q {ge.name = "q"}, %k: !k {ge.name = "k"}, %v: !v {ge.name = "v"})
    -> (!q {ge.name = "y"}) {
  %scores = graph.matmul %q, %k : !q, !k -> !scores loc("scores"("MatMul"))
  %weights = graph.softmax %scores [1] : !scores -> !scores loc("weights"("Softmax"))
  %y = graph.matmul %weights, %v : !scores, !v -> !q loc("y"("MatMul"))
  return %y : !q
}
