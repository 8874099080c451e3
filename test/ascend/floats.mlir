// A float operand prints as the number that it is, in text and through bytecode.

// RUN: ge-opt %s --split-input-file --verify-diagnostics --verify-roundtrip --mlir-print-debuginfo=false | FileCheck %s

// CHECK-LABEL: func @numbers
// CHECK:       value -inf{{$}}
// CHECK-NEXT:  value nan lanes [0, 3]{{$}}
// CHECK-NEXT:  scalar -0.0{{$}}
// CHECK-NEXT:  scalar 1.0e-05 {note}{{$}}
// CHECK-NEXT:  scalar %arg0 lanes [0, 3]{{$}}
// CHECK-NEXT:  scale 1.0{{$}}
func.func @numbers(%n: i64) {
  %u = ascend.alloc ub 256
  %c = ascend.alloc l0c 1024
  ascend.vfill f32 dst %u[%n] repeats %n value -inf
  ascend.vfill bf16 dst %u[%n] repeats %n value nan lanes [0, 3]
  ascend.vscalar add f16 dst %u[%n] src %u[%n] repeats %n scalar -0.0
  ascend.vscalar add f32 dst %u[%n] src %u[%n] repeats %n scalar 0.00001 {note}
  ascend.vscalar add f32 dst %u[%n] src %u[%n] repeats %n scalar %n lanes [0, 3]
  ascend.drain f32 -> f16 dst %u[%n] src %c[%n] rows %n columns %n src_stride %n row_stride %n
      group %n group_stride %n scale 1.0
  return
}

// -----

func.func @too_large(%n: i64) {
  %u = ascend.alloc ub 256
  // expected-error @+1 {{has a `value` that is 100000.0, which f16 cannot hold}}
  ascend.vfill f16 dst %u[%n] repeats %n value 1.0e5
  return
}

// -----

func.func @not_a_float(%n: i64) {
  %u = ascend.alloc ub 256
  // expected-error @+1 {{is the float 1.5, but the type is i32}}
  ascend.vfill i32 dst %u[%n] repeats %n value 1.5
  return
}

// -----

func.func @both(%n: i64) {
  %u = ascend.alloc ub 256
  // expected-error @+1 {{needs either a value or a float as `value`}}
  ascend.vfill f32 dst %u[%n] repeats %n value %n {value = 1.0}
  return
}
