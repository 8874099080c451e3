//! The SIMD primitives in plain Rust. They define what the AVX2 ones must compute.

use std::array::from_fn;

use half::f16;

use super::operands::{Lanes, Strip};

#[inline]
pub fn widen_f16(halves: [u16; 8]) -> Lanes {
    halves.map(|bits| f16::from_bits(bits).to_f32_const().to_bits())
}

/// Rounds to the nearest, ties to even.
#[inline]
pub fn narrow_f16(lanes: Lanes) -> [u16; 8] {
    lanes.map(|bits| f16::from_f32_const(f32::from_bits(bits)).to_bits())
}

/// Converts f32 to i32. It truncates and saturates, and a NaN gives 0.
#[inline]
pub fn to_i32(lanes: Lanes) -> Lanes {
    lanes.map(|bits| f32::from_bits(bits) as i32 as u32)
}

/// The top bit of each lane.
#[inline]
pub fn top_bits(lanes: Lanes) -> u8 {
    (0..8).map(|lane| ((lanes[lane] >> 31) as u8) << lane).sum()
}

/// Hands each column of eight rows to `put`. With closures, neither passes through memory.
#[inline]
pub fn transpose(row: impl Fn(usize) -> Lanes, mut put: impl FnMut(usize, Lanes)) {
    let rows: [Lanes; 8] = from_fn(row);
    (0..8).for_each(|column| put(column, rows.map(|row| row[column])));
}

/// Multiplies `ROWS` rows into `sums`, for fractals that are `DEPTH` words deep.
pub fn multiply<const ROWS: usize, const DEPTH: usize, const INTEGER: bool>(
    sums: &mut [[Lanes; 2]; ROWS],
    strip: Strip,
) {
    if !strip.accumulate {
        sums.fill([[0; 8]; 2]);
    }
    for (a, b) in strip.a.iter().zip(strip.b.iter().step_by(strip.b_step)) {
        for (row, sums) in (strip.first_row..).zip(&mut *sums) {
            for (&a, b) in a.as_flattened()[row * DEPTH..][..DEPTH].iter().zip(b.as_flattened().chunks(16)) {
                for (sum, &b) in sums.as_flattened_mut().iter_mut().zip(b) {
                    *sum = if INTEGER { add_pair_products(*sum, a, b) } else { add_product(*sum, a, b) };
                }
            }
        }
    }
}

fn add_product(sum: u32, a: u32, b: u32) -> u32 {
    f32::from_bits(a).mul_add(f32::from_bits(b), f32::from_bits(sum)).to_bits()
}

fn add_pair_products(sum: u32, a: u32, b: u32) -> u32 {
    let product = |shift: u32| (i32::from((a >> shift) as i16) * i32::from((b >> shift) as i16)) as u32;
    sum.wrapping_add(product(0)).wrapping_add(product(16))
}
