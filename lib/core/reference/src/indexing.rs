//! Ops that take or make indices.

use std::cmp::Ordering;

use anyhow::{Result, ensure};
use ge_ops::ReduceOp;
use ge_tensor::Tensor;

use crate::movement::along_axis;
use crate::number::{Number, with_number};

fn resolve(indices: &Tensor, size: usize) -> Result<Vec<usize>> {
    let size = size as i64;
    let resolve = |index: i64| {
        ensure!((-size..size).contains(&index), "index {index} is outside a table of {size} entries");
        Ok(index.rem_euclid(size) as usize)
    };
    indices.to_i64().into_iter().map(resolve).collect()
}

pub fn gather(table: &Tensor, indices: &Tensor, axis: usize, shape: &[usize]) -> Result<Tensor> {
    let rows = resolve(indices, table.shape()[axis])?;
    let mut flat_shape = table.shape().to_vec();
    flat_shape[axis] = rows.len();
    Ok(table
        .select(&flat_shape, |along, index| if along == axis { rows[index] } else { index })
        .reshape(shape))
}

pub fn scatter(
    table: &Tensor,
    indices: &Tensor,
    updates: &Tensor,
    combine: Option<ReduceOp>,
) -> Result<Tensor> {
    let rows = resolve(indices, table.shape()[0])?;
    let width: usize = table.shape()[1..].iter().product();
    Ok(with_number!(table.dtype(), T => {
        let mut result = table.values::<T>().into_owned();
        for (row, update) in rows.iter().zip(updates.values::<T>().chunks(width)) {
            for (old, &new) in result[row * width..].iter_mut().zip(update) {
                *old = combine.map_or(new, |op| T::binary(op.combiner(), *old, new));
            }
        }
        Tensor::from_vec(table.shape(), result).cast(table.dtype())
    }))
}

pub fn arg_sort(x: &Tensor, axis: usize, descending: bool) -> Tensor {
    along_axis(x, axis, |rows| {
        let order = with_number!(x.dtype(), T => {
            rows.values::<T>().chunks(x.shape()[axis]).flat_map(|row| sort_row(row, descending)).collect()
        });
        Tensor::from_vec(rows.shape(), order)
    })
}

fn sort_row<T: Number>(row: &[T], descending: bool) -> Vec<i64> {
    let compare = |a: T, b: T| -> Ordering {
        a.partial_cmp(&b).unwrap_or_else(|| a.to_f64().is_nan().cmp(&b.to_f64().is_nan()))
    };
    let mut order: Vec<i64> = (0..row.len() as i64).collect();
    order.sort_by(|&i, &j| {
        let ordering = compare(row[i as usize], row[j as usize]);
        if descending { ordering.reverse() } else { ordering }
    });
    order
}
