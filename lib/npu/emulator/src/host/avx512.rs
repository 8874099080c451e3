//! The Cube's product with AVX-512, where a row of sixteen sums is one vector. Each sum takes its
//! terms in the order that `portable` does, so the results are the same.

use std::arch::x86_64::*;

use bytemuck::cast;
use ge_isa::FRACTAL_ROWS;
use ge_tensor::DType;

use super::avx2::fetch;
use super::hints::Hints;
use super::operands::{Product, Row};

/// By two tiles of columns, that is 16 sums in flight, for 10 loads.
const STRIP_ROWS: usize = 8;

/// Writes the product's own rows, and leaves the rest of the last fractal as it is.
#[target_feature(enable = "avx512f,avx512bw")]
pub fn multiply(dst: &mut [Row], product: Product, hints: &mut Hints) {
    match product.dtype {
        DType::F32 => all_strips::<8, false>(dst, product, hints),
        DType::I8 => all_strips::<16, true>(dst, product, hints),
        _ => all_strips::<16, false>(dst, product, hints),
    }
}

#[target_feature(enable = "avx512f,avx512bw")]
fn all_strips<const DEPTH: usize, const INTEGER: bool>(dst: &mut [Row], product: Product, hints: &mut Hints) {
    for tile in (0..product.column_tiles).step_by(2) {
        for row in (0..product.rows).step_by(STRIP_ROWS) {
            let hints = hints.take(product.depth_tiles);
            if tile + 1 < product.column_tiles {
                strip::<2, DEPTH, INTEGER>(dst, product, row, tile, hints);
            } else {
                strip::<1, DEPTH, INTEGER>(dst, product, row, tile, hints);
            }
        }
    }
}

/// A strip never leaves its fractal, so rows past the product's last can be computed and dropped.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn strip<const TILES: usize, const DEPTH: usize, const INTEGER: bool>(
    dst: &mut [Row],
    product: Product,
    first_row: usize,
    first_tile: usize,
    hints: &[usize],
) {
    let Product { rows, depth_tiles, column_tiles, accumulate, .. } = product;
    let start = |tile: usize| (first_tile + tile) * rows.next_multiple_of(FRACTAL_ROWS) + first_row;
    let mut sums = [[_mm512_setzero_ps(); STRIP_ROWS]; TILES];
    if accumulate {
        for (tile, sums) in sums.iter_mut().enumerate() {
            *sums = std::array::from_fn(|row| cast(dst[start(tile) + row]));
        }
    }
    for (index, a) in product.a[first_row / FRACTAL_ROWS * depth_tiles..][..depth_tiles].iter().enumerate() {
        if let Some(&address) = hints.get(index) {
            fetch(address);
        }
        let a = &a.as_flattened()[first_row % FRACTAL_ROWS * DEPTH..][..STRIP_ROWS * DEPTH];
        let b = &product.b[index * column_tiles + first_tile..][..TILES];
        for k in 0..DEPTH {
            let b: [__m512; TILES] = std::array::from_fn(|tile| cast([b[tile][2 * k], b[tile][2 * k + 1]]));
            for row in 0..STRIP_ROWS {
                let a = _mm512_set1_ps(f32::from_bits(a[row * DEPTH + k]));
                for (sums, b) in sums.iter_mut().zip(b) {
                    sums[row] = match INTEGER {
                        true => cast(_mm512_add_epi32(cast(sums[row]), _mm512_madd_epi16(cast(a), cast(b)))),
                        false => _mm512_fmadd_ps(a, b, sums[row]),
                    };
                }
            }
        }
    }
    for (tile, sums) in sums.into_iter().enumerate() {
        for (row, sum) in sums.into_iter().enumerate() {
            if first_row + row < rows {
                dst[start(tile) + row] = cast(sum);
            }
        }
    }
}
