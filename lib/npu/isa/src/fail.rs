//! What the `code` operand of `fail` means.

use crate::opcode::Opcode;

/// What was wrong with the data, when a kernel stopped with `fail`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u64)]
pub enum FailCode {
    /// `value` is an index outside an axis of `limit` entries.
    IndexOutOfRange = 1,
}

/// A `fail` that stands before an instruction whose computed operand does not fit its field.
/// `value` is that operand, and `limit` the most that it may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Oversized {
    /// Of the instruction that was not issued.
    pub opcode: Opcode,
    /// A position in [`crate::Instr::operands`].
    pub operand: u8,
}

impl Oversized {
    const LOW_BYTE: u8 = 2;

    /// The `code` operand that stands for it.
    pub fn code(self) -> u64 {
        u64::from(Self::LOW_BYTE) | u64::from(self.operand) << 8 | u64::from(self.opcode.0) << 16
    }

    /// The reverse of [`Self::code`].
    pub fn from_code(code: u64) -> Option<Self> {
        let oversized = Self { opcode: Opcode((code >> 16) as u16), operand: (code >> 8) as u8 };
        (oversized.code() == code).then_some(oversized)
    }

    /// Such as "`repeats` of vfill.f32", if there is such an operand.
    pub fn name(self) -> Option<String> {
        let instr = crate::Instr::from_opcode(self.opcode)?;
        let field = instr.operands().get(usize::from(self.operand))?.field;
        Some(format!("`{}` of {}", field.name, instr.full_name()))
    }
}
