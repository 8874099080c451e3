//! Keeps quantised tensors signed, and moves them while they are still small.

use anyhow::Result;
use ge_ir::{Builder, Value};
use ge_ops::Op;
use ge_tensor::{DType, Dim, Tensor};

use crate::passes::rules::{Replacement, Rule, as_node};
use crate::{GraphBuilder, GraphValue, Primitive};

pub const RULES: &[Rule] = &[cancel_round_trip, dequantize_signed, move_levels];

/// What a u8 level loses to become an i8 one.
pub const UNSIGNED_OFFSET: i64 = 128;
/// How many ops may lie between levels and the `quantize` that is to make them signed.
const MOST_STEPS_BACK: usize = 16;

/// The i8 levels of a u8 tensor. Where it comes from a `quantize`, that op gives them directly.
pub fn to_signed<'ir>(b: &Builder<'ir>, levels: Value<'ir>) -> Result<Value<'ir>> {
    signed_within(b, levels, MOST_STEPS_BACK)
}

fn signed_within<'ir>(b: &Builder<'ir>, levels: Value<'ir>, steps: usize) -> Result<Value<'ir>> {
    match levels.primitive().filter(|_| steps > 0) {
        Some(node) if node.op == Op::Quantize => {
            let b = as_node(b, &node);
            b.fold(
                Op::Quantize,
                &[node.inputs[0], node.inputs[1], signed_within(&b, node.inputs[2], steps - 1)?],
            )
        }
        Some(node)
            if matches!(
                node.op,
                Op::Reshape { .. }
                    | Op::Transpose { .. }
                    | Op::Slice { .. }
                    | Op::Pool { op: ge_ops::ReduceOp::Max, .. }
            ) =>
        {
            as_node(b, &node).fold(node.op.clone(), &[signed_within(b, node.inputs[0], steps - 1)?])
        }
        _ => {
            let wide = b.cast(levels, DType::I32)?;
            b.cast(b.add(wide, b.number(-UNSIGNED_OFFSET, wide))?, DType::I8)
        }
    }
}

fn cancel_round_trip<'ir>(node: &Primitive<'ir>, _: &Builder<'ir>) -> Replacement<'ir> {
    let Some(inner) = (node.op == Op::Quantize).then(|| node.inputs[0].primitive()).flatten() else {
        return Ok(None);
    };
    let same = |index: usize| {
        let (a, b) = (node.inputs[index], inner.inputs[index]);
        a.constant().is_some_and(|constant| Some(constant) == b.constant())
    };
    let is_exact = inner.op == Op::Dequantize && inner.ty.dtype == DType::F32 && node.ty.dtype.bytes() <= 2;
    let keeps_levels_apart = |scale: Tensor| {
        scale.to_f32().iter().all(|&step| step != 0.0 && (step * f32::from(u16::MAX)).is_finite())
    };
    let is_exact = is_exact && node.inputs[1].constant().is_some_and(keeps_levels_apart);
    Ok((is_exact && same(1) && same(2) && inner.inputs[0].tensor() == node.ty).then(|| inner.inputs[0]))
}

/// Otherwise a tensor that both a product and another op read would be stored twice.
fn dequantize_signed<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let (Op::Dequantize, &[levels, scale, zero_point]) = (&node.op, &node.inputs[..]) else {
        return Ok(None);
    };
    if levels.dtype() != DType::U8 || !levels.primitive().is_some_and(|source| source.op == Op::Quantize) {
        return Ok(None);
    }
    b.fold(Op::Dequantize, &[to_signed(b, levels)?, scale, to_signed(b, zero_point)?]).map(Some)
}

/// Reshapes and transposes the levels, so that the `dequantize` lies next to its user.
fn move_levels<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let is_move = matches!(node.op, Op::Reshape { .. } | Op::Transpose { .. });
    let Some(inner) =
        is_move.then(|| node.inputs[0].primitive()).flatten().filter(|inner| inner.op == Op::Dequantize)
    else {
        return Ok(None);
    };
    let is_per_tensor = |input: &Value| input.shape().iter().all(Dim::is_one);
    let mut inputs = Vec::new();
    for &input in &inner.inputs {
        inputs.push(match node.op {
            Op::Reshape { .. } if input.shape() != inner.ty.shape && !is_per_tensor(&input) => {
                return Ok(None);
            }
            Op::Reshape { .. } if is_per_tensor(&input) => {
                b.reshape(input, &vec![Dim::ONE; node.ty.rank()])?
            }
            _ => b.fold(node.op.clone(), &[input])?,
        });
    }
    as_node(b, &inner).fold(Op::Dequantize, &inputs).map(Some)
}
