//! Lets matrix products and sliding windows absorb the movement around them.

use anyhow::Result;
use ge_ir::{Builder, Value};
use ge_ops::{BinaryOp, Op, Window};
use ge_tensor::Dim;

use crate::passes::rules::{Replacement, Rule, as_node, private_producer};
use crate::{Broadcast, GraphBuilder, GraphValue, Primitive, Reshape};

pub const RULES: &[Rule] = &[
    absorb_pad,
    drop_idle_taps,
    absorb_transpose,
    absorb_broadcast,
    shared_weights,
    outer_product,
    unflatten_rows,
];

/// Only where the window's own padding holds the same value.
fn absorb_pad<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let mut op = node.op.clone();
    let (window, padding) = match &mut op {
        Op::Conv { window, pad_value, .. } => (window, *pad_value),
        Op::Pool { op, window } => (window, op.identity(node.ty.dtype)),
        _ => return Ok(None),
    };
    let Some(Primitive { op: Op::Pad { before, after, value }, inputs, .. }) = node.inputs[0].primitive()
    else {
        return Ok(None);
    };
    match padded(window, &before, &after) {
        Some(wider) if value == padding => *window = wider,
        _ => return Ok(None),
    }
    b.fold(op, &[&inputs, &node.inputs[1..]].concat()).map(Some)
}

/// Gives nothing if a window would come to lie wholly in the padding.
fn padded(window: &Window, before: &[Dim], after: &[Dim]) -> Option<Window> {
    let add = |own: &[usize], more: &[Dim]| {
        let sum = |axis: usize| {
            Some(own[axis] + more[axis + 2].as_fixed()?).filter(|&sum| sum < window.extent(axis))
        };
        more[..2].iter().all(Dim::is_zero).then(|| (0..window.rank()).map(sum).collect::<Option<Vec<_>>>())?
    };
    Some(Window { before: add(&window.before, before)?, after: add(&window.after, after)?, ..window.clone() })
}

/// A widely dilated window on a small map has taps that only ever meet the zeros of its padding.
fn drop_idle_taps<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let mut op = node.op.clone();
    let (Op::Conv { window, pad_value, .. }, &[x, mut weights]) = (&mut op, &node.inputs[..]) else {
        return Ok(None);
    };
    if pad_value.as_f64() != 0.0 || !weights.is_constant() {
        return Ok(None);
    }
    let Some((axis, [front, back])) = (0..window.rank())
        .filter_map(|axis| Some((axis, idle_taps(window, axis, x.shape()[axis + 2].as_fixed()?)?)))
        .next()
    else {
        return Ok(None);
    };
    window.size[axis] -= front + back;
    window.before[axis] -= front * window.dilations[axis];
    window.after[axis] -= back * window.dilations[axis];
    if window.before[axis].max(window.after[axis]) >= window.extent(axis) {
        return Ok(None);
    }
    weights = b.slice(weights, axis + 2, front, window.size[axis])?;
    b.fold(op, &[x, weights]).map(Some)
}

/// How many of the first and of the last taps never reach an input of this `length`, if some but not all do not.
fn idle_taps(window: &Window, axis: usize, length: usize) -> Option<[usize; 2]> {
    let padded = window.before[axis] + length + window.after[axis];
    let travel = padded.checked_sub(window.extent(axis))?;
    let idle = |padding: usize| {
        padding.saturating_sub(travel).div_ceil(window.dilations[axis]).min(padding / window.dilations[axis])
    };
    let ends = [idle(window.before[axis]), idle(window.after[axis])];
    (1..window.size[axis]).contains(&(ends[0] + ends[1])).then_some(ends)
}

/// Leaves the right operand's innermost axis where it was in memory.
fn absorb_transpose<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let (&Op::MatMul { transpose_b, result }, &[left, right]) = (&node.op, &node.inputs[..]) else {
        return Ok(None);
    };
    let mut shape = right.shape();
    let rank = shape.len();
    // Exporters often regroup the batch axes in between.
    let regrouped =
        right.producer::<Reshape>().map(Reshape::input).filter(|x| x.shape().ends_with(&shape[rank - 2..]));
    let Some(transpose) = regrouped.unwrap_or(right).primitive() else { return Ok(None) };
    let Op::Transpose { mut perm } = transpose.op.clone() else { return Ok(None) };
    let last = perm.len() - 1;
    if perm[last - 1] != last {
        return Ok(None);
    }
    perm.swap(last - 1, last);
    shape.swap(rank - 2, rank - 1);
    let moving = as_node(b, &transpose);
    let right = moving.reshape(moving.transpose(transpose.inputs[0], &perm)?, &shape)?;
    b.fold(Op::MatMul { transpose_b: !transpose_b, result }, &[left, right]).map(Some)
}

/// A product broadcasts its batch axes itself.
fn absorb_broadcast<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    if !matches!(node.op, Op::MatMul { .. }) {
        return Ok(None);
    }
    let shrink = |&input: &Value<'ir>| {
        let same_matrix = |small: &Value| small.shape().ends_with(&input.shape()[input.rank() - 2..]);
        input.producer::<Broadcast>().map(Broadcast::input).filter(same_matrix).unwrap_or(input)
    };
    let small: Vec<_> = node.inputs.iter().map(shrink).collect();
    (small != node.inputs).then(|| b.broadcast(b.fold(node.op.clone(), &small)?, &node.ty.shape)).transpose()
}

/// Constant weights that every batch shares are one matrix.
fn shared_weights<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let (Op::MatMul { .. }, &[left, right]) = (&node.op, &node.inputs[..]) else { return Ok(None) };
    let shape = right.shape();
    let (batch, matrix) = shape.split_at(shape.len() - 2);
    let is_shared = right.is_constant() && !batch.is_empty() && batch.iter().all(Dim::is_one);
    is_shared.then(|| b.fold(node.op.clone(), &[left, b.reshape(right, matrix)?])).transpose()
}

/// A product that sums nothing is element-wise. Rotary embeddings make their angles so, and those
/// must not be rounded as the Cube's operands are in mixed precision.
fn outer_product<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let (&Op::MatMul { transpose_b, result }, &[left, right]) = (&node.op, &node.inputs[..]) else {
        return Ok(None);
    };
    let rank = left.rank();
    if !left.shape()[rank - 1].is_one() || left.dtype() != result {
        return Ok(None);
    }
    let mut shape = [vec![Dim::ONE; rank - right.rank()], right.shape()].concat();
    if transpose_b {
        shape.swap(rank - 2, rank - 1);
    }
    b.mul(left, b.reshape(right, &shape)?).map(Some)
}

/// Undoes an exporter's flattening of the rows around a `Gemm`.
fn unflatten_rows<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let Op::Reshape { shape } = &node.op else { return Ok(None) };
    let flat = node.inputs[0].shape();
    if flat.len() != 2 || shape.len() <= 2 || flat.last() != shape.last() {
        return Ok(None);
    }
    let Some(chain) = gemm_chain(node.inputs[0]) else { return Ok(None) };
    let rows = &shape[..shape.len() - 1];
    let with_rows = |b: &Builder<'ir>, matrix: Value<'ir>, rows: &[Dim]| -> Result<Value<'ir>> {
        b.reshape(matrix, &[rows, &matrix.shape()[1..]].concat())
    };
    let product = &chain[0];
    let left = with_rows(b, product.inputs[0], rows)?;
    let mut result = as_node(b, product).fold(product.op.clone(), &[left, product.inputs[1]])?;
    for step in &chain[1..] {
        let b = as_node(b, step);
        result =
            b.fold(step.op.clone(), &[result, with_rows(&b, step.inputs[1], &vec![Dim::ONE; rows.len()])?])?;
    }
    Ok(Some(result))
}

/// A product of reshaped rows, then its scale and its bias, if `last` ends such a chain.
fn gemm_chain(last: Value<'_>) -> Option<Vec<Primitive<'_>>> {
    let mut chain = vec![private_producer(last)?];
    for _ in 0..3 {
        let step = &chain[0];
        match step.op {
            Op::MatMul { .. } => return step.inputs[0].producer::<Reshape>().map(|_| chain),
            Op::Binary(BinaryOp::Add | BinaryOp::Mul)
                if step.inputs[1].is_constant() && step.inputs[1].shape()[0].is_one() =>
            {
                chain.insert(0, private_producer(step.inputs[0])?);
            }
            _ => return None,
        }
    }
    None
}
