//! `exp` and `ln` without branches or a maths library, so that they vectorise and give the same
//! bits on every host. Both are within 2 units in the last place.

/// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
const LN2_HIGH: f32 = 355.0 / 512.0;
const LN2_LOW: f32 = (std::f64::consts::LN_2 - 355.0 / 512.0) as f32;

#[inline(always)]
fn polynomial<const N: usize>(x: f32, highest_first: [f32; N]) -> f32 {
    let mut sum = highest_first[0];
    for &coefficient in &highest_first[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits((exponent.wrapping_add(127) as u32) << 23)
}

/// e^x = 2^n e^r, with |r| at most ln 2 / 2 and e^r from its Taylor series.
#[inline(always)]
pub(super) fn exp(x: f32) -> f32 {
    // Adding this rounds to a whole number, which then stands in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let x = x.clamp(-105.0, 89.0);
    let shifted = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let (n, whole) = (shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32, shifted - ROUNDER);
    let r = whole.mul_add(-LN2_LOW, whole.mul_add(-LN2_HIGH, x));
    let series =
        polynomial(r, [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
    // Two factors reach the subnormal results and infinity.
    series * power_of_two(n >> 1) * power_of_two(n - (n >> 1))
}

/// ln x = n ln 2 + 2 atanh(s), where x = 2^n m, m is near 1, and s = (m - 1) / (m + 1).
#[inline(always)]
pub(super) fn ln(x: f32) -> f32 {
    let (normal, bias) = if x < f32::MIN_POSITIVE { (x * power_of_two(24), 24) } else { (x, 0) };
    let n = (normal.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()) as i32) >> 23;
    let f = f32::from_bits(normal.to_bits().wrapping_sub((n << 23) as u32)) - 1.0;
    let s = f / (f + 2.0);
    let tail = s * s * polynomial(s * s, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0]);
    // 2 s is f - s f, in which the large term is exact.
    let near_one = s.mul_add(tail - f, f);
    let n = (n - bias) as f32;
    let result = n.mul_add(LN2_HIGH, n.mul_add(LN2_LOW, near_one));
    let special = if x == 0.0 {
        f32::NEG_INFINITY
    } else if x > 0.0 {
        x
    } else {
        f32::NAN
    };
    if (x > 0.0) & (x < f32::INFINITY) { result } else { special }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_are_within_two_units_in_the_last_place() {
        let edges = [0.0, -0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY, f32::MAX];
        for x in (0..=u32::MAX).step_by(9973).map(f32::from_bits).chain(edges) {
            for (got, exact) in [(exp(x), f64::from(x).exp()), (ln(x), f64::from(x).ln())] {
                let close = got.to_bits().abs_diff((exact as f32).to_bits()) <= 2;
                assert!(if exact.is_nan() { got.is_nan() } else { close }, "{x}: {got} is not {exact}");
            }
        }
    }
}
