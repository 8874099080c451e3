//! How an NPU instruction and its operands lie in an instruction word and in registers.
//!
//! The word has RISC-V's R4 format. Its operands are packed into 64-bit words: the first three are
//! in `rs1` to `rs3`, and the rest in configuration registers, which `config` writes in pairs.
//! Issuing an instruction clears those registers, so a pair of zeros need not be written.

use std::convert::Infallible;

use anyhow::{Context, Result, ensure};

use crate::define::{Field, Visited};
use crate::opcode::{CONFIG_PAIRS, MAJOR_OPCODES, OPERAND_WORDS, Opcode, REGISTER_WORDS};
use crate::operand::{Access, Space};
use crate::scalar::Scalar;
use crate::table::Instr;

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
