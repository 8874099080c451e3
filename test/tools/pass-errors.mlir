// A pass reports its error at the op that it is about.

// RUN: ge-opt %s --split-input-file --verify-diagnostics --fuse --plan-memory --tile --lower -o /dev/null

func.func @main() -> tensor<4xf32> {
  // expected-error @+1 {{tensor.empty cannot be compiled}}
  %y = tensor.empty() : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-error @+1 {{memory can be planned only for fixed shapes}}
func.func @main(%x: tensor<?xf32, {symbols = ["n"]}>) -> tensor<?xf32, {symbols = ["n"]}> {
  return %x : tensor<?xf32, {symbols = ["n"]}>
}
