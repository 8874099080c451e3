//! Moves constant scales into weights, and merges the constant biases that follow.
//!
//! A batch norm arrives as a `mul` and an `add`, so this is how it folds. A scale stays where it is if
//! the weights would overflow or underflow, and so does all that follows a bias that is there to cancel.

use ge_ir::{Builder, Pass, Value};
use ge_ops::BinaryOp::{Add, Mul};
use ge_ops::Op;
use ge_tensor::{DType, Dim, Tensor};

use super::digits::{is_large_offset, underflows};
use super::rules::{self, Replacement, as_node, private_producer, reaches, splat_number};
use crate::{GraphBuilder, GraphValue, Primitive};

pub const PASS: Pass =
    Pass::new("fold-scales", "Folds batch norms and other scales into weights", |module, _| {
        rules::apply(module, &[&[fold_scale, merge_biases, scale_scores]])
    });

/// Weights that other ops share are copied only up to this size.
const MOST_COPIED_BYTES: usize = 1 << 20;
/// How many ops may lie between a scale and its weights.
const MOST_STEPS: usize = 6;

fn fold_scale<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let (Op::Binary(Mul), &[x, scale]) = (&node.op, &node.inputs[..]) else { return Ok(None) };
    if !scale.is_constant() || !node.ty.dtype.is_float() || x.tensor() != node.ty {
        return Ok(None);
    }
    scaled(b, x, scale, MOST_STEPS)
}

/// `x * scale`, if that takes no more ops than `x` does.
fn scaled<'ir>(b: &Builder<'ir>, x: Value<'ir>, scale: Value<'ir>, steps: usize) -> Replacement<'ir> {
    let Some(node) = private_producer(x).filter(|_| steps > 0) else { return Ok(None) };
    let inputs = &node.inputs;
    let scaled_inputs = match (&node.op, scale.splat()) {
        (Op::MatMul { .. } | Op::Conv { .. }, _) => {
            scaled_weights(b, &node, scale)?.map(|weights| vec![inputs[0], weights])
        }
        (Op::Binary(Add), _) if inputs[1].is_constant() && inputs[0].tensor() == node.ty => {
            let bias = b.mul(inputs[1], scale)?;
            if finite(bias).is_none_or(|bias| is_large_offset(&bias)) {
                return Ok(None);
            }
            scaled(b, inputs[0], scale, steps - 1)?.map(|x| vec![x, bias])
        }
        (Op::Reshape { .. } | Op::Transpose { .. }, Some(number)) => {
            scaled(b, inputs[0], b.number(number, inputs[0]), steps - 1)?.map(|x| vec![x])
        }
        _ => None,
    };
    scaled_inputs.map(|inputs| as_node(b, &node).fold(node.op, &inputs)).transpose()
}

/// The scale may vary only by output channel.
fn scaled_weights<'ir>(b: &Builder<'ir>, node: &Primitive<'ir>, scale: Value<'ir>) -> Replacement<'ir> {
    let (weights, sizes) = (node.inputs[1], scale.shape());
    let ty = weights.tensor();
    let (result_axis, weights_axis) = match node.op {
        Op::MatMul { transpose_b, .. } => (sizes.len() - 1, ty.rank() - 1 - usize::from(transpose_b)),
        _ => (1, 0),
    };
    let is_per_channel = sizes.iter().enumerate().all(|(axis, size)| axis == result_axis || size.is_one());
    let may_change = weights.has_one_use() || ty.bytes().is_some_and(|bytes| bytes <= MOST_COPIED_BYTES);
    if !(weights.is_constant() && is_per_channel && may_change && ty.dtype == scale.dtype()) {
        return Ok(None);
    }
    let mut shape = vec![Dim::ONE; ty.rank()];
    shape[weights_axis] = sizes[result_axis].clone();
    let product = b.mul(weights, b.reshape(scale, &shape)?)?;
    let (Some(before), Some(after), Some(scales)) = (weights.constant(), finite(product), scale.constant())
    else {
        return Ok(None);
    };
    Ok((!underflows(&before, &after, &scales.to_f64(), weights_axis)).then_some(product))
}

/// Gives nothing for a result that overflowed, or was too large to fold.
fn finite(value: Value) -> Option<Tensor> {
    value.constant().filter(|tensor| tensor.magnitude().is_finite())
}

/// Two biases after a product. Elsewhere a pair of additions may be a deliberate way to round.
fn merge_biases<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let (Op::Binary(Add), &[x, second]) = (&node.op, &node.inputs[..]) else { return Ok(None) };
    let Some(inner) = second.is_constant().then(|| private_producer(x)).flatten() else { return Ok(None) };
    let (Op::Binary(Add), &[product, first]) = (&inner.op, &inner.inputs[..]) else { return Ok(None) };
    if !first.is_constant() || !product.primitive().is_some_and(|node| node.op.is_contraction()) {
        return Ok(None);
    }
    if first.constant().is_none_or(|first| is_large_offset(&first)) {
        return Ok(None);
    }
    let sum = b.add(first, second)?;
    let grows = ![first, second].iter().any(|bias| bias.shape() == sum.shape());
    let overflows = finite(sum).is_none() && finite(first).is_some() && finite(second).is_some();
    (!grows && !overflows).then(|| as_node(b, &inner).add(product, sum)).transpose()
}

/// Scales attention's scores once, instead of its queries and its keys, so that they stay plain loads.
/// In a narrower type the early scaling may be what keeps the scores from overflowing.
fn scale_scores<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    if !matches!(node.op, Op::MatMul { .. }) || node.inputs[0].dtype() != DType::F32 {
        return Ok(None);
    }
    let unscaled = |input: Value<'ir>| {
        // torch-mlir merges the batch and the heads in between.
        let reshape = private_producer(input).filter(|reshape| matches!(reshape.op, Op::Reshape { .. }));
        let scaled = reshape.map_or(input, |reshape| reshape.inputs[0]);
        let product = private_producer(scaled).filter(|product| product.op == Op::Binary(Mul))?;
        Some((
            product.inputs[0],
            splat_number(product.inputs[1]).filter(|factor| (0.01..=1.0).contains(factor))?,
        ))
    };
    let [(left, left_factor), (right, right_factor)] =
        [node.inputs[0], node.inputs[1]].map(|input| unscaled(input).unwrap_or((input, 1.0)));
    if node.inputs == [left, right] || !reaches(node.result(), |user| matches!(user.op, Op::Softmax { .. })) {
        return Ok(None);
    }
    let [left_shape, right_shape] = [0, 1].map(|side| node.inputs[side].shape());
    let scores =
        b.fold(node.op.clone(), &[b.reshape(left, &left_shape)?, b.reshape(right, &right_shape)?])?;
    b.mul(scores, b.number(left_factor * right_factor, scores)).map(Some)
}
