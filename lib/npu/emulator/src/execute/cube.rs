//! Multiplies fractals into L0C.

use bytemuck::{cast, cast_slice_mut};
use ge_isa::{BLOCK_BYTES, FRACTAL_ROWS as ROWS, Instr};
use ge_tensor::DType;

use super::{Parts, Units, fractals_at};
use crate::host::{Hints, Host, Product, Row, Strip, simd_fn};
use crate::rounding::widen;

impl Units<'_> {
    pub(super) fn cube(&mut self, instr: &Instr) {
        let (host, Parts { l1, l0a, l0b, l0c, bias: table, hints, .. }) = (self.host, self.buffers.parts());
        let (dtype, [dst, a, b, m, k, n], accumulate) = match *instr {
            Instr::Mmad { dtype, dst, a, b, m, k, n, accumulate } => {
                (dtype, [dst, a, b, m, k, n], accumulate)
            }
            Instr::MmadBias { dtype, dst, a, b, m, k, n, .. } => (dtype, [dst, a, b, m, k, n], 1),
            Instr::MmadI4 { dst, a, b, m, k, n, accumulate } => {
                (DType::I8, [dst, a, b, m, k.div_ceil(2), n], accumulate)
            }
            Instr::LoadBias { dtype, dst, src, count } => {
                let values = &l1[src as usize..][..count as usize * dtype.bytes()];
                return load_bias(&mut table[dst as usize / size_of::<Row>()..], values, dtype);
            }
            _ => unreachable!("{} is not the Cube's", instr.mnemonic()),
        };
        let product = Product {
            dtype,
            a: fractals_at(l0a, a),
            b: fractals_at(l0b, b),
            rows: m as usize,
            depth_tiles: (k as usize * dtype.bytes()).div_ceil(BLOCK_BYTES),
            column_tiles: (n as usize).div_ceil(16),
            accumulate: accumulate != 0,
        };
        let sums: &mut [Row] = cast_slice_mut(&mut l0c[dst as usize..]);
        if let Instr::MmadBias { bias, .. } = *instr {
            for (tile, &bias) in tiles(sums, product).zip(&table[bias as usize / size_of::<Row>()..]) {
                tile[..product.rows].fill(bias);
                tile[product.rows..].fill([[0; 8]; 2]);
            }
        }
        match instr {
            Instr::MmadI4 { .. } => multiply_int4(sums, product),
            _ => multiply(host, sums, product, hints),
        }
    }
}

fn load_bias(table: &mut [Row], values: &[u8], dtype: DType) {
    for (row, values) in table.iter_mut().zip(values.chunks(16 * dtype.bytes())) {
        *row = [[0; 8]; 2];
        for (word, value) in row.as_flattened_mut().iter_mut().zip(values.chunks(dtype.bytes())) {
            let bits = value.iter().rev().fold(0, |bits, &byte| bits << 8 | u32::from(byte));
            *word = if dtype.bytes() == 4 { bits } else { widen(bits.into(), dtype).to_bits() };
        }
    }
}

/// The sums of each 16 columns, padded to whole fractals.
fn tiles<'a>(sums: &'a mut [Row], product: Product) -> impl Iterator<Item = &'a mut [Row]> + use<'a> {
    sums.chunks_exact_mut(product.rows.next_multiple_of(ROWS)).take(product.column_tiles)
}

/// The fractals were widened as int8, so each word has two bytes, and four elements.
fn multiply_int4(dst: &mut [Row], product: Product) {
    let halves = |word: u32| [28, 24, 12, 8].map(|shift| (word << shift) as i32 >> 28);
    let dot = |a, b| halves(a).into_iter().zip(halves(b)).map(|(a, b)| a * b).sum::<i32>();
    let Product { rows, depth_tiles, column_tiles, accumulate, .. } = product;
    for (column_tile, tile) in tiles(dst, product).enumerate() {
        if !accumulate {
            tile.fill([[0; 8]; 2]);
        }
        for (row, depth) in itertools::iproduct!(0..rows, 0..depth_tiles) {
            let a = &product.a[row / ROWS * depth_tiles + depth].as_flattened()[row % ROWS * 16..][..16];
            let b = product.b[depth * column_tiles + column_tile].as_flattened();
            let mut sums: [i32; 16] = cast(tile[row]);
            for (&a, b) in a.iter().zip(b.chunks(16)) {
                sums.iter_mut().zip(b).for_each(|(sum, &b)| *sum = sum.wrapping_add(dot(a, b)));
            }
            tile[row] = cast(sums);
        }
    }
}

fn multiply(host: Host, dst: &mut [Row], product: Product, hints: &mut Hints) {
    if !host.multiply_with_avx512(dst, product, hints) {
        multiply_in_strips(host, dst, product, hints);
    }
    if !product.accumulate {
        tiles(dst, product).for_each(|tile| tile[product.rows..].fill([[0; 8]; 2]));
    }
}

/// The rows to take next, of `left` in a fractal. Even parts keep enough sums in flight.
fn strip_rows(left: usize) -> usize {
    [1, 1, 2, 2, 4, 5, 6, 5, 4, 5, 5, 6, 6, 5, 5, 5, 6][left]
}

/// So many fractals of `b` stay in the host's first cache.
const CACHED_FRACTALS: usize = 20;

simd_fn!(
    /// A few columns of `b` stay in the host's first cache while the rows of `a` stream past them.
    fn multiply_in_strips(dst: &mut [Row], product: Product, hints: &mut Hints) {
        let Product { rows, depth_tiles, column_tiles, accumulate, .. } = product;
        let (padded, at_once) = (rows.next_multiple_of(ROWS), (CACHED_FRACTALS / depth_tiles.max(1)).max(1));
        macro_rules! multiply {
            ($depth:literal, $integer:literal) => {
                for columns in (0..column_tiles).step_by(at_once) {
                    for top in (0..rows).step_by(ROWS) {
                        let a = &product.a[top / ROWS * depth_tiles..][..depth_tiles];
                        for column in columns..column_tiles.min(columns + at_once) {
                            let (sums, b) = (&mut dst[column * padded + top..][..ROWS], &product.b[column..]);
                            macro_rules! strip {
                                ($rows:literal, $first_row:expr) => {
                                    simd::multiply::<$rows, $depth, $integer>(
                                        sums[$first_row..]
                                            .first_chunk_mut()
                                            .expect("a strip lies within its fractal"),
                                        Strip {
                                            a,
                                            first_row: $first_row,
                                            b,
                                            b_step: column_tiles,
                                            hints: hints.take(depth_tiles),
                                            accumulate,
                                        },
                                    )
                                };
                            }
                            if rows - top >= ROWS {
                                strip!(6, 0);
                                strip!(5, 6);
                                strip!(5, 11);
                                continue;
                            }
                            let mut row = 0;
                            while top + row < rows {
                                let count = strip_rows(rows - top - row);
                                match count {
                                    6 => strip!(6, row),
                                    5 => strip!(5, row),
                                    4 => strip!(4, row),
                                    2 => strip!(2, row),
                                    _ => strip!(1, row),
                                }
                                row += count;
                            }
                        }
                    }
                }
            };
        }
        match product.dtype {
            DType::F32 => multiply!(8, false),
            DType::I8 => multiply!(16, true),
            _ => multiply!(16, false),
        }
    }
);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Fractal;

    #[test]
    fn every_kind_of_host_gives_the_same_sums() {
        let word = |index: usize| ((index * 37 % 101) as f32 / 7.0 - 6.0).to_bits();
        let fractal =
            |at: usize| std::array::from_fn(|i| std::array::from_fn(|j| word(at * 272 + i * 8 + j)));
        let fractals: Vec<Fractal> = (0..9).map(fractal).collect();
        let cases =
            itertools::iproduct!([DType::F32, DType::F16, DType::I8], [1, 8, 13, 35], 1..=3, [false, true]);
        for (dtype, rows, column_tiles, accumulate) in cases {
            let (a, b) = (&fractals[..], &fractals[..]);
            let product = Product { dtype, a, b, rows, depth_tiles: 3, column_tiles, accumulate };
            let [widest, narrower, portable] =
                [Host::detect(), Host::detect().without_avx512(), Host::PORTABLE].map(|host| {
                    let mut sums: Vec<Row> = (0..150).map(|row| [[word(row); 8]; 2]).collect();
                    multiply(host, &mut sums, product, &mut Hints::default());
                    sums
                });
            assert!(widest == portable && narrower == portable, "{dtype}, {rows} by {column_tiles} tiles");
        }
    }
}
