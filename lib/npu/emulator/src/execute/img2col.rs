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
    /// Where an output's tap lies in the padded patch.
    #[inline(always)]
    fn padded(&self, output: usize, tap: usize) -> usize {
        output * self.stride + tap * self.dilation
    }

    /// The outputs for which a tap lies in the patch itself.
    #[inline(always)]
    fn inside(&self, tap: usize) -> Range<usize> {
        let first_at = |place: usize| match (place.saturating_sub(tap * self.dilation), self.stride) {
            (distance @ 0, _) | (distance, 1) => distance,
            (_, 0) => usize::MAX,
            (distance, stride) => distance.div_ceil(stride),
        };
        first_at(self.pad)..first_at(self.pad + self.size)
    }
}

/// Writes the rows of one column of fractals in order.
struct Column<'a> {
    fractals: &'a mut [Fractal],
    step: usize,
    row: usize,
}

impl Column<'_> {
    /// Adds `count` rows, each of which `line` gives from its number among them.
    #[inline(always)]
    fn extend<const WIDTH: usize>(&mut self, count: usize, line: impl Fn(usize) -> [Lanes; WIDTH]) {
        let mut done = 0;
        while done < count {
            let lines =
                &mut self.fractals[self.row / ROWS * self.step].as_chunks_mut().0[self.row % ROWS..ROWS];
            let taken = lines.len().min(count - done);
            for (index, target) in lines[..taken].iter_mut().enumerate() {
                *target = line(done + index);
            }
            (done, self.row) = (done + taken, self.row + taken);
        }
    }
}

impl Patch<'_> {
    /// Each row of outputs is some padding, a run of pixels and more padding.
    #[inline(always)]
    fn unfold<const WIDTH: usize>(&self, dst: &mut [Fractal], widen: impl Fn(&Block) -> [Lanes; WIDTH]) {
        let (taps, padding) = (self.y.kernel * self.x.kernel, widen(&self.padding));
        for block in 0..self.k_blocks {
            let (plane, tap) = ((self.k_start + block) / taps, (self.k_start + block) % taps);
            let (ky, kx) = (tap / self.x.kernel, tap % self.x.kernel);
            let (inside_y, inside_x) = (self.y.inside(ky), self.x.inside(kx));
            let mut column = Column { fractals: &mut dst[block..], step: self.k_blocks, row: 0 };
            for oy in 0..self.rows.div_ceil(self.out_width) {
                let outputs = self.out_width.min(self.rows - column.row);
                let end = if inside_y.contains(&oy) { inside_x.end.min(outputs) } else { 0 };
                let start = inside_x.start.min(end);
                column.extend(start, |_| padding);
                if start < end {
                    let (y, x) = (self.y.padded(oy, ky) - self.y.pad, self.x.padded(start, kx) - self.x.pad);
                    let pixels = &self.blocks[plane * self.plane_stride + y * self.x.size + x..];
                    column.extend(end - start, |index| widen(&pixels[index * self.x.stride]));
                }
                column.extend(outputs - end, |_| padding);
            }
            column.extend(self.rows.next_multiple_of(ROWS) - self.rows, |_| [[0; 8]; WIDTH]);
        }
    }
}

simd_fn!(
    fn unfold(dst: &mut [Fractal], dtype: DType, patch: &Patch) {
        with_widening!(dtype, |widen| patch.unfold(dst, widen));
    }
);
