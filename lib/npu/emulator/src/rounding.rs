//! Rounding to a narrower float type in any direction, for the scalar and the Vector unit.

use std::cmp::Ordering;

use ge_isa::Rounding;
use ge_tensor::DType;
use half::{bf16, f16};

/// Turns the bits of the nearest float into those that `rounding` asks for. `error` compares that
/// float with the exact value.
pub(crate) fn redirect(nearest: u64, error: Option<Ordering>, negative: bool, rounding: Rounding) -> u64 {
    let too_high = match error {
        Some(Ordering::Greater) => true,
        Some(Ordering::Less) => false,
        Some(Ordering::Equal) | None => return nearest,
    };
    let wants_lower = match rounding {
        Rounding::Nearest => return nearest,
        Rounding::Floor => true,
        Rounding::Ceil => false,
        Rounding::Truncate => !negative,
    };
    // Neighbouring floats have neighbouring bits, in the order of their magnitudes.
    match (too_high == wants_lower, too_high == negative) {
        (false, _) => nearest,
        (true, true) => nearest + 1,
        (true, false) => nearest - 1,
    }
}

/// The bits of `value` as an f32, f16 or bf16.
pub(crate) fn narrow(value: f64, to: DType, rounding: Rounding) -> u64 {
    let value = if value.is_nan() { f64::NAN } else { value };
    let nearest = match to {
        DType::F16 => f16::from_f32(round_to_odd(value)).to_bits().into(),
        DType::Bf16 => bf16::from_f32(round_to_odd(value)).to_bits().into(),
        _ => (value as f32).to_bits().into(),
    };
    redirect(nearest, f64::from(widen(nearest, to)).partial_cmp(&value), value.is_sign_negative(), rounding)
}

/// The value of an f32, f16 or bf16, given its bits.
pub(crate) fn widen(bits: u64, from: DType) -> f32 {
    match from {
        DType::F16 => f16::from_bits(bits as u16).to_f32(),
        DType::Bf16 => bf16::from_bits(bits as u16).to_f32(),
        _ => f32::from_bits(bits as u32),
    }
}

/// An f32 that rounds to a narrower type as `value` itself does.
fn round_to_odd(value: f64) -> f32 {
    let truncated = narrow(value, DType::F32, Rounding::Truncate) as u32;
    let inexact = !value.is_nan() && f64::from(f32::from_bits(truncated)) != value;
    f32::from_bits(truncated | u32::from(inexact))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_direction_picks_its_neighbour() {
        let all = |value| {
            [0, 1, 2, 3].map(|mode| widen(narrow(value, DType::F16, Rounding::ALL[mode]), DType::F16))
        };
        assert_eq!(all(2049.0), [2048.0, 2048.0, 2050.0, 2048.0]);
        assert_eq!(all(-2_049.000_000_1), [-2050.0, -2050.0, -2048.0, -2048.0]);
        assert_eq!(all(1e9), [f32::INFINITY, 65504.0, f32::INFINITY, 65504.0]);
        assert_eq!(all(1e-30), [0.0, 0.0, 2f32.powi(-24), 0.0]);
    }
}
