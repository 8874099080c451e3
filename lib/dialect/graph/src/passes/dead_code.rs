//! Removes what no output needs.

use std::collections::HashSet;
use std::sync::Arc;

use ge_ir::{Block, Builder, Operation, Pass, Value};

use super::rules::graph_functions;
use crate::{GraphValue, If, Primitive, attribute_symbols};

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
    let condition = branch.condition().constant()?;
    let taken = if condition.get(0).as_i64() != 0 { branch.then_region() } else { branch.else_region() };
    let mut ops = taken.block().ops();
    let results = ops.pop().map(Operation::operands).unwrap_or_default();
    let builder = Builder::before(branch);
    for op in ops {
        builder.move_op(op);
    }
    Some(results)
}

/// Goes backwards, so that `mentioned` holds the symbols that later ops need.
fn sweep(block: Block, mentioned: &mut HashSet<Arc<str>>) {
    for op in block.ops().into_iter().rev() {
        let node = Primitive::of(op);
        let removable = match node.as_ref().and_then(|node| node.op.defined_symbol()) {
            Some(symbol) => !mentioned.contains(&symbol.name),
            None => op.is_pure(),
        };
        if removable && op.is_unused() {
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
