//! Applies rewrite rules to primitives, and keeps the names of the nodes that they absorb.

use std::collections::HashSet;
use std::iter;

use anyhow::Result;
use ge_ir::func::{Func, Return};
use ge_ir::{Builder, Location, Module, Operation, Rewrite, Value};
use ge_ops::{BinaryOp, Op, ReduceOp, UnaryOp};
use ge_tensor::Layout;

use crate::{AnyOp, Concat, GraphValue, Primitive, Relayout, Splat};

const MANY_USERS: usize = 64;

/// A value that can stand for the primitive's result, if the rule applies.
pub type Replacement<'ir> = Result<Option<Value<'ir>>>;
pub type Rule = for<'ir> fn(&Primitive<'ir>, &Builder<'ir>) -> Replacement<'ir>;

/// The functions that are still at the graph level: they hold only its ops, and have no layouts yet.
pub fn graph_functions(module: &Module) -> Vec<Func<'_>> {
    let is_plain = |op: Operation| match op.view() {
        Some(AnyOp::Constant(constant)) => constant.output().layout() == Layout::RowMajor,
        Some(_) => !op.is::<Relayout>(),
        None => op.is::<Return>(),
    };
    let mut functions = module.functions();
    functions
        .retain(|function| !function.body().is_empty() && function.descendants().into_iter().all(is_plain));
    functions
}

/// Tries the rules in their order on every primitive, until none applies.
pub fn apply(module: &Module, tables: &[&[Rule]]) -> Result<()> {
    for function in graph_functions(module) {
        let mut names = Names::default();
        function.rewrite(|op, b| first_replacement(op, b, tables, &mut names).map(Rewrite::from))?;
        function.update_type();
    }
    Ok(())
}

/// What the first rule that applies to `op` puts in its place.
pub fn first_replacement<'ir>(
    op: Operation<'ir>,
    b: &Builder<'ir>,
    tables: &[&[Rule]],
    names: &mut Names<'ir>,
) -> Replacement<'ir> {
    let Some(node) = Primitive::of(op).filter(|node| !matches!(node.op, Op::Splat(_))) else {
        return Ok(None);
    };
    let previous = op.previous();
    for rule in tables.iter().copied().flatten() {
        if let Some(value) = rule(&node, b)? {
            names.inherit(op, value, previous);
            return Ok(Some(value));
        }
    }
    Ok(None)
}

/// Hands the names of the ops that a rewrite removes on to their replacement.
#[derive(Default)]
pub struct Names<'ir> {
    /// Values with many users. Listing those at the rewrite of each would take quadratic time.
    widely_used: HashSet<Value<'ir>>,
}

impl<'ir> Names<'ir> {
    /// Gives the replacement the names of the ops that die with `op`, unless a new op already has them.
    fn inherit(&mut self, op: Operation<'ir>, replacement: Value<'ir>, last_old: Option<Operation<'ir>>) {
        let Some(heir) = replacement.defining_op().filter(|heir| !heir.is::<Splat>()) else {
            return;
        };
        let built =
            iter::successors(op.previous(), |op| op.previous()).take_while(|&op| Some(op) != last_old);
        let kept: HashSet<_> = built
            .filter(|op| op.results().into_iter().any(|result| !result.is_constant()))
            .map(Operation::location)
            .collect();
        let dying = self.dying_with(op, heir).into_iter().rev();
        let orphans = dying.map(Operation::location).filter(|name| !kept.contains(name));
        heir.set_location(Location::fused(op.context(), iter::once(heir.location()).chain(orphans)));
    }

    /// `op`, and the computing ops that nothing else needs.
    fn dying_with(&mut self, op: Operation<'ir>, survivor: Operation<'ir>) -> Vec<Operation<'ir>> {
        let (mut dying, mut next) = (vec![op], 0);
        let mut is_dying = HashSet::from([op]);
        while let Some(&user) = dying.get(next) {
            next += 1;
            for operand in user.operands().into_iter().filter(|operand| !operand.is_constant()) {
                let Some(producer) =
                    operand.defining_op().filter(|&op| op != survivor && op.result_count() == 1)
                else {
                    continue;
                };
                if self.is_used_only_by(operand, &is_dying) && is_dying.insert(producer) {
                    dying.push(producer);
                }
            }
        }
        dying
    }

    /// One of `ops` is known to use the value.
    fn is_used_only_by(&mut self, value: Value<'ir>, ops: &HashSet<Operation<'ir>>) -> bool {
        if self.widely_used.contains(&value) {
            return value.has_one_use();
        }
        let users = value.users();
        if users.len() > MANY_USERS {
            self.widely_used.insert(value);
        }
        users.iter().all(|user| ops.contains(user))
    }
}

/// The operand of the unary op that computes `value`.
pub fn unary_operand<'ir>(value: Value<'ir>, op: UnaryOp) -> Option<Value<'ir>> {
    value.primitive().filter(|node| node.op == Op::Unary(op)).map(|node| node.inputs[0])
}

/// The operands of the binary op that computes `value`.
pub fn binary_operands<'ir>(value: Value<'ir>, op: BinaryOp) -> Option<(Value<'ir>, Value<'ir>)> {
    value.primitive().filter(|node| node.op == Op::Binary(op)).map(|node| (node.inputs[0], node.inputs[1]))
}

/// The primitive that computes `value`, if nothing else uses its result.
pub fn private_producer(value: Value<'_>) -> Option<Primitive<'_>> {
    value.has_one_use().then(|| value.primitive())?
}

/// The value of a splat, as a float.
pub fn splat_number(value: Value) -> Option<f64> {
    value.splat().map(ge_tensor::Scalar::as_f64)
}

/// A builder for ops that take over the work of `node`.
pub fn as_node<'ir>(b: &Builder<'ir>, node: &Primitive<'ir>) -> Builder<'ir> {
    b.located(node.operation.location())
}

/// Each element of its result is one of its operands'.
pub fn only_selects(op: &Op) -> bool {
    op.is_movement()
        || matches!(
            op,
            Op::Gather { .. }
                | Op::GatherElements { .. }
                | Op::Put { .. }
                | Op::Pool { op: ReduceOp::Max, .. }
        )
}

/// Whether an op that `wanted` accepts follows `value` closely, past ops that are element-wise or only select.
pub fn reaches(value: Value, wanted: impl Fn(&Primitive) -> bool) -> bool {
    const SEARCHED_OPS: usize = 24;
    let (mut users, mut next) = (value.users(), 0);
    while let Some(&user) = users.get(next).filter(|_| next < SEARCHED_OPS) {
        next += 1;
        // Reading a concat as a primitive would list all its parts, once for each of them.
        if user.is::<Concat>() && user.operand_count() > SEARCHED_OPS {
            users.extend(user.result(0).users());
            continue;
        }
        match Primitive::of(user) {
            Some(node) if wanted(&node) => return true,
            Some(node) if node.op.is_elementwise() || only_selects(&node.op) => {
                users.extend(node.result().users())
            }
            _ => {}
        }
    }
    false
}
