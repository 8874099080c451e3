//! A convolution's patch: `[images, planes, lines, pixels, C0]`, with no gaps between a plane's lines.

use ge_isa::{BLOCK_BYTES, FRACTAL_BYTES, FRACTAL_ROWS, Instr, MAX_BURSTS, Space, block_lanes};

use super::Lowering;
use super::sweeps::bits;
use crate::program::{Builder, Expr};
use crate::tile::{Op, Unfolding, View};

/// The greatest height or width of a patch.
const MOST_LINES: usize = u16::MAX as usize;

impl Lowering<'_> {
    fn byte_strides(&self, patch: &View) -> [i64; 3] {
        [0, 1, 2].map(|dim| patch.dims[dim].stride * self.storage.tile(patch).dtype.bytes() as i64)
    }

    pub(super) fn load_patch(&self, b: &mut Builder, op: &Op) {
        let (gm, l1) = (&op.inputs[0], &op.outputs[0]);
        let ([gm_image, gm_plane, gm_line], [image, plane, _]) =
            (self.byte_strides(gm), self.byte_strides(l1));
        let [images, planes, lines, pixels] = [0, 1, 2, 3].map(|dim| &gm.dims[dim].size);
        let [most_planes, most_lines] = [1, 2].map(|dim| l1.dims[dim].count());
        b.require_at_most(most_planes, MAX_BURSTS);
        let line = pixels * BLOCK_BYTES;
        let (by_plane, by_line) = ([plane.into(), gm_plane.into()], [line.clone(), gm_line.into()]);
        b.batch(|b| {
            b.repeat(images, |b, index| {
                let dst = self.storage.address(l1).plus(index * image);
                let src = self.storage.address(gm).plus(index * gm_image);
                let copy =
                    |index: &Expr, steps: &[Expr; 2], bursts: &Expr, bytes: &Expr, strides: &[Expr; 2]| {
                        Instr::CopyIn {
                            to: Space::L1,
                            dst: dst.plus(index * &steps[0]),
                            src: src.plus(index * &steps[1]),
                            bursts: bursts.clone(),
                            bytes: bytes.clone(),
                            dst_stride: strides[0].clone(),
                            src_stride: strides[1].clone(),
                        }
                    };
                if line.as_const() == Some(gm_line) {
                    b.issue(copy(&0.into(), &by_line, planes, &(&line * lines), &by_plane));
                } else if most_planes < most_lines && most_lines <= MAX_BURSTS {
                    b.repeat(planes, |b, index| b.issue(copy(index, &by_plane, lines, &line, &by_line)));
                } else {
                    b.repeat(lines, |b, index| b.issue(copy(index, &by_line, planes, &line, &by_plane)));
                }
            });
        });
    }

    pub(super) fn img2col(&self, b: &mut Builder, op: &Op, unfolding: &Unfolding) {
        let (l1, dtype) = (&op.inputs[0], self.storage.tile(&op.inputs[0]).dtype);
        b.require_at_most(l1.dims[2].count().max(l1.dims[3].count()), MOST_LINES);
        let ([image_bytes, plane, _], c0) = (self.byte_strides(l1), block_lanes(dtype));
        let [height, width, pad_top, pad_left, first] =
            [0, 1, 2, 3, 4].map(|index| op.indices[index].clone());
        let (rows, k_blocks) = (&op.extents[1] * &op.extents[2], &op.extents[3] / c0);
        let fractals_bytes = rows.clone().div_ceil(FRACTAL_ROWS) * FRACTAL_BYTES;
        let Unfolding { window, strides, dilations, pad_value } = unfolding;
        b.batch(|b| {
            b.repeat(&op.extents[0], |b, image| {
                b.issue(Instr::Img2Col {
                    dtype,
                    dst: self.storage.address(&op.outputs[0]).plus(image * &k_blocks * fractals_bytes),
                    src: self.storage.address(l1).plus(image * image_bytes),
                    height,
                    width,
                    plane_stride: plane.into(),
                    pad_top,
                    pad_left,
                    out_width: op.extents[2].clone(),
                    kernel_h: window[0].into(),
                    kernel_w: window[1].into(),
                    stride_h: strides[0].into(),
                    stride_w: strides[1].into(),
                    dilation_h: dilations[0].into(),
                    dilation_w: dilations[1].into(),
                    rows,
                    k_start: first / c0,
                    k_blocks,
                    pad_value: bits(*pad_value, dtype),
                });
            });
        });
    }
}
