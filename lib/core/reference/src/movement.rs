//! Ops that only move elements.

use ge_ops::Op;
use ge_tensor::{DType, Dim, Scalar, Tensor};

pub fn apply(op: &Op, inputs: &[Tensor], shape: &[usize]) -> Tensor {
    let x = &inputs[0];
    match op {
        Op::Reshape { .. } => x.reshape(shape),
        Op::Broadcast { .. } => x.broadcast(shape),
        Op::Relayout { .. } => x.clone(),
        Op::Transpose { perm } => x.transpose(perm),
        Op::Slice { starts, steps, .. } => {
            x.select(shape, |axis, index| (known(&starts[axis]) + index as i64 * steps[axis]) as usize)
        }
        Op::Concat { axis } => concat(inputs, *axis),
        Op::Pad { before, after, value } => (0..x.rank()).rev().fold(x.clone(), |x, axis| {
            pad_axis(x, axis, known(&before[axis]) as usize, known(&after[axis]) as usize, *value)
        }),
        _ => unreachable!("{} is not movement", op.name()),
    }
}

fn known(dim: &Dim) -> i64 {
    dim.as_int().expect("symbols are bound before an op runs")
}

pub fn iota(dtype: DType, shape: &[usize], axis: usize) -> Tensor {
    if shape.contains(&0) {
        return Tensor::from_scalars(dtype, shape, []);
    }
    let mut line = vec![1; shape.len()];
    line[axis] = shape[axis];
    Tensor::from_vec(&line, (0..shape[axis] as i64).collect()).cast(dtype).broadcast(shape)
}

/// For each element of the shape `to`, the position of the element of `from` that broadcasts to it.
pub fn broadcast_positions(from: &[usize], to: &[usize]) -> Vec<usize> {
    let positions =
        Tensor::from_vec(from, (0..from.iter().product::<usize>() as u64).collect()).broadcast(to);
    positions.values::<u64>().iter().map(|&position| position as usize).collect()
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

/// Runs `change` on the tensor with `axis` moved to the end, and moves that axis back in the result.
pub fn along_axis(x: &Tensor, axis: usize, change: impl FnOnce(&Tensor) -> Tensor) -> Tensor {
    let mut swap: Vec<_> = (0..x.rank()).collect();
    swap.swap(axis, x.rank() - 1);
    change(&x.transpose(&swap)).transpose(&swap)
}
