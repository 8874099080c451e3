//! The exact bytes that an instruction reads and writes.

use ge_tensor::DType;

use crate::operand::Access::{Read, Write};
use crate::operand::Space::{Bias, Gm, L0a, L0b, L0c, L1, Ub};
use crate::operand::{Access, Space, Strided, VBinaryOp};
use crate::table::Instr;

const BLOCK: u64 = crate::BLOCK_BYTES as u64;
const FRACTAL: u64 = crate::FRACTAL_BYTES as u64;
const REPEAT: u64 = crate::REPEAT_BYTES as u64;
const PAIR: u64 = crate::PAIR_BYTES as u64;

/// `count` places, `stride` bytes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Steps {
    pub count: u64,
    pub stride: u64,
}

/// Runs of `bytes`, at `offset + i * inner.stride + o * outer.stride` from an address operand.
/// On chip they are whole blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Footprint {
    pub space: Space,
    pub access: Access,
    pub offset: u64,
    pub bytes: u64,
    pub inner: Steps,
    pub outer: Steps,
}

impl Footprint {
    const ONCE: Steps = Steps { count: 1, stride: 0 };

    #[inline]
    fn new(space: Space, access: Access, bytes: u64) -> Self {
        let bytes = if space == Gm { bytes } else { bytes.next_multiple_of(BLOCK) };
        Self { space, access, offset: 0, bytes, inner: Self::ONCE, outer: Self::ONCE }
    }

    #[inline]
    fn at(self, offset: u64) -> Self {
        Self { offset, ..self }
    }

    /// Repeats the footprint. Runs that touch or coincide become one.
    #[inline]
    fn times(self, count: u64, stride: u64) -> Self {
        if count == 0 {
            Self { bytes: 0, ..self }
        } else if count == 1 || stride == 0 {
            self
        } else if self.inner.count > 1 {
            Self { outer: Steps { count, stride }, ..self }
        } else if stride == self.bytes {
            Self { bytes: self.bytes * count, ..self }
        } else {
            Self { inner: Steps { count, stride }, ..self }
        }
    }

    /// How far past the address operand the last run ends.
    #[inline]
    pub fn extent(&self) -> u64 {
        let span = |steps: Steps| (steps.count - 1) * steps.stride;
        self.offset + span(self.outer) + span(self.inner) + self.bytes
    }

    /// The bytes of all its runs.
    #[inline]
    pub fn total_bytes(&self) -> u64 {
        self.bytes * self.inner.count * self.outer.count
    }

    /// Where each run starts, from the address operand.
    #[inline]
    pub fn for_each_run(&self, mut visit: impl FnMut(u64)) {
        for outer in 0..self.outer.count {
            for inner in 0..self.inner.count {
                visit(self.offset + outer * self.outer.stride + inner * self.inner.stride);
            }
        }
    }
}

/// Hands the footprints that are not empty to a visitor.
struct Collector<F>(F);

impl<F> Collector<F> {
    #[inline]
    fn add<'a, A: 'a>(&mut self, address: &'a A, footprint: Footprint)
    where
        F: FnMut(&'a A, Footprint),
    {
        if footprint.bytes > 0 {
            (self.0)(address, footprint);
        }
    }

    #[inline]
    fn bursts<'a, A>(&mut self, at: &'a A, space: Space, access: Access, bytes: u64, count: u64, stride: u64)
    where
        F: FnMut(&'a A, Footprint),
    {
        self.add(at, Footprint::new(space, access, bytes).times(count, stride));
    }

    /// An `mmad` of so many fractals along `m`, `k` and `n`.
    #[inline]
    fn product<'a, A>(&mut self, [dst, a, b]: [&'a A; 3], [m1, k1, n1]: [u64; 3], accumulate: u64)
    where
        F: FnMut(&'a A, Footprint),
    {
        self.bursts(a, L0a, Read, m1 * k1 * FRACTAL, 1, 0);
        self.bursts(b, L0b, Read, k1 * n1 * FRACTAL, 1, 0);
        self.bursts(dst, L0c, Read, n1 * m1 * 2 * FRACTAL, accumulate, 0);
        self.bursts(dst, L0c, Write, n1 * m1 * 2 * FRACTAL, 1, 0);
    }

    /// A strided operand: one footprint for each run of blocks that have an enabled lane.
    #[inline]
    fn vector<'a, A>(&mut self, operand: &'a Strided<A>, access: Access, dtype: DType, lanes: Lanes)
    where
        F: FnMut(&'a A, Footprint),
    {
        let block_stride = u64::from(operand.block_stride) * BLOCK;
        let mut blocks = lanes.blocks(dtype);
        while blocks != 0 {
            let first = blocks.trailing_zeros();
            let count = (blocks >> first).trailing_ones();
            blocks &= !0 << (first + count);
            let footprint = Footprint::new(Ub, access, BLOCK)
                .at(u64::from(first) * block_stride)
                .times(count.into(), block_stride)
                .times(lanes.repeats, u64::from(operand.repeat_stride) * BLOCK);
            self.add(&operand.address, footprint);
        }
    }
}

/// The lanes of a vector instruction.
#[derive(Clone, Copy)]
struct Lanes {
    count: u64,
    mask: u128,
    repeats: u64,
}

impl Lanes {
    #[inline]
    fn new(widest: DType, mask: u128, repeats: u64) -> Self {
        Self { count: (crate::REPEAT_BYTES / widest.bytes().max(2)) as u64, mask, repeats }
    }

    /// A bit for each block of an operand that has an enabled lane.
    #[inline]
    fn blocks(self, dtype: DType) -> u32 {
        let blocks = self.count * size(dtype) / BLOCK;
        if self.mask == crate::FULL_MASK {
            return (1 << blocks) - 1;
        }
        let per_block = c0(dtype);
        let enabled = |block: u64| (self.mask >> (block * per_block)) as u64 & ((1 << per_block) - 1) != 0;
        (0..blocks).map(|block| u32::from(enabled(block)) << block).sum()
    }

    fn bits(self, access: Access) -> Footprint {
        Footprint::new(Ub, access, self.repeats * self.count / 8)
    }
}

#[inline]
fn size(dtype: DType) -> u64 {
    dtype.bytes() as u64
}

#[inline]
fn c0(dtype: DType) -> u64 {
    crate::block_lanes(dtype) as u64
}

impl<A> Instr<A, u64> {
    /// Calls `visit` with each address operand and what it touches, reads before writes. An operand
    /// may come several times or, if it touches nothing, not at all. `vgather`'s table and
    /// `load_image`'s sources are left out, since they depend on data, and
    /// `img2col` counts whole rows of its patch.
    #[inline]
    pub fn footprints<'s>(&'s self, visit: impl FnMut(&'s A, Footprint)) {
        let mut all = Collector(visit);
        match *self {
            Self::Fail { .. }
            | Self::SyncAll {}
            | Self::Mark { .. }
            | Self::Barrier { .. }
            | Self::CrossSet { .. }
            | Self::CrossWait { .. }
            | Self::SetFlag { .. }
            | Self::WaitFlag { .. } => {}
            Self::CopyIn { to, ref dst, ref src, bursts: count, bytes, dst_stride, src_stride } => {
                all.bursts(src, Gm, Read, bytes, count, src_stride);
                all.bursts(dst, to, Write, bytes, count, dst_stride);
            }
            Self::LoadNz { ref dst, ref src, rows, bytes, dst_stride, src_stride } => {
                all.bursts(src, Gm, Read, bytes, rows, src_stride);
                all.bursts(dst, L1, Write, rows * BLOCK, bytes.div_ceil(BLOCK), dst_stride);
            }
            Self::LoadImage { ref dst, bursts: count, bytes, dst_stride, .. } => {
                all.bursts(dst, L1, Write, bytes, count, dst_stride);
            }
            Self::FillL1 { ref dst, bytes, .. } => all.bursts(dst, L1, Write, bytes, 1, 0),
            Self::CopyOut { ref dst, ref src, bursts: count, bytes, dst_stride, src_stride, .. } => {
                all.bursts(src, Ub, Read, bytes, count, src_stride);
                all.bursts(dst, Gm, Write, bytes, count, dst_stride);
            }
            Self::CopyToL1 { ref dst, ref src, bursts: count, bytes, dst_stride, src_stride } => {
                all.bursts(src, Ub, Read, bytes, count, src_stride);
                all.bursts(dst, L1, Write, bytes, count, dst_stride);
            }
            Self::CopyToUb { ref dst, ref src, bursts: count, bytes, dst_stride, src_stride } => {
                all.bursts(src, L1, Read, bytes, count, src_stride);
                all.bursts(dst, Ub, Write, bytes, count, dst_stride);
            }
            Self::LoadA { dtype, transposed, ref dst, ref src, rows, depth, src_stride }
            | Self::LoadB { dtype, transposed, ref dst, ref src, rows, depth, src_stride } => {
                let (lines, across) = if transposed { (depth, rows) } else { (rows, depth) };
                all.bursts(src, L1, Read, lines * BLOCK, across.div_ceil(c0(dtype)), src_stride);
                let space = if matches!(self, Self::LoadA { .. }) { L0a } else { L0b };
                all.bursts(dst, space, Write, rows.div_ceil(16) * depth.div_ceil(c0(dtype)) * FRACTAL, 1, 0);
            }
            Self::Mmad { dtype, ref dst, ref a, ref b, m, k, n, accumulate } if m * k * n > 0 => {
                all.product([dst, a, b], [m.div_ceil(16), k.div_ceil(c0(dtype)), n.div_ceil(16)], accumulate);
            }
            Self::MmadBias { dtype, ref dst, ref a, ref b, ref bias, m, k, n } if m * k * n > 0 => {
                all.bursts(bias, Bias, Read, n.next_multiple_of(16) * 4, 1, 0);
                all.product([dst, a, b], [m.div_ceil(16), k.div_ceil(c0(dtype)), n.div_ceil(16)], 0);
            }
            Self::MmadI4 { ref dst, ref a, ref b, m, k, n, accumulate } if m * k * n > 0 => {
                all.product([dst, a, b], [m.div_ceil(16), k.div_ceil(2 * BLOCK), n.div_ceil(16)], accumulate);
            }
            Self::Img2Col { .. } => self.img2col_footprints(&mut all),
            Self::Drain {
                to,
                ref dst,
                ref src,
                rows,
                columns,
                src_stride,
                row_stride,
                group,
                group_stride,
                ..
            } if group > 0 => {
                all.add(src, Footprint::new(L0c, Read, rows * 64).times(columns.div_ceil(16), src_stride));
                let part = |columns| Footprint::new(Ub, Write, columns * size(to)).times(rows, row_stride);
                all.add(dst, part(group).times(columns / group, group_stride));
                all.add(dst, part(columns % group).at(columns / group * group_stride));
            }
            // These have no elements.
            Self::Mmad { .. } | Self::MmadBias { .. } | Self::MmadI4 { .. } | Self::Drain { .. } => {}
            Self::FixPipe { .. } | Self::FixPipeScaled { .. } => self.fixpipe_footprints(&mut all),
            Self::LoadBias { dtype, ref dst, ref src, count } => {
                all.bursts(src, L1, Read, count * size(dtype), 1, 0);
                all.bursts(dst, Bias, Write, count.next_multiple_of(16) * 4, 1, 0);
            }
            Self::VConvertI4 { ref dst, ref src, repeats, mask } => {
                let lanes = Lanes::new(DType::F16, mask, repeats);
                all.add(src, Footprint::new(Ub, Read, repeats * lanes.count / 2));
                all.vector(dst, Write, DType::F16, lanes);
            }
            Self::VFill { dtype, ref dst, repeats, mask, .. } => {
                all.vector(dst, Write, dtype, Lanes::new(dtype, mask, repeats));
            }
            Self::VUnary { dtype, ref dst, ref src, repeats, mask, .. }
            | Self::VScalar { dtype, ref dst, ref src, repeats, mask, .. } => {
                let lanes = Lanes::new(dtype, mask, repeats);
                all.vector(src, Read, dtype, lanes);
                all.vector(dst, Write, dtype, lanes);
            }
            Self::VBinary { op, dtype, ref dst, ref a, ref b, repeats, mask } => {
                let lanes = Lanes::new(dtype, mask, repeats);
                all.vector(a, Read, dtype, lanes);
                all.vector(b, Read, dtype, lanes);
                if op == VBinaryOp::MulAdd {
                    all.vector(dst, Read, dtype, lanes);
                }
                all.vector(dst, Write, dtype, lanes);
            }
            Self::VCompare { dtype, ref bits, ref a, ref b, repeats, mask, .. } => {
                let lanes = Lanes::new(dtype, mask, repeats);
                all.vector(a, Read, dtype, lanes);
                all.vector(b, Read, dtype, lanes);
                all.add(bits, lanes.bits(Write));
            }
            Self::VCompareScalar { dtype, ref bits, ref src, repeats, mask, .. } => {
                let lanes = Lanes::new(dtype, mask, repeats);
                all.vector(src, Read, dtype, lanes);
                all.add(bits, lanes.bits(Write));
            }
            Self::VSelect { dtype, ref dst, ref bits, ref a, ref b, repeats, mask } => {
                let lanes = Lanes::new(dtype, mask, repeats);
                all.add(bits, lanes.bits(Read));
                all.vector(a, Read, dtype, lanes);
                all.vector(b, Read, dtype, lanes);
                all.vector(dst, Write, dtype, lanes);
            }
            Self::VSelectScalar { dtype, ref dst, ref bits, ref src, repeats, mask, .. } => {
                let lanes = Lanes::new(dtype, mask, repeats);
                all.add(bits, lanes.bits(Read));
                all.vector(src, Read, dtype, lanes);
                all.vector(dst, Write, dtype, lanes);
            }
            Self::VConvert { from, to, ref dst, ref src, repeats, mask, .. } => {
                let lanes = Lanes::new(if from.bytes() > to.bytes() { from } else { to }, mask, repeats);
                all.vector(src, Read, from, lanes);
                all.vector(dst, Write, to, lanes);
            }
            Self::VReduce { dtype, ref dst, ref src, repeats, mask, .. } => {
                all.vector(src, Read, dtype, Lanes::new(dtype, mask, repeats));
                all.add(dst, Footprint::new(Ub, Write, repeats * size(dtype)));
            }
            Self::VBlockReduce { dtype, ref dst, ref src, repeats, mask, .. } => {
                all.vector(src, Read, dtype, Lanes::new(dtype, mask, repeats));
                all.add(dst, Footprint::new(Ub, Write, repeats * 8 * size(dtype)));
            }
            Self::VCompress { dtype, ref dst, ref src, ref bits, ref count, repeats } => {
                let lanes = Lanes::new(dtype, crate::FULL_MASK, repeats);
                all.add(bits, lanes.bits(Read));
                all.vector(src, Read, dtype, lanes);
                all.add(dst, Footprint::new(Ub, Write, repeats * REPEAT));
                all.add(count, Footprint::new(Ub, Write, BLOCK));
            }
            Self::VCompressStride { dtype, ref dst, ref src, repeats, step, .. } => {
                all.vector(src, Read, dtype, Lanes::new(dtype, crate::FULL_MASK, repeats));
                all.add(dst, Footprint::new(Ub, Write, repeats * REPEAT / step.max(1)));
            }
            Self::VSort { ref dst, ref scores, ref indices, repeats } => {
                all.add(scores, Footprint::new(Ub, Read, repeats * REPEAT / 2));
                all.add(indices, Footprint::new(Ub, Read, repeats * REPEAT / 2));
                all.add(dst, Footprint::new(Ub, Write, repeats * REPEAT));
            }
            Self::VMerge {
                ref dst,
                ref src,
                repeats,
                lists,
                length,
                last_length,
                list_stride,
                dst_stride,
                src_stride,
            } => {
                let (others, read) =
                    (lists.saturating_sub(1), |pairs| Footprint::new(Ub, Read, pairs * PAIR));
                all.add(src, read(length).times(others, list_stride).times(repeats, src_stride));
                all.add(src, read(last_length).at(others * list_stride).times(repeats, src_stride));
                all.bursts(dst, Ub, Write, (others * length + last_length) * PAIR, repeats, dst_stride);
            }
            Self::VGather { dtype, ref dst, ref offsets, repeats, mask, .. } => {
                let lanes = Lanes::new(dtype, mask, repeats);
                let used = u64::from(128 - (mask & crate::first_lanes(lanes.count as usize)).leading_zeros());
                all.add(offsets, Footprint::new(Ub, Read, used * 4).times(repeats, lanes.count * 4));
                all.vector(dst, Write, dtype, lanes);
            }
            Self::VBroadcast { dtype, ref dst, ref src, repeats } => {
                all.add(src, Footprint::new(Ub, Read, repeats * 8 * size(dtype)));
                all.vector(dst, Write, dtype, Lanes::new(dtype, crate::FULL_MASK, repeats));
            }
            Self::VTranspose {
                dtype,
                ref dst,
                ref src,
                dst_row_stride,
                src_row_stride,
                dst_tile_stride,
                src_tile_stride,
                tiles,
            } => {
                let row = |access| Footprint::new(Ub, access, 16 * size(dtype));
                all.add(src, row(Read).times(16, src_row_stride).times(tiles, src_tile_stride));
                all.add(dst, row(Write).times(16, dst_row_stride).times(tiles, dst_tile_stride));
            }
        }
    }

    fn fixpipe_footprints<'s>(&'s self, all: &mut Collector<impl FnMut(&'s A, Footprint)>) {
        let (Self::FixPipe {
            space,
            to,
            ref dst,
            ref src,
            rows,
            columns,
            src_stride,
            row_stride,
            group,
            group_stride,
            ..
        }
        | Self::FixPipeScaled {
            space,
            to,
            ref dst,
            ref src,
            rows,
            columns,
            src_stride,
            row_stride,
            group,
            group_stride,
            ..
        }) = *self
        else {
            return;
        };
        if rows * columns * group == 0 {
            return;
        }
        all.add(src, Footprint::new(L0c, Read, rows * 64).times(columns.div_ceil(16), src_stride));
        if let Self::FixPipeScaled { scales, .. } = self {
            all.bursts(scales, L1, Read, columns * 4, 1, 0);
        }
        // Groups that follow each other in a row are one.
        let group = if group_stride == group * size(to) { columns } else { group };
        let part = |columns| Footprint::new(space, Write, columns * size(to)).times(rows, row_stride);
        all.add(dst, part(group).times(columns / group, group_stride));
        all.add(dst, part(columns % group).at(columns / group * group_stride));
    }

    fn img2col_footprints<'s>(&'s self, all: &mut Collector<impl FnMut(&'s A, Footprint)>) {
        let Self::Img2Col {
            ref dst,
            ref src,
            height,
            width,
            plane_stride,
            pad_top,
            out_width,
            kernel_h,
            kernel_w,
            stride_h,
            dilation_h,
            rows,
            k_start,
            k_blocks,
            ..
        } = *self
        else {
            return;
        };
        let taps = kernel_h * kernel_w;
        if rows == 0 || k_blocks == 0 || taps == 0 || out_width == 0 {
            return;
        }
        let (first_plane, last_plane) = (k_start / taps, (k_start + k_blocks - 1) / taps);
        let last_line = (rows - 1) / out_width * stride_h + (kernel_h - 1) * dilation_h;
        let lines = (last_line + 1).saturating_sub(pad_top).min(height);
        let plane = Footprint::new(L1, Read, lines * width * BLOCK).at(first_plane * plane_stride);
        all.add(src, plane.times(last_plane - first_plane + 1, plane_stride));
        all.add(dst, Footprint::new(L0a, Write, rows.div_ceil(16) * k_blocks * FRACTAL));
    }
}
