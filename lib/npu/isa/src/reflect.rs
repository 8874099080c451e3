//! Takes instructions apart and builds them by name, for code that handles all of them alike.

use crate::define::Definition;
use crate::define::Visited;
use crate::opcode::{OPERAND_WORDS, REGISTER_WORDS};
use crate::operand::Strided;
use crate::table::{DEFINITIONS, Instr};

/// All of an instruction but its addresses and integers, in the order of its [`Definition`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statics {
    /// Each modifier, as its definition spells it.
    pub modifiers: Vec<String>,
    /// The block stride and repeat stride of each strided operand.
    pub strides: Vec<(u16, u16)>,
    pub mask: Option<u128>,
}

impl<A, I> Instr<A, I> {
    /// The instruction's row in the table.
    pub fn definition(&self) -> &'static Definition {
        Definition::named(self.mnemonic()).expect("both come from one table")
    }

    /// What [`Definition::build`] takes, unless a modifier has a value that cannot be encoded.
    pub fn statics(&self) -> Option<Statics> {
        let definition = self.definition();
        let mut statics = Statics::default();
        let mut variant = usize::from(definition.opcodes.variant_of(self.opcode()?)?);
        for (_, values) in definition.modifiers.iter().rev() {
            let values = values();
            statics.modifiers.insert(0, values[variant % values.len()].clone());
            variant /= values.len();
        }
        self.visit(|_, visited| match visited {
            Visited::Vector(vector) => statics.strides.push((vector.block_stride, vector.repeat_stride)),
            Visited::Mask(mask) => statics.mask = Some(mask),
            Visited::Address(..) | Visited::Integer(_) => {}
        });
        Some(statics)
    }
}

impl Definition {
    /// The row with this mnemonic.
    pub fn named(mnemonic: &str) -> Option<&'static Self> {
        DEFINITIONS.iter().find(|definition| definition.mnemonic == mnemonic)
    }

    /// The instruction with these statics. Its operands are zero, and [`Instr::map`] fills them in.
    pub fn build(&self, statics: &Statics) -> Option<Instr> {
        if statics.modifiers.len() != self.modifiers.len() || statics.strides.len() != self.vectors.len() {
            return None;
        }
        let mut variant = 0;
        for ((_, values), spelling) in self.modifiers.iter().zip(&statics.modifiers) {
            let values = values();
            variant = variant * values.len() + values.iter().position(|value| value == spelling)?;
        }
        let mut words = [0; OPERAND_WORDS];
        for (field, &(block_stride, repeat_stride)) in self.vectors.iter().zip(&statics.strides) {
            words[field.word] = Strided { address: 0, block_stride, repeat_stride }.packed_strides() << 32;
        }
        if let Some(mask) = statics.mask.filter(|_| self.masked) {
            words[REGISTER_WORDS] = !mask as u64;
            words[REGISTER_WORDS + 1] = (!mask >> 64) as u64;
        }
        Instr::from_opcode(self.opcodes.of_variant(variant as u16)?).map(|blank| blank.with_operands(&words))
    }
}
