//! How an NPU instruction and its operands lie in an instruction word and in registers.
//!
//! The word has RISC-V's R4 format. Its operands are packed into 64-bit words: the first three are
//! in `rs1` to `rs3`, and the rest in configuration registers, which `config` writes in pairs.
//! Issuing an instruction clears those registers, so a pair of zeros need not be written.

use std::convert::Infallible;

use anyhow::{Context, Result, ensure};

use crate::define::Field;
use crate::operand::{Access, Space, Strided};
use crate::scalar::Scalar;
use crate::table::Instr;

/// The operand words that travel in `rs1`, `rs2` and `rs3`.
pub const REGISTER_WORDS: usize = 3;
/// The pairs of configuration registers.
pub const CONFIG_PAIRS: usize = 2;
/// All operand words.
pub const OPERAND_WORDS: usize = REGISTER_WORDS + 2 * CONFIG_PAIRS;

/// RISC-V's major opcodes custom-0 and custom-1.
const MAJOR_OPCODES: [u32; 2] = [0x0b, 0x2b];

/// Names an NPU instruction with its modifiers. From the top, its 11 bits are the choice of major
/// opcode, `funct2`, `funct3` and the `rd` field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Opcode(pub u16);

impl Opcode {
    /// The instruction that writes `rs1` and `rs2` to a pair of configuration registers.
    pub fn config(pair: usize) -> Self {
        Self(pair as u16)
    }

    fn parts(self) -> [u32; 4] {
        let code = u32::from(self.0);
        [MAJOR_OPCODES[(code >> 10) as usize & 1], (code >> 5) & 7, (code >> 8) & 3, code & 31]
    }

    /// The instruction word, given the numbers of `rs1`, `rs2` and `rs3`.
    pub fn word(self, registers: [u8; REGISTER_WORDS]) -> u32 {
        let [major, funct3, funct2, rd] = self.parts();
        let [rs1, rs2, rs3] = registers.map(u32::from);
        major | rd << 7 | funct3 << 12 | rs1 << 15 | rs2 << 20 | funct2 << 25 | rs3 << 27
    }

    /// The same as a line for LLVM's assembler, given three registers such as `$0` or `zero`.
    pub fn assembly(self, registers: [&str; REGISTER_WORDS]) -> String {
        let [major, funct3, funct2, rd] = self.parts();
        format!(".insn r4 {major}, {funct3}, {funct2}, x{rd}, {}", registers.join(", "))
    }
}

/// What an instruction word means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decoded {
    Scalar(Scalar),
    /// Writes two registers to a pair of configuration registers.
    Config {
        pair: u8,
        registers: [u8; 2],
    },
    /// `instr` has only its modifiers: [`Instr::with_operands`] adds the rest.
    Npu {
        instr: Instr,
        registers: [u8; REGISTER_WORDS],
    },
}

/// Decodes one instruction word.
pub fn decode(word: u32) -> Option<Decoded> {
    let Some(major) = MAJOR_OPCODES.iter().position(|&major| major == word & 0x7f) else {
        return Scalar::decode(word).map(Decoded::Scalar);
    };
    let code = (major as u32) << 10 | (word >> 25 & 3) << 8 | (word >> 12 & 7) << 5 | (word >> 7 & 31);
    let registers = [15, 20, 27].map(|shift| (word >> shift & 31) as u8);
    if (code as usize) < CONFIG_PAIRS {
        return Some(Decoded::Config { pair: code as u8, registers: [registers[0], registers[1]] });
    }
    Instr::from_opcode(Opcode(code as u16)).map(|instr| Decoded::Npu { instr, registers })
}

/// An operand as the table's generated code hands it over.
pub(crate) enum Visited<'a, A, I> {
    Vector(&'a Strided<A>),
    Address(&'a A, Space),
    Integer(&'a I),
    Mask(u128),
}

/// The lanes that are *off* are stored, so that a full mask is a pair of zeros.
#[inline]
pub(crate) fn unpack_mask(words: &[u64; OPERAND_WORDS]) -> u128 {
    !(u128::from(words[REGISTER_WORDS]) | u128::from(words[REGISTER_WORDS + 1]) << 64)
}

/// An operand that may be known only at run time.
#[derive(Debug)]
pub enum Operand<'a, A, I> {
    Address(&'a A, Space),
    Integer(&'a I),
}

/// An operand and its place. Its value must not exceed `field.max()`.
#[derive(Debug)]
pub struct Part<'a, A, I> {
    pub operand: Operand<'a, A, I>,
    pub field: Field,
}

/// One operand word: `constant`, or-ed with each part shifted left by its `field.shift`.
#[derive(Debug)]
pub struct Word<'a, A, I> {
    pub constant: u64,
    pub parts: Vec<Part<'a, A, I>>,
}

/// A recipe for issuing an instruction: compute the words, write each pair of `words[3..]` that is
/// not zero with [`Opcode::config`], and then issue `opcode` on the first three.
#[derive(Debug)]
pub struct Encoded<'a, A, I> {
    pub opcode: Opcode,
    pub words: [Word<'a, A, I>; OPERAND_WORDS],
}

impl<A, I> Instr<A, I> {
    /// Replaces the operands: first the addresses, then the integers.
    pub fn map<'s, B, J>(
        &'s self,
        mut address: impl FnMut(&'s A, Space, Access) -> B,
        mut integer: impl FnMut(&'s I) -> J,
    ) -> Instr<B, J> {
        let Ok(mapped) = self.try_map::<B, J, Infallible>(
            |value, space, access| Ok(address(value, space, access)),
            |value| Ok(integer(value)),
        );
        mapped
    }

    /// The addresses and integers with their names and places, in the order of [`Self::map`].
    pub fn operands(&self) -> Vec<Part<'_, A, I>> {
        let mut parts = Vec::new();
        self.visit(|field, visited| {
            let operand = match visited {
                Visited::Vector(vector) => Operand::Address(&vector.address, Space::Ub),
                Visited::Address(address, space) => Operand::Address(address, space),
                Visited::Integer(integer) => Operand::Integer(integer),
                Visited::Mask(_) => return,
            };
            parts.push(Part { operand, field });
        });
        parts
    }

    /// Says how to pack the operands into words.
    pub fn encode(&self) -> Result<Encoded<'_, A, I>> {
        let opcode =
            self.opcode().with_context(|| format!("there is no instruction {}", self.full_name()))?;
        let mut words = std::array::from_fn(|_| Word { constant: 0, parts: Vec::new() });
        self.visit(|field, visited| match visited {
            Visited::Vector(vector) => words[field.word].constant |= vector.packed_strides() << 32,
            Visited::Mask(mask) => {
                words[field.word].constant = !mask as u64;
                words[field.word + 1].constant = (!mask >> 64) as u64;
            }
            Visited::Address(..) | Visited::Integer(_) => {}
        });
        for part in self.operands() {
            words[part.field.word].parts.push(part);
        }
        Ok(Encoded { opcode, words })
    }
}

impl Encoded<'_, u64, u64> {
    /// The words of an instruction whose operands are all known.
    pub fn pack(&self) -> Result<[u64; OPERAND_WORDS]> {
        let mut packed = [0; OPERAND_WORDS];
        for (packed, word) in packed.iter_mut().zip(&self.words) {
            *packed = word.constant;
            for Part { operand: Operand::Address(value, _) | Operand::Integer(value), field } in &word.parts {
                ensure!(**value <= field.max(), "{} = {value} does not fit {} bits", field.name, field.bits);
                *packed |= **value << field.shift;
            }
        }
        Ok(packed)
    }
}
