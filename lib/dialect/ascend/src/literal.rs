//! Floats that an instruction takes as bits, and that its op shows as numbers: `scale 1.0`.

use anyhow::{Result, ensure};
use ge_tensor::{DType, Scalar};

/// More than any 32-bit float needs.
const MOST_DIGITS: usize = 10;

/// The number with the fewest digits that has these bits. `None` for an integer type, and for an unusual NaN.
pub fn from_bits(dtype: DType, bits: u64) -> Option<f64> {
    let exact = Some(dtype).filter(|dtype| dtype.is_float()).map(|dtype| Scalar::from_bits(dtype, bits))?;
    let rounded = |decimals| format!("{:.decimals$e}", exact.as_f64()).parse().ok();
    (0..MOST_DIGITS).filter_map(rounded).find(|&number| to_bits(dtype, number).is_ok_and(|own| own == bits))
}

/// Rounds to the nearest value of `dtype`, unless nothing of the number would be left.
pub fn to_bits(dtype: DType, number: f64) -> Result<u64> {
    ensure!(dtype.is_float(), "is the float {number:?}, but the type is {dtype}\n  help: use an i64 value");
    let bits = Scalar::Float(number).to_bits(dtype);
    let kept = Scalar::from_bits(dtype, bits).as_f64();
    let is_kept = kept.is_finite() == number.is_finite() && (kept == 0.0) == (number == 0.0);
    ensure!(is_kept, "is {number:?}, which {dtype} cannot hold");
    Ok(bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_16_bit_float_has_a_number() {
        for dtype in [DType::F16, DType::Bf16] {
            for bits in (0..=0xffff).filter(|&bits| !Scalar::from_bits(dtype, bits).as_f64().is_nan()) {
                assert_eq!(to_bits(dtype, from_bits(dtype, bits).unwrap()).unwrap(), bits);
            }
        }
    }

    #[test]
    fn numbers_are_short_and_other_bits_stay_bits() {
        assert_eq!(from_bits(DType::F32, 0.1f32.to_bits().into()), Some(0.1));
        assert_eq!(from_bits(DType::F32, f32::MIN.to_bits().into()), Some(-3.4028235e38));
        assert_eq!(from_bits(DType::F16, 0x2e66), Some(0.1));
        assert!(from_bits(DType::F32, 0x7fc0_0000).unwrap().is_nan());
        assert_eq!(from_bits(DType::F32, 0xffff_ffff), None);
        assert_eq!(from_bits(DType::F16, 0x3c00_3c00), None);
        assert_eq!(from_bits(DType::I32, 1), None);
    }
}
