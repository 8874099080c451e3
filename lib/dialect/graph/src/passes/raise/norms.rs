//! LayerNorm and RMSNorm, in each exporter's spelling of the variance.

use ge_ir::{Builder, Value};
use ge_ops::BinaryOp::{Add, Div, Mul, Sub};
use ge_ops::UnaryOp::{Relu, Rsqrt, Sqrt};
use ge_ops::{Op, ReduceOp};
use ge_tensor::DType;

use super::parts::{quotients, reduction, shifted};
use crate::passes::rules::{Replacement, Rule, binary_operands, splat_number, unary_operand};
use crate::{Cast, GraphBuilder, GraphValue, Primitive};

pub const RULES: &[Rule] = &[narrow_variance, norm, scaled_norm, layer_norm];

/// From a sum of squares to a standard deviation, there are at most this many ops.
const LONGEST_TAIL: usize = 6;

fn norm<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let found = quotients(node, true).into_iter().find_map(|(x, guarded)| as_norm(x, guarded));
    found.map(|(x, norm)| b.fold(norm, &[x])).transpose()
}

/// Flax multiplies the reciprocal root by the gain first.
fn scaled_norm<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let both_ways = |value| binary_operands(value, Mul).into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
    let found = both_ways(node.result()).find_map(|(x, factor)| {
        both_ways(factor).find_map(|(root, gain)| Some((as_norm(x, unary_operand(root, Rsqrt)?)?, gain)))
    });
    found.map(|((x, norm), gain)| b.mul(b.fold(norm, &[x])?, gain)).transpose()
}

/// The norm that `dividend / sqrt(guarded)` is, with its operand.
fn as_norm<'ir>(dividend: Value<'ir>, guarded: Value<'ir>) -> Option<(Value<'ir>, Op)> {
    let (power, epsilon) = match binary_operands(guarded, Add) {
        Some((power, epsilon)) => (power, splat_number(epsilon)?.into()),
        None => (guarded, 0.0.into()),
    };
    if let Some((_, axes)) = mean_square(power).filter(|(x, _)| *x == dividend) {
        return Some((dividend, Op::RmsNorm { axes, epsilon }));
    }
    let (x, axes) = variance(power)?;
    (shifted(dividend, ReduceOp::Mean, &axes)? == x).then_some((x, Op::LayerNorm { axes, epsilon }))
}

/// `x`, if the value is `x * x`.
fn squared(square: Value<'_>) -> Option<Value<'_>> {
    binary_operands(square, Mul).filter(|(a, b)| a == b).map(|(x, _)| x)
}

fn mean_square(value: Value<'_>) -> Option<(Value<'_>, Vec<usize>)> {
    let (squares, axes) = reduction(value, ReduceOp::Mean)?;
    Some((squared(squares)?, axes))
}

/// The operand and the axes of a variance. It may be taken in a wider type, or as the mean square less the
/// squared mean, as JAX does.
fn variance(value: Value<'_>) -> Option<(Value<'_>, Vec<usize>)> {
    if let Some(wide) = value.producer::<Cast>().map(Cast::input) {
        let (widened, axes) = variance(wide)?;
        let x = widened.producer::<Cast>()?.input();
        return wide.dtype().holds_all(x.dtype()).then_some((x, axes));
    }
    if let Some((centred, axes)) = mean_square(value) {
        return Some((shifted(centred, ReduceOp::Mean, &axes)?, axes));
    }
    let (power, offset) = binary_operands(unary_operand(value, Relu).unwrap_or(value), Sub)?;
    mean_square(power).filter(|found| {
        Some(found) == squared(offset).and_then(|mean| reduction(mean, ReduceOp::Mean)).as_ref()
    })
}

/// torch-mlir takes every variance in f64, which the Vector unit lacks. The mean is subtracted first, so
/// nothing cancels, and f32 is enough.
fn narrow_variance<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    if !matches!(node.op, Op::Cast(to) if to.is_float()) || node.inputs[0].dtype() != DType::F64 {
        return Ok(None);
    }
    // From the cast back to the sum of squares, with the division by their count.
    let earlier = |step: &Primitive<'ir>| match step.op {
        Op::Reshape { .. } | Op::Unary(Sqrt) => step.inputs[0].primitive(),
        Op::Binary(Mul | Div) if step.inputs[1].splat().is_some() => step.inputs[0].primitive(),
        _ => None,
    };
    let mut steps: Vec<_> =
        std::iter::successors(node.inputs[0].primitive(), earlier).take(LONGEST_TAIL).collect();
    let Some(Primitive { op: total, inputs, .. }) = steps.pop() else { return Ok(None) };
    let Op::Reduce { op: ReduceOp::Sum | ReduceOp::Mean, axes } = &total else { return Ok(None) };
    let wide = squared(inputs[0]).and_then(|centred| shifted(centred, ReduceOp::Mean, axes));
    let Some(x) = wide.and_then(Value::producer).map(Cast::input).filter(|x| DType::F32.holds_all(x.dtype()))
    else {
        return Ok(None);
    };
    let x = b.cast(x, DType::F32)?;
    let centred = b.sub(x, b.fold(Op::Reduce { op: ReduceOp::Mean, axes: axes.clone() }, &[x])?)?;
    let mut result = b.fold(total.clone(), &[b.mul(centred, centred)?])?;
    for step in steps.into_iter().rev() {
        let number = step.inputs.get(1).map(|&number| b.cast(number, DType::F32)).transpose()?;
        result = b.fold(step.op, &[result].into_iter().chain(number).collect::<Vec<_>>())?;
    }
    b.cast(result, node.ty.dtype).map(Some)
}

/// The RMS norm of centred values.
fn layer_norm<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let Op::RmsNorm { axes, epsilon } = &node.op else { return Ok(None) };
    let norm = |x| b.fold(Op::LayerNorm { axes: axes.clone(), epsilon: *epsilon }, &[x]);
    shifted(node.inputs[0], ReduceOp::Mean, axes).map(norm).transpose()
}
