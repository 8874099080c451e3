//! What the scalar unit's instructions compute.

mod float;

use ge_isa::scalar::{Scalar, ScalarOp};

use crate::fault::{Outcome, trap};

/// The memory that the scalar unit sees. `pc` is the address of the instruction that asks.
pub(crate) trait Bus {
    fn load<const N: usize>(&mut self, pc: u64, address: u64) -> Outcome<[u8; N]>;
    fn store<const N: usize>(&mut self, pc: u64, address: u64, bytes: [u8; N]) -> Outcome;
}

pub(crate) struct Registers {
    pub pc: u64,
    pub x: [u64; 32],
    f: [u64; 32],
    /// The rounding mode and exception flags. No instruction raises a flag.
    fcsr: u64,
}

/// The 32-bit instructions sign-extend their results.
fn word(value: u32) -> u64 {
    value as i32 as u64
}

impl Registers {
    pub fn new(pc: u64) -> Self {
        Self { pc, x: [0; 32], f: [0; 32], fcsr: 0 }
    }

    #[inline]
    pub fn integer(&self, register: u8) -> u64 {
        self.x[usize::from(register % 32)]
    }

    #[inline]
    fn set_integer(&mut self, register: u8, value: u64) {
        self.x[usize::from(register % 32)] = value;
        self.x[0] = 0;
    }

    /// Executes the instruction at `pc`, and moves `pc` on unless it faults.
    #[inline(always)]
    pub fn execute(&mut self, scalar: &Scalar, bus: &mut impl Bus) -> Outcome {
        use ScalarOp::*;
        let (pc, immediate) = (self.pc, scalar.immediate as u64);
        let (a, b) = (self.integer(scalar.rs1), self.integer(scalar.rs2));
        let address = a.wrapping_add(immediate);
        let result = match scalar.op {
            Lui => immediate,
            Auipc => pc.wrapping_add(immediate),
            Jal => return self.jump(scalar, pc.wrapping_add(immediate)),
            Jalr => return self.jump(scalar, address & !1),
            Beq => return self.branch(scalar, a == b),
            Bne => return self.branch(scalar, a != b),
            Blt => return self.branch(scalar, (a as i64) < b as i64),
            Bge => return self.branch(scalar, a as i64 >= b as i64),
            Bltu => return self.branch(scalar, a < b),
            Bgeu => return self.branch(scalar, a >= b),

            Lb => i8::from_le_bytes(bus.load(pc, address)?) as u64,
            Lh => i16::from_le_bytes(bus.load(pc, address)?) as u64,
            Lw => i32::from_le_bytes(bus.load(pc, address)?) as u64,
            Ld => u64::from_le_bytes(bus.load(pc, address)?),
            Lbu => u8::from_le_bytes(bus.load(pc, address)?).into(),
            Lhu => u16::from_le_bytes(bus.load(pc, address)?).into(),
            Lwu => u32::from_le_bytes(bus.load(pc, address)?).into(),
            Sb => return self.store(bus, address, [b as u8]),
            Sh => return self.store(bus, address, (b as u16).to_le_bytes()),
            Sw => return self.store(bus, address, (b as u32).to_le_bytes()),
            Sd => return self.store(bus, address, b.to_le_bytes()),

            Addi => address,
            Slti => u64::from((a as i64) < immediate as i64),
            Sltiu => u64::from(a < immediate),
            Xori => a ^ immediate,
            Ori => a | immediate,
            Andi => a & immediate,
            Slli => a.wrapping_shl(immediate as u32),
            Srli => a.wrapping_shr(immediate as u32),
            Srai => (a as i64).wrapping_shr(immediate as u32) as u64,
            Addiw => word(address as u32),
            Slliw => word((a as u32).wrapping_shl(immediate as u32)),
            Srliw => word((a as u32).wrapping_shr(immediate as u32)),
            Sraiw => (a as i32).wrapping_shr(immediate as u32) as u64,

            Add => a.wrapping_add(b),
            Sub => a.wrapping_sub(b),
            Slt => u64::from((a as i64) < b as i64),
            Sltu => u64::from(a < b),
            Xor => a ^ b,
            Or => a | b,
            And => a & b,
            Sll => a.wrapping_shl(b as u32),
            Srl => a.wrapping_shr(b as u32),
            Sra => (a as i64).wrapping_shr(b as u32) as u64,
            Addw => word(a.wrapping_add(b) as u32),
            Subw => word(a.wrapping_sub(b) as u32),
            Sllw => word((a as u32).wrapping_shl(b as u32)),
            Srlw => word((a as u32).wrapping_shr(b as u32)),
            Sraw => (a as i32).wrapping_shr(b as u32) as u64,

            Mul => a.wrapping_mul(b),
            Mulw => word(a.wrapping_mul(b) as u32),
            Mulh => ((i128::from(a as i64) * i128::from(b as i64)) >> 64) as u64,
            Mulhsu => ((i128::from(a as i64) * i128::from(b)) >> 64) as u64,
            Mulhu => ((u128::from(a) * u128::from(b)) >> 64) as u64,
            Div => divide(a as i64, b as i64) as u64,
            Divw => word(divide((a as i32).into(), (b as i32).into()) as u32),
            Divu => a.checked_div(b).unwrap_or(u64::MAX),
            Divuw => word((a as u32).checked_div(b as u32).unwrap_or(u32::MAX)),
            Rem => remainder(a as i64, b as i64) as u64,
            Remw => remainder((a as i32).into(), (b as i32).into()) as u64,
            Remu => a.checked_rem(b).unwrap_or(a),
            Remuw => word((a as u32).checked_rem(b as u32).unwrap_or(a as u32)),

            Fence => return self.branch(scalar, false),
            Ecall | Ebreak => trap!("the program stopped itself"),
            Csrrw | Csrrs | Csrrc => self.control_register(scalar, a)?,
            Csrrwi | Csrrsi | Csrrci => self.control_register(scalar, scalar.rs1.into())?,
            _ => return self.execute_float(scalar, bus),
        };
        self.set_integer(scalar.rd, result);
        self.pc += 4;
        Ok(())
    }

    #[inline]
    fn jump(&mut self, scalar: &Scalar, target: u64) -> Outcome {
        self.set_integer(scalar.rd, self.pc + 4);
        self.pc = target;
        Ok(())
    }

    #[inline]
    fn branch(&mut self, scalar: &Scalar, taken: bool) -> Outcome {
        if taken {
            self.pc = self.pc.wrapping_add(scalar.immediate as u64);
        } else {
            // Keeps this a host branch, which is predicted, rather than a conditional move.
            std::hint::cold_path();
            self.pc += 4;
        }
        Ok(())
    }

    #[inline]
    fn store<const N: usize>(&mut self, bus: &mut impl Bus, address: u64, bytes: [u8; N]) -> Outcome {
        bus.store(self.pc, address, bytes)?;
        self.pc += 4;
        Ok(())
    }

    /// Reads and changes `fflags`, `frm` or `fcsr`, and returns the old value.
    fn control_register(&mut self, scalar: &Scalar, operand: u64) -> Outcome<u64> {
        let (shift, mask) = match scalar.immediate {
            1 => (0, 0x1f),
            2 => (5, 0x07),
            3 => (0, 0xff),
            other => trap!("unknown control register {other:#x}"),
        };
        let old = self.fcsr >> shift & mask;
        let new = match scalar.op {
            ScalarOp::Csrrw | ScalarOp::Csrrwi => operand,
            ScalarOp::Csrrs | ScalarOp::Csrrsi => old | operand,
            _ => old & !operand,
        };
        self.fcsr = self.fcsr & !(mask << shift) | (new & mask) << shift;
        Ok(old)
    }
}

fn divide(a: i64, b: i64) -> i64 {
    if b == 0 { -1 } else { a.wrapping_div(b) }
}

fn remainder(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { a.wrapping_rem(b) }
}
