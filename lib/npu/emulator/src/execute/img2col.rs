//! Unfolds a patch of a feature map into L0A.

use std::ops::Range;

use ge_isa::{BLOCK_BYTES, FRACTAL_ROWS as ROWS, Instr};
use ge_tensor::DType;

use super::fractals::with_widening;
use super::{Block, Parts, Units, fractals_at};
use crate::host::{Fractal, Lanes, simd_fn};

/// The operands of `img2col` along one axis.
#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    pad: usize,
    kernel: usize,
    stride: usize,
    dilation: usize,
}

#[derive(Clone, Copy)]
struct Patch<'a> {
    blocks: &'a [Block],
    plane_stride: usize,
    y: Axis,
    x: Axis,
    out_width: usize,
    rows: usize,
    k_start: usize,
    k_blocks: usize,
    padding: Block,
}

impl Units<'_> {
    pub(super) fn img2col(&mut self, instr: &Instr) {
        let Instr::Img2Col {
            dtype,
            dst,
            src,
            height,
            width,
            plane_stride,
            pad_top,
            pad_left,
            out_width,
            kernel_h,
            kernel_w,
            stride_h,
            stride_w,
            dilation_h,
            dilation_w,
            rows,
            k_start,
            k_blocks,
            pad_value,
        } = *instr
        else {
            unreachable!("{} unfolds nothing", instr.mnemonic())
        };
        let axis = |operands: [u64; 5]| {
            let [size, pad, kernel, stride, dilation] = operands.map(|operand| operand as usize);
            Axis { size, pad, kernel, stride, dilation }
        };
        let Parts { l1, l0a, .. } = self.buffers.parts();
        let patch = Patch {
            blocks: l1.get(src as usize..).unwrap_or_default().as_chunks().0,
            plane_stride: plane_stride as usize / BLOCK_BYTES,
            y: axis([height, pad_top, kernel_h, stride_h, dilation_h]),
            x: axis([width, pad_left, kernel_w, stride_w, dilation_w]),
            out_width: out_width as usize,
            rows: rows as usize,
            k_start: k_start as usize,
            k_blocks: k_blocks as usize,
            padding: super::shuffle::filled_block(pad_value as u32, dtype),
        };
        unfold(self.host, fractals_at(l0a, dst), dtype, &patch);
    }
}

impl Axis {
    /// Where an output's tap lies in the patch, if it is [`Self::inside`].
    #[inline(always)]
    fn place(&self, output: usize, tap: usize) -> usize {
        output * self.stride + tap * self.dilation - self.pad
    }

    /// Those of so many `outputs` for which a tap lies in the patch, and not in its padding.
    #[inline(always)]
    fn inside(&self, tap: usize, outputs: usize) -> Range<usize> {
        let first_at = |place: usize| match (place.saturating_sub(tap * self.dilation), self.stride) {
            (distance @ 0, _) | (distance, 1) => distance,
            (_, 0) => usize::MAX,
            (distance, stride) => distance.div_ceil(stride),
        };
        first_at(self.pad).min(outputs)..first_at(self.pad + self.size).min(outputs)
    }
}

/// One column of fractals, which lie `step` apart.
struct Column<'a> {
    fractals: &'a mut [Fractal],
    step: usize,
}

impl Column<'_> {
    #[inline(always)]
    fn fill<const WIDTH: usize>(&mut self, rows: Range<usize>, line: [Lanes; WIDTH]) {
        for row in rows {
            self.fractals[row / ROWS * self.step].as_chunks_mut().0[row % ROWS] = line;
        }
    }

    /// Gives `rows` every `stride`th of `pixels`.
    #[inline(always)]
    fn copy<const WIDTH: usize>(
        &mut self,
        rows: Range<usize>,
        (pixels, stride): (&[Block], usize),
        widen: impl Fn(&Block) -> [Lanes; WIDTH],
    ) {
        let mut row = rows.start;
        while row < rows.end {
            let count = (ROWS - row % ROWS).min(rows.end - row);
            let lines = &mut self.fractals[row / ROWS * self.step].as_chunks_mut().0[row % ROWS..][..count];
            let pixels = &pixels[(row - rows.start) * stride..];
            if stride == 1 && count == ROWS {
                // A constant count needs no loop.
                lines.iter_mut().zip(&pixels[..ROWS]).for_each(|(line, pixel)| *line = widen(pixel));
            } else {
                lines.iter_mut().enumerate().for_each(|(index, line)| *line = widen(&pixels[index * stride]));
            }
            row += count;
        }
    }
}

impl Patch<'_> {
    #[inline(always)]
    fn unfold<const WIDTH: usize>(&self, dst: &mut [Fractal], widen: impl Fn(&Block) -> [Lanes; WIDTH]) {
        let (taps, padding) = (self.y.kernel * self.x.kernel, widen(&self.padding));
        // Where a line of outputs reads on from the last one's end, all are copied as one, and padded afterwards.
        let lines_join = self.y.stride * self.x.size == self.x.stride * self.out_width;
        for block in 0..self.k_blocks {
            let (plane, tap) = ((self.k_start + block) / taps, (self.k_start + block) % taps);
            let (ky, kx) = (tap / self.x.kernel, tap % self.x.kernel);
            let xs = self.x.inside(kx, self.out_width);
            let ys = self.y.inside(ky, if xs.is_empty() { 0 } else { self.rows.div_ceil(self.out_width) });
            let row = |oy: usize, ox: usize| self.rows.min(oy * self.out_width + ox);
            let mut column = Column { fractals: &mut dst[block..], step: self.k_blocks };

            let at_once = if lines_join { ys.len().max(1) } else { 1 };
            for oy in ys.clone().step_by(at_once) {
                let (y, x) = (self.y.place(oy, ky), self.x.place(xs.start, kx));
                let first = plane * self.plane_stride + y * self.x.size + x;
                let pixels = (self.blocks.get(first..).unwrap_or_default(), self.x.stride);
                column.copy(row(oy, xs.start)..row(oy + at_once - 1, xs.end), pixels, &widen);
            }
            let mut end = 0;
            for oy in ys {
                column.fill(end..row(oy, xs.start), padding);
                end = row(oy, xs.end);
            }
            column.fill(end..self.rows, padding);
            column.fill(self.rows..self.rows.next_multiple_of(ROWS), [[0; 8]; WIDTH]);
        }
    }
}

simd_fn!(
    fn unfold(dst: &mut [Fractal], dtype: DType, patch: &Patch) {
        with_widening!(dtype, |widen| patch.unfold(dst, widen));
    }
);

#[cfg(test)]
mod tests {
    use bytemuck::cast;

    use super::*;
    use crate::host::Host;

    #[test]
    fn each_row_holds_its_tap_or_the_padding() {
        let blocks: Vec<Block> = (1..=200).map(|number| cast([number; 8])).collect();
        let (random, padding) = (&mut fastrand::Rng::with_seed(1), [0xff; BLOCK_BYTES]);
        for case in 0..5000 {
            let [y, x] = [(); 2].map(|()| {
                let [size, pad, kernel, stride, dilation] =
                    [0..8, 0..4, 1..4, 0..3, 0..3].map(|range| random.usize(range));
                Axis { size, pad, kernel, stride, dilation }
            });
            let [out_width, rows, k_start, k_blocks] =
                [1..8, 1..50, 0..2, 1..4].map(|range| random.usize(range));
            let patch = Patch {
                blocks: &blocks,
                plane_stride: 50,
                y,
                x,
                out_width,
                rows,
                k_start,
                k_blocks,
                padding,
            };
            let mut fractals: [Fractal; 12] = [[[7; 8]; 34]; 12];
            unfold(Host::detect(), &mut fractals, DType::F32, &patch);

            for (row, block) in itertools::iproduct!(0..rows.next_multiple_of(ROWS), 0..k_blocks) {
                let (line, kx) = ((k_start + block) / x.kernel, (k_start + block) % x.kernel);
                let (plane, ky) = (line / y.kernel, line % y.kernel);
                let place = |axis: Axis, output: usize, tap: usize| {
                    (output * axis.stride + tap * axis.dilation)
                        .checked_sub(axis.pad)
                        .filter(|&at| at < axis.size)
                };
                let expected = match (place(y, row / out_width, ky), place(x, row % out_width, kx)) {
                    _ if row >= rows => [0; BLOCK_BYTES],
                    (Some(down), Some(across)) => blocks[plane * 50 + down * x.size + across],
                    _ => padding,
                };
                let found: Block = cast(fractals[row / ROWS * k_blocks + block][row % ROWS]);
                assert_eq!(found, expected, "case {case}, row {row}, block {block}");
            }
        }
    }
}
