//! The instruction set of the emulated NPU.
//!
//! A core runs RV64IMFD with Zfhmin ([`scalar`]), and NPU instructions ([`Instr`]) in RISC-V's
//! custom opcode space. Each kind has one table, from which its encoder, decoder, disassembler
//! and manual come. An instruction's cost belongs to `ge-target`, and its behaviour to
//! `ge-emulator`.

mod cores;
mod define;
mod disassemble;
mod encoding;
mod fail;
mod footprint;
mod forms;
#[cfg(test)]
mod manual;
pub mod memory_map;
mod opcode;
mod operand;
mod reflect;
pub mod scalar;
pub mod source_map;
mod table;
#[cfg(test)]
mod tests;

pub use cores::{COUNTERS, CoreKind, MAX_COUNT};
pub use define::{Definition, Field, ModifierValues};
pub use disassemble::disassemble;
pub use encoding::{Decoded, Encoded, Operand, Part, Word, decode};
pub use fail::{FailCode, Oversized};
pub use footprint::{Footprint, Steps};
pub use forms::{is_convertible, is_cube_type, is_vector_type};
use ge_tensor::DType;
pub use ge_tensor::{BLOCK_BYTES, FRACTAL_ROWS};
pub use opcode::{CONFIG_PAIRS, OPERAND_WORDS, Opcode, REGISTER_WORDS};
pub use operand::{
    Access, Comparison, Pipe, Rounding, Space, Strided, VBinaryOp, VReduceOp, VScalarOp, VUnaryOp,
};
pub use reflect::Statics;
pub use table::{DEFINITIONS, Instr};

/// What a vector instruction handles of its widest operand in one repeat.
pub const REPEAT_BYTES: usize = 256;
/// The size of a fractal in L0A and L0B, and the alignment of all L0 addresses.
pub const FRACTAL_BYTES: usize = FRACTAL_ROWS * BLOCK_BYTES;
/// The most bursts or rows in one move.
pub const MAX_BURSTS: usize = 4095;
/// The most repeats or tiles in one vector instruction.
pub const MAX_REPEATS: usize = 255;
/// The pairs that one repeat of a `vsort` sorts.
pub const SORTED_PAIRS: usize = 32;
/// A score and its index.
pub const PAIR_BYTES: usize = 8;
/// The most lists of a `vmerge`.
pub const MERGED_LISTS: usize = 4;
/// The mask that enables every lane, for any element type. It needs no configuration register.
pub const FULL_MASK: u128 = u128::MAX;

/// The elements of `dtype` in one block, which the manual calls C0.
#[inline]
pub fn block_lanes(dtype: DType) -> usize {
    BLOCK_BYTES >> dtype.bytes().trailing_zeros()
}

/// The mask that enables the first `lanes` lanes.
pub fn first_lanes(lanes: usize) -> u128 {
    if lanes >= 128 { FULL_MASK } else { (1 << lanes) - 1 }
}
