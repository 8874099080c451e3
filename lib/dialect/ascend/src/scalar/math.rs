//! Elementary functions in f64, from the scalar unit's own arithmetic. A kernel has no libm.

use std::f64::consts::{FRAC_2_PI, FRAC_2_SQRT_PI, FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, SQRT_2};

use crate::emit::{Kind, Num};

const MANTISSA_BITS: i64 = 52;
const EXPONENT_BIAS: i64 = 1023;
/// What `LN_2` and `FRAC_PI_2` lose in being rounded to f64.
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;
const FRAC_PI_2_REST: f64 = 6.123_233_995_736_766e-17;

/// The fraction of 1/2π, from its top bit down.
const TURNS_PER_RADIAN: [u64; 18] = [
    0x28be_60db_9391_054a,
    0x7f09_d5f4_7d4d_3770,
    0x36d8_a566_4f10_e410,
    0x7f94_58ea_f7ae_f158,
    0x6dc9_1b8e_9093_74b8,
    0x0192_4bba_8274_6487,
    0x3f87_7ac7_2c4a_69cf,
    0xba20_8d7d_4bae_d121,
    0x3a67_1c09_ad17_df90,
    0x4e64_758e_60d4_ce7d,
    0x2721_17e2_ef7e_4a0e,
    0xc7fe_25ff_f781_6603,
    0xfbcb_c462_d682_9b47,
    0xdb4d_9fb3_c9f2_c26d,
    0xd3d1_8fd9_a797_fa8b,
    0x5d49_eeb1_faf9_7c5e,
    0xcf41_ce7d_e294_a4ba,
    0x9afe_d7ec_47e3_5742,
];

/// The sum of `coefficient(n) * x^n` for `n` below `terms`.
fn series<'e>(x: Num<'e>, terms: i32, coefficient: impl Fn(i32) -> f64) -> Num<'e> {
    let highest = x.like(coefficient(terms - 1));
    (0..terms - 1).rev().fold(highest, |sum, n| sum.mul_add(x, coefficient(n)))
}

fn factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product()
}

fn alternating(n: i32) -> f64 {
    if n % 2 == 0 { 1.0 } else { -1.0 }
}

fn exponent_field(x: Num) -> Num {
    (x.bits() >> MANTISSA_BITS) & 0x7ff
}

fn mantissa_field(x: Num) -> Num {
    x.bits() & ((1_i64 << MANTISSA_BITS) - 1)
}

fn power_of_two(exponent: Num) -> Num {
    ((exponent + EXPONENT_BIAS) << MANTISSA_BITS).bits_as(Kind::F64)
}

/// `exp(x) - 1` for `|x| < 0.35`.
fn small_expm1(x: Num) -> Num {
    x * series(x, 13, |n| 1.0 / factorial(n + 1))
}

pub fn exp(x: Num) -> Num {
    let bounded = x.clamp_ignoring_nan(-750.0, 710.0);
    let twos = (bounded * LOG2_E).round();
    let rest = twos.mul_add(-LN_2_REST, twos.mul_add(-LN_2, bounded));
    // In two steps, because the whole power may be out of range when the result is not.
    let twos = twos.to(Kind::Int);
    let half = twos >> 1;
    x.is_nan().select(x, (small_expm1(rest) + 1.0) * power_of_two(half) * power_of_two(twos - half))
}

pub fn log(x: Num) -> Num {
    let is_subnormal = x.lt(f64::MIN_POSITIVE);
    let normal = is_subnormal.select(x * 2f64.powi(64), x);
    let exponent = exponent_field(normal) - EXPONENT_BIAS - (is_subnormal.to(Kind::Int) * 64);
    let mantissa = (mantissa_field(normal) | (EXPONENT_BIAS << MANTISSA_BITS)).bits_as(Kind::F64);
    let is_high = mantissa.gt(SQRT_2);
    let near_one = is_high.select(mantissa * 0.5, mantissa);
    let twos = (exponent + is_high.to(Kind::Int)).to(Kind::F64);

    let s = (near_one - 1.0) / (near_one + 1.0);
    let small = s * series(s * s, 11, |n| 2.0 / f64::from(2 * n + 1));
    let finite = twos.mul_add(LN_2, twos.mul_add(LN_2_REST, small));
    let positive = x.eq(f64::INFINITY).select(x, finite);
    x.gt(0.0).select(positive, x.eq(0.0).select(x.like(f64::NEG_INFINITY), f64::NAN))
}

pub fn tanh(x: Num) -> Num {
    let twice = (x.abs() * 2.0).min(40.0);
    let grown = twice.lt(0.34).choose(|| small_expm1(twice), || exp(twice) - 1.0);
    (grown / (grown + 2.0)).copy_sign(x)
}

pub fn sigmoid(x: Num) -> Num {
    let small = exp(-x.abs());
    x.lt(0.0).select(small, 1.0) / (small + 1.0)
}

/// From `erf(x) = 2/√π · exp(-x²) · Σ (2x²)ⁿ x / (2n+1)!!`, whose terms never cancel.
pub fn erf(x: Num) -> Num {
    let size = x.abs().clamp_ignoring_nan(0.0, 6.0);
    let square = size * size;
    let terms = size.mul_add(16.0, 14.0).to(Kind::Int);
    let [_, sum] = terms.fold([size, size], |n, [term, sum]| {
        let term = term * square / (n.to(Kind::F64) + 1.5);
        [term, sum + term]
    });
    x.is_nan().select(x, (sum * exp(-square) * FRAC_2_SQRT_PI).min(1.0).copy_sign(x))
}

pub fn atan(x: Num) -> Num {
    let size = x.abs();
    let (is_large, is_small) = (size.gt(SQRT_2 + 1.0), size.lt(SQRT_2 - 1.0));
    let t = is_large.select(size.like(-1.0) / size, is_small.select(size, (size - 1.0) / (size + 1.0)));
    let base = is_large.select(x.like(FRAC_PI_2), is_small.select(x.like(0.0), FRAC_PI_4));
    t.mul_add(series(t * t, 20, |n| alternating(n) / f64::from(2 * n + 1)), base).copy_sign(x)
}

pub fn sin(x: Num) -> Num {
    x.eq(0.0).select(x, shifted_sin(x, 0))
}

pub fn cos(x: Num) -> Num {
    shifted_sin(x, 1)
}

/// `sin(x + quarter_turns * π/2)`
fn shifted_sin(x: Num, quarter_turns: i64) -> Num {
    let [quarters, rest] = x.abs().lt(1e6).choose_all(|| reduce_small_angle(x), || reduce_large_angle(x));
    let quarters = quarters + quarter_turns;
    let square = rest * rest;
    let size = (quarters & 1).eq(0).choose(
        || rest * series(square, 9, |n| alternating(n) / factorial(2 * n + 1)),
        || series(square, 9, |n| alternating(n) / factorial(2 * n)),
    );
    x.abs().lt(f64::INFINITY).select((quarters & 2).eq(0).select(size, -size), f64::NAN)
}

/// The nearest number of quarter turns, and the angle that is left.
fn reduce_small_angle(x: Num) -> [Num; 2] {
    let quarters = (x * FRAC_2_PI).round();
    [quarters.to(Kind::Int), quarters.mul_add(-FRAC_PI_2_REST, quarters.mul_add(-FRAC_PI_2, x))]
}

/// As `reduce_small_angle`. With `|x| = m * 2^e`, only the 128 bits of 1/2π that follow the first `e`
/// bear on the fraction of a turn.
fn reduce_large_angle(x: Num) -> [Num; 2] {
    let mantissa = mantissa_field(x) | (1_i64 << MANTISSA_BITS);
    // Counted from a word of zeros before the table, since `e` may be negative.
    let first_bit = exponent_field(x) - (EXPONENT_BIAS + MANTISSA_BITS - 64);
    let (first_word, shift) = (first_bit >> 6, first_bit & 63);
    let word = |offset: i64| {
        let entries = (1..).zip(TURNS_PER_RADIAN);
        entries.fold(shift.like(0), |other, (at, bits)| {
            first_word.eq(at - offset).select(shift.like(bits as i64), other)
        })
    };
    let words = [word(0), word(1), word(2)];
    let window = |at: usize| {
        (words[at] << shift) | words[at + 1].shift_right_unsigned(1).shift_right_unsigned(shift ^ 63)
    };
    let turn = mantissa * window(0) + high_product(mantissa, window(1));
    let turn = x.lt(0.0).select(-turn, turn);
    [(turn + (1_i64 << 61)) >> 62, (turn << 2).to(Kind::F64) * (FRAC_PI_2 / 2f64.powi(64))]
}

/// The upper 64 bits of an unsigned product, but for the carries from the lower ones.
fn high_product<'e>(a: Num<'e>, b: Num<'e>) -> Num<'e> {
    let high = |x: Num<'e>| x.shift_right_unsigned(32);
    let low = |x: Num<'e>| x & 0xffff_ffff_i64;
    high(a) * high(b) + high(high(a) * low(b)) + high(low(a) * high(b))
}

/// `base` to a power below `2^bits`, by squaring. It serves integers too.
pub fn whole_power<'e>(base: Num<'e>, exponent: Num<'e>, bits: i64) -> Num<'e> {
    let [result, _] = exponent.like(bits).fold([base.like(1), base], |bit, [result, square]| {
        [((exponent >> bit) & 1).eq(0).select(result, result * square), square * square]
    });
    result
}

/// Follows C's `pow`, special cases included.
pub fn pow<'e>(x: Num<'e>, y: Num<'e>) -> Num<'e> {
    let is_whole = y.round().eq(y);
    // Squaring is exact wherever the result is, as for 2^3.
    let size = (is_whole & y.ge(0.0) & y.lt(64.0)).choose(
        || whole_power(x.abs(), y.to(Kind::Int), 6),
        || x.abs().eq(1.0).select(x.like(1.0), exp(y * log(x.abs()))),
    );
    let is_odd = is_whole & (y * 0.5).round().ne(y * 0.5);
    let has_no_root = x.lt(0.0) & x.gt(f64::NEG_INFINITY) & !is_whole;
    let is_undefined = has_no_root | (y.is_nan() & x.ne(1.0));
    is_undefined.select(x.like(f64::NAN), is_odd.select(size.copy_sign(x), size))
}

/// C's `fmod`, which is exact: long division, one bit at a time.
pub fn remainder<'e>(a: Num<'e>, b: Num<'e>) -> Num<'e> {
    let (dividend, divisor) = (a.abs(), b.abs());
    let hidden_bits = exponent_field(b).eq(0).to(Kind::Int) * MANTISSA_BITS;
    let steps = exponent_field(a) - exponent_field(b) + hidden_bits + 1;
    let [largest] =
        steps.fold([divisor], |_, [scaled]| [(scaled * 2.0).le(dividend).select(scaled * 2.0, scaled)]);
    let [rest, _] = steps.fold([dividend, largest], |_, [rest, scaled]| {
        [rest.ge(scaled).select(rest - scaled, rest), scaled.gt(divisor).select(scaled * 0.5, scaled)]
    });
    (divisor.gt(0.0) & dividend.lt(f64::INFINITY)).select(rest.copy_sign(a), f64::NAN)
}
