//! A value in a draft, and questions about its type.

use anyhow::{Context, Result, ensure};
use ge_ops::Op;
use ge_tensor::{DType, Dim, Scalar, TensorType};
use itertools::Itertools;

use super::{Draft, ValueId};
use crate::diagnostics::misfit;

/// Element-wise ops broadcast as NumPy's do. They put a failure off until the node's importer returns.
#[derive(Clone, Copy)]
pub struct Expr<'d> {
    draft: &'d Draft,
    id: ValueId,
}

/// What may stand beside an [`Expr`] in a formula. Numbers and sizes take its element type.
pub trait Operand<'d>: Sized {
    fn into_expr(self, draft: &'d Draft, dtype: DType) -> Expr<'d>;

    fn own_dtype(&self) -> Option<DType> {
        None
    }
}

impl<'d> Operand<'d> for Expr<'d> {
    fn into_expr(self, _: &'d Draft, _: DType) -> Self {
        self
    }

    fn own_dtype(&self) -> Option<DType> {
        Some(self.dtype())
    }
}

impl<'d> Operand<'d> for Dim {
    fn into_expr(self, draft: &'d Draft, dtype: DType) -> Expr<'d> {
        self.as_int().map_or_else(|| draft.dim(self).cast(dtype), |value| draft.scalar(dtype, value))
    }
}

macro_rules! number_operands {
    ($($ty:ty),*) => {$(
        impl<'d> Operand<'d> for $ty {
            fn into_expr(self, draft: &'d Draft, dtype: DType) -> Expr<'d> {
                draft.scalar(dtype, self)
            }
        }
    )*};
}

number_operands!(f64, i64, Scalar);

impl<'d> Expr<'d> {
    pub(super) fn new(draft: &'d Draft, id: ValueId) -> Self {
        Self { draft, id }
    }

    pub fn id(self) -> ValueId {
        self.id
    }

    pub fn draft(self) -> &'d Draft {
        self.draft
    }

    /// Applies an op to this value alone.
    pub(super) fn apply(self, op: Op) -> Result<Self> {
        self.draft.op(op, &[self])
    }

    /// Keeps a failure for later, and lets this value stand in for the result until then.
    pub(super) fn deferring(self, result: Result<Self>) -> Self {
        result.unwrap_or_else(|error| {
            self.draft.failure.borrow_mut().get_or_insert(error);
            self
        })
    }

    fn with_type<T>(self, read: impl FnOnce(&TensorType) -> T) -> T {
        read(&self.draft.values()[self.id.0].ty)
    }

    pub fn ty(self) -> TensorType {
        self.with_type(Clone::clone)
    }

    pub fn dtype(self) -> DType {
        self.with_type(|ty| ty.dtype)
    }

    pub fn rank(self) -> usize {
        self.with_type(TensorType::rank)
    }

    pub fn shape(self) -> Vec<Dim> {
        self.with_type(|ty| ty.shape.clone())
    }

    pub fn element_count(self) -> Dim {
        self.with_type(TensorType::elements)
    }

    /// The size of an axis. Asking for one that is not there is a deferred failure.
    pub fn dim(self, axis: usize) -> Dim {
        self.with_type(|ty| ty.shape.get(axis).cloned()).unwrap_or_else(|| {
            self.deferring(Err(misfit(format!("{} has no axis {axis}", self.ty()))));
            Dim::ONE
        })
    }

    /// The shape of a value that must have rank `N`.
    pub fn dims<const N: usize>(self) -> Result<[Dim; N]> {
        self.shape().try_into().map_err(|_| misfit(format!("expected {N} axes, but found {}", self.ty())))
    }

    /// The size of an axis that must not be open.
    pub fn size(self, axis: usize) -> Result<usize> {
        self.dim(self.axis(axis as i64)?).as_fixed().with_context(|| {
            format!("axis {axis} of {} must have a fixed size\n  help: set it with --input-shape", self.ty())
        })
    }

    /// Checks an axis. A negative one counts from the end.
    pub fn axis(self, axis: i64) -> Result<usize> {
        resolve_axis(axis, self.rank())
    }

    /// Checks a list of axes, and keeps their order.
    pub fn listed_axes(self, axes: &[i64]) -> Result<Vec<usize>> {
        resolve_axes(axes, self.rank())
    }

    /// Checks a list of axes, and sorts it.
    pub fn axes(self, axes: &[i64]) -> Result<Vec<usize>> {
        Ok(self.listed_axes(axes)?.into_iter().sorted().collect())
    }

    pub fn all_axes(self) -> Vec<usize> {
        (0..self.rank()).collect()
    }

    pub fn axes_except(self, axis: usize) -> Vec<usize> {
        (0..self.rank()).filter(|&other| other != axis).collect()
    }

    /// The axes after the batch and the channels.
    pub fn spatial_axes(self) -> Result<Vec<usize>> {
        ensure!(self.rank() >= 2, "{} lacks a batch or a channel axis", self.ty());
        Ok((2..self.rank()).collect())
    }
}

pub fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!((-rank..rank).contains(&axis), misfit(format!("axis {axis} is out of range for rank {rank}")));
    Ok(axis.rem_euclid(rank) as usize)
}

pub(super) fn resolve_axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let resolved: Vec<_> = axes.iter().map(|&axis| resolve_axis(axis, rank)).try_collect()?;
    ensure!(resolved.iter().all_unique(), "axes {axes:?} name an axis twice");
    Ok(resolved)
}
