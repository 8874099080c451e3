//! Mathematical functions that are not primitives.

use std::f64::consts::{FRAC_PI_2, LN_2, PI};

use ge_ops::BinaryOp;
use ge_tensor::DType;

use super::{Expr, Operand};

/// Above this, `x * x + 1` is `x * x` even in f64.
const LARGE: f64 = 1e9;

impl<'d> Expr<'d> {
    pub fn square(self) -> Self {
        self * self
    }

    /// Multiplies, unless the factor is 1.
    pub fn scale(self, factor: f64) -> Self {
        if factor == 1.0 { self } else { self * factor }
    }

    pub fn clamp(self, low: impl Operand<'d>, high: impl Operand<'d>) -> Self {
        self.max(low).min(high)
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    pub fn is_infinite(self) -> Self {
        self.abs().eq(f64::INFINITY)
    }

    pub fn zero_if_nan(self) -> Self {
        self.is_nan().select(0.0, self)
    }

    /// Zeros and NaN stay as they are.
    pub fn sign(self) -> Self {
        self.gt(0).select(1, self.lt(0).select(-1, self))
    }

    pub fn trunc(self) -> Self {
        self.lt(0).select(self.ceil(), self.floor())
    }

    /// Whether a truncating division that left this remainder has rounded up.
    fn was_rounded_up(self, divisor: Self) -> Self {
        self.ne(0) & (self.lt(0) ^ divisor.lt(0))
    }

    /// The remainder that has the divisor's sign.
    pub fn floor_mod(self, divisor: Self) -> Self {
        let remainder = self % divisor;
        if !self.dtype().is_signed() {
            return remainder;
        }
        remainder.was_rounded_up(divisor).select(remainder + divisor, remainder)
    }

    pub fn floor_div(self, divisor: Self) -> Self {
        if self.dtype().is_float() {
            return (self / divisor).floor();
        }
        self / divisor - (self % divisor).was_rounded_up(divisor).cast(self.dtype())
    }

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

    pub fn tan(self) -> Self {
        self.widened(|x| x.sin() / x.cos())
    }

    pub fn asin(self) -> Self {
        self.widened(|x| (x / ((1.0 - x) * (1.0 + x)).sqrt()).atan())
    }

    pub fn acos(self) -> Self {
        self.widened(|x| ((1.0 - x) / (1.0 + x)).sqrt().atan() * 2.0)
    }

    /// The angle of the point (`x`, this value).
    pub fn atan2(self, x: Self) -> Self {
        self.widened(|y| {
            let x = x.widen();
            let angle = (y / x).atan();
            let turned = x.lt(0.0).select(y.lt(0.0).select(angle - PI, angle + PI), angle);
            x.eq(0.0).select(y.sign() * FRAC_PI_2, turned)
        })
    }

    pub fn sinh(self) -> Self {
        self.widened(|x| (x.expm1() - (-x).expm1()) * 0.5)
    }

    pub fn cosh(self) -> Self {
        self.widened(|x| (x.exp() + (-x).exp()) * 0.5)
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

    /// A mask as what it adds to attention scores: a bool hides the keys where it is false.
    pub fn as_score_bias(self, dtype: DType) -> Self {
        match self.dtype() {
            DType::Bool => self.select(self.draft().scalar(dtype, 0.0), f64::NEG_INFINITY),
            _ => self.cast(dtype),
        }
    }

    /// Joins values with a commutative op. This one comes first.
    pub fn join(self, op: BinaryOp, others: impl IntoIterator<Item = Self>) -> Self {
        others.into_iter().fold(self, |all, next| all.binary(op, next))
    }
}
