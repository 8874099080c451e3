//! Exponentials and logarithms, in forms that neither cancel nor overflow before their results do.

use std::f64::consts::{LN_2, LOG2_E, LOG10_2, LOG10_E};

use ge_ops::Op;
use ge_tensor::DType;

use super::Expr;

/// Above this, `x * x + 1` is `x * x` even in f64.
const LARGE: f64 = 1e9;
/// Has so few bits that its product with an exponent is exact.
const LOG10_2_HIGH: f64 = 1233.0 / 4096.0;
/// `log10(2) - LOG10_2_HIGH`, to more digits than the subtraction would give.
const LOG10_2_LOW: f64 = 4.605_038_981_195_214e-6;
const _: () = assert!(LOG10_2_HIGH + LOG10_2_LOW == LOG10_2);

/// The bias of the exponent, the bits of the fraction, and the integer of the same width.
fn encoding(dtype: DType) -> (f64, i32, DType) {
    if dtype == DType::F64 { (1023.0, 52, DType::I64) } else { (127.0, 23, DType::I32) }
}

impl Expr<'_> {
    /// Rounding `1 + x` loses digits of a small `x`. The ratio puts them back.
    pub fn log1p(self) -> Self {
        self.widened(|x| {
            let sum = x + 1.0;
            let corrected = sum.eq(1.0).select(x, sum.log() * (x / (sum - 1.0)));
            x.gt(1.0).select(sum.log(), corrected)
        })
    }

    /// The inverse of [`Self::log1p`], with the same correction.
    pub fn expm1(self) -> Self {
        self.widened(|x| {
            let power = x.exp();
            let corrected = power.eq(1.0).select(x, (power - 1.0) * (x / power.log()));
            x.abs().lt(1.0).select(corrected, power - 1.0)
        })
    }

    pub fn log_add_exp(self, other: Self) -> Self {
        // Equal infinities have no difference, and add nothing to each other.
        let gap = self.eq(other).select(0.0, -(self - other).abs());
        self.max(other) + gap.exp().log1p()
    }

    /// The nearest whole number that [`Self::times_power_of_two`] takes.
    fn to_exponent(self) -> Self {
        let reach = 2.0 * (encoding(self.dtype()).0 - 1.0);
        self.round().clamp(-reach, reach)
    }

    /// Is exact. The power is built from its bits, in two halves that are both normal numbers.
    fn times_power_of_two(self, exponent: Self) -> Self {
        let (bias, fraction_bits, integer) = encoding(self.dtype());
        let power = |exponent: Self| {
            let bits = ((exponent + bias) * 2_f64.powi(fraction_bits)).cast(integer);
            bits.elementwise(Op::Bitcast(self.dtype()), &[bits])
        };
        let half = (exponent * 0.5).floor();
        self * power(half) * power(exponent - half)
    }

    /// Is exact for whole numbers.
    pub fn exp2(self) -> Self {
        self.widened(|x| ((x - x.to_exponent()) * LN_2).exp().times_power_of_two(x.to_exponent()))
    }

    /// The whole `n` and the small `r` for which this is `2^n * e^r`.
    fn split_logarithm(self) -> [Self; 2] {
        let exponent = (self.log() * LOG2_E).to_exponent();
        [exponent, self.times_power_of_two(-exponent).log()]
    }

    /// Is exact for powers of two.
    pub fn log2(self) -> Self {
        self.widened(|x| {
            let [exponent, rest] = x.split_logarithm();
            exponent + rest * LOG2_E
        })
    }

    /// Is exact for the powers of ten that the type holds.
    pub fn log10(self) -> Self {
        self.widened(|x| {
            let [exponent, rest] = x.split_logarithm();
            exponent * LOG10_2_HIGH + (exponent * LOG10_2_LOW + rest * LOG10_E)
        })
    }

    /// `e^x / 2` and `e^-x / 2`. Each is finite a little further out than `e^x`.
    fn half_exponentials(self) -> [Self; 2] {
        let root = (self * 0.5).exp();
        [root * 0.5 * root, 0.5 / root / root]
    }

    pub fn sinh(self) -> Self {
        self.widened(|x| {
            let ([rising, falling], excess) = (x.half_exponentials(), x.expm1());
            x.abs().lt(1.0).select(excess - excess * (excess / (excess + 1.0)) * 0.5, rising - falling)
        })
    }

    pub fn cosh(self) -> Self {
        self.widened(|x| {
            let [rising, falling] = x.half_exponentials();
            rising + falling
        })
    }

    pub fn asinh(self) -> Self {
        self.widened(|x| {
            let size = x.abs();
            let moderate = (size + x.square() / ((x.square() + 1.0).sqrt() + 1.0)).log1p();
            size.gt(LARGE).select(size.log() + LN_2, moderate) * x.sign()
        })
    }

    pub fn acosh(self) -> Self {
        self.widened(|x| {
            let moderate = (x - 1.0 + (x - 1.0).sqrt() * (x + 1.0).sqrt()).log1p();
            x.gt(LARGE).select(x.log() + LN_2, moderate)
        })
    }

    pub fn atanh(self) -> Self {
        self.widened(|x| (x.log1p() - (-x).log1p()) * 0.5)
    }
}
