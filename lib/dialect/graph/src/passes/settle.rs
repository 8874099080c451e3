//! Removes the control flow that sizes alone decide, so that code which will not run need not suit them.

use ge_ir::{Module, Operation, Value};
use ge_ops::{BinaryOp, Op};
use ge_reference::evaluate_op;
use ge_tensor::{Bindings, DType, Layout, Tensor};

use super::dead_code::hoist;
use crate::{AnyOp, GraphValue, If, While, defined_symbols};

/// A condition on sizes is a short formula over small tensors.
const MOST_STEPS: usize = 256;
const MOST_ELEMENTS: usize = 64;

/// Replaces each decided branch by its taken side, and each loop without a round by its initial values.
pub fn settle_control_flow(module: &Module, sizes: &Bindings) {
    let mut changed = false;
    for op in module.operation().descendants::<Operation>() {
        if op.is_erased() || !(op.is::<If>() || op.is::<While>()) || !defined_symbols(op).is_empty() {
            continue;
        }
        let Some(condition) = Evaluator { sizes, steps: 0 }.value(op.operand(0)) else { continue };
        let results = match (op.view::<If>(), condition.get(0).as_i64() != 0) {
            (Some(branch), side) => hoist(branch, side),
            (None, false) => op.operands(),
            (None, true) => continue,
        };
        op.replace_with(&results);
        changed = true;
    }
    if changed {
        module.functions().into_iter().for_each(|function| function.erase_dead_ops());
    }
}

struct Evaluator<'a> {
    sizes: &'a Bindings,
    steps: usize,
}

impl Evaluator<'_> {
    /// Looks into and out of kernels. Nothing if the value depends on data.
    fn value(&mut self, value: Value) -> Option<Tensor> {
        self.steps += 1;
        let ty = value.tensor_type().ok()?.substitute(self.sizes).with_layout(Layout::RowMajor);
        if self.steps > MOST_STEPS || ty.elements().as_fixed()? > MOST_ELEMENTS {
            return None;
        }
        let Some(op) = value.defining_op() else {
            let kernel = Some(value.block().parent()).filter(|&op| is_kernel(op))?;
            return self.value(kernel.operand(value.index()));
        };
        if is_kernel(op) {
            return self.value(*op.blocks()[0].last_op()?.operands().get(value.index())?);
        }
        let Some(node) = value.primitive() else { return value.constant() };
        let is_plain =
            matches!(node.op, Op::DimValue(_) | Op::Splat(_) | Op::Reduce { .. } | Op::Gather { .. });
        if !(is_plain || node.op.is_elementwise() || node.op.is_movement()) {
            return None;
        }
        let operands: Vec<_> = node.inputs.iter().map(|&input| self.value(input)).collect();
        let is_false = |operand: &Tensor| operand.scalars().all(|element| element.as_i64() == 0);
        if node.op == Op::Binary(BinaryOp::And)
            && ty.dtype == DType::Bool
            && operands.iter().flatten().any(is_false)
        {
            return Some(Tensor::splat(DType::Bool, &ty.fixed_shape()?, false));
        }
        let op = Some(node.op.substitute(self.sizes)).filter(|op| op.symbols().is_empty())?;
        evaluate_op(&op, &operands.into_iter().collect::<Option<Vec<_>>>()?, &ty).ok()
    }
}

/// An op of another dialect that runs one block on its operands.
fn is_kernel(op: Operation) -> bool {
    op.view::<AnyOp>().is_none()
        && op.result_count() > 0
        && matches!(op.blocks()[..], [block] if block.argument_count() == op.operand_count())
}
