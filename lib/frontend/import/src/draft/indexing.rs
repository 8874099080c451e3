//! Positions, and reading and writing by index. Every gather and scatter becomes one along a single axis.

use anyhow::{Result, bail, ensure};
use ge_ops::{Op, Predicate, ReduceOp};
use ge_reference::evaluate_op;
use ge_tensor::{DType, Dim};

use super::Expr;
use super::expr::resolve_axis;
use super::known::LARGEST_KNOWN;

impl Expr<'_> {
    /// The i64 index along an axis, shaped to broadcast against this value.
    pub fn positions(self, axis: usize) -> Result<Self> {
        let mut shape = vec![Dim::ONE; self.rank()];
        shape[self.axis(axis as i64)?] = self.dim(axis);
        self.draft().iota_along(&shape, axis)
    }

    /// Numbers the places on these axes, the last one fastest. Also gives their count.
    pub fn numbering(self, axes: &[usize]) -> Result<(Self, Dim)> {
        let mut number = self.draft().scalar(DType::I64, 0).with_rank(self.rank())?;
        for &axis in axes {
            number = number * self.dim(axis) + self.positions(axis)?;
        }
        Ok((number, axes.iter().map(|&axis| self.dim(axis)).product()))
    }

    /// The values from `start` up to, but not including, `limit`. All three have rank 0.
    pub fn range(start: Self, limit: Self, step: Self) -> Result<Self> {
        ensure!(step.constant_value()?.is_none_or(|step| step.as_f64() != 0.0), "the step is 0");
        let count = if start.dtype().is_float() {
            let [start, limit, step] = [start, limit, step].map(|value| value.cast(DType::F64));
            ((limit - start) / step).ceil().cast(DType::I64).max(0)
        } else {
            let [start, limit, step] = [start, limit, step].map(|value| value.cast(DType::I64));
            let distance = step.lt(0).select(start - limit, limit - start).max(0);
            (distance + step.abs() - 1) / step.abs()
        };
        let index = start.draft().iota(count.to_size("the length")?)?;
        Ok(start.widened(|start| index.cast(start.dtype()) * step.widen() + start))
    }

    /// Inserts an axis of size `depth` that is true at these i64 indices.
    pub fn one_hot(self, axis: i64, depth: Dim) -> Result<Self> {
        let axis = resolve_axis(axis, self.rank() + 1)?;
        let indices = self.unsqueeze(axis)?;
        Ok(self.draft().iota(depth)?.along(axis, indices)?.eq(indices))
    }

    /// The i64 coordinates of the elements that are not zero, as `[rank, count]`.
    pub fn non_zero(self) -> Result<Self> {
        let op = Op::NonZero {
            count: self.draft().fresh_symbol(self.element_count().as_int().unwrap_or(i64::MAX)),
        };
        match self.constant_tensor()?.filter(|tensor| tensor.len() <= LARGEST_KNOWN) {
            Some(tensor) => {
                self.draft().spend(tensor.len() * tensor.rank())?;
                let ty = op.infer(&[&tensor.ty()])?;
                self.draft().constant(evaluate_op(&op, &[tensor], &ty)?)
            }
            None => self.apply(op),
        }
    }

    fn as_indices(self) -> Result<Self> {
        ensure!(self.dtype().is_integer(), "indices must be integers, not {}", self.dtype());
        Ok(if self.dtype() == DType::I32 { self } else { self.cast(DType::I64) })
    }

    /// The axes of `indices` take the place of `axis`. Negative indices count from the end.
    pub fn gather(self, axis: usize, indices: Self) -> Result<Self> {
        let indices = indices.as_indices()?;
        let length = self.dim(axis);
        if indices.rank() == 0
            && let Some(index) = indices.constant_value()?.map(|index| index.as_i64())
        {
            let start = if index < 0 { &length + index } else { index.into() };
            let is_outside = start.always_lt(0) || length.always_le(&start);
            ensure!(!is_outside, "index {index} is out of range for axis {axis}, of size {length}");
            return self.at(axis, start);
        }
        self.draft().op(Op::Gather { axis }, &[self, indices])
    }

    /// These indices as i64 from 0 up to `length`. One outside would go unnoticed as part of a flat
    /// index, so each is looked up in a table of that length, which reports it.
    fn checked(self, length: Dim) -> Result<Self> {
        self.draft().iota(length)?.gather(0, self)
    }

    /// These lengths of sequences as i64. One that is negative or above `most` is reported.
    pub fn checked_lengths(self, most: Dim) -> Result<Self> {
        let lengths = self.as_indices()?.cast(DType::I64);
        let Some(known) = lengths.constant_tensor()? else {
            // A negative index would count from the end.
            return lengths.lt(0).select(lengths - (&most + 1), lengths).checked(most + 1);
        };
        if let Some(length) = known.to_i64().into_iter().find(|&length| length < 0 || most.always_lt(length))
        {
            bail!("a sequence has the length {length}, but must have from 0 to {most} entries");
        }
        if most.as_int().is_some() { Ok(lengths) } else { lengths.checked(most + 1) }
    }

    /// Requires a place in this value for each element of `indices`, on every axis but `axis`.
    fn takes_elements(self, axis: usize, indices: Self) -> Result<()> {
        ensure!(indices.rank() == self.rank(), "the indices must have the rank of the data, {}", self.rank());
        for other in self.all_axes().into_iter().filter(|&other| other != axis) {
            let complaint = format!("the indices are larger than the data on axis {other}");
            self.draft().require(indices.dim(other), Predicate::Le, self.dim(other), complaint)?;
        }
        Ok(())
    }

    /// The flat place of each element of `indices`, with its coordinate on `axis` replaced by its value.
    fn flat_places(self, axis: usize, indices: Self) -> Result<Self> {
        self.takes_elements(axis, indices)?;
        let mut place = self.draft().scalar(DType::I64, 0);
        for other in self.all_axes() {
            let coordinate =
                if other == axis { indices.checked(self.dim(axis))? } else { indices.positions(other)? };
            place = place * self.dim(other) + coordinate;
        }
        Ok(place)
    }

    pub fn gather_elements(self, axis: usize, indices: Self) -> Result<Self> {
        self.takes_elements(axis, indices)?;
        if self.rank() == 1 {
            return self.gather(0, indices);
        }
        let mut others = self.all_axes().into_iter().filter(|&other| other != axis);
        let table = others.try_fold(self, |table, other| table.narrow(other, 0, indices.dim(other)))?;
        self.draft().op(Op::GatherElements { axis }, &[table, indices.as_indices()?])
    }

    /// The row of this value, with its leading axes merged, that each list of coordinates names.
    fn rows_at(self, batch_axes: usize, coordinates: &[Self]) -> Result<(Self, Self)> {
        let leading = batch_axes + coordinates.len();
        ensure!(leading <= self.rank(), "there are {leading} coordinates for {} axes", self.rank());
        let mut row = self.draft().scalar(DType::I64, 0);
        for axis in 0..leading {
            let coordinate = match axis.checked_sub(batch_axes) {
                // The only coordinate is checked where it is used.
                Some(index) if leading == 1 => coordinates[index],
                Some(index) => coordinates[index].checked(self.dim(axis))?,
                None => coordinates[0].positions(axis)?,
            };
            row = if axis == 0 { coordinate } else { row * self.dim(axis) + coordinate };
        }
        Ok((self.merge_axes(0..leading)?, row))
    }

    /// NumPy's `x[a, b, ...]`, for index arrays that broadcast against each other.
    pub fn gather_at(self, coordinates: &[Self]) -> Result<Self> {
        if let [only] = coordinates {
            return self.gather(0, *only);
        }
        let (table, rows) = self.rows_at(0, coordinates)?;
        table.gather(0, rows)
    }

    /// The entries of the last axis, each without it.
    fn coordinates(self) -> Result<Vec<Self>> {
        let last = self.axis(-1)?;
        let count = self.size(last)?;
        ensure!((1..=ge_tensor::MAX_RANK).contains(&count), "the indices have {count} coordinates each");
        (0..count).map(|index| self.at(last, index)).collect()
    }

    /// The last axis of `indices` holds coordinates on the axes after the shared batch axes.
    pub fn gather_nd(self, batch_axes: usize, indices: Self) -> Result<Self> {
        for (own, other) in self.shape().into_iter().zip(indices.shape()).take(batch_axes) {
            let complaint = format!("the data has a batch axis of {own}, and the indices one of {other}");
            self.draft().require(own, Predicate::Eq, other, complaint)?;
        }
        let (table, rows) = self.rows_at(batch_axes, &indices.coordinates()?)?;
        table.gather(0, rows)
    }

    /// Replaces rows, or joins the updates to them.
    pub fn scatter(self, rows: Self, updates: Self, combine: Option<ReduceOp>) -> Result<Self> {
        self.draft().op(Op::Scatter { combine }, &[self, rows.as_indices()?, updates])
    }

    pub fn scatter_elements(
        self,
        axis: usize,
        indices: Self,
        updates: Self,
        combine: Option<ReduceOp>,
    ) -> Result<Self> {
        let places = self.flat_places(axis, indices)?.flatten()?;
        self.flatten()?.scatter(places, updates.flatten()?, combine)?.reshape(&self.shape())
    }

    /// NumPy's `x[a, b, ...] = updates`.
    pub fn scatter_at(self, coordinates: &[Self], updates: Self, combine: Option<ReduceOp>) -> Result<Self> {
        let (table, rows) = self.rows_at(0, coordinates)?;
        let updates = updates.broadcast_to(&[&rows.shape(), &table.shape()[1..]].concat())?;
        table.scatter(rows.flatten()?, updates.merge_axes(0..rows.rank())?, combine)?.reshape(&self.shape())
    }

    pub fn scatter_nd(self, indices: Self, updates: Self, combine: Option<ReduceOp>) -> Result<Self> {
        self.scatter_at(&indices.coordinates()?, updates, combine)
    }

    /// Reverses the first `lengths` entries of an axis. The lengths broadcast against this value.
    pub fn reverse_prefixes(self, axis: usize, lengths: Self) -> Result<Self> {
        let (place, lengths) = (self.positions(axis)?, lengths.checked_lengths(self.dim(axis))?);
        let source = place.lt(lengths).select(lengths - 1 - place, place);
        self.gather_elements(axis, source.broadcast_to(&self.shape())?)
    }
}
