//! Reductions, running reductions and pooling.

use ge_ops::{BinaryOp, ReduceOp, Window};
use ge_tensor::{DType, Element, Tensor};

use crate::movement::along_axis;
use crate::number::{Number, with_number};
use crate::window::taps;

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

pub fn pool(op: ReduceOp, x: &Tensor, window: &Window, shape: &[usize]) -> Tensor {
    let taps = taps(window, &x.shape()[2..], &shape[2..]);
    let (plane_size, places): (usize, usize) = (x.shape()[2..].iter().product(), shape[2..].iter().product());
    with_number!(accumulator(x.dtype()), T => {
        let values = x.values::<T>();
        let mut pooled = vec![identity::<T>(op, x.dtype()); shape.iter().product()];
        for (plane, results) in pooled.chunks_mut(places).enumerate() {
            for tap in &taps {
                for (result, read) in results.iter_mut().zip(tap) {
                    if let Some(index) = read {
                        *result = T::binary(op.combiner(), *result, values[plane * plane_size + index]);
                    }
                }
            }
        }
        Tensor::from_vec(shape, pooled).cast(x.dtype())
    })
}
