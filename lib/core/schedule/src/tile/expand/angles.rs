//! The sine, the cosine and the arc tangent, from the Vector unit's own ops.

use std::f64::consts::{FRAC_PI_2, TAU};

use ge_isa::{Comparison, Rounding, VBinaryOp, VScalarOp, VUnaryOp};
use ge_tensor::DType::{F16, F32, I32};

use crate::tile::{Compose, Elementwise, Formula, TermId};

// Minimax fits of `f(x) / x` in `x²`, lowest power first. The sine's reach to π/2, the arc tangent's to 1.
/// Within 7e-9 of the value.
const PRECISE_SINE: &[f64] = &[1.0, -0.166_666_596, 8.333_066_25e-3, -1.980_960_28e-4, 2.605_780_47e-6];
/// Within 2e-6.
const HALF_SINE: &[f64] = &[1.0, -0.166_658_532, 8.314_274_69e-3, -1.854_222_1e-4];
/// Within 2e-8.
const PRECISE_ATAN: &[f64] = &[
    1.0,
    -0.333_331_527,
    0.199_937_728,
    -0.142_110_551,
    0.106_660_039,
    -0.075_522_124_1,
    0.043_211_836_4,
    -0.016_367_911_6,
    0.002_920_687_79,
];
/// Within 4e-5.
const HALF_ATAN: &[f64] = &[1.0, -0.332_130_715, 0.186_814_143, -0.094_097_873_7, 0.024_840_241_8];

/// The fraction of `2⁻²³ / 2π`, in base 65536.
const TURN_DIGITS: [i64; 12] =
    [0, 0x51, 0x7cc1, 0xb727, 0x220a, 0x94fe, 0x13ab, 0xe8fa, 0x9a6e, 0xe06d, 0xb14a, 0xcc9e];
const DIGIT_BITS: i64 = 16;
const DIGIT: f64 = (1 << DIGIT_BITS) as f64;
const FRACTION_BITS: i64 = 23;
const EXPONENT_BIAS: i64 = 127;
/// A quarter of a turn, where a whole one wraps an i32.
const QUARTER: i64 = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Sine,
    Cosine,
}

impl Formula {
    /// In f32.
    pub(super) fn sine(&mut self, x: TermId, phase: Phase, is_coarse: bool) -> TermId {
        let is_short = is_coarse && self.dtype(x) == F16;
        let x = self.convert(x, F32);
        if is_short {
            let turns = self.turns_of_f16(x, phase);
            let folded = self.folded(turns, 0.25);
            let scaled = |(power, coefficient): (i32, &f64)| coefficient * TAU.powi(2 * power + 1);
            return self.odd_polynomial(folded, &(0..).zip(HALF_SINE).map(scaled).collect::<Vec<_>>());
        }
        let size = self.unary(VUnaryOp::Abs, x);
        let mut turns = self.turns_of_f32(size);
        let near = match phase {
            Phase::Sine => size,
            Phase::Cosine => {
                turns = self.with_scalar(VScalarOp::Add, turns, QUARTER);
                let negated = self.scale(size, -1.0);
                self.shift(negated, FRAC_PI_2)
            }
        };
        let folded = self.folded(turns, QUARTER as f64);
        let folded = self.convert(folded, F32);
        let far = self.scale(folded, FRAC_PI_2 / QUARTER as f64);
        let [one, infinity, nan] = [1.0, f64::INFINITY, f64::NAN].map(|value| self.constant(value, F32));
        let angle = self.select(Comparison::Lt, (size, one), (near, far));
        let value = self.odd_polynomial(angle, PRECISE_SINE);
        let value = self.clamp(value, 1.0);
        let value = if phase == Phase::Sine { self.times_sign(value, x) } else { value };
        self.select(Comparison::Lt, (size, infinity), (value, nan))
    }

    /// The angle as a part of a turn, from -1/2 to 1/2. An f16 has 11 bits, so its product with 13 is exact.
    fn turns_of_f16(&mut self, x: TermId, phase: Phase) -> TermId {
        let leading = (32768.0 / TAU).round() / 32768.0;
        let [high, low] = [leading, TAU.recip() - leading].map(|factor| self.scale(x, factor));
        let high = self.less_nearest_whole(high);
        let turns = self.binary(VBinaryOp::Add, high, low);
        let turns = if phase == Phase::Cosine { self.shift(turns, 0.25) } else { turns };
        self.less_nearest_whole(turns)
    }

    fn less_nearest_whole(&mut self, x: TermId) -> TermId {
        let whole = self.term(Elementwise::Convert(Rounding::Nearest), &[x], F32);
        self.binary(VBinaryOp::Sub, x, whole)
    }

    /// An angle of at least 1, in turns of 2³², so that whole turns wrap away. As in Payne and Hanek's
    /// reduction, its exponent picks the digits of 1/2π that neither wrap nor vanish.
    fn turns_of_f32(&mut self, size: TermId) -> TermId {
        use VScalarOp::{Add, And, Or, ShiftLeft, ShiftRight};
        let bits = self.term(Elementwise::Reinterpret, &[size], I32);
        let exponent = self.with_scalar(ShiftRight, bits, FRACTION_BITS);
        let exponent = self.with_scalar(Add, exponent, -EXPONENT_BIAS);
        let fraction = self.with_scalar(And, bits, (1_i64 << FRACTION_BITS) - 1);
        let mantissa = self.with_scalar(Or, fraction, 1_i64 << FRACTION_BITS);

        // No instruction shifts each lane by its own amount, so the rest of the exponent becomes a factor.
        let rest = self.with_scalar(And, exponent, DIGIT_BITS - 1);
        let biased = self.with_scalar(Add, rest, EXPONENT_BIAS);
        let placed = self.with_scalar(ShiftLeft, biased, FRACTION_BITS);
        let real_factor = self.term(Elementwise::Reinterpret, &[placed], F32);
        let factor = self.convert(real_factor, I32);

        let pair = |digits: &[i64]| digits[0] << DIGIT_BITS | digits[1];
        let high = self.by_exponent(exponent, |formula, digits| formula.constant(pair(digits), I32));
        let middle = self.by_exponent(exponent, |formula, digits| formula.constant(digits[2], I32));
        let low = self.by_exponent(exponent, |formula, digits| {
            formula.constant(pair(&digits[3..]) as f64 / (DIGIT * DIGIT), F32)
        });
        let (high, middle, low) =
            (self.mul(high, factor), self.mul(middle, factor), self.mul(low, real_factor));
        let carry = self.with_scalar(ShiftRight, middle, DIGIT_BITS);
        let whole = self.binary(VBinaryOp::Add, high, carry);
        let middle = self.with_scalar(And, middle, (1_i64 << DIGIT_BITS) - 1);
        let middle = self.convert(middle, F32);
        let part = self.binary(VBinaryOp::Add, middle, low);
        let part = self.scale(part, DIGIT.recip());

        let real_mantissa = self.convert(mantissa, F32);
        let (coarse, fine) = (self.mul(mantissa, whole), self.mul(real_mantissa, part));
        let fine = self.convert(fine, I32);
        self.binary(VBinaryOp::Add, coarse, fine)
    }

    /// What `make` makes of the five digits from the one that `exponent` shifts up to the point.
    fn by_exponent(&mut self, exponent: TermId, make: impl Fn(&mut Self, &[i64]) -> TermId) -> TermId {
        let mut chosen = make(self, &TURN_DIGITS);
        for (first, digits) in (0..).zip(TURN_DIGITS.windows(5)).skip(1) {
            let (threshold, next) = (self.constant(first * DIGIT_BITS, I32), make(self, digits));
            chosen = self.select(Comparison::Lt, (exponent, threshold), (chosen, next));
        }
        chosen
    }

    /// The angle within a `quarter` turn of zero that has the same sine.
    fn folded(&mut self, turns: TermId, quarter: f64) -> TermId {
        let clamped = self.clamp(turns, quarter);
        let doubled = self.scale(clamped, 2.0);
        self.binary(VBinaryOp::Sub, doubled, turns)
    }

    /// In f32.
    pub(super) fn atan(&mut self, x: TermId, is_coarse: bool) -> TermId {
        let x = self.convert(x, F32);
        let (size, inverse) = (self.unary(VUnaryOp::Abs, x), self.unary(VUnaryOp::Reciprocal, x));
        let one = self.constant(1.0, F32);
        let small = self.select(Comparison::Le, (size, one), (x, inverse));
        let near = self.odd_polynomial(small, if is_coarse { HALF_ATAN } else { PRECISE_ATAN });
        let sign = self.clamp(x, 1.0);
        let limit = self.scale(sign, FRAC_PI_2);
        let far = self.binary(VBinaryOp::Sub, limit, near);
        self.select(Comparison::Le, (size, one), (near, far))
    }

    fn odd_polynomial(&mut self, x: TermId, coefficients: &[f64]) -> TermId {
        let square = self.mul(x, x);
        let slope = self.polynomial(square, coefficients);
        self.mul(x, slope)
    }

    fn clamp(&mut self, x: TermId, bound: f64) -> TermId {
        let capped = self.with_scalar(VScalarOp::Min, x, bound);
        self.with_scalar(VScalarOp::Max, capped, -bound)
    }

    /// Negated where `x` has its sign bit set, as -0 has.
    fn times_sign(&mut self, value: TermId, x: TermId) -> TermId {
        let (bits, zero) = (self.term(Elementwise::Reinterpret, &[x], I32), self.constant(0_i64, I32));
        let negated = self.scale(value, -1.0);
        self.select(Comparison::Lt, (bits, zero), (negated, value))
    }
}
