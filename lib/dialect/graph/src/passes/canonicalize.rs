//! What upstream's `--canonicalize` does to `graph` ops: the rules of `simplify-ops`, and known branches.

use std::iter;

use anyhow::Result;
use ge_ir::func::Func;
use ge_ir::{Builder, Operation, Rewrite, Value};
use ge_tensor::Layout;

use super::dead_code::hoist_known_branch;
use super::rules::{Names, first_replacement};
use super::{host_reason, simplify};
use crate::{If, Primitive, Require, While};

pub fn canonicalize<'ir>(op: Operation<'ir>, b: &Builder<'ir>) -> Result<Rewrite<'ir>> {
    let producers = op.operands().into_iter().filter_map(Value::defining_op);
    let touched: Vec<_> = iter::once(op).chain(producers).collect();
    if !is_outside_kernels(op) || touched.iter().any(|&op| is_placed(op)) {
        return Ok(Rewrite::Keep);
    }
    if let Some(branch) = op.view::<If>() {
        return Ok(hoist_known_branch(branch).map_or(Rewrite::Keep, Rewrite::ReplaceAll));
    }
    let replacement = first_replacement(op, b, simplify::RULES, &mut Names::default())?;
    if replacement.is_some() {
        // These ops may be gone afterwards, and `record-size-checks` need not have run.
        for node in touched.into_iter().filter_map(Primitive::of) {
            let b = b.located(node.operation.location());
            node.requirements()?.iter().for_each(|requirement| Require::insert(&b, requirement));
        }
    }
    Ok(replacement.into())
}

/// A kernel's schedule is made for the ops that it holds, so they must stay.
fn is_outside_kernels(op: Operation) -> bool {
    let mut around = iter::successors(op.parent(), |op| op.parent());
    around.find(|outer| !outer.is::<If>() && !outer.is::<While>()).is_some_and(Operation::is::<Func>)
}

/// Whether it has a layout or an engine, which a rewrite would lose.
fn is_placed(op: Operation) -> bool {
    let has_layout = |value: Value| value.tensor_type().is_ok_and(|ty| ty.layout != Layout::RowMajor);
    host_reason(op).is_some() || op.operands().into_iter().chain(op.results()).any(has_layout)
}
