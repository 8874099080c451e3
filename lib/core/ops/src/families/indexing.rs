//! Ops that take or make indices.

use std::cmp::Ordering;

use anyhow::{Context, Result, ensure};
use ge_tensor::{DType, Tensor, TensorType, format_shape};

use super::movement::along_axis;
use super::number::{Number, with_number};
use crate::decompose::Expander;
use crate::definition::{Definition, Named};
use crate::evaluate::fixed_shape;
use crate::op::{ArgSort, Gather, GatherElements, Put, Scatter};
use crate::requirement::Checks;
use crate::shape::{check_accepts, check_axes, common_dtype, same_type};
use crate::{BinaryOp, Emit, Op, ReduceOp};

impl Definition for Gather<'_> {
    fn infer(&self, _: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (table, indices, axis) = (inputs[0], inputs[1], *self.axis);
        check_indices(table, indices, axis)?;
        Ok(TensorType::new(
            table.dtype,
            [&table.shape[..axis], &indices.shape, &table.shape[axis + 1..]].concat(),
        ))
    }

    fn evaluate(&self, inputs: &[Tensor], result: &TensorType) -> Result<Tensor> {
        let (table, indices, axis, shape) = (&inputs[0], &inputs[1], *self.axis, &fixed_shape(result)?);
        let rows = resolve(indices, table.shape()[axis])?;
        let mut flat_shape = table.shape().to_vec();
        flat_shape[axis] = rows.len();
        Ok(table
            .select(&flat_shape, |along, index| if along == axis { rows[index] } else { index })
            .reshape(shape))
    }
}

impl Named for GatherElements<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (table, indices, axis) = (inputs[0], inputs[1], *self.axis);
        check_indices(table, indices, axis)?;
        ensure!(
            indices.rank() == table.rank(),
            "the indices must have the rank of the table, {}",
            table.rank()
        );
        let mut shape = table.shape.clone();
        shape[axis] = indices.shape[axis].clone();
        c.same_shape(&shape, &indices.shape, || {
            format!("the indices should have the shape {}", format_shape(&shape))
        })?;
        Ok(TensorType::new(table.dtype, &indices.shape))
    }

    fn expand<E: Emit>(&self, e: &mut Expander<E>, inputs: &[E::Value]) -> Result<E::Value> {
        let [table, indices] = [inputs[0], inputs[1]].map(|input| e.0.type_of(input));
        let mut place = None;
        for (axis, size) in table.shape.iter().enumerate() {
            let coordinate = if axis == *self.axis {
                // An index out of range would go unnoticed as a part of a flat one.
                let all =
                    e.0.emit_source(Op::Iota { axis: 0 }, TensorType::new(DType::I64, [size.clone()]))?;
                e.0.emit(Op::Gather { axis: 0 }, &[all, inputs[1]])?
            } else {
                e.0.emit_source(Op::Iota { axis }, TensorType::new(DType::I64, &indices.shape))?
            };
            place = Some(match place {
                None => coordinate,
                Some(outer) => {
                    let size = e.size(size, table.rank())?;
                    let start = e.binary(BinaryOp::Mul, outer, size)?;
                    e.binary(BinaryOp::Add, start, coordinate)?
                }
            });
        }
        let flat = e.0.emit(Op::Reshape { shape: vec![table.elements()] }, &inputs[..1])?;
        e.0.emit(Op::Gather { axis: 0 }, &[flat, place.context("the table has no axis")?])
    }
}

impl Definition for Scatter<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (table, indices, updates) = (inputs[0], inputs[1], inputs[2]);
        let dtype = common_dtype(&[table, updates])?;
        ensure!(*self.combine != Some(ReduceOp::Mean), "a scatter cannot take a mean");
        check_accepts("scatter", self.combine.is_none_or(|op| op.combiner().accepts(dtype)), dtype)?;
        check_indices(table, indices, 0)?;
        ensure!(indices.rank() == 1, "the indices have rank {}, not 1", indices.rank());
        let rows = [&indices.shape, &table.shape[1..]].concat();
        c.same_shape(&rows, &updates.shape, || {
            format!("the updates should have the shape {}", format_shape(&rows))
        })?;
        Ok(same_type(table))
    }

    fn evaluate(&self, inputs: &[Tensor], _: &TensorType) -> Result<Tensor> {
        let (table, indices, updates, combine) = (&inputs[0], &inputs[1], &inputs[2], *self.combine);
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
}

impl Definition for Put<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (table, indices, rows, axis) = (inputs[0], inputs[1], inputs[2], *self.axis);
        common_dtype(&[table, rows])?;
        check_indices(table, indices, axis)?;
        ensure!([indices.rank(), rows.rank()] == [table.rank(); 2], "its operands must have one rank");
        let mut shape = table.shape.clone();
        shape[axis] = rows.shape[axis].clone();
        c.same_shape(&shape, &rows.shape, || {
            format!("the rows should have the shape {}", format_shape(&shape))
        })?;
        for (along, size) in
            indices.shape.iter().enumerate().filter(|(along, size)| *along == axis || !size.is_one())
        {
            ensure!(along <= axis, "the indices may vary only along the axes up to {axis}");
            c.equal(size, &rows.shape[along], || format!("the indices and the rows differ on axis {along}"))?;
        }
        Ok(same_type(table))
    }

    fn evaluate(&self, inputs: &[Tensor], _: &TensorType) -> Result<Tensor> {
        let (table, rows, axis) = (&inputs[0], &inputs[2], *self.axis);
        let lines = [&rows.shape()[..=axis], &vec![1; table.rank() - axis - 1]].concat();
        let places = resolve(&inputs[1].broadcast(&lines), table.shape()[axis])?;
        let width = table.shape()[axis + 1..].iter().product::<usize>() * table.dtype().bytes();
        let mut result = table.bytes().to_vec();
        for (line, (place, row)) in places.iter().zip(rows.bytes().chunks(width)).enumerate() {
            let start = (line / lines[axis] * table.shape()[axis] + place) * width;
            result[start..start + width].copy_from_slice(row);
        }
        Tensor::from_bytes(table.dtype(), table.shape(), result)
    }
}

fn check_indices(table: &TensorType, indices: &TensorType, axis: usize) -> Result<()> {
    ensure!(
        matches!(indices.dtype, DType::I32 | DType::I64),
        "indices are i32 or i64, not {}",
        indices.dtype
    );
    check_axes(&[axis], table)
}

fn resolve(indices: &Tensor, size: usize) -> Result<Vec<usize>> {
    let size = size as i64;
    let resolve = |index: i64| {
        ensure!((-size..size).contains(&index), "index {index} is outside a table of {size} entries");
        Ok(index.rem_euclid(size) as usize)
    };
    indices.to_i64().into_iter().map(resolve).collect()
}

impl Definition for ArgSort<'_> {
    fn infer(&self, _: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        check_axes(&[*self.axis], inputs[0])?;
        Ok(TensorType::new(DType::I64, &inputs[0].shape))
    }

    fn evaluate(&self, inputs: &[Tensor], _: &TensorType) -> Result<Tensor> {
        let (x, axis, descending) = (&inputs[0], *self.axis, *self.descending);
        Ok(along_axis(x, axis, |rows| {
            let order = with_number!(x.dtype(), T => {
                rows.values::<T>().chunks(x.shape()[axis]).flat_map(|row| sort_row(row, descending)).collect()
            });
            Tensor::from_vec(rows.shape(), order)
        }))
    }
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
