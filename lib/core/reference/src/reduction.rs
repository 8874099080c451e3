//! Reductions, running reductions and pooling.

use ge_ops::{BinaryOp, ReduceOp, Window};
use ge_tensor::{DType, Element, Tensor};

use crate::movement::along_axis;
use crate::number::{Number, with_number};
use crate::window::covered;

/// Floats accumulate in f64, so that the reference's own order of summing does not show.
fn accumulator(dtype: DType) -> DType {
    if dtype.is_float() { DType::F64 } else { dtype }
}

fn identity<T: Element>(op: ReduceOp, dtype: DType) -> T {
    Tensor::scalar(dtype, op.identity(dtype)).values()[0]
}

pub fn reduce(op: ReduceOp, x: &Tensor, axes: &[usize], shape: &[usize]) -> Tensor {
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

pub fn cumulative(op: ReduceOp, x: &Tensor, axis: usize) -> Tensor {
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

/// Pools one axis at a time, so its time grows with the window's sides and not with its volume.
pub fn pool(op: ReduceOp, x: &Tensor, window: &Window, shape: &[usize]) -> Tensor {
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
