//! The plain values that instructions are made of.

use ge_tensor::DType;
use serde::{Deserialize, Serialize};

/// A choice that is fixed when an instruction is compiled, and so is part of its opcode.
pub(crate) trait Modifier: Copy + PartialEq + 'static {
    /// The values that can be encoded, in the order of their codes.
    const VALUES: &[Self];

    /// How the value is spelled after the mnemonic. It may be empty.
    fn suffix(self) -> String;
}

/// Declares an enum that is part of the opcode. A value's code is its position.
macro_rules! modifier {
    ($(#[$doc:meta])* $name:ident { $($(#[$value_doc:meta])* $value:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($(#[$value_doc])* $value),* }

        impl $name {
            /// Every value, in the order of `self as usize`.
            pub const ALL: &[Self] = &[$(Self::$value),*];
        }

        impl Modifier for $name {
            const VALUES: &[Self] = Self::ALL;

            fn suffix(self) -> String {
                self.to_string()
            }
        }
    };
}

modifier! {
    /// A queue of instructions that runs in order, beside the other pipes of its core.
    Pipe {
        /// The scalar unit, which runs the program and feeds the others.
        S,
        /// The Vector unit.
        V,
        /// The Cube unit.
        M,
        /// Moves out of L1.
        Mte1,
        /// Moves out of global memory.
        Mte2,
        /// Moves out of the unified buffer.
        Mte3,
        /// Moves out of the Cube's accumulators, on a split chip.
        Fix,
    }
}

modifier! {
    /// A memory that instructions address.
    Space {
        /// Global memory, shared by all cores.
        Gm,
        /// The unified buffer, which the Vector unit works in.
        Ub,
        /// The staging buffer for the Cube's operands.
        L1,
        /// The Cube's left operand.
        #[strum(serialize = "l0a")]
        L0a,
        /// The Cube's right operand.
        #[strum(serialize = "l0b")]
        L0b,
        /// The Cube's accumulators.
        #[strum(serialize = "l0c")]
        L0c,
        /// What a split chip's Cube may start its sums from.
        Bias,
    }
}

modifier! {
    /// What `vunary` computes.
    VUnaryOp { Copy, Abs, Relu, Reciprocal, Exp, Ln, Sqrt, Rsqrt, Not }
}

modifier! {
    /// What `vbinary` computes.
    VBinaryOp {
        Add,
        Sub,
        Mul,
        Div,
        Min,
        Max,
        /// `dst += a * b`.
        MulAdd,
        And,
        Or,
    }
}

modifier! {
    /// What `vscalar` computes.
    VScalarOp { Add, Mul, Min, Max, ShiftLeft, ShiftRight, And, Or }
}

modifier! {
    /// What `vreduce` computes.
    VReduceOp { Sum, Max, Min }
}

modifier! {
    /// What `vcompare` tests. Only `Ne` holds for a NaN.
    Comparison { Eq, Ne, Lt, Le, Gt, Ge }
}

modifier! {
    /// How `vconvert` rounds.
    Rounding {
        /// To the nearest value, ties to even.
        Nearest,
        Floor,
        Ceil,
        Truncate,
    }
}

impl Modifier for DType {
    const VALUES: &[Self] = &[
        Self::F32,
        Self::F16,
        Self::Bf16,
        Self::I32,
        Self::U32,
        Self::I16,
        Self::U16,
        Self::I8,
        Self::U8,
        Self::Bool,
    ];

    fn suffix(self) -> String {
        self.to_string()
    }
}

/// The type of an atomic add, if there is one.
impl Modifier for Option<DType> {
    const VALUES: &[Self] = &[None, Some(DType::F32), Some(DType::F16), Some(DType::Bf16), Some(DType::I32)];

    fn suffix(self) -> String {
        self.map(|dtype| format!("add_{dtype}")).unwrap_or_default()
    }
}

impl Modifier for bool {
    const VALUES: &[Self] = &[false, true];

    fn suffix(self) -> String {
        self.to_string()
    }
}

impl Space {
    /// What an on-chip address must be a multiple of. In global memory it is the element's size.
    pub fn alignment(self) -> usize {
        match self {
            Self::Gm => 1,
            Self::Ub | Self::L1 => crate::BLOCK_BYTES,
            Self::L0a | Self::L0b | Self::L0c => crate::FRACTAL_BYTES,
            Self::Bias => crate::FRACTAL_ROWS * size_of::<f32>(),
        }
    }
}

/// What an instruction does to the memory behind an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    /// Writes it, and for an accumulating instruction also reads it.
    Write,
}

/// A vector operand in the unified buffer. Block `b` of repeat `r` lies
/// `r * repeat_stride + b * block_stride` blocks after `address`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Strided<A = u64> {
    pub address: A,
    pub block_stride: u16,
    pub repeat_stride: u16,
}

impl<A> Strided<A> {
    /// An operand whose repeats are 8 blocks each, with no gaps.
    pub fn dense(address: A) -> Self {
        Self { address, block_stride: 1, repeat_stride: 8 }
    }

    /// Both strides in 32 bits. Those of a dense operand give zero, which is free to load.
    pub(crate) fn packed_strides(&self) -> u64 {
        u64::from(self.block_stride ^ 1) | u64::from(self.repeat_stride ^ 8) << 16
    }
}

impl Strided {
    pub(crate) fn unpack(word: u64) -> Self {
        Self {
            address: word & 0xff_ffff,
            block_stride: (word >> 32) as u16 ^ 1,
            repeat_stride: (word >> 48) as u16 ^ 8,
        }
    }
}
