// RUN: not ge compile %s -o %t.gom 2>&1 | FileCheck %s

// Upstream's parser of this op crashes after its error.
func.func @main(%x: tensor<2xf32>, %empty: tensor<5x2xf32>) -> tensor<5x2xf32> {
  // CHECK: error: {{.*}}malformed.mlir:[[@LINE+1]]:{{[0-9]+}}: expected ']'
  %y = linalg.broadcast ins(%x : tensor<2xf32>) outs(%empty : tensor<5x2xf32>) dimensions = [0
  return %y : tensor<5x2xf32>
}
