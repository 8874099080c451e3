//! The macro that turns the instruction table into code, and what it says about each row.

use std::ops::Range;

use crate::opcode::{OPERAND_WORDS, Opcode, REGISTER_WORDS};
use crate::operand::{Modifier, Space, Strided};

/// Appends a modifier to the mixed-radix number that tells an instruction's variants apart.
pub(crate) fn push_modifier<M: Modifier>(variant: u16, value: M, values: &[M]) -> Option<u16> {
    let code = values.iter().position(|&known| known == value)?;
    Some(variant * values.len() as u16 + code as u16)
}

/// Takes the first modifier off `variant`, which is one of `count` combinations.
pub(crate) fn pop_modifier<M: Modifier>(variant: &mut u16, count: &mut u16, values: &[M]) -> M {
    *count /= values.len() as u16;
    let value = values[usize::from(*variant / *count)];
    *variant %= *count;
    value
}

/// The range of opcodes that an instruction owns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Opcodes {
    pub first: u16,
    /// The combinations of its modifiers.
    pub variants: u16,
    /// The variant of each opcode, where they do not simply count up.
    pub order: Option<&'static [u16]>,
}

impl Opcodes {
    pub fn all(self) -> Range<u16> {
        self.first..self.first + self.order.map_or(self.variants, |order| order.len() as u16)
    }

    pub fn of_variant(self, variant: u16) -> Option<Opcode> {
        let offset = match self.order {
            Some(order) => order.iter().position(|&listed| listed == variant)? as u16,
            None => variant,
        };
        Some(Opcode(self.first + offset))
    }

    pub fn variant_of(self, opcode: Opcode) -> Option<u16> {
        let offset = self.all().contains(&opcode.0).then(|| opcode.0 - self.first)?;
        Some(self.order.map_or(offset, |order| order[usize::from(offset)]))
    }
}

/// Spells a modifier after a mnemonic. A flag shows as its name, and only when set.
pub(crate) fn append_suffix(text: &mut String, name: &str, value: impl Modifier) {
    match value.suffix().as_str() {
        "" | "false" => {}
        "true" => *text += &format!(".{name}"),
        suffix => *text += &format!(".{suffix}"),
    }
}

pub(crate) fn suffixes<M: Modifier>(values: &[M]) -> Vec<String> {
    values.iter().map(|value| value.suffix()).collect()
}

/// Where an operand lies among an instruction's 64-bit words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// The operand's, as the table and the `ascend` dialect spell it.
    pub name: &'static str,
    /// 0 to 2 are `rs1` to `rs3`. The rest are the configuration registers.
    pub word: usize,
    /// The number of its lowest bit.
    pub shift: u32,
    pub bits: u32,
}

impl Field {
    pub(crate) const fn new(name: &'static str, word: usize, start: u32, end: u32) -> Self {
        Self { name, word, shift: start, bits: end - start }
    }

    /// The largest value that fits.
    pub const fn max(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    #[inline]
    pub(crate) fn extract(self, words: &[u64; OPERAND_WORDS]) -> u64 {
        (words[self.word] >> self.shift) & self.max()
    }
}

/// A modifier's name, and a function that spells its values.
pub type ModifierValues = (&'static str, fn() -> Vec<String>);

/// One row of the instruction table.
#[derive(Debug)]
pub struct Definition {
    pub mnemonic: &'static str,
    /// What the instruction does, as Markdown.
    pub doc: &'static str,
    /// A pipe, or the modifier that names one.
    #[cfg(test)]
    pub(crate) pipe: &'static str,
    pub(crate) opcodes: Opcodes,
    /// In the order in which they are spelled. The last varies fastest in the opcode.
    pub modifiers: &'static [ModifierValues],
    /// The addresses and integers.
    pub fields: &'static [Field],
    /// The strided operands. Each also fills the upper half of its word with its strides.
    pub vectors: &'static [Field],
    /// Whether it takes a lane mask, in the first pair of configuration registers.
    pub masked: bool,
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

/// The values that a modifier takes: those that its row lists, or all of its type's.
macro_rules! values {
    ($kind:ty) => {
        <$kind as Modifier>::VALUES
    };
    ($kind:ty, $listed:ident) => {
        $listed
    };
}

macro_rules! opcodes {
    ($first:literal $(in $order:ident)?; $($values:expr),*) => {
        Opcodes {
            first: $first,
            variants: 1 $(* $values.len() as u16)*,
            order: [$(Some($order as &[u16]),)? None][0],
        }
    };
}

/// Generates `Instr` and `DEFINITIONS`. A row is
///
/// ```text
/// Name "mnemonic" = first opcode in ORDER, on pipe {
///     modifiers { name: Type = VALUES }
///     vectors { name: Access @ word } masked by name
///     addresses { name: Access(space) @ word[bits] }
///     integers { name @ word[bits] }
/// }
/// ```
///
/// Any section may be left out, as may `in ORDER` and `= VALUES`. The pipe and the spaces are expressions that may use modifiers.
macro_rules! instructions {
    ($(
        $(#[doc = $doc:literal])*
        $name:ident $mnemonic:literal = $opcode:literal $(in $order:ident)?, on $pipe:ident {
            $(modifiers { $($modifier:ident: $kind:ty $(= $listed:ident)?),* $(,)? })?
            $(vectors { $($vector:ident: $vector_access:ident @ $vector_word:literal),* })?
            $(masked by $mask:ident)?
            $(addresses { $(
                $address:ident: $access:ident($space:ident)
                    @ $address_word:literal[$address_start:literal..$address_end:literal]
            ),* $(,)? })?
            $(integers { $($integer:ident @ $word:literal[$start:literal..$end:literal]),* $(,)? })?
        }
    )*) => {
        /// An NPU instruction. `A` is an address, and `I` an integer that may be computed at run
        /// time. Strides are in bytes, from start to start. A count of 0 does nothing.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Instr<A = u64, I = u64> {$(
            $(#[doc = $doc])*
            $name {
                $($($modifier: $kind,)*)?
                $($($vector: Strided<A>,)*)?
                $($($address: A,)*)?
                $($($integer: I,)*)?
                $($mask: u128,)?
            },
        )*}

        /// Every NPU instruction, in the order of their opcodes.
        pub const DEFINITIONS: &[Definition] = &[$(Definition {
            mnemonic: $mnemonic,
            doc: concat!($($doc, "\n"),*),
            #[cfg(test)]
            pipe: stringify!($pipe),
            opcodes: opcodes!($opcode $(in $order)?; $($(values!($kind $(, $listed)?)),*)?),
            modifiers: &[$($((stringify!($modifier), (|| suffixes(values!($kind $(, $listed)?))) as fn() -> _)),*)?],
            fields: &[
                $($(Field::new(stringify!($address), $address_word, $address_start, $address_end),)*)?
                $($(Field::new(stringify!($integer), $word, $start, $end),)*)?
            ],
            vectors: &[$($(Field::new(stringify!($vector), $vector_word, 0, 24)),*)?],
            masked: $(!stringify!($mask).is_empty() ||)? false,
        }),*];

        // Each arm binds all the modifiers of its row, whether it needs them or not.
        #[allow(unused_variables, unused_mut)]
        impl<A, I> Instr<A, I> {
            /// The name, without modifiers.
            pub fn mnemonic(&self) -> &'static str {
                match self { $(Self::$name { .. } => $mnemonic,)* }
            }

            /// The name with its modifiers, such as `vbinary.add.f16`.
            pub fn full_name(&self) -> String {
                let mut text = self.mnemonic().to_owned();
                match *self {$(
                    Self::$name { $($($modifier,)*)? .. } => {
                        $($(append_suffix(&mut text, stringify!($modifier), $modifier);)*)?
                    }
                )*}
                text
            }

            /// The pipe that executes it.
            #[inline]
            pub fn pipe(&self) -> Pipe {
                match *self { $(Self::$name { $($($modifier,)*)? .. } => $pipe,)* }
            }

            /// Its opcode, unless a modifier has a value that cannot be encoded.
            pub fn opcode(&self) -> Option<Opcode> {
                match *self {$(
                    Self::$name { $($($modifier,)*)? .. } => {
                        let mut variant = 0;
                        $($(variant = push_modifier(variant, $modifier, values!($kind $(, $listed)?))?;)*)?
                        opcodes!($opcode $(in $order)?; $($(values!($kind $(, $listed)?)),*)?).of_variant(variant)
                    }
                )*}
            }

            /// Replaces the operands: first the addresses, then the integers.
            pub fn try_map<'s, B, J, E>(
                &'s self,
                mut address: impl FnMut(&'s A, Space, Access) -> Result<B, E>,
                mut integer: impl FnMut(&'s I) -> Result<J, E>,
            ) -> Result<Instr<B, J>, E> {
                Ok(match *self {$(
                    Self::$name {
                        $($($modifier,)*)? $($(ref $vector,)*)? $($(ref $address,)*)?
                        $($(ref $integer,)*)? $($mask,)?
                    } => Instr::$name {
                        $($($modifier,)*)?
                        $($($vector: Strided {
                            address: address(&$vector.address, Space::Ub, Access::$vector_access)?,
                            block_stride: $vector.block_stride,
                            repeat_stride: $vector.repeat_stride,
                        },)*)?
                        $($($address: address($address, $space, Access::$access)?,)*)?
                        $($($integer: integer($integer)?,)*)?
                        $($mask,)?
                    },
                )*})
            }

            /// Calls `visit` with each operand, in the order of [`Self::try_map`], and last the mask.
            pub(crate) fn visit<'s>(&'s self, mut visit: impl FnMut(Field, Visited<'s, A, I>)) {
                match *self {$(
                    Self::$name {
                        $($($modifier,)*)? $($(ref $vector,)*)? $($(ref $address,)*)?
                        $($(ref $integer,)*)? $($mask,)?
                    } => {
                        $($(visit(Field::new(stringify!($vector), $vector_word, 0, 24), Visited::Vector($vector));)*)?
                        $($(visit(
                            Field::new(stringify!($address), $address_word, $address_start, $address_end),
                            Visited::Address($address, $space),
                        );)*)?
                        $($(visit(Field::new(stringify!($integer), $word, $start, $end), Visited::Integer($integer));)*)?
                        $(visit(Field::new(stringify!($mask), REGISTER_WORDS, 0, 64), Visited::Mask($mask));)?
                    }
                )*}
            }
        }

        #[allow(unused_variables, unused_mut)]
        impl Instr {
            /// The instruction that `opcode` names, as it decodes from words that are all zero.
            pub fn from_opcode(opcode: Opcode) -> Option<Self> {
                $(
                    let opcodes = opcodes!($opcode $(in $order)?; $($(values!($kind $(, $listed)?)),*)?);
                    if let Some(mut variant) = opcodes.variant_of(opcode) {
                        let mut count = opcodes.variants;
                        return Some(Self::$name {
                            $($($modifier: pop_modifier(&mut variant, &mut count, values!($kind $(, $listed)?)),)*)?
                            $($($vector: Strided::dense(0),)*)?
                            $($($address: 0,)*)?
                            $($($integer: 0,)*)?
                            $($mask: crate::FULL_MASK,)?
                        });
                    }
                )*
                None
            }

            /// The same instruction, with the operands that `words` hold.
            #[inline]
            pub fn with_operands(&self, words: &[u64; OPERAND_WORDS]) -> Self {
                match *self {$(
                    Self::$name { $($($modifier,)*)? .. } => Self::$name {
                        $($($modifier,)*)?
                        $($($vector: Strided::unpack(words[$vector_word]),)*)?
                        $($($address: Field::new("", $address_word, $address_start, $address_end).extract(words),)*)?
                        $($($integer: Field::new("", $word, $start, $end).extract(words),)*)?
                        $($mask: unpack_mask(words),)?
                    },
                )*}
            }
        }
    };
}

pub(crate) use {instructions, opcodes, values};
