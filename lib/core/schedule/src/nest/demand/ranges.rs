//! Sizes that a run decides. A nest is made for the tensors' rooms, and each ranged size cuts one axis short.

use std::ops::Range;

use ge_ops::{Computation, Op, ValueId};
use ge_tensor::{Dim, Layout};
use itertools::Itertools;
use num_integer::gcd;

use super::Walk;
use crate::Unsupported;
use crate::nest::domain::Stop;
use crate::nest::{Axis, AxisSet, Index, Kind};
use crate::program::Expr;

/// Refuses a region that needs more of its sizes than where its loops end.
pub(super) fn check(region: &Computation) -> Result<(), Unsupported> {
    let is_ranged = |value: ValueId, axis: usize| region.ty(value).shape[axis].as_int().is_none();
    for value in (0..region.value_count()).map(ValueId) {
        let ty = region.ty(value);
        if ty.layout != Layout::RowMajor
            && (is_ranged(value, 1) || ty.layout != Layout::Nc1hwc0 && !ty.is_fixed())
        {
            return Err(Unsupported::new(format!(
                "{} has blocks along an axis whose size a run decides",
                ty.layout
            )));
        }
    }
    for node in &region.nodes {
        let inputs = node.inputs.iter().map(|&input| region.ty(input)).collect_vec();
        let is_tiled = match node.op {
            Op::ArgSort { axis, .. } => !is_ranged(node.inputs[0], axis),
            Op::Scatter { .. } => !is_ranged(node.inputs[0], 0) && !is_ranged(node.inputs[1], 0),
            // With no K at all, nothing would write the accumulator.
            Op::MatMul { .. } => inputs[0].shape.last().is_some_and(|depth| depth.bounds().0 > 0),
            Op::Aipp { .. } => node.ty.shape[1..].iter().all(|size| size.as_int().is_some()),
            _ => true,
        };
        if !is_tiled || !node.op.keeps_places(&inputs, &node.ty) {
            return Err(Unsupported::new(format!("a run's sizes decide where its {} reads", node.op.name())));
        }
    }
    Ok(())
}

impl Walk<'_> {
    pub(super) fn dims(&self, value: ValueId) -> &[Dim] {
        &self.region.ty(value).shape
    }

    pub(super) fn size(&self, size: &Dim) -> Result<Kind, Unsupported> {
        match (size.as_int(), size.bounds()) {
            (Some(number), _) => Ok(Kind::Const(number.into())),
            (_, (low, high)) if i32::try_from(low).and(i32::try_from(high)).is_ok() => {
                Ok(Kind::Size(self.sizes.expr(size)))
            }
            _ => Err(Unsupported::new("a size does not fit in 32 bits")),
        }
    }

    /// Keeps `position` within what a run has of `value`.
    pub(super) fn limit(&mut self, position: &Index, value: ValueId) -> Result<(), Stop> {
        self.limit_within(position, &self.region.ty(value).shape)
    }

    /// The same for a box of these sizes.
    pub(super) fn limit_within(&mut self, position: &Index, dims: &[Dim]) -> Result<(), Stop> {
        let shape = dims.iter().map(|size| size.most().expect("each size has an upper end")).collect_vec();
        let starts = dims.iter().positions(|size| size.as_int().is_none());
        // The fixed axes that follow a ranged one may stay one loop with it.
        for (start, end) in starts.chain([dims.len()]).tuple_windows() {
            let coordinate = self.domain.coordinate(position, &shape, start..end)?;
            self.keep_below(&coordinate, &dims[start], shape[start + 1..end].iter().product())?;
        }
        Ok(())
    }

    /// Whether `axes` have as many points in every run as the `runs` of `value` have.
    pub(super) fn ends_with(&self, axes: AxisSet, runs: &[Range<usize>], value: ValueId) -> bool {
        let of_axis = |axis: Axis| {
            self.valid.get(&axis).map_or(self.domain.sizes[axis.0].into(), |valid| valid.1.clone())
        };
        let wanted: Dim = runs.iter().flat_map(|run| &self.dims(value)[run.clone()]).product();
        self.sizes.is_empty() || axes.iter().map(of_axis).product::<Dim>() == wanted
    }

    /// Keeps `coordinate` below `size * inner`, by the bound of its outermost axis.
    fn keep_below(&mut self, coordinate: &Index, size: &Dim, inner: usize) -> Result<(), Unsupported> {
        if self.domain.range(coordinate).1 < size.bounds().0.saturating_mul(inner as i64) {
            return Ok(());
        }
        let uneven = || Unsupported::new("a size that a run decides does not bound one of its loops");
        let (axis, step) = coordinate.terms().max_by_key(|term| term.1).ok_or_else(uneven)?;
        let (common, (low, high)) = (gcd(step, inner as i64), self.domain.range(&coordinate.without(axis)));
        let (divisor, skipped) = (step / common, low / step);
        if high / step != skipped || !size.rem_floor(divisor).is_zero() {
            return Err(uneven());
        }
        let steps = self.sizes.expr(size) / divisor * (inner as i64 / common) - skipped;
        let [least, most] = steps.range(&self.sizes.ranges(0));
        let steps = if least < 0 || size.bounds().0 < 0 { steps.max(0) } else { steps };
        let room = self.domain.sizes[axis.0];
        let valid: Expr = if most > room as i64 { steps.min(room) } else { steps };
        let formula = size.div_floor(divisor) * (inner as i64 / common) - skipped;
        match self.valid.insert(axis, (valid, formula.clone())) {
            Some((_, other)) if other != formula => Err(uneven()),
            _ => Ok(()),
        }
    }
}
