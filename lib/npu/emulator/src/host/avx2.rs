//! The SIMD primitives with AVX2, FMA and F16C. `portable` says what each computes.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::hints::HINT_BYTES;
use super::operands::{Lanes, Strip};

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
pub fn widen_f16(halves: [u16; 8]) -> Lanes {
    cast(_mm256_cvtph_ps(cast(halves)))
}

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
pub fn narrow_f16(lanes: Lanes) -> [u16; 8] {
    cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(lanes)))
}

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
pub fn to_i32(lanes: Lanes) -> Lanes {
    let values: __m256 = cast(lanes);
    // Whatever does not fit converts to the lowest i32, whose complement is the highest.
    let converted = _mm256_cvttps_epi32(values);
    let too_high = _mm256_cmp_ps::<_CMP_GE_OQ>(values, _mm256_set1_ps(2_147_483_648.0));
    let is_number = _mm256_cmp_ps::<_CMP_ORD_Q>(values, values);
    cast(_mm256_and_si256(_mm256_xor_si256(converted, cast(too_high)), cast(is_number)))
}

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
pub fn top_bits(lanes: Lanes) -> u8 {
    _mm256_movemask_ps(cast(lanes)) as u8
}

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
pub fn transpose(row: impl Fn(usize) -> Lanes, mut put: impl FnMut(usize, Lanes)) {
    let halves: [[__m128; 2]; 8] = cast([row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7)]);
    for half in [0, 1] {
        // Pairing row r with row r + 4 leaves a 4 by 4 transpose in each half of the vectors.
        let pair = |row: usize| _mm256_set_m128(halves[row + 4][half], halves[row][half]);
        let (low01, high01) = (_mm256_unpacklo_ps(pair(0), pair(1)), _mm256_unpackhi_ps(pair(0), pair(1)));
        let (low23, high23) = (_mm256_unpacklo_ps(pair(2), pair(3)), _mm256_unpackhi_ps(pair(2), pair(3)));
        put(half * 4, cast(_mm256_shuffle_ps::<0x44>(low01, low23)));
        put(half * 4 + 1, cast(_mm256_shuffle_ps::<0xee>(low01, low23)));
        put(half * 4 + 2, cast(_mm256_shuffle_ps::<0x44>(high01, high23)));
        put(half * 4 + 3, cast(_mm256_shuffle_ps::<0xee>(high01, high23)));
    }
}

/// Starts to bring a hint's bytes into the host's cache. Any address will do.
#[inline]
#[target_feature(enable = "sse")]
pub(super) fn fetch(address: usize) {
    for line in (0..HINT_BYTES).step_by(64) {
        _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(address + line));
    }
}

/// With 6 rows, the sums, a row of `b` and one element of `a` fill 15 of the 16 registers.
#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
pub fn multiply<const ROWS: usize, const DEPTH: usize, const INTEGER: bool>(
    sums: &mut [[Lanes; 2]; ROWS],
    strip: Strip,
) {
    let mut registers = [[_mm256_setzero_ps(); 2]; ROWS];
    if strip.accumulate {
        for row in 0..ROWS {
            registers[row] = cast(sums[row]);
        }
    }
    for (index, a) in strip.a.iter().enumerate() {
        if let Some(&address) = strip.hints.get(index) {
            fetch(address);
        }
        let a = &a.as_flattened()[strip.first_row * DEPTH..][..ROWS * DEPTH];
        let b = &strip.b[index * strip.b_step];
        for k in 0..DEPTH {
            let b: [__m256; 2] = [cast(b[2 * k]), cast(b[2 * k + 1])];
            for (row, sums) in registers.iter_mut().enumerate() {
                let a = _mm256_set1_ps(f32::from_bits(a[row * DEPTH + k]));
                for half in 0..2 {
                    sums[half] = match INTEGER {
                        true => cast(_mm256_add_epi32(
                            cast(sums[half]),
                            _mm256_madd_epi16(cast(a), cast(b[half])),
                        )),
                        false => _mm256_fmadd_ps(a, b[half], sums[half]),
                    };
                }
            }
        }
    }
    for row in 0..ROWS {
        sums[row] = cast(registers[row]);
    }
}
