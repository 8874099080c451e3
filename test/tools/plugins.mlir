// RUN: clang++ -std=c++17 -DNDEBUG -shared -fPIC -isystem %llvm/include %S/Inputs/Plugin.cpp -L%llvm/lib -lMLIR -o %t.so
// RUN: ge-opt %s --load-dialect-plugin=%t.so --load-pass-plugin=%t.so \
// RUN:   --pass-pipeline='builtin.module(fuse,list-ops)' | FileCheck %s

// CHECK: saw kernel.fused
// CHECK: saw guest.print
func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = graph.exp %x : tensor<64xf32> -> tensor<64xf32>
  "guest.print"(%y) : (tensor<64xf32>) -> ()
  return %y : tensor<64xf32>
}
