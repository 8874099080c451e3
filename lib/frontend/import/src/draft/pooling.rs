//! Pooling.

use anyhow::Result;
use ge_ops::{Op, ReduceOp};
use ge_tensor::Dim;
use itertools::{Itertools, izip};

use super::{Expr, Sliding};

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
