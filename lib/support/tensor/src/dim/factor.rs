//! Sizes that a framework computes in floating point, such as those of a resized image.

use super::Dim;
use super::polynomial::Atom;

/// A multiple of a fraction with so small a numerator is exact in f32, at any size that an axis has.
const LARGEST_EXACT_NUMERATOR: f64 = 16.0;
const FINEST_EXACT_FRACTION: u32 = 16;

/// A positive factor, by its bits in the type that the product is rounded to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Factor {
    F32(u32),
    F64(u64),
}

impl Factor {
    /// The product, rounded to the factor's type and then down to a whole number.
    pub fn apply(self, size: i64) -> i64 {
        match self {
            Self::F32(bits) => (size as f32 * f32::from_bits(bits)).floor() as i64,
            Self::F64(bits) => (size as f64 * f64::from_bits(bits)).floor() as i64,
        }
    }

    /// The numerator and the denominator, if products need no rounding.
    fn as_exact_fraction(self) -> Option<(i64, i64)> {
        let value = match self {
            Self::F32(bits) => f32::from_bits(bits).into(),
            Self::F64(bits) => f64::from_bits(bits),
        };
        let mut denominators = (0..=FINEST_EXACT_FRACTION).map(|power| 1_i64 << power);
        let denominator = denominators.find(|&denominator| (value * denominator as f64).fract() == 0.0)?;
        let numerator = value * denominator as f64;
        (denominator == 1 || numerator <= LARGEST_EXACT_NUMERATOR).then_some((numerator as i64, denominator))
    }
}

impl Dim {
    /// `floor(self * factor)` as f32 computes it, where 640 times 0.9 is 576. The factor is positive.
    pub fn mul_f32(&self, factor: f32) -> Self {
        self.scaled(Factor::F32(factor.to_bits()))
    }

    /// `floor(self * factor)` as f64 computes it. The factor is positive.
    pub fn mul_f64(&self, factor: f64) -> Self {
        self.scaled(Factor::F64(factor.to_bits()))
    }

    /// Exact products stay within reach of algebra, so that twice `n` can meet `2*n`.
    pub(super) fn scaled(&self, factor: Factor) -> Self {
        match (factor.as_exact_fraction(), self.as_int()) {
            (Some((numerator, denominator)), _) => (self * numerator).div_floor(denominator),
            (None, Some(size)) => Self::int(factor.apply(size)),
            (None, None) => Atom::Scaled(self.0.clone(), factor).into(),
        }
    }
}
