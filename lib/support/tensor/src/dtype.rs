//! Element types.

use serde::{Deserialize, Serialize};

/// Prints and parses as `bool`, `i8`, `u8`, ... `f16`, `bf16`, `f32`, `f64`. A bool is one byte.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[serde(rename_all = "lowercase")]
pub enum DType {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

impl DType {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    pub const fn bytes(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    pub const fn bits(self) -> u32 {
        self.bytes() as u32 * 8
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// True for f16 and bf16.
    pub const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16)
    }

    /// False for bool.
    pub const fn is_integer(self) -> bool {
        !self.is_float() && !matches!(self, Self::Bool)
    }

    /// True for floats and signed integers.
    pub const fn is_signed(self) -> bool {
        !matches!(self, Self::Bool | Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// The lowest and highest value of an integer type or of bool.
    pub const fn integer_range(self) -> Option<(i128, i128)> {
        match self {
            Self::Bool => Some((0, 1)),
            _ if self.is_float() => None,
            _ if self.is_signed() => Some((-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1)),
            _ => Some((0, (1 << self.bits()) - 1)),
        }
    }

    /// Whether a cast from `other` keeps every value.
    pub fn holds_all(self, other: Self) -> bool {
        let exact_integers = match self {
            Self::F16 => 1 << 11,
            Self::Bf16 => 1 << 8,
            Self::F32 => 1 << 24,
            _ => 1 << 53,
        };
        match (self.integer_range(), other.integer_range()) {
            (Some(own), Some(theirs)) => own.0 <= theirs.0 && theirs.1 <= own.1,
            (Some(_), None) => false,
            (None, Some((_, highest))) => highest <= exact_integers,
            (None, None) => self == other || self.bytes() > other.bytes(),
        }
    }

    /// The type in which long sums of this type are kept.
    pub const fn accumulator(self) -> Self {
        match self {
            Self::F16 | Self::Bf16 => Self::F32,
            Self::I8 | Self::U8 | Self::I16 | Self::U16 => Self::I32,
            other => other,
        }
    }
}
