//! Reductions, running totals and sorting. Reductions keep the rank.

use anyhow::{Result, ensure};
use ge_ops::{Op, Predicate, ReduceOp};
use ge_tensor::{DType, Dim, Scalar};

use super::Expr;

/// Which of several equal extremes an arg-reduction names.
#[derive(Clone, Copy, PartialEq)]
pub enum Tie {
    First,
    Last,
}

impl Expr<'_> {
    pub fn reduce(self, op: ReduceOp, axes: &[usize]) -> Result<Self> {
        if axes.is_empty() {
            return Ok(self);
        }
        if op == ReduceOp::Mean && self.dtype().is_integer() {
            return self.integer_mean(axes);
        }
        self.apply(Op::Reduce { op, axes: axes.to_vec() })
    }

    /// Truncates, and is right even where the sum would wrap.
    fn integer_mean(self, axes: &[usize]) -> Result<Self> {
        let count: Dim = axes.iter().map(|&axis| self.dim(axis)).product();
        let holds_sum = |wide: &DType| {
            let ranges = self.dtype().integer_range().zip(wide.integer_range());
            ranges.is_some_and(|((_, own), (_, most))| (own + 1) * i128::from(count.bounds().1) <= most)
        };
        if let Some(wide) = [DType::I32, DType::I64].into_iter().find(holds_sum) {
            let mean = self.cast(wide).apply(Op::Reduce { op: ReduceOp::Mean, axes: axes.to_vec() })?;
            return Ok(mean.cast(self.dtype()));
        }
        let x = if self.dtype() == DType::U64 { self } else { self.cast(DType::I64) };
        let count = x.alike(count);
        let remainders = (x % count).sum(axes)?;
        let (whole, rest) = ((x / count).sum(axes)? + remainders / count, remainders % count);
        let step = |sign_of: Self, opposite: Self| (sign_of.lt(0) & opposite.gt(0)).cast(x.dtype());
        // A rest of the other sign means that the whole part lies one too far from zero.
        Ok((whole + step(whole, rest) - step(rest, whole)).cast(self.dtype()))
    }

    pub fn sum(self, axes: &[usize]) -> Result<Self> {
        self.reduce(ReduceOp::Sum, axes)
    }

    pub fn mean(self, axes: &[usize]) -> Result<Self> {
        self.reduce(ReduceOp::Mean, axes)
    }

    /// The mean and the biased variance, in at least f32.
    pub fn moments(self, axes: &[usize]) -> Result<[Self; 2]> {
        let x = self.widen();
        let mean = x.mean(axes)?;
        Ok([mean, (x - mean).square().mean(axes)?])
    }

    pub fn log_sum_exp(self, axes: &[usize]) -> Result<Self> {
        let x = self.widen();
        let largest = x.reduce(ReduceOp::Max, axes)?;
        let offset = largest.is_infinite().select(0.0, largest);
        Ok(((x - offset).exp().sum(axes)?.log() + offset).cast(self.dtype()))
    }

    /// The i64 position of the largest or smallest element. A NaN beats any number.
    pub fn arg_reduce(self, op: ReduceOp, axis: usize, tie: Tie) -> Result<Self> {
        self.draft().require(self.dim(axis), Predicate::Gt, Dim::ZERO, format!("axis {axis} is empty"))?;
        let is_extreme = self.eq(self.reduce(op, &[axis])?);
        let is_extreme = if self.dtype().is_float() { is_extreme | self.is_nan() } else { is_extreme };
        let (pick, loser) = match tie {
            Tie::First => (ReduceOp::Min, i32::MAX),
            Tie::Last => (ReduceOp::Max, 0),
        };
        let candidates = is_extreme.select(self.positions(axis)?.cast(DType::I32), i64::from(loser));
        Ok(candidates.reduce(pick, &[axis])?.cast(DType::I64))
    }

    /// Running totals along an axis. An exclusive one leaves out the element itself.
    pub fn running(self, op: ReduceOp, axis: usize, exclusive: bool, reverse: bool) -> Result<Self> {
        if reverse {
            return self.flip(axis)?.running(op, axis, exclusive, false)?.flip(axis);
        }
        let x = if exclusive { self.shift(axis, 1, op.identity(self.dtype()))? } else { self };
        x.apply(Op::Cumulative { op, axis })
    }

    /// Each element plus `before` and `after` of its neighbours along an axis.
    pub fn neighbour_sum(self, axis: usize, before: usize, after: usize) -> Result<Self> {
        let length = self.dim(axis);
        let reach = |count: usize| length.as_fixed().map_or(count, |length| count.min(length));
        let (before, after) = (reach(before), reach(after));
        let padded = self.pad_axis(axis, before, after, Scalar::ZERO)?;
        let first = padded.narrow(axis, 0, &length)?;
        (1..=before + after).try_fold(first, |sum, start| Ok(sum + padded.narrow(axis, start, &length)?))
    }

    pub fn argsort(self, axis: usize, descending: bool) -> Result<Self> {
        self.apply(Op::ArgSort { axis, descending })
    }

    /// The values and positions of the `count` largest or smallest elements, best first.
    pub fn top_k(self, axis: usize, count: Dim, largest: bool) -> Result<[Self; 2]> {
        ensure!(!self.dim(axis).always_lt(&count), "cannot take {count} of {} elements", self.dim(axis));
        let positions = self.argsort(axis, largest)?.narrow(axis, 0, count)?;
        Ok([self.gather_elements(axis, positions)?, positions])
    }
}
