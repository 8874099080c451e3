//! Mathematical functions that are not primitives.

use std::f64::consts::PI;

use anyhow::Result;
use ge_ops::{BinaryOp, Op, UnaryOp};
use ge_tensor::{DType, Scalar};

use super::{Expr, Operand};

/// Whether rounding to a 16-bit float costs the number no more than its last place. It does not hold for
/// one that overflows, or that lands among the subnormal numbers.
pub(super) fn rounds_well(number: f64, dtype: DType) -> bool {
    let last_place = match dtype {
        DType::F16 => 2_f64.powi(-11),
        DType::Bf16 => 2_f64.powi(-8),
        _ => return true,
    };
    (Scalar::from(number).cast(dtype).as_f64() - number).abs() <= last_place * number.abs()
}

impl<'d> Expr<'d> {
    pub fn square(self) -> Self {
        self * self
    }

    /// Multiplies, unless the factor is 1. A factor beyond the range of a 16-bit float stays f32.
    pub fn scale(self, factor: f64) -> Self {
        match factor {
            1.0 => self,
            _ if rounds_well(factor, self.dtype()) => self * factor,
            _ => self.widened(|x| x * factor),
        }
    }

    /// `x`, if this is `-x`.
    pub fn without_negation(self) -> Option<Self> {
        self.operands_of(&Op::Unary(UnaryOp::Neg)).pop()
    }

    /// `x`, if this is `x` times the factor, as its type or f32 rounds that.
    pub fn without_factor(self, factor: f64) -> Result<Option<Self>> {
        let [a, b] = self.operands_of(&Op::Binary(BinaryOp::Mul))[..] else { return Ok(None) };
        let roundings =
            [factor, f64::from(factor as f32)].map(|factor| Scalar::from(factor).cast(self.dtype()));
        for (x, other) in [(a, b), (b, a)] {
            if other.element_count().is_one()
                && other.constant_value()?.is_some_and(|value| roundings.contains(&value))
            {
                return Ok(Some(x));
            }
        }
        Ok(None)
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

    /// For floats, the floor of the rounded quotient: 1 by 0.1 is 10, as in TensorFlow.
    pub fn floor_div(self, divisor: Self) -> Self {
        if self.dtype().is_float() {
            return (self / divisor).floor();
        }
        self / divisor - (self % divisor).was_rounded_up(divisor).cast(self.dtype())
    }

    /// The quotient that goes with [`Self::floor_mod`]: 1 by 0.1 is 9, as in Python.
    pub fn exact_floor_div(self, divisor: Self) -> Self {
        if !self.dtype().is_float() {
            return self.floor_div(divisor);
        }
        self.widened(|x| {
            let divisor = divisor.widen();
            let remainder = x % divisor;
            let whole = ((x - remainder) / divisor).round();
            let floored = remainder.was_rounded_up(divisor).select(whole - 1.0, whole);
            // The plain quotient gives a zero its sign.
            divisor.eq(0.0).select(x / divisor, floored.eq(0.0).select(x / divisor * 0.0, floored))
        })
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

    /// Also holds for -0.
    fn has_minus_sign(self) -> Self {
        self.lt(0.0) | self.reciprocal().lt(0.0)
    }

    pub fn with_sign_of(self, other: Self) -> Self {
        other.has_minus_sign().select(-self.abs(), self.abs())
    }

    /// Rounds to the nearest whole number, and ties away from zero.
    pub fn round_away(self) -> Self {
        let whole = self.trunc();
        (self - whole).abs().ge(0.5).select(whole + self.sign(), whole)
    }

    pub fn cbrt(self) -> Self {
        self.widened(|x| x.abs().pow(1.0 / 3.0).with_sign_of(x))
    }

    /// Refines Winitzki's approximation by Newton's method.
    pub fn inverse_erf(self) -> Self {
        const SHAPE: f64 = 0.147;
        self.widened(|x| {
            let size = x.abs();
            let log = (-size.square()).log1p();
            let middle = log * 0.5 + 2.0 / (PI * SHAPE);
            let refine = |y: Self, _| {
                let excess = size.lt(0.5).select(y.erf() - size, (1.0 - size) - y.erfc());
                y - excess * y.square().exp() * (PI.sqrt() / 2.0)
            };
            let guess = ((middle.square() - log / SHAPE).sqrt() - middle).relu().sqrt();
            size.eq(1.0).select(f64::INFINITY, (0..3).fold(guess, refine)).with_sign_of(x)
        })
    }

    /// The angle of the point (`x`, this value).
    pub fn atan2(self, x: Self) -> Self {
        self.widened(|y| {
            let x = x.widen();
            // Two zeros or two infinities have no quotient.
            let slope = y.abs().eq(x.abs()).select(y.ne(0.0).cast(y.dtype()), (y / x).abs());
            let angle = x.has_minus_sign().select(PI - slope.atan(), slope.atan());
            y.has_minus_sign().select(-angle, angle)
        })
    }

    /// A mask as what it adds to attention scores: a bool hides the keys where it is false.
    pub fn as_score_bias(self, dtype: DType) -> Self {
        match self.dtype() {
            DType::Bool => self.select(self.draft().scalar(dtype, 0.0), f64::NEG_INFINITY),
            _ => self.cast(dtype),
        }
    }

    /// Adds values up, without rounding or overflow of a 16-bit float on the way. This one comes first.
    pub fn add_all(self, others: &[Self]) -> Self {
        if let [only] = others {
            return self + *only;
        }
        self.widened(|x| x.join(BinaryOp::Add, others.iter().map(|other| other.widen())))
    }

    /// Joins values with a commutative op. This one comes first.
    pub fn join(self, op: BinaryOp, others: impl IntoIterator<Item = Self>) -> Self {
        others.into_iter().fold(self, |all, next| all.binary(op, next))
    }
}
