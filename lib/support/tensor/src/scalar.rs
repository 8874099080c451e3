//! One element, apart from its type.

use std::fmt::{self, Display, Formatter};
use std::hash::{Hash, Hasher};

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use crate::DType;

/// Compares by bits. A bool is 0 or 1, and a u64 keeps its bits in the `i64`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Scalar {
    Int(i64),
    Float(#[serde(with = "float_bits")] f64),
}

impl Scalar {
    pub const ZERO: Self = Self::Int(0);

    pub fn as_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// A float truncates and saturates.
    pub fn as_i64(self) -> i64 {
        match self {
            Self::Int(value) => value,
            Self::Float(value) => value as i64,
        }
    }

    /// The value as an element of `dtype` would hold it. Integers wrap, and floats saturate into them.
    pub fn cast(self, dtype: DType) -> Self {
        Self::from_bits(dtype, self.to_bits(dtype))
    }

    /// The bits of the value as an element of `dtype`, extended with zeros.
    pub fn to_bits(self, dtype: DType) -> u64 {
        let whole = match (dtype, self) {
            (DType::F16, _) => return f16::from_f64(self.as_f64()).to_bits().into(),
            (DType::Bf16, _) => return bf16::from_f64(self.as_f64()).to_bits().into(),
            (DType::F32, _) => return (self.as_f64() as f32).to_bits().into(),
            (DType::F64, _) => return self.as_f64().to_bits(),
            (DType::Bool, _) => return (self.as_f64() != 0.0).into(),
            (_, Self::Int(value)) => value as u64,
            (_, Self::Float(value)) => {
                let (min, max) = dtype.integer_range().unwrap_or_default();
                (value as i128).clamp(min, max) as u64
            }
        };
        whole & (u64::MAX >> (64 - dtype.bits()))
    }

    pub fn from_bits(dtype: DType, bits: u64) -> Self {
        let spare = 64 - dtype.bits();
        match dtype {
            DType::F16 => Self::Float(f16::from_bits(bits as u16).to_f64()),
            DType::Bf16 => Self::Float(bf16::from_bits(bits as u16).to_f64()),
            DType::F32 => Self::Float(f32::from_bits(bits as u32).into()),
            DType::F64 => Self::Float(f64::from_bits(bits)),
            DType::Bool => Self::Int((bits as u8 != 0).into()),
            _ if dtype.is_signed() => Self::Int((bits << spare) as i64 >> spare),
            _ => Self::Int((bits << spare >> spare) as i64),
        }
    }

    /// Minus infinity for a float.
    pub fn lowest(dtype: DType) -> Self {
        dtype.integer_range().map_or(Self::Float(f64::NEG_INFINITY), |(min, _)| Self::Int(min as i64))
    }

    /// Infinity for a float.
    pub fn highest(dtype: DType) -> Self {
        dtype.integer_range().map_or(Self::Float(f64::INFINITY), |(_, max)| Self::Int(max as i64))
    }

    fn key(self) -> (bool, u64) {
        match self {
            Self::Int(value) => (false, value as u64),
            Self::Float(value) => (true, value.to_bits()),
        }
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl Display for Scalar {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

impl From<f64> for Scalar {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl From<f32> for Scalar {
    fn from(value: f32) -> Self {
        Self::Float(value.into())
    }
}

impl From<i64> for Scalar {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl From<i32> for Scalar {
    fn from(value: i32) -> Self {
        Self::Int(value.into())
    }
}

impl From<bool> for Scalar {
    fn from(value: bool) -> Self {
        Self::Int(value.into())
    }
}

/// Formats such as JSON have no infinity or NaN.
mod float_bits {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(value.to_bits())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        u64::deserialize(deserializer).map(f64::from_bits)
    }
}
