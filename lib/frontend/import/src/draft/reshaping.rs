//! Changes of shape that leave the elements in their order, and broadcasts.

use std::ops::Range;

use anyhow::{Result, ensure};
use ge_ops::{Op, broadcast_shapes};
use ge_tensor::{DType, Dim, MAX_RANK, format_shape};
use itertools::{Itertools, izip};

use super::expr::resolve_axes;
use super::{Definition, Expr};
use crate::diagnostics::misfit;

impl Expr<'_> {
    pub fn reshape(self, shape: &[Dim]) -> Result<Self> {
        if self.shape() == shape {
            return Ok(self);
        }
        let reshaped = self.apply(Op::Reshape { shape: shape.to_vec() })?;
        // Literals are reshaped all the time to meet a formula's rank, and should stay literals.
        let value = match self.draft().values()[self.id().0].definition {
            Definition::Op(Op::Splat(value), _) => value,
            _ => return Ok(reshaped),
        };
        self.draft().full(self.dtype(), shape, value)
    }

    /// Reshapes to the sizes in a tensor. One may be -1, and with `zero_copies` a 0 keeps that axis.
    pub fn reshape_to(self, sizes: Self, zero_copies: bool) -> Result<Self> {
        let mut sizes = sizes.flatten()?.cast(DType::I64);
        let listed = sizes.known_elements("the shape")?;
        if listed.iter().any(Option::is_none) {
            sizes = self.resolve_sizes(sizes, zero_copies)?;
        }
        let mut shape = Vec::new();
        for (axis, size) in listed.into_iter().enumerate() {
            shape.push(match size {
                Some(size) if zero_copies && size.is_zero() => self.dim(self.axis(axis as i64)?),
                Some(size) => size,
                None => sizes.at(0, axis)?.to_size("the shape")?,
            });
        }
        self.reshape_inferring(shape)
    }

    /// Replaces the 0 and -1 among sizes that only a run can tell.
    fn resolve_sizes(self, sizes: Self, zero_copies: bool) -> Result<Self> {
        let own: Vec<_> = self.shape().into_iter().pad_using(sizes.size(0)?, |_| Dim::ZERO).collect();
        let own = self.draft().dims(&own[..sizes.size(0)?])?;
        let sizes = if zero_copies { sizes.eq(0).select(own, sizes) } else { sizes };
        let others = sizes.abs().reduce(ge_ops::ReduceOp::Product, &[0])?;
        Ok(sizes.eq(-1).select(others.alike(self.element_count()) / others, sizes))
    }

    /// Reshapes, with a size of -1 standing for whatever is left.
    pub fn reshape_inferring(self, mut shape: Vec<Dim>) -> Result<Self> {
        let is_open = |size: &Dim| size.as_int() == Some(-1);
        if let Some(open) = shape.iter().position(is_open) {
            ensure!(
                !shape[open + 1..].iter().any(is_open),
                "the shape {} has -1 twice",
                format_shape(&shape)
            );
            let others: Dim = shape.iter().filter(|size| !is_open(size)).product();
            shape[open] = self.element_count().div_floor(others);
        }
        self.reshape(&shape)
    }

    pub fn flatten(self) -> Result<Self> {
        self.reshape(&[self.element_count()])
    }

    /// The axes before `split` become the rows, and the others the columns.
    pub fn to_matrix(self, split: usize) -> Result<Self> {
        self.merge_axes(split..self.rank())?.merge_axes(0..split)
    }

    /// Merges neighbouring axes into one. An empty range gives a new axis of size 1.
    pub fn merge_axes(self, axes: Range<usize>) -> Result<Self> {
        let mut shape = self.shape();
        ensure!(axes.start <= axes.end && axes.end <= shape.len(), "{} has too few axes", self.ty());
        let size = shape[axes.clone()].iter().product();
        shape.splice(axes, [size]);
        self.reshape(&shape)
    }

    /// Splits an axis in two, the first of which has size `parts`.
    pub fn split_axis(self, axis: usize, parts: usize) -> Result<Self> {
        let size = self.dim(self.axis(axis as i64)?);
        let is_even = parts > 0 && size.rem_floor(parts).may_equal(0);
        ensure!(is_even, misfit(format!("axis {axis} of {} does not divide into {parts} parts", self.ty())));
        self.replace_axis(axis, &[parts.into(), size.div_floor(parts)])
    }

    pub fn replace_axis(self, axis: usize, sizes: &[Dim]) -> Result<Self> {
        let mut shape = self.shape();
        shape.splice(self.axis(axis as i64)?..=axis, sizes.iter().cloned());
        self.reshape(&shape)
    }

    pub fn unsqueeze(self, axis: usize) -> Result<Self> {
        self.merge_axes(axis..axis)
    }

    /// Inserts axes of size 1 at these places of the result.
    pub fn unsqueeze_all(self, axes: &[i64]) -> Result<Self> {
        let mut shape = self.shape();
        ensure!(
            axes.len() <= MAX_RANK,
            "it adds {} axes, and the limit on the rank is {MAX_RANK}",
            axes.len()
        );
        for axis in resolve_axes(axes, shape.len() + axes.len())?.into_iter().sorted() {
            shape.insert(axis, Dim::ONE);
        }
        self.reshape(&shape)
    }

    pub fn squeeze(self, axes: &[usize]) -> Result<Self> {
        for &axis in axes {
            ensure!(
                self.dim(axis).may_equal(1),
                misfit(format!("axis {axis} of {} does not have size 1", self.ty()))
            );
        }
        let kept = self.shape().into_iter().enumerate().filter(|(axis, _)| !axes.contains(axis));
        self.reshape(&kept.map(|(_, size)| size).collect_vec())
    }

    /// Adds leading axes of size 1 up to `rank`.
    pub fn with_rank(self, rank: usize) -> Result<Self> {
        self.reshape(&padded_to(&self.shape(), rank))
    }

    /// All elements on one axis of `model`'s rank, ready to broadcast against it.
    pub fn along(self, axis: usize, model: Self) -> Result<Self> {
        let mut shape = vec![Dim::ONE; model.rank()];
        shape[model.axis(axis as i64)?] = self.element_count();
        self.reshape(&shape)
    }

    pub fn add_per_channel(self, bias: Option<Self>) -> Result<Self> {
        bias.map_or(Ok(self), |bias| Ok(self + bias.along(1, self)?))
    }

    pub fn broadcast_to(self, shape: &[Dim]) -> Result<Self> {
        let x = self.with_rank(shape.len())?;
        if x.shape() == shape { Ok(x) } else { x.apply(Op::Broadcast { shape: shape.to_vec() }) }
    }

    /// Broadcasts both ways: a 1 in `shape` keeps this value's size.
    pub fn expand(self, shape: &[Dim]) -> Result<Self> {
        let rank = self.rank().max(shape.len());
        let shape = broadcast_shapes(&[&padded_to(&self.shape(), rank), &padded_to(shape, rank)]);
        self.broadcast_to(&shape.map_err(|error| misfit(error.to_string()))?)
    }

    /// Broadcasts values to their common shape.
    pub fn broadcast_together(values: &[Self]) -> Result<Vec<Self>> {
        let rank = values.iter().map(|value| value.rank()).max().unwrap_or(0);
        let shapes = values.iter().map(|value| padded_to(&value.shape(), rank)).collect_vec();
        let shape = broadcast_shapes(&shapes.iter().map(Vec::as_slice).collect_vec())?;
        values.iter().map(|value| value.broadcast_to(&shape)).collect()
    }

    /// Inserts an axis of this size, along which the value repeats.
    fn repeat_on_new_axis(self, axis: usize, count: Dim) -> Result<Self> {
        let x = self.unsqueeze(axis)?;
        let mut shape = x.shape();
        shape[axis] = count;
        x.broadcast_to(&shape)
    }

    /// `[a, b]` becomes `[a, a, b, b]`.
    pub fn repeat_each(self, axis: usize, count: impl Into<Dim>) -> Result<Self> {
        let count = count.into();
        if count.is_one() {
            Ok(self)
        } else {
            self.repeat_on_new_axis(axis + 1, count)?.merge_axes(axis..axis + 2)
        }
    }

    /// Repeats each entry of an axis equally often, so that it has this size.
    pub fn repeat_to(self, axis: usize, size: usize) -> Result<Self> {
        let own = self.size(axis)?;
        ensure!(own > 0 && size.is_multiple_of(own), "{size} is not a multiple of {own}");
        self.repeat_each(axis, size / own)
    }

    /// `[a, b]` becomes `[a, b, a, b]`, on each axis as often as `counts` says.
    pub fn tile(self, counts: &[Dim]) -> Result<Self> {
        ensure!(counts.len() == self.rank(), "there are {} repeats for {} axes", counts.len(), self.rank());
        let mut repeated = izip!(0.., counts).filter(|(_, count)| !count.is_one());
        repeated.try_fold(self, |x, (axis, count)| {
            if x.dim(axis).is_one() {
                return x.broadcast_to(
                    &[&x.shape()[..axis], std::slice::from_ref(count), &x.shape()[axis + 1..]].concat(),
                );
            }
            x.repeat_on_new_axis(axis, count.clone())?.merge_axes(axis..axis + 2)
        })
    }
}

fn padded_to(shape: &[Dim], rank: usize) -> Vec<Dim> {
    [&vec![Dim::ONE; rank.saturating_sub(shape.len())], shape].concat()
}
