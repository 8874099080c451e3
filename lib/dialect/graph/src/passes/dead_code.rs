//! Removes what no output needs.

use std::collections::HashSet;
use std::sync::Arc;

use ge_ir::{Block, Builder, Operation, Pass, Value};

use super::rules::graph_functions;
use crate::{GraphValue, If, Primitive, While, Yield, attribute_symbols, defined_symbols};

pub const PASS: Pass =
    Pass::new("remove-dead-code", "Removes unused ops and untaken branches", |module, _| {
        for function in graph_functions(module) {
            for branch in function.descendants::<If>().into_iter().rev() {
                if let Some(results) = hoist_known_branch(branch) {
                    branch.replace_with(&results);
                }
            }
            sweep(function.entry(), &mut HashSet::new());
            function.update_type();
        }
        Ok(())
    });

/// If the condition is a constant, moves the ops that it chooses in front of the `if`, and gives their results.
pub fn hoist_known_branch(branch: If<'_>) -> Option<Vec<Value<'_>>> {
    // Later types would be left with symbols that nothing defines.
    let condition = branch.condition().constant().filter(|_| defined_symbols(*branch).is_empty())?;
    Some(hoist(branch, condition.get(0).as_i64() != 0))
}

/// Moves the ops of one side in front of the `if`, and gives their results.
pub fn hoist(branch: If<'_>, side: bool) -> Vec<Value<'_>> {
    let mut ops = if side { branch.then_region() } else { branch.else_region() }.block().ops();
    let results = ops.pop().map(Operation::operands).unwrap_or_default();
    let builder = Builder::before(branch);
    for op in ops {
        builder.move_op(op);
    }
    results
}

/// Goes backwards, so that `mentioned` holds the symbols that later ops need.
fn sweep(block: Block, mentioned: &mut HashSet<Arc<str>>) {
    for op in block.ops().into_iter().rev() {
        let node = Primitive::of(op);
        let is_awaited = || defined_symbols(op).iter().any(|symbol| mentioned.contains(&symbol.name));
        if op.is_unused() && only_computes(op) && !is_awaited() {
            op.erase();
            continue;
        }
        for inner in op.blocks() {
            sweep(inner, mentioned);
        }
        let symbols = match node {
            Some(node) => node.symbols(),
            None => op
                .results()
                .into_iter()
                .flat_map(|result| result.tensor().symbols())
                .chain(attribute_symbols(op))
                .collect(),
        };
        mentioned.extend(symbols.into_iter().map(|symbol| symbol.name));
    }
}

/// Whether it has no effect besides its results and its symbols.
fn only_computes(op: Operation) -> bool {
    if op.is::<If>() || op.is::<While>() {
        return op.blocks().into_iter().flat_map(Block::ops).all(|op| op.is::<Yield>() || only_computes(op));
    }
    op.is_pure() || !defined_symbols(op).is_empty()
}
