//! Ops that only move elements.

use anyhow::{Result, ensure};
use ge_tensor::{Dim, Scalar, Tensor, TensorType, format_shape};

use crate::Predicate;
use crate::definition::Definition;
use crate::evaluate::fixed_shape;
use crate::op::{Broadcast, Concat, Pad, Relayout, Reshape, Slice, Transpose};
use crate::requirement::Checks;
use crate::shape::{check_axes, check_lengths, common_dtype};

impl Definition for Reshape<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (x, shape) = (inputs[0], self.shape);
        let (from, to) = (x.elements(), shape.iter().product::<Dim>());
        c.equal(&from, &to, || {
            format!("{from} elements cannot take the shape {}, which has {to}", format_shape(shape))
        })?;
        Ok(TensorType::new(x.dtype, shape))
    }

    fn evaluate(&self, inputs: &[Tensor], result: &TensorType) -> Result<Tensor> {
        Ok(inputs[0].reshape(&fixed_shape(result)?))
    }
}

impl Definition for Broadcast<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (x, shape) = (inputs[0], self.shape);
        let complaint = || format!("the input does not broadcast to {}", format_shape(shape));
        ensure!(x.rank() == shape.len(), complaint());
        for (from, to) in x.shape.iter().zip(shape) {
            c.any(Predicate::Eq, &[(from, to), (from, &Dim::ONE)], complaint)?;
        }
        Ok(TensorType::new(x.dtype, shape))
    }

    fn evaluate(&self, inputs: &[Tensor], result: &TensorType) -> Result<Tensor> {
        Ok(inputs[0].broadcast(&fixed_shape(result)?))
    }
}

impl Definition for Relayout<'_> {
    fn infer(&self, _: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (x, layout) = (inputs[0], *self.layout);
        ensure!(layout.allows_rank(x.rank()), "{layout} does not allow rank {}", x.rank());
        Ok(x.with_layout(layout))
    }

    fn evaluate(&self, inputs: &[Tensor], _: &TensorType) -> Result<Tensor> {
        Ok(inputs[0].clone())
    }
}

impl Definition for Transpose<'_> {
    fn infer(&self, _: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (x, perm) = (inputs[0], self.perm);
        let complete = perm.len() == x.rank() && (0..x.rank()).all(|axis| perm.contains(&axis));
        ensure!(complete, "{perm:?} does not name each of the {} axes once", x.rank());
        Ok(TensorType::new(x.dtype, perm.iter().map(|&axis| x.shape[axis].clone()).collect::<Vec<_>>()))
    }

    fn evaluate(&self, inputs: &[Tensor], _: &TensorType) -> Result<Tensor> {
        Ok(inputs[0].transpose(self.perm))
    }
}

impl Definition for Slice<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (x, &Self { starts, steps, sizes }) = (inputs[0], self);
        check_lengths("starts, steps and sizes", &[starts.len(), steps.len(), sizes.len()], x.rank())?;
        for (axis, extent) in x.shape.iter().enumerate() {
            ensure!(steps[axis] != 0, "the step of axis {axis} is 0");
            let (first, last) = (&starts[axis], &starts[axis] + (&sizes[axis] - 1) * steps[axis]);
            if first.is_zero() && steps[axis] == 1 && sizes[axis] == *extent {
                continue;
            }
            let complaint = || format!("indices {first} to {last} are outside axis {axis}, of size {extent}");
            let (lowest, highest) = if steps[axis] > 0 { (first, &last) } else { (&last, first) };
            let is_empty = (&sizes[axis], &Dim::ONE);
            c.any(Predicate::Lt, &[(&Dim::int(-1), lowest), is_empty], complaint)?;
            c.any(Predicate::Lt, &[(highest, extent), is_empty], complaint)?;
        }
        Ok(TensorType::new(x.dtype, sizes))
    }

    fn evaluate(&self, inputs: &[Tensor], result: &TensorType) -> Result<Tensor> {
        let source = |axis: usize, index: usize| known(&self.starts[axis]) + index as i64 * self.steps[axis];
        Ok(inputs[0].select(&fixed_shape(result)?, |axis, index| source(axis, index) as usize))
    }
}

impl Definition for Concat<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (dtype, axis) = (common_dtype(inputs)?, *self.axis);
        check_axes(&[axis], inputs[0])?;
        let mut shape = inputs[0].shape.clone();
        for input in &inputs[1..] {
            ensure!(input.rank() == shape.len(), "ranks {} and {} differ", shape.len(), input.rank());
            for (other, (size, next)) in shape.iter_mut().zip(&input.shape).enumerate() {
                if other == axis {
                    *size = &*size + next;
                    continue;
                }
                c.equal(size, next, || format!("sizes {size} and {next} of axis {other} differ"))?;
                if next.as_int().is_some() {
                    *size = next.clone();
                }
            }
        }
        Ok(TensorType::new(dtype, shape))
    }

    fn evaluate(&self, inputs: &[Tensor], _: &TensorType) -> Result<Tensor> {
        Ok(concat(inputs, *self.axis))
    }
}

fn concat(inputs: &[Tensor], axis: usize) -> Tensor {
    let mut shape = inputs[0].shape().to_vec();
    shape[axis] = inputs.iter().map(|input| input.shape()[axis]).sum();
    let rows: usize = shape[..axis].iter().product();
    let parts: Vec<_> = inputs.iter().map(Tensor::bytes).collect();
    let mut joined = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
    for row in 0..rows {
        for part in &parts {
            let length = part.len() / rows;
            joined.extend_from_slice(&part[row * length..][..length]);
        }
    }
    Tensor::from_bytes(inputs[0].dtype(), &shape, joined).expect("the parts fill the result")
}

impl Definition for Pad<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (x, &Self { before, after, .. }) = (inputs[0], self);
        check_lengths("the paddings", &[before.len(), after.len()], x.rank())?;
        for amount in before.iter().chain(after) {
            c.at_most(&Dim::ZERO, amount, || "a padding is negative".into())?;
        }
        Ok(TensorType::new(
            x.dtype,
            (0..x.rank()).map(|axis| &x.shape[axis] + &before[axis] + &after[axis]).collect::<Vec<_>>(),
        ))
    }

    fn evaluate(&self, inputs: &[Tensor], _: &TensorType) -> Result<Tensor> {
        Ok((0..inputs[0].rank()).rev().fold(inputs[0].clone(), |x, axis| {
            pad_axis(
                x,
                axis,
                known(&self.before[axis]) as usize,
                known(&self.after[axis]) as usize,
                *self.value,
            )
        }))
    }
}

fn pad_axis(x: Tensor, axis: usize, before: usize, after: usize, value: Scalar) -> Tensor {
    if before + after == 0 {
        return x;
    }
    let border = |size| {
        let mut shape = x.shape().to_vec();
        shape[axis] = size;
        Tensor::splat(x.dtype(), &shape, value)
    };
    concat(&[border(before), x.clone(), border(after)], axis)
}

fn known(dim: &Dim) -> i64 {
    dim.as_int().expect("symbols are bound before an op runs")
}

/// For each element of the shape `to`, the position of the element of `from` that broadcasts to it.
pub fn broadcast_positions(from: &[usize], to: &[usize]) -> Vec<usize> {
    let positions =
        Tensor::from_vec(from, (0..from.iter().product::<usize>() as u64).collect()).broadcast(to);
    positions.values::<u64>().iter().map(|&position| position as usize).collect()
}

/// Runs `change` on the tensor with `axis` moved to the end, and moves that axis back in the result.
pub fn along_axis(x: &Tensor, axis: usize, change: impl FnOnce(&Tensor) -> Tensor) -> Tensor {
    let mut swap: Vec<_> = (0..x.rank()).collect();
    swap.swap(axis, x.rank() - 1);
    change(&x.transpose(&swap)).transpose(&swap)
}
