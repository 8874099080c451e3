//! Merges and removes ops that only move elements.

use ge_ir::{Builder, Value};
use ge_ops::{Op, Predicate, Requirement};
use ge_tensor::Dim;

use crate::passes::rules::{Replacement, Rule, as_node, private_producer};
use crate::{Concat, GraphBuilder, GraphValue, Primitive, Require};

pub const RULES: &[Rule] =
    &[merge_pair, transpose_as_reshape, flatten_concat, slice_of_concat, gather_as_slice, pad_last];

/// Turns two ops of one kind into one. The inner one stays if others use it.
fn merge_pair<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let is_pair = node.op.is_movement() && node.inputs[0].producer::<Concat>().is_none();
    let Some(inner) = is_pair.then(|| node.inputs[0].primitive()).flatten() else {
        return Ok(None);
    };
    let merged = match (&node.op, &inner.op) {
        (Op::Reshape { .. }, Op::Reshape { .. }) | (Op::Broadcast { .. }, Op::Broadcast { .. }) => {
            node.op.clone()
        }
        (Op::Transpose { perm }, Op::Transpose { perm: first }) => {
            Op::Transpose { perm: perm.iter().map(|&axis| first[axis]).collect() }
        }
        (Op::Slice { starts, steps, sizes }, Op::Slice { starts: first_starts, steps: first_steps, .. }) => {
            Op::Slice {
                starts: (0..sizes.len())
                    .map(|axis| &first_starts[axis] + &starts[axis] * first_steps[axis])
                    .collect(),
                steps: steps
                    .iter()
                    .zip(first_steps)
                    .map(|(step, first)| step.saturating_mul(*first))
                    .collect(),
                sizes: sizes.clone(),
            }
        }
        (
            Op::Pad { before, after, value },
            Op::Pad { before: first_before, after: first_after, value: first },
        ) if value == first => {
            let sum = |a: &[Dim], b: &[Dim]| a.iter().zip(b).map(|(a, b)| a + b).collect();
            Op::Pad { before: sum(before, first_before), after: sum(after, first_after), value: *value }
        }
        _ => return Ok(None),
    };
    b.fold(merged, &inner.inputs).map(Some)
}

/// Whether transposing a tensor of this shape leaves its elements in their order.
pub fn only_moves_unit_axes(shape: &[Dim], perm: &[usize]) -> bool {
    perm.iter().filter(|&&axis| !shape[axis].is_one()).is_sorted()
}

fn transpose_as_reshape<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let Op::Transpose { perm } = &node.op else { return Ok(None) };
    only_moves_unit_axes(&node.inputs[0].shape(), perm)
        .then(|| b.reshape(node.inputs[0], &node.ty.shape))
        .transpose()
}

/// Drops empty parts, and takes over the parts of an inner concatenation.
fn flatten_concat<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    // A chain that grows by one part at a time would otherwise take quadratic time.
    const MOST_PARTS: usize = 32;
    let Op::Concat { axis } = node.op else { return Ok(None) };
    let parts_of = |&input: &Value<'ir>| match private_producer(input) {
        _ if input.shape()[axis].is_zero() => Vec::new(),
        Some(inner) if inner.op == node.op && inner.inputs.len() < MOST_PARTS => inner.inputs,
        _ => vec![input],
    };
    let parts: Vec<_> = node.inputs.iter().flat_map(parts_of).collect();
    (parts != node.inputs && !parts.is_empty()).then(|| b.concat(&parts, axis)).transpose()
}

/// Reads from the one part that holds the whole slice.
fn slice_of_concat<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    // Each slice searches the parts, so cutting a long concat up again would take quadratic time.
    const MOST_PARTS: usize = 256;
    let Op::Slice { starts, steps, sizes } = &node.op else { return Ok(None) };
    let concat = node.inputs[0].producer::<Concat>().filter(|concat| concat.operand_count() <= MOST_PARTS);
    let Some(concat) = concat else { return Ok(None) };
    let axis = concat.axis();
    let (mut starts, reach) = (starts.clone(), (&sizes[axis] - 1) * steps[axis]);
    for part in concat.inputs() {
        let length = &part.shape()[axis];
        let is_inside = |index: &Dim| Dim::ZERO.always_le(index) && index.always_lt(length);
        if is_inside(&starts[axis]) && is_inside(&(&starts[axis] + &reach)) {
            return b
                .fold(Op::Slice { starts, steps: steps.clone(), sizes: sizes.clone() }, &[part])
                .map(Some);
        }
        starts[axis] = &starts[axis] - length;
    }
    Ok(None)
}

/// Evenly spaced constant indices need no table look-up.
fn gather_as_slice<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let (&Op::Gather { axis }, &[table, indices]) = (&node.op, &node.inputs[..]) else { return Ok(None) };
    let mut sizes = table.shape();
    let Some(indices) =
        indices.constant().filter(|indices| indices.as_splat().is_none() || indices.len() == 1)
    else {
        return Ok(None);
    };
    let indices = indices.to_i64();
    let position = |&index: &i64| if index < 0 { &sizes[axis] + index } else { index.into() };
    let positions: Vec<Dim> = indices.iter().map(position).collect();
    let (step, ends) = match &positions[..] {
        [] => return Ok(None),
        [only] => (1, [only, only]),
        [first, second, ..] => {
            ((second - first).as_int().unwrap_or(0), [first, &positions[positions.len() - 1]])
        }
    };
    let is_even = step != 0 && positions.windows(2).all(|pair| (&pair[1] - &pair[0]).as_int() == Some(step));
    // An index that is out of range stays a gather, which reports it as the user wrote it.
    if !is_even || ends.iter().any(|end| end.always_lt(0) || sizes[axis].always_le(*end)) {
        return Ok(None);
    }
    // On an open axis that is not known yet, and the slice may be merged away.
    let reach = |index: i64| if index < 0 { !index } else { index };
    let farthest = indices.iter().copied().max_by_key(|&index| reach(index)).unwrap_or_default();
    let complaint = format!("index {farthest} is outside an axis of {} entries", sizes[axis]);
    let pairs = vec![(reach(farthest).into(), sizes[axis].clone())];
    Require::insert(b, &Requirement { predicate: Predicate::Lt, pairs, complaint });

    let (mut starts, mut steps) = (vec![Dim::ZERO; sizes.len()], vec![1; sizes.len()]);
    (starts[axis], steps[axis], sizes[axis]) = (positions[0].clone(), step, positions.len().into());
    b.reshape(b.fold(Op::Slice { starts, steps, sizes }, &[table])?, &node.ty.shape).map(Some)
}

/// Moves a padding past a transpose, towards the window that may absorb it.
fn pad_last<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let Op::Transpose { perm } = &node.op else { return Ok(None) };
    let Some(pad) = private_producer(node.inputs[0]) else { return Ok(None) };
    let Op::Pad { before, after, value } = &pad.op else { return Ok(None) };
    let permuted = |amounts: &[Dim]| perm.iter().map(|&axis| amounts[axis].clone()).collect();
    let moved = Op::Pad { before: permuted(before), after: permuted(after), value: *value };
    as_node(b, &pad).fold(moved, &[b.transpose(pad.inputs[0], perm)?]).map(Some)
}
