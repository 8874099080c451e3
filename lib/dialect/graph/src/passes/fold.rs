//! Computes at compile time what depends on no input.

use ge_ir::{Builder, Operation, Pass};
use ge_ops::Op;

use super::rules::{self, Replacement, Rule};
use crate::{GraphBuilder, GraphValue, If, Primitive};

pub const PASS: Pass =
    Pass::new("fold-constants", "Evaluates the ops whose operands are constants", |module, _| {
        rules::apply(module, &[RULES, &[fold_dequantize]])
    });

/// Leaves quantised weights as they are, for `quantize-contractions` to find.
pub const RULES: &[Rule] = &[fold];

fn fold<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let broadcasts_itself =
        |user: Operation| Primitive::of(user).is_some_and(|user| user.op.is_elementwise());
    let is_needless = matches!(node.op, Op::Broadcast { .. })
        && node.inputs[0].is_constant()
        && node.result().users().into_iter().all(broadcasts_itself);
    if is_needless {
        return Ok(None);
    }
    match node.folded(b) {
        // An index out of range is no error in a branch that is never taken.
        Err(_) if node.operation.ancestor::<If>().is_some() => Ok(None),
        outcome => outcome,
    }
}

fn fold_dequantize<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let is_known = node.op == Op::Dequantize && node.inputs.iter().all(|input| input.is_constant());
    is_known.then(|| b.expand(&node.op, &node.inputs)).transpose()
}
