//! Multiplies fractals into L0C, and drains L0C into UB.

use bytemuck::cast_slice_mut;
use ge_isa::{BLOCK_BYTES, FRACTAL_ROWS as ROWS, Instr, Rounding};
use ge_tensor::DType;

use super::arithmetic::{canonical, map1, relu};
use super::convert::convert;
use super::walk::{Walk, store};
use super::{Buffers, CHUNK, Units, fractals_at};
use crate::host::{Host, Lanes, Product, Row, Strip, simd_fn};

impl Units<'_> {
    pub(super) fn cube(&mut self, instr: &Instr) {
        let (host, Buffers { ub, l0a, l0b, l0c, scratch, .. }) = (self.host, &mut *self.buffers);
        let l0c: &mut [Lanes] = cast_slice_mut(l0c);
        match *instr {
            Instr::Mmad { dtype, dst, a, b, m, k, n, accumulate } => {
                let product = Product {
                    dtype,
                    a: fractals_at(l0a, a),
                    b: fractals_at(l0b, b),
                    rows: m as usize,
                    depth_tiles: (k as usize * dtype.bytes()).div_ceil(BLOCK_BYTES),
                    column_tiles: (n as usize).div_ceil(16),
                    accumulate: accumulate != 0,
                };
                multiply(host, l0c[dst as usize / BLOCK_BYTES..].as_chunks_mut().0, product);
            }
            Instr::Drain {
                from,
                to,
                relu,
                dst,
                src,
                rows,
                columns,
                src_stride,
                row_stride,
                group,
                group_stride,
                scale,
            } => {
                let [dst, src, rows, columns, src_stride, row_stride, group, group_stride] =
                    [dst, src, rows, columns, src_stride, row_stride, group, group_stride]
                        .map(|n| n as usize);
                let place = |column: usize| dst + column / group * group_stride + column % group * to.bytes();
                if !(columns * to.bytes()).is_multiple_of(BLOCK_BYTES) {
                    let last_block = place(columns) / BLOCK_BYTES * BLOCK_BYTES;
                    (0..rows).for_each(|row| ub[last_block + row * row_stride..][..BLOCK_BYTES].fill(0));
                }
                let scale = f32::from_bits(scale as u32);
                let scaled_type = if from == DType::I32 && scale == 1.0 { DType::I32 } else { DType::F32 };
                for first_row in (0..rows).step_by(CHUNK / 2) {
                    let vectors = 2 * (rows - first_row).min(CHUNK / 2);
                    for column in (0..columns).step_by(16) {
                        let sums =
                            &l0c[(src + column / 16 * src_stride) / BLOCK_BYTES + 2 * first_row..][..vectors];
                        let mut values = &mut scratch.a[..vectors];
                        scale_sums(host, values, sums, from, scale, relu);
                        if scaled_type != DType::F32 || !to.is_float() {
                            convert(
                                host,
                                &mut scratch.out[..vectors],
                                values,
                                scaled_type,
                                to,
                                Rounding::Nearest,
                            );
                            values = &mut scratch.out[..vectors];
                        }
                        let mask = ge_isa::first_lanes(columns - column) as u16;
                        let walk = Walk::of_pairs([place(column), place(column + 8)], row_stride, mask);
                        store(host, ub, &walk, first_row, to, values);
                    }
                }
            }
            _ => unreachable!("{} does not use L0C", instr.mnemonic()),
        }
    }
}

simd_fn!(
    /// Gives f32, except that i32 sums with a scale of 1 stay exact.
    fn scale_sums(out: &mut [Lanes], sums: &[Lanes], from: DType, scale: f32, with_relu: bool) {
        match (from, with_relu) {
            (DType::I32, _) if scale == 1.0 => {
                let lowest = if with_relu { 0 } else { i32::MIN };
                map1(out, sums, |sum: i32| sum.max(lowest));
            }
            (DType::I32, true) => map1(out, sums, |sum: i32| canonical(relu(sum as f32 * scale))),
            (DType::I32, false) => map1(out, sums, |sum: i32| canonical(sum as f32 * scale)),
            (_, true) => map1(out, sums, |sum: f32| canonical(relu(sum * scale))),
            (_, false) => map1(out, sums, |sum: f32| canonical(sum * scale)),
        }
    }
);

fn multiply(host: Host, dst: &mut [Row], product: Product) {
    if !host.multiply_with_avx512(dst, product) {
        multiply_in_strips(host, dst, product);
    }
    if !product.accumulate {
        for sums in dst.chunks_exact_mut(product.rows.next_multiple_of(ROWS)).take(product.column_tiles) {
            sums[product.rows..].fill([[0; 8]; 2]);
        }
    }
}

/// The rows to take next, of `left` in a fractal. Even parts keep enough sums in flight.
fn strip_rows(left: usize) -> usize {
    [1, 1, 2, 2, 4, 5, 6, 5, 4, 5, 5, 6, 6, 5, 5, 5, 6][left]
}

simd_fn!(
    /// One column of `b` stays in the host's first cache while the rows of `a` stream past it.
    fn multiply_in_strips(dst: &mut [Row], product: Product) {
        macro_rules! strip {
            ($rows:literal, $sums:expr, $strip:expr) => {{
                let sums = $sums.first_chunk_mut().expect("a strip lies within its fractal");
                match product.dtype {
                    DType::F32 => simd::multiply::<$rows, 8, false>(sums, $strip),
                    DType::I8 => simd::multiply::<$rows, 16, true>(sums, $strip),
                    _ => simd::multiply::<$rows, 16, false>(sums, $strip),
                }
            }};
        }
        let Product { rows, depth_tiles, column_tiles, accumulate, .. } = product;
        for (column_tile, sums) in
            dst.chunks_exact_mut(rows.next_multiple_of(ROWS)).take(column_tiles).enumerate()
        {
            let mut row = 0;
            while row < rows {
                let a = &product.a[row / ROWS * depth_tiles..][..depth_tiles];
                let b = &product.b[column_tile..];
                let strip = Strip { a, first_row: row % ROWS, b, b_step: column_tiles, accumulate };
                let count = strip_rows((rows - row).min(ROWS - row % ROWS));
                match count {
                    6 => strip!(6, sums[row..], strip),
                    5 => strip!(5, sums[row..], strip),
                    4 => strip!(4, sums[row..], strip),
                    2 => strip!(2, sums[row..], strip),
                    _ => strip!(1, sums[row..], strip),
                }
                row += count;
            }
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
                    multiply(host, &mut sums, product);
                    sums
                });
            assert!(widest == portable && narrower == portable, "{dtype}, {rows} by {column_tiles} tiles");
        }
    }
}
