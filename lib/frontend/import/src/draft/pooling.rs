//! Pooling.

use anyhow::Result;
use ge_ops::{Op, ReduceOp};
use ge_tensor::{DType, Dim};
use itertools::{Itertools, izip};

use super::{Expr, Padding, Sliding};

impl Expr<'_> {
    /// The maximum or the sum of each window.
    pub fn pool(self, op: ReduceOp, sliding: &Sliding) -> Result<Self> {
        let (x, window) = sliding.resolve(self, op.identity(self.dtype()))?;
        x.apply(Op::Pool { op, window })
    }

    pub fn average_pool(self, sliding: &Sliding, counts_padding: bool) -> Result<Self> {
        let x = self.widen();
        Ok((x.pool(ReduceOp::Sum, sliding)? / x.window_counts(sliding, counts_padding)?).cast(self.dtype()))
    }

    /// Averages the last axes down to these sizes, in windows that may differ in size and overlap.
    pub fn adaptive_average_pool(self, sizes: &[Dim]) -> Result<Self> {
        let axes = self.axis(-(sizes.len() as i64))?..self.rank();
        let side = |(axis, size): (usize, &Dim)| {
            let side = self.dim(axis).div_floor(size).as_fixed();
            side.filter(|&side| side > 0 && size * side == self.dim(axis))
        };
        if let Some(sides) = izip!(axes.clone(), sizes).map(side).collect::<Option<Vec<_>>>() {
            if sides.iter().all(|&side| side == 1) {
                return Ok(self);
            }
            let (rank, padding) = (sides.len(), Padding::Explicit(vec![(0, 0); sides.len()]));
            let window = Sliding::new(sides.clone(), sides, vec![1; rank], padding)?;
            let pooled = self.with_rank(rank + 2)?.average_pool(&window, true)?;
            return pooled.reshape(&[&self.shape()[..axes.start], sizes].concat());
        }
        let mut x = self.widen();
        for (axis, size) in izip!(axes, sizes) {
            x = x.adaptive_sums(axis, size)? / x.adaptive_counts(axis, x.dim(axis), size.clone())?;
        }
        Ok(x.cast(self.dtype()))
    }

    /// Takes the gradient of [`Self::adaptive_average_pool`] back to these sizes. The windows that hold a
    /// place are those that pooling in the other direction would give it.
    pub fn adaptive_average_pool_gradient(self, sizes: &[Dim]) -> Result<Self> {
        let mut x = self.widen();
        for (axis, size) in izip!(self.axis(-(sizes.len() as i64))?.., sizes) {
            x = (x / x.adaptive_counts(axis, size.clone(), x.dim(axis))?).adaptive_sums(axis, size)?;
        }
        Ok(x.cast(self.dtype()))
    }

    /// Where each of `size` windows over `length` entries starts and ends.
    fn adaptive_windows(self, length: Dim, size: Dim) -> Result<[Self; 2]> {
        let entry = self.draft().iota(&size)?;
        Ok([entry * length.clone() / size.clone(), ((entry + 1) * length + (&size - 1)) / size])
    }

    fn adaptive_counts(self, axis: usize, length: Dim, size: Dim) -> Result<Self> {
        let [start, end] = self.adaptive_windows(length, size)?;
        (end - start).cast(self.dtype()).along(axis, self)
    }

    /// Gathers each window. A product with a matrix of weights would spread an infinity, times 0, as NaN.
    fn adaptive_sums(self, axis: usize, size: &Dim) -> Result<Self> {
        let length = self.dim(axis);
        let [start, end] = self.adaptive_windows(length.clone(), size.clone())?;
        let widest = (length.div_ceil(size) + 1).min(&length);
        let places = self.draft().iota(widest)?.unsqueeze(1)? + start;
        // With the axis in front, whole rows are gathered.
        let others = self.move_axis(axis, 0)?;
        let rows = others.to_matrix(1)?.gather(0, places.min(length - 1).cast(DType::I32))?;
        let sums = places.lt(end).unsqueeze(2)?.select(rows, 0.0).sum(&[0])?;
        sums.reshape(&[std::slice::from_ref(size), &others.shape()[1..]].concat())?.move_axis(0, axis)
    }

    /// How many elements each window averages. What hangs over the padded end never counts.
    pub fn window_counts(self, sliding: &Sliding, counts_padding: bool) -> Result<Self> {
        let sizes = sliding.spatial_sizes(self)?;
        let (declared, actual) = (sliding.declared_pads(&sizes), sliding.pads(&sizes));
        let counted = if counts_padding { declared } else { vec![(Dim::ZERO, Dim::ZERO); sizes.len()] };
        let is_covered = |(counted, actual): (&(Dim, Dim), &(Dim, Dim))| {
            actual.0 == counted.0 && actual.1.always_le(&counted.1)
        };
        if izip!(&counted, &actual).all(is_covered) {
            return Ok(self.alike(sliding.volume()));
        }
        let mut ones = vec![Dim::ONE; 2];
        let mut rest = Vec::new();
        for (size, (before, after), (all_before, all_after)) in izip!(sizes, counted, actual) {
            let after = after.min(&all_after);
            ones.push(size + &before + &after);
            rest.push((all_before - before, all_after - after));
        }
        let present = self.draft().full(self.dtype(), &ones, 1)?.pad_spatial(&rest, 0)?;
        present.apply(Op::Pool { op: ReduceOp::Sum, window: sliding.window.clone() })
    }

    /// For each window, the i64 label of its first largest element. The labels cover the spatial axes.
    pub fn label_of_maximum(self, sliding: &Sliding, labels: Self) -> Result<Self> {
        let values = self.patches(sliding, ReduceOp::Max.identity(self.dtype()))?;
        let spatial = [Dim::ONE, Dim::ONE].into_iter().chain(sliding.spatial_sizes(self)?).collect_vec();
        let labels = labels.broadcast_to(&spatial)?.patches(sliding, -1)?;
        let is_largest = (values.eq(values.reduce(ReduceOp::Max, &[2])?) | values.is_nan()) & labels.ge(0);
        let entry = values.positions(2)?;
        let first = is_largest.select(entry, sliding.volume()).reduce(ReduceOp::Min, &[2])?;
        entry.eq(first).select(labels, 0).sum(&[2])?.squeeze(&[2])
    }
}
