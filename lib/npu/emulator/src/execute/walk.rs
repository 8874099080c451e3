//! Carries a vector operand between UB and the host's vectors.
//!
//! Whatever its type, an operand is handled in groups of 8 lanes, widened to 32 bits each. Groups
//! with no enabled lane are skipped, so arithmetic sees only a dense slice.

use std::array::from_fn;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use ge_isa::{BLOCK_BYTES, REPEAT_BYTES, Strided};
use ge_tensor::DType;

use crate::host::{Lanes, simd_fn};

const MOST_GROUPS: usize = 16;

/// The groups of a repeat that have an enabled lane.
#[derive(Clone, Copy)]
pub(super) struct Groups {
    /// The groups in a repeat, enabled or not.
    pub per_repeat: usize,
    pub count: usize,
    /// The place of each in its repeat.
    pub indices: [u8; MOST_GROUPS],
    /// A bit for each of its lanes.
    pub masks: [u8; MOST_GROUPS],
    /// Whether every lane of those groups is enabled.
    pub whole: bool,
}

impl Groups {
    #[inline]
    pub fn new(widest: DType, mask: u128) -> Self {
        let per_repeat = if widest.bytes() == 4 { REPEAT_BYTES / 32 } else { REPEAT_BYTES / 16 };
        let indices = from_fn(|index| index as u8);
        let mut groups =
            Self { per_repeat, count: per_repeat, indices, masks: mask.to_le_bytes(), whole: true };
        if mask != ge_isa::FULL_MASK {
            groups.count = 0;
            for (index, lanes) in mask.to_le_bytes().into_iter().take(per_repeat).enumerate() {
                (groups.indices[groups.count], groups.masks[groups.count]) = (index as u8, lanes);
                groups.count += usize::from(lanes != 0);
                groups.whole &= lanes == 0 || lanes == u8::MAX;
            }
        }
        groups
    }
}

/// Where the groups of an operand lie in UB.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Walk {
    count: usize,
    /// The address of each group in the first repeat.
    starts: [u32; MOST_GROUPS],
    masks: [u8; MOST_GROUPS],
    whole: bool,
    /// The bytes from one repeat to the next.
    step: usize,
    /// Whether all groups of all repeats follow each other without gaps.
    dense: bool,
}

impl Walk {
    #[inline]
    pub fn new(operand: Strided, dtype: DType, groups: &Groups) -> Self {
        let (size, block) = (8 * dtype.bytes() as u32, BLOCK_BYTES as u32);
        let mut starts = [0; MOST_GROUPS];
        for (start, &index) in starts.iter_mut().zip(&groups.indices) {
            let offset = u32::from(index) * size;
            *start = operand.address as u32
                + offset / block * u32::from(operand.block_stride) * block
                + offset % block;
        }
        let step = usize::from(operand.repeat_stride) * BLOCK_BYTES;
        let packed =
            operand.block_stride == 1 && usize::from(groups.indices[groups.count - 1]) == groups.count - 1;
        let dense = packed && step == groups.count * size as usize;
        Self { count: groups.count, starts, masks: groups.masks, whole: groups.whole, step, dense }
    }

    /// Rows of two groups, with a bit in `mask` for each of the 16 lanes.
    #[inline]
    pub fn of_pairs(pair: [usize; 2], step: usize, mask: u16) -> Self {
        let (mut starts, mut masks) = ([0; MOST_GROUPS], [0; MOST_GROUPS]);
        starts[..2].copy_from_slice(&pair.map(|start| start as u32));
        masks[..2].copy_from_slice(&mask.to_le_bytes());
        Self { count: 2, starts, masks, whole: mask == u16::MAX, step, dense: false }
    }

    /// Whether a later repeat may read through `source` what an earlier one wrote here.
    pub fn feeds(&self, source: &Self, repeats: usize) -> bool {
        let span = |walk: &Self, repeats: usize| {
            let last_block = walk.starts[walk.count - 1] as usize / BLOCK_BYTES * BLOCK_BYTES;
            walk.starts[0] as usize..last_block + (repeats - 1) * walk.step + BLOCK_BYTES
        };
        if self == source {
            return self.step < span(self, 1).len() && !self.interleaves(repeats);
        }
        let (written, read) = (span(self, repeats), span(source, repeats));
        written.start < read.end && read.start < written.end
    }

    /// Whether all repeats fit side by side between two blocks of the first.
    fn interleaves(&self, repeats: usize) -> bool {
        let gaps = self.starts[..self.count].windows(2).map(|pair| (pair[1] - pair[0]) as usize);
        self.step > 0
            && gaps.filter(|&gap| gap >= BLOCK_BYTES).all(|gap| gap > repeats * self.step - BLOCK_BYTES)
    }

    /// The operand's own bytes, if they already are the 32-bit lanes that [`load`] would give.
    #[inline]
    pub fn in_place<'a>(
        &self,
        ub: &'a [u8],
        first: usize,
        dtype: DType,
        groups: usize,
    ) -> Option<&'a [Lanes]> {
        let start = self.starts[0] as usize + first * self.step;
        (self.dense && dtype.bytes() == 4).then(|| cast_slice(&ub[start..][..groups * BLOCK_BYTES]))
    }

    #[inline(always)]
    fn read<T: Pod>(&self, ub: &[u8], first: usize, out: &mut [Lanes], widen: impl Fn([T; 8]) -> Lanes) {
        let (ub, size): (&[[T; 8]], _) = (cast_slice(ub), size_of::<[T; 8]>());
        if self.dense {
            let source = &ub[(self.starts[0] as usize + first * self.step) / size..][..out.len()];
            out.iter_mut().zip(source).for_each(|(out, &group)| *out = widen(group));
            return;
        }
        for (repeat, out) in (first..).zip(out.chunks_exact_mut(self.count)) {
            for (out, &start) in out.iter_mut().zip(&self.starts) {
                *out = widen(ub[(start as usize + repeat * self.step) / size]);
            }
        }
    }

    #[inline(always)]
    fn write<T: Pod>(&self, ub: &mut [u8], first: usize, values: &[Lanes], narrow: impl Fn(Lanes) -> [T; 8]) {
        let (ub, size): (&mut [[T; 8]], _) = (cast_slice_mut(ub), size_of::<[T; 8]>());
        if self.dense && self.whole {
            let target = &mut ub[(self.starts[0] as usize + first * self.step) / size..][..values.len()];
            target.iter_mut().zip(values).for_each(|(group, &lanes)| *group = narrow(lanes));
            return;
        }
        for (repeat, values) in (first..).zip(values.chunks_exact(self.count)) {
            for ((&lanes, &start), &mask) in values.iter().zip(&self.starts).zip(&self.masks) {
                let index = (start as usize + repeat * self.step) / size;
                if mask == u8::MAX {
                    ub[index] = narrow(lanes);
                } else if mask != 0 {
                    blend(&mut ub[index], &narrow(lanes), mask);
                }
            }
        }
    }
}

#[inline(never)]
fn blend<T: Copy>(group: &mut [T; 8], new: &[T; 8], mask: u8) {
    *group = from_fn(|lane| if mask >> lane & 1 == 1 { new[lane] } else { group[lane] });
}

simd_fn!(
    /// Fills `out` from repeat `first` on. Floats become f32, and integers i32.
    pub(super) fn load(ub: &[u8], walk: &Walk, first: usize, dtype: DType, out: &mut [Lanes]) {
        match dtype {
            DType::F16 => walk.read(ub, first, out, |group| simd::widen_f16(group)),
            DType::Bf16 => {
                walk.read(ub, first, out, |group: [u16; 8]| from_fn(|lane| u32::from(group[lane]) << 16))
            }
            DType::I16 => walk.read(ub, first, out, |group: [i16; 8]| from_fn(|lane| group[lane] as u32)),
            DType::U16 => walk.read(ub, first, out, |group: [u16; 8]| from_fn(|lane| group[lane].into())),
            DType::I8 => walk.read(ub, first, out, |group: [i8; 8]| from_fn(|lane| group[lane] as u32)),
            DType::U8 | DType::Bool => {
                walk.read(ub, first, out, |group: [u8; 8]| from_fn(|lane| group[lane].into()))
            }
            _ => walk.read(ub, first, out, |group: Lanes| group),
        }
    }
);

simd_fn!(
    /// The reverse of [`load`]. Floats round to the nearest, and integers keep their low bits.
    pub(super) fn store(ub: &mut [u8], walk: &Walk, first: usize, dtype: DType, values: &[Lanes]) {
        match (dtype, dtype.bytes()) {
            (DType::F16, _) => walk.write(ub, first, values, |lanes| simd::narrow_f16(lanes)),
            (DType::Bf16, _) => {
                walk.write(ub, first, values, |lanes| from_fn(|lane| narrow_bf16(lanes[lane])))
            }
            (_, 1) => walk.write(ub, first, values, |lanes| from_fn(|lane| lanes[lane] as u8)),
            (_, 2) => walk.write(ub, first, values, |lanes| from_fn(|lane| lanes[lane] as u16)),
            _ => walk.write(ub, first, values, |lanes| lanes),
        }
    }
);

/// Ties go to even. The only NaN that gets here is the canonical one, which this keeps.
#[inline(always)]
fn narrow_bf16(bits: u32) -> u16 {
    (bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16) as u16
}
