//! Softmax, with its shift and its guard.

use ge_ir::{Builder, Value};
use ge_ops::BinaryOp::{Add, Mul};
use ge_ops::UnaryOp::Exp;
use ge_ops::{Op, Predicate, ReduceOp};

use super::parts::{quotients, reduction, shifted};
use crate::passes::rules::{Replacement, Rule, binary_operands, splat_number, unary_operand};
use crate::{GraphBuilder, GraphValue, MatMul, Primitive};

pub const RULES: &[Rule] = &[softmax, unshifted_softmax, guarded_softmax];

fn softmax<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let found = quotients(node, false).into_iter().find_map(|(weights, total)| {
        let (summed, axes) = reduction(total, ReduceOp::Sum)?;
        Some((unary_operand(weights, Exp).filter(|_| summed == weights)?, axes))
    });
    found.map(|(x, axes)| b.fold(Op::Softmax { axes }, &[x])).transpose()
}

/// A softmax subtracts the maximum itself.
fn unshifted_softmax<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let Op::Softmax { axes } = &node.op else { return Ok(None) };
    shifted(node.inputs[0], ReduceOp::Max, axes).map(|x| b.fold(node.op.clone(), &[x])).transpose()
}

/// PyTorch gives zeros to a query that may see no key, and tests each row of scores for that. Attention
/// knows the test that the softmax gave NaN, and needs none if every query is sure to see a key.
fn guarded_softmax<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let (Op::Select, &[is_empty, zero, weights]) = (&node.op, &node.inputs[..]) else { return Ok(None) };
    let Some(Primitive { op: Op::Softmax { axes }, inputs, ty, .. }) = weights.primitive() else {
        return Ok(None);
    };
    let test = reduction(is_empty, ReduceOp::Min)
        .filter(|(_, own)| *own == axes)
        .and_then(|(test, _)| test.primitive());
    let is_guard = test.is_some_and(|test| {
        test.op == Op::Compare(Predicate::Eq)
            && test.inputs[0] == inputs[0]
            && splat_number(test.inputs[1]) == Some(f64::NEG_INFINITY)
    });
    if !is_guard || splat_number(zero) != Some(0.0) || ty != node.ty {
        return Ok(None);
    }
    let (scores, mask) = binary_operands(inputs[0], Add).map_or((inputs[0], None), |(a, b)| (a, Some(b)));
    let scaled = |value: &Value<'ir>| {
        let node = value.primitive()?;
        let is_scale = node.op == Op::Binary(Mul) && node.inputs[1].splat().is_some();
        (is_scale || matches!(node.op, Op::Reshape { .. })).then(|| node.inputs[0])
    };
    if std::iter::successors(Some(scores), scaled).last().and_then(Value::producer::<MatMul>).is_none() {
        return Ok(None);
    }
    let hides_no_row = |mask: Value<'ir>| {
        let best = mask
            .is_constant()
            .then(|| b.fold(Op::Reduce { op: ReduceOp::Max, axes }, &[mask]))
            .transpose()?;
        anyhow::Ok(best.and_then(GraphValue::constant).is_some_and(|best| best.magnitude().is_finite()))
    };
    if mask.map_or(Ok(true), hides_no_row)? {
        return Ok(Some(weights));
    }
    b.fold(Op::Select, &[b.fold(Op::Compare(Predicate::Ne), &[weights, weights])?, zero, weights]).map(Some)
}
