//! Transposing, slicing, joining and padding.

use anyhow::{Context, Result, anyhow, ensure};
use ge_ops::{Op, Predicate};
use ge_tensor::{DType, Dim, Scalar};
use itertools::Itertools;

use super::Expr;

/// What lies beyond the ends of a padded axis.
#[derive(Clone, Copy)]
pub enum Border<'d> {
    Constant(Expr<'d>),
    Edge,
    /// A mirror image that does not repeat the edge.
    Reflect,
    /// A mirror image that does.
    Symmetric,
    Wrap,
}

/// What a backward slice does if it starts before the first entry.
#[derive(Clone, Copy, PartialEq)]
pub enum EarlyStart {
    /// As in Python.
    TakesNothing,
    /// As in ONNX.
    TakesFirst,
}

/// How the pixels of a block and the channels share one axis.
#[derive(Clone, Copy)]
pub enum BlockOrder {
    BlockFirst,
    ChannelFirst,
}

impl<'d> Expr<'d> {
    pub fn transpose(self, perm: &[usize]) -> Result<Self> {
        if perm == self.all_axes() { Ok(self) } else { self.apply(Op::Transpose { perm: perm.to_vec() }) }
    }

    pub fn move_axis(self, from: usize, to: usize) -> Result<Self> {
        let mut perm = self.axes_except(self.axis(from as i64)?);
        perm.insert(self.axis(to as i64)?, from);
        self.transpose(&perm)
    }

    /// Applies `op` to this channels-last image as one with its channels on axis 1.
    pub fn with_channels_first(self, op: impl FnOnce(Self) -> Result<Self>) -> Result<Self> {
        let last = self.axis(-1)?;
        op(self.move_axis(last, 1)?)?.move_axis(1, last)
    }

    pub fn swap_axes(self, a: usize, b: usize) -> Result<Self> {
        let mut perm = self.all_axes();
        perm.swap(self.axis(a as i64)?, self.axis(b as i64)?);
        self.transpose(&perm)
    }

    /// Swaps the last two axes.
    pub fn transpose_matrices(self) -> Result<Self> {
        self.swap_axes(self.axis(-2)?, self.axis(-1)?)
    }

    /// `size` entries of an axis, `step` apart.
    pub fn strided(
        self,
        axis: usize,
        start: impl Into<Dim>,
        size: impl Into<Dim>,
        step: i64,
    ) -> Result<Self> {
        let axis = self.axis(axis as i64)?;
        let (mut starts, mut steps, mut sizes) =
            (vec![Dim::ZERO; self.rank()], vec![1; self.rank()], self.shape());
        (starts[axis], steps[axis], sizes[axis]) = (start.into(), step, size.into());
        if starts[axis].is_zero() && step == 1 && sizes == self.shape() {
            return Ok(self);
        }
        self.apply(Op::Slice { starts, steps, sizes })
    }

    pub fn narrow(self, axis: usize, start: impl Into<Dim>, size: impl Into<Dim>) -> Result<Self> {
        self.strided(axis, start, size, 1)
    }

    /// One entry of an axis, without that axis.
    pub fn at(self, axis: usize, index: impl Into<Dim>) -> Result<Self> {
        self.narrow(axis, index, 1)?.squeeze(&[axis])
    }

    pub fn flip(self, axis: usize) -> Result<Self> {
        self.strided(axis, self.dim(axis) - 1, self.dim(axis), -1)
    }

    /// Python's `x[start:end:step]` on one axis. The bounds are integers of rank 0.
    pub fn slice_between(
        self,
        axis: usize,
        start: Option<Self>,
        end: Option<Self>,
        step: i64,
        early_start: EarlyStart,
    ) -> Result<Self> {
        ensure!(step != 0, "a step is 0");
        let step = step.clamp(-i64::from(i32::MAX), i32::MAX.into());
        let length = self.dim(axis);
        let (low, high) = if step > 0 { (Dim::ZERO, length.clone()) } else { (Dim::int(-1), &length - 1) };
        let position = |bound: Option<Self>, default: &Dim| {
            let Some(bound) = bound else { return Ok(default.clone()) };
            let offset =
                bound.to_positions("a slice's bound", &length + 1)?.pop().context("a bound is empty")?;
            // Exporters write an open end as a huge number.
            let is_huge = offset.as_int().is_some_and(|offset| offset.unsigned_abs() >= i32::MAX as u64);
            if is_huge && length.as_int().is_none() {
                return Ok(if offset.always_lt(0) { low.clone() } else { high.clone() });
            }
            let is_negative = (-&offset).max(0).min(1);
            anyhow::Ok(offset + is_negative * &length)
        };
        let (first, last) = if step > 0 { (&low, &high) } else { (&high, &low) };
        let (start, end) = (position(start, first)?, position(end, last)?);
        let start = if step < 0 && early_start == EarlyStart::TakesFirst { start.max(0) } else { start };
        // Clamping each bound on one side keeps the formula short. Past the other side, the slice is empty.
        let (lower, upper) = if step > 0 { (&start, &end) } else { (&end, &start) };
        let size = (upper.min(&high) - lower.max(&low)).max(0).div_ceil(step.abs());
        let start = start.max(&low).min(&high);
        self.strided(axis, if size.is_zero() { Dim::ZERO } else { start }, size, step)
    }

    pub fn split(self, axis: usize, sizes: &[Dim]) -> Result<Vec<Self>> {
        let total: Dim = sizes.iter().sum();
        let complaint = format!("the parts add up to {total}, not {}", self.dim(axis));
        self.draft().require(total, Predicate::Eq, self.dim(axis), complaint)?;
        let mut end = Dim::ZERO;
        let part = |size: &Dim| {
            end = &end + size;
            self.narrow(axis, &end - size, size)
        };
        sizes.iter().map(part).collect()
    }

    /// Parts of equal size, except that the last ones take what is left.
    pub fn split_evenly(self, axis: usize, count: usize) -> Result<Vec<Self>> {
        let size = self.dim(axis).div_ceil(count);
        let end = |part: usize| (&size * part).min(self.dim(axis));
        self.split(axis, &(0..count).map(|part| end(part + 1) - end(part)).collect_vec())
    }

    pub fn split_into<const N: usize>(self, axis: usize) -> Result<[Self; N]> {
        let parts = self.split(axis, &vec![self.dim(axis).div_floor(N); N])?;
        parts.try_into().map_err(|_| anyhow!("internal error: a split has the wrong number of parts"))
    }

    pub fn concat(parts: &[Self], axis: usize) -> Result<Self> {
        match parts {
            [only] => Ok(*only),
            _ => parts.first().context("there is nothing to join")?.draft().op(Op::Concat { axis }, parts),
        }
    }

    /// Joins along a new axis.
    pub fn stack(parts: &[Self], axis: usize) -> Result<Self> {
        Self::concat(&parts.iter().map(|part| part.unsqueeze(axis)).collect::<Result<Vec<_>>>()?, axis)
    }

    /// Adds `(before, after)` entries to each axis.
    pub fn pad(self, widths: &[(Dim, Dim)], value: impl Into<Scalar>) -> Result<Self> {
        if widths.iter().all(|(before, after)| before.is_zero() && after.is_zero()) {
            return Ok(self);
        }
        let (before, after) = widths.iter().cloned().unzip();
        self.apply(Op::Pad { before, after, value: value.into() })
    }

    pub fn pad_axis(
        self,
        axis: usize,
        before: impl Into<Dim>,
        after: impl Into<Dim>,
        value: impl Into<Scalar>,
    ) -> Result<Self> {
        let mut widths = vec![(Dim::ZERO, Dim::ZERO); self.rank()];
        widths[self.axis(axis as i64)?] = (before.into(), after.into());
        self.pad(&widths, value)
    }

    /// Moves the entries of an axis towards its end, and fills the gap with `value`.
    pub fn shift(self, axis: usize, by: usize, value: impl Into<Scalar>) -> Result<Self> {
        self.pad_axis(axis, by, 0, value)?.narrow(axis, 0, self.dim(axis))
    }

    /// Pads each axis, or crops it where a width is negative.
    pub fn pad_or_crop(self, widths: &[(Dim, Dim)], border: Border<'d>) -> Result<Self> {
        ensure!(widths.len() == self.rank(), "there are {} paddings for {} axes", widths.len(), self.rank());
        let mut x = self;
        let mut added = Vec::new();
        for (axis, (before, after)) in widths.iter().enumerate() {
            let length = x.dim(axis);
            let size = &length + before + after;
            ensure!(!size.always_lt(0), "the padding leaves axis {axis} a negative size");
            // The first two cases are the third in short formulas, which matters for an open size.
            if Dim::ZERO.always_le(before) && Dim::ZERO.always_le(after) {
                added.push((before.clone(), after.clone()));
            } else if before.always_le(0) && after.always_le(0) {
                x = x.narrow(axis, -before, size)?;
                added.push((Dim::ZERO, Dim::ZERO));
            } else {
                // A crop may take more than the axis has, if the other side's padding makes up for it.
                let start = (-before).max(0).min(&length);
                let kept = (length - &start - (-after).max(0)).max(0);
                let before = before.max(0).min(&size);
                x = x.narrow(axis, start, &kept)?;
                added.push((before.clone(), size - before - kept));
            }
        }
        let widths = added;
        let Border::Constant(fill) = border else {
            return widths.iter().enumerate().try_fold(x, |x, (axis, widths)| x.extend(axis, widths, border));
        };
        if let Some(value) = fill.constant_value()? {
            return x.pad(&widths, value);
        }
        let is_inside = self.draft().full(DType::Bool, &x.shape(), true)?.pad(&widths, false)?;
        Ok(is_inside.select(x.pad(&widths, Scalar::ZERO)?, fill))
    }

    /// Pads one axis with its own entries.
    fn extend(self, axis: usize, (before, after): &(Dim, Dim), border: Border) -> Result<Self> {
        if before.is_zero() && after.is_zero() {
            return Ok(self);
        }
        let length = self.dim(axis);
        ensure!(!length.is_zero(), "axis {axis} is empty, so it has no entries to pad with");
        let place = self.draft().iota(before + &length + after)? - before.clone();
        let wrapped = |period: Dim| place.floor_mod(place.alike(period));
        let source = match border {
            Border::Constant(_) | Border::Edge => place.clamp(0, length - 1),
            Border::Wrap => wrapped(length),
            Border::Reflect => {
                let phase = wrapped((&length * 2 - 2).max(1));
                phase.min(-phase + (length * 2 - 2))
            }
            Border::Symmetric => {
                let phase = wrapped(&length * 2);
                phase.min(-phase + (length * 2 - 1))
            }
        };
        self.gather(axis, source)
    }

    /// Zeroes what lies below or above a diagonal of the last two axes.
    pub fn triangle(self, upper: bool, diagonal: Self) -> Result<Self> {
        let offset = self.positions(self.axis(-1)?)? - self.positions(self.axis(-2)?)?;
        Ok(if upper { offset.ge(diagonal) } else { offset.le(diagonal) }.select(self, 0))
    }

    pub fn depth_to_space(self, block: usize, order: BlockOrder) -> Result<Self> {
        let [batch, depth, height, width] = self.dims()?;
        let (channels, side) = (depth.div_floor(Dim::from(block) * block), Dim::from(block));
        let (parts, perm) = match order {
            BlockOrder::BlockFirst => ([side.clone(), side, channels.clone()], [0, 3, 4, 1, 5, 2]),
            BlockOrder::ChannelFirst => ([channels.clone(), side.clone(), side], [0, 1, 4, 2, 5, 3]),
        };
        self.replace_axis(1, &parts)?.transpose(&perm)?.reshape(&[
            batch,
            channels,
            height * block,
            width * block,
        ])
    }

    pub fn space_to_depth(self, block: usize, order: BlockOrder) -> Result<Self> {
        let [_, _, height, width] = self.dims()?;
        let blocks = [height.div_floor(block), block.into(), width.div_floor(block), block.into()];
        let perm = match order {
            BlockOrder::BlockFirst => [0, 3, 5, 1, 2, 4],
            BlockOrder::ChannelFirst => [0, 1, 3, 5, 2, 4],
        };
        self.merge_axes(2..4)?.replace_axis(2, &blocks)?.transpose(&perm)?.merge_axes(1..4)
    }
}
