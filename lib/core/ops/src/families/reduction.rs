//! Reductions, running reductions and pooling.

use anyhow::{Result, ensure};
use ge_tensor::{DType, Dim, Element, Tensor, TensorType};

use super::movement::along_axis;
use super::number::{Number, with_number};
use super::window::{covered, slide};
use crate::definition::Definition;
use crate::evaluate::fixed_shape;
use crate::op::{Cumulative, Pool, Reduce};
use crate::requirement::Checks;
use crate::shape::{check_accepts, check_axes, same_type};
use crate::{BinaryOp, ReduceOp, Window};

impl Definition for Reduce<'_> {
    fn infer(&self, _: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (x, axes) = (inputs[0], self.axes);
        check_accepts("reduce", self.op.combiner().accepts(x.dtype), x.dtype)?;
        check_axes(axes, x)?;
        let size = |axis| if axes.contains(&axis) { Dim::ONE } else { x.shape[axis].clone() };
        Ok(TensorType::new(x.dtype, (0..x.rank()).map(size).collect::<Vec<_>>()))
    }

    fn evaluate(&self, inputs: &[Tensor], result: &TensorType) -> Result<Tensor> {
        Ok(reduce(*self.op, &inputs[0], self.axes, &fixed_shape(result)?))
    }
}

fn reduce(op: ReduceOp, x: &Tensor, axes: &[usize], shape: &[usize]) -> Tensor {
    let kept = (0..x.rank()).filter(|axis| !axes.contains(axis));
    let rows = x.transpose(&kept.chain(axes.iter().copied()).collect::<Vec<_>>());
    let length: usize = axes.iter().map(|&axis| x.shape()[axis]).product();
    with_number!(accumulator(x.dtype()), T => {
        let (values, start) = (rows.values::<T>(), identity::<T>(op, x.dtype()));
        let reduce_row = |row: usize| {
            let total = values[row * length..][..length].iter().fold(start, |a, &b| T::binary(op.combiner(), a, b));
            if op == ReduceOp::Mean { T::binary(BinaryOp::Div, total, T::from_i64(length as i64)) } else { total }
        };
        Tensor::from_vec(shape, (0..shape.iter().product()).map(reduce_row).collect()).cast(x.dtype())
    })
}

impl Definition for Cumulative<'_> {
    fn infer(&self, _: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let x = inputs[0];
        ensure!(*self.op != ReduceOp::Mean, "there is no cumulative mean");
        check_accepts("cumulative", self.op.combiner().accepts(x.dtype), x.dtype)?;
        check_axes(&[*self.axis], x)?;
        Ok(same_type(x))
    }

    fn evaluate(&self, inputs: &[Tensor], _: &TensorType) -> Result<Tensor> {
        Ok(cumulative(*self.op, &inputs[0], *self.axis))
    }
}

fn cumulative(op: ReduceOp, x: &Tensor, axis: usize) -> Tensor {
    let length = x.shape()[axis];
    along_axis(x, axis, |rows| {
        with_number!(accumulator(x.dtype()), T => {
            let mut values = rows.values::<T>().into_owned();
            for row in values.chunks_mut(length) {
                for i in 1..length {
                    row[i] = T::binary(op.combiner(), row[i - 1], row[i]);
                }
            }
            Tensor::from_vec(rows.shape(), values).cast(x.dtype())
        })
    })
}

impl Definition for Pool<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (x, op) = (inputs[0], self.op);
        ensure!(matches!(op, ReduceOp::Max | ReduceOp::Sum), "pooling takes max or sum, not {op}");
        check_accepts("pool", op.combiner().accepts(x.dtype), x.dtype)?;
        Ok(TensorType::new(x.dtype, slide(c, x, self.window)?))
    }

    fn evaluate(&self, inputs: &[Tensor], result: &TensorType) -> Result<Tensor> {
        Ok(pool(*self.op, &inputs[0], self.window, &fixed_shape(result)?))
    }
}

/// Pools one axis at a time, so its time grows with the window's sides and not with its volume.
fn pool(op: ReduceOp, x: &Tensor, window: &Window, shape: &[usize]) -> Tensor {
    if x.is_empty() {
        return Tensor::splat(x.dtype(), shape, op.identity(x.dtype()));
    }
    // Axes that shrink come first, so that no step is larger than both the input and the result.
    let mut axes: Vec<_> = (2..x.rank()).collect();
    axes.sort_by_key(|&axis| shape[axis] > x.shape()[axis]);
    with_number!(accumulator(x.dtype()), T => {
        let (mut values, mut sizes) = (x.values::<T>(), x.shape().to_vec());
        for axis in axes {
            let length = std::mem::replace(&mut sizes[axis], shape[axis]);
            let width: usize = sizes[axis + 1..].iter().product();
            let mut pooled = vec![identity::<T>(op, x.dtype()); sizes.iter().product()];
            for (rows, results) in values.chunks(length * width).zip(pooled.chunks_mut(shape[axis] * width)) {
                for (place, result) in results.chunks_mut(width).enumerate() {
                    for row in covered(window, axis - 2, place, length) {
                        combine_into(op, result, &rows[row * width..]);
                    }
                }
            }
            values = pooled.into();
        }
        Tensor::from_vec(shape, values.into_owned()).cast(x.dtype())
    })
}

fn combine_into<T: Number>(op: ReduceOp, totals: &mut [T], values: &[T]) {
    for (total, &value) in totals.iter_mut().zip(values) {
        *total = T::binary(op.combiner(), *total, value);
    }
}

/// Floats accumulate in f64, so that the reference's own order of summing does not show.
fn accumulator(dtype: DType) -> DType {
    if dtype.is_float() { DType::F64 } else { dtype }
}

fn identity<T: Element>(op: ReduceOp, dtype: DType) -> T {
    Tensor::scalar(dtype, op.identity(dtype)).values()[0]
}
