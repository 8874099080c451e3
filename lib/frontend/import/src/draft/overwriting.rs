//! Writes one tensor into another.

use anyhow::{Result, ensure};
use ge_ops::{Op, ReduceOp};
use ge_tensor::{DType, Dim, Scalar};
use itertools::{Itertools, izip};

use super::{Border, Expr};

impl Expr<'_> {
    /// Moves the entries of each axis `steps` apart, with `fill` between them.
    pub fn spread(self, steps: &[usize], fill: Self) -> Result<Self> {
        ensure!(steps.len() == self.rank(), "there are {} steps for {} axes", steps.len(), self.rank());
        let mut x = self;
        for (axis, &step) in steps.iter().enumerate().filter(|&(_, &step)| step != 1) {
            let mut widths = vec![(Dim::ZERO, Dim::ZERO); self.rank() + 1];
            widths[axis + 1].1 = Dim::from(step) - 1;
            let padded = x.unsqueeze(axis + 1)?.pad_or_crop(&widths, Border::Constant(fill))?;
            x = padded.merge_axes(axis..axis + 2)?.narrow(axis, 0, ((x.dim(axis) - 1) * step + 1).max(0))?;
        }
        Ok(x)
    }

    /// This value with `part` in the place of the [window](Self::window) of its size.
    pub fn overwrite(self, part: Self, starts: &[Self], steps: &[usize]) -> Result<Self> {
        let rank = self.rank();
        ensure!([part.rank(), starts.len(), steps.len()] == [rank; 3], "the part must have {rank} axes");
        let known: Option<Vec<_>> = starts.iter().map(|start| start.as_size()).try_collect()?;
        match (known, self.literal()) {
            (Some(starts), Some(fill)) => {
                let part = part.spread(steps, self.alike(fill))?;
                let widths =
                    |(axis, start): (usize, Dim)| (start.clone(), self.dim(axis) - start - part.dim(axis));
                part.pad(&starts.into_iter().enumerate().map(widths).collect_vec(), fill)
            }
            (Some(starts), _) if steps.iter().all(|&step| step == 1) => self.join_around(part, &starts, 0),
            _ => self.choose_around(part, starts, steps),
        }
    }

    /// For axes from `axis` on.
    fn join_around(self, part: Self, starts: &[Dim], axis: usize) -> Result<Self> {
        let Some(start) = starts.get(axis) else { return Ok(part) };
        let end = start + part.dim(axis);
        let middle = self.narrow(axis, start, part.dim(axis))?.join_around(part, starts, axis + 1)?;
        let (before, after) =
            (self.pieces(axis, &Dim::ZERO, start)?, self.pieces(axis, &end, &self.dim(axis))?);
        Self::concat(&[before, vec![middle], after].concat(), axis)
    }

    /// What lies between two places of an axis, in the pieces that earlier writes have left. A tensor that
    /// is filled part by part so becomes one concatenation.
    fn pieces(self, axis: usize, start: &Dim, end: &Dim) -> Result<Vec<Self>> {
        let filler = |size: &Dim, value: Scalar| {
            let mut shape = self.shape();
            shape[axis] = size.clone();
            self.draft().full(self.dtype(), &shape, value)
        };
        let parts = match self.producer().filter(|_| self.ty().is_fixed()) {
            Some((Op::Concat { axis: joined }, parts)) if joined == axis => parts,
            Some((Op::Pad { before, after, value }, operands))
                if self.axes_except(axis).iter().all(|&other| operands[0].dim(other) == self.dim(other)) =>
            {
                vec![filler(&before[axis], value)?, operands[0], filler(&after[axis], value)?]
            }
            _ => vec![self],
        };
        let (mut pieces, mut offset) = (Vec::new(), Dim::ZERO);
        for part in parts {
            let (from, to) = ((start - &offset).max(0), (end - &offset).min(part.dim(axis)));
            if !to.always_le(&from) {
                pieces.push(part.narrow(axis, &from, to - &from)?);
            }
            offset = offset + part.dim(axis);
        }
        Ok(pieces)
    }

    /// Each element chooses between its old value and the part's, which keeps the work on the Vector unit.
    fn choose_around(self, mut part: Self, starts: &[Self], steps: &[usize]) -> Result<Self> {
        let mut is_inside = self.draft().scalar(DType::Bool, true);
        for (axis, start, &step) in izip!(0.., starts, steps) {
            let size = part.dim(axis);
            if size.is_zero() {
                return Ok(self);
            } else if size == self.dim(axis) {
                continue;
            }
            let offset = self.draft().iota(self.dim(axis))?.cast(DType::I32) - start.cast(DType::I32);
            let entry = (offset / step as i64).clamp(0, &size - 1);
            is_inside = is_inside & (entry * step as i64).eq(offset).along(axis, self)?;
            if !size.is_one() {
                part = part.gather(axis, entry)?;
            }
        }
        Ok(is_inside.select(part, self))
    }

    /// As [`Self::scatter_at`], but leaves out the updates that are not `is_valid`, whatever their place.
    pub fn scatter_where(
        self,
        is_valid: Self,
        coordinates: &[Self],
        updates: Self,
        combine: Option<ReduceOp>,
    ) -> Result<Self> {
        let table = self.merge_axes(0..coordinates.len())?;
        let narrow = table.dim(0).always_lt(i32::MAX);
        let dtype = if narrow { DType::I32 } else { DType::I64 };
        let mut row = self.draft().scalar(dtype, 0);
        for (axis, coordinate) in coordinates.iter().enumerate() {
            row = row * self.dim(axis) + coordinate.cast(dtype);
        }
        let leading = updates.rank() + 1 - table.rank();
        let scatter = |table: Self, row: Self| {
            let rows = row.broadcast_to(&updates.shape()[..leading])?.flatten()?;
            table.scatter(rows, updates.merge_axes(0..leading)?, combine)
        };
        let updated = match is_valid.constant_value()? {
            Some(all) if all.as_i64() != 0 => scatter(table, row)?,
            // The others go to one more row.
            _ => scatter(table.pad_axis(0, 0, 1, 0)?, is_valid.select(row, table.dim(0)))?.narrow(
                0,
                0,
                table.dim(0),
            )?,
        };
        updated.reshape(&self.shape())
    }
}
