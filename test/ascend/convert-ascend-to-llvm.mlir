// RUN: ge-opt %s --convert-ascend-to-llvm | FileCheck %s

// The first word is the address 512 with 2 repeats at bit 24. Words of zero take
// no register, and only the mask needs a configuration register. The label ties an
// instruction to the source map.
// CHECK-LABEL: llvm.func @packed(%{{.*}}: i64
// CHECK-DAG:     %[[WORD:.+]] = llvm.mlir.constant(33554944 : i64)
// CHECK:         llvm.inline_asm has_side_effects "ge.site.0.${:uid}: .insn r4 {{.*}}, $0, zero, zero", "r,~{memory}" %[[WORD]]
// CHECK-NEXT:    llvm.inline_asm has_side_effects ".insn r4 11, 0, 0, x0, $0, $1, zero"
// CHECK-NEXT:    llvm.inline_asm {{.*}} %[[WORD]]
// CHECK-NEXT:    llvm.return
func.func @packed(%core: i64) attributes {ascend.kernel} {
  %c0 = arith.constant 0 : i64
  %c2 = arith.constant 2 : i64
  %u = ascend.alloc ub 512 at 512
  ascend.vfill f32 dst %u[%c0] repeats %c2 value %c0
  ascend.vfill f32 dst %u[%c0] repeats %c2 value %c0 lanes [0, 3]
  return
}

// A float becomes its bits in the instruction's type: 0x3c00 for 1.0 in f16.
// CHECK-LABEL: llvm.func @float
// CHECK-DAG:     %[[BITS:.+]] = llvm.mlir.constant(15360 : i64)
// CHECK:         llvm.inline_asm {{.*}} %[[BITS]]
func.func @float(%core: i64) attributes {ascend.kernel} {
  %c0 = arith.constant 0 : i64
  %c2 = arith.constant 2 : i64
  %u = ascend.alloc ub 512 at 512
  ascend.vfill f16 dst %u[%c0] repeats %c2 value 1.0
  return
}

// Each execution takes the other slot.
// CHECK-LABEL: llvm.func @rotating
// CHECK:         %[[COUNTER:.+]] = llvm.alloca
// CHECK:         %[[LAST:.+]] = llvm.load %[[COUNTER]]
// CHECK-NEXT:    %[[SLOT:.+]] = llvm.xor %[[LAST]]
// CHECK-NEXT:    llvm.store %[[SLOT]], %[[COUNTER]]
// CHECK-NEXT:    llvm.mul %[[SLOT]]
func.func @rotating(%n: i64) attributes {ascend.kernel} {
  scf.for %i = %n to %n step %n : i64 {
    %u = ascend.alloc ub 256 slots 2 at 0
    ascend.store %i, %u[%n] : i64
  }
  return
}

// Only the second count might not fit its 8 bits.
// CHECK-LABEL: llvm.func @checked
// CHECK-NOT:     llvm.cond_br
// CHECK:         llvm.inline_asm
// CHECK:         llvm.icmp "ult"
// CHECK:         llvm.cond_br
// CHECK:         llvm.inline_asm has_side_effects "{{.*}}.insn r4 11, 0, 0, x8, $0, $1, $2"
func.func @checked(%core: i64) attributes {ascend.kernel, ascend.check_operands} {
  %c0 = arith.constant 0 : i64
  %c100 = arith.constant 100 : i64
  %u = ascend.alloc ub 65536 at 0
  ascend.vfill f32 dst %u[%c0] repeats %core value %c0
  %many = arith.muli %core, %c100 : i64
  ascend.vfill f32 dst %u[%c0] repeats %many value %c0
  return
}

// CHECK-LABEL: func.func @not_a_kernel
// CHECK-NEXT:    arith.addi
func.func @not_a_kernel(%n: i64) -> i64 {
  %sum = arith.addi %n, %n : i64
  return %sum : i64
}
