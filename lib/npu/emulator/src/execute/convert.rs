//! Conversions between widened lanes.

use ge_isa::Rounding;
use ge_tensor::DType;

use super::arithmetic::{canonical, map1};
use super::walk::Groups;
use crate::host::{Lanes, simd_fn};
use crate::rounding::{narrow, widen};

simd_fn!(
    /// Gives lanes that, stored as `to`, are the converted values.
    pub(super) fn convert(out: &mut [Lanes], values: &[Lanes], from: DType, to: DType, rounding: Rounding) {
        if !to.is_float() || from == to {
            match rounding {
                _ if !from.is_float() => out.copy_from_slice(values),
                Rounding::Nearest => map1(out, values, |value: f32| canonical(value.round_ties_even())),
                Rounding::Floor => map1(out, values, |value: f32| canonical(value.floor())),
                Rounding::Ceil => map1(out, values, |value: f32| canonical(value.ceil())),
                Rounding::Truncate => map1(out, values, |value: f32| canonical(value.trunc())),
            }
            if let Some((lowest, highest)) = to.integer_range() {
                let (lowest, highest) = (lowest as i32, highest as i32);
                for lanes in out {
                    let whole = if from.is_float() { simd::to_i32(*lanes) } else { *lanes };
                    *lanes = std::array::from_fn(|lane| (whole[lane] as i32).max(lowest).min(highest) as u32);
                }
            }
            return;
        }
        // Storing rounds to the nearest. That is right unless f32 has had to round already.
        let is_exact = to == DType::F32 && from != DType::I32;
        let store_rounds = rounding == Rounding::Nearest && (from, to) != (DType::I32, DType::Bf16);
        match (from.is_float(), is_exact || store_rounds) {
            (true, true) => map1(out, values, canonical),
            (false, true) => map1(out, values, |value: i32| value as f32),
            (true, false) => map1(out, values, |value: f32| round_to(value.into(), to, rounding)),
            (false, false) => map1(out, values, |value: i32| round_to(value.into(), to, rounding)),
        }
    }
);

#[inline(never)]
fn round_to(value: f64, to: DType, rounding: Rounding) -> f32 {
    widen(narrow(value, to, rounding), to)
}

simd_fn!(
    /// Each word has the eight 4-bit numbers of one group.
    pub(super) fn unpack_int4(out: &mut [Lanes], words: &[[u8; 4]], groups: &Groups) {
        for (out, words) in out.chunks_mut(groups.count).zip(words.chunks(groups.per_repeat)) {
            for (out, &group) in out.iter_mut().zip(&groups.indices) {
                let word = i32::from_le_bytes(words[usize::from(group)]);
                for (lane, shift) in out.iter_mut().zip([28, 24, 20, 16, 12, 8, 4, 0]) {
                    *lane = ((word << shift >> 28) as f32).to_bits();
                }
            }
        }
    }
);
