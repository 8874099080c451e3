//! ONNX's integers of under 8 bits and floats of up to 8, which constants are widened from.

use ge_tensor::{DType, Tensor, bf16};

use crate::draft::Narrow;

/// Which bit patterns of a float are no numbers.
#[derive(Clone, Copy)]
pub enum Specials {
    None,
    /// NaN has all bits but the sign set.
    AllOnes,
    /// NaN takes the place of -0.
    NegativeZero,
    Ieee,
}

#[derive(Clone, Copy)]
pub enum Format {
    Integer {
        bits: usize,
        is_signed: bool,
    },
    Float {
        exponent_bits: usize,
        fraction_bits: usize,
        bias: i32,
        specials: Specials,
    },
    /// Eight bits of exponent, and nothing else.
    PowerOfTwo,
}

impl Format {
    /// By the number of an element type.
    pub fn of(code: i64) -> Option<Self> {
        let float = |exponent_bits, fraction_bits, bias, specials| Self::Float {
            exponent_bits,
            fraction_bits,
            bias,
            specials,
        };
        Some(match code {
            17 => float(4, 3, 7, Specials::AllOnes),
            18 => float(4, 3, 8, Specials::NegativeZero),
            19 => float(5, 2, 15, Specials::Ieee),
            20 => float(5, 2, 16, Specials::NegativeZero),
            21 | 22 => Self::Integer { bits: 4, is_signed: code == 22 },
            23 => float(2, 1, 1, Specials::None),
            24 => Self::PowerOfTwo,
            25 | 26 => Self::Integer { bits: 2, is_signed: code == 26 },
            _ => return None,
        })
    }

    pub fn bits(self) -> usize {
        match self {
            Self::Integer { bits, .. } => bits,
            Self::Float { exponent_bits, fraction_bits, .. } => 1 + exponent_bits + fraction_bits,
            Self::PowerOfTwo => 8,
        }
    }

    /// The type that holds its values.
    pub fn dtype(self) -> DType {
        match self {
            Self::Integer { is_signed: true, .. } => DType::I8,
            Self::Integer { .. } => DType::U8,
            _ => DType::Bf16,
        }
    }

    pub fn narrow(self) -> Narrow {
        let Self::Integer { bits, is_signed } = self else { return Narrow::Floats };
        let low = if is_signed { -(1 << (bits - 1)) } else { 0 };
        Narrow::Integers { low, high: low + (1 << bits) - 1 }
    }

    fn value(self, pattern: usize) -> f64 {
        let (bits, top) = (self.bits(), 1 << (self.bits() - 1));
        match self {
            Self::Integer { is_signed: true, .. } if pattern >= top => pattern as f64 - f64::from(1 << bits),
            Self::Integer { .. } => pattern as f64,
            Self::PowerOfTwo if pattern == 0xff => f64::NAN,
            Self::PowerOfTwo => 2_f64.powi(pattern as i32 - 127),
            Self::Float { exponent_bits, fraction_bits, bias, specials } => {
                let (exponent, fraction) = ((pattern % top) >> fraction_bits, pattern % (1 << fraction_bits));
                let share = fraction as f64 / f64::from(1 << fraction_bits);
                let magnitude = match specials {
                    Specials::AllOnes if pattern % top == top - 1 => f64::NAN,
                    Specials::NegativeZero if pattern == top => f64::NAN,
                    Specials::Ieee if exponent == (1 << exponent_bits) - 1 => {
                        if fraction == 0 {
                            f64::INFINITY
                        } else {
                            f64::NAN
                        }
                    }
                    _ if exponent == 0 => share * 2_f64.powi(1 - bias),
                    _ => (1.0 + share) * 2_f64.powi(exponent as i32 - bias),
                };
                if pattern >= top { -magnitude } else { magnitude }
            }
        }
    }

    /// The elements that `bytes` hold, from the lowest bits up. There must be enough of them.
    pub fn widen(self, shape: &[usize], bytes: &[u8]) -> Tensor {
        match self.dtype() {
            DType::I8 => Tensor::from_vec(shape, self.decode(shape, bytes, |value| value as i8)),
            DType::U8 => Tensor::from_vec(shape, self.decode(shape, bytes, |value| value as u8)),
            _ => Tensor::from_vec(shape, self.decode(shape, bytes, bf16::from_f64)),
        }
    }

    fn decode<T: Copy>(self, shape: &[usize], bytes: &[u8], convert: fn(f64) -> T) -> Vec<T> {
        let bits = self.bits();
        let table: Vec<_> = (0..1 << bits).map(|pattern| convert(self.value(pattern))).collect();
        let pattern = |first: usize| (usize::from(bytes[first / 8]) >> (first % 8)) & (table.len() - 1);
        (0..shape.iter().product()).map(|index: usize| table[pattern(index * bits)]).collect()
    }
}
