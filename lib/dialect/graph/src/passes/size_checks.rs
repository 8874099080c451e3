//! Writes down what the ops ask of open sizes, so that it is still checked once they are merged away.

use std::collections::HashSet;

use anyhow::{Context, Result};
use ge_ir::{Block, Builder, Pass};
use ge_ops::{Predicate, Requirement};
use ge_tensor::Dim;

use super::rules::graph_functions;
use crate::{Primitive, Require};

pub const PASS: Pass = Pass::new(
    "record-size-checks",
    "Keeps what each op asks of open sizes, as graph.require",
    |module, _| {
        graph_functions(module)
            .into_iter()
            .try_for_each(|function| record_in(function.entry(), HashSet::new()))
    },
);

type Condition = (Predicate, Vec<(Dim, Dim)>);

/// `known` holds the conditions that the blocks around this one have already.
fn record_in(block: Block, mut known: HashSet<Condition>) -> Result<()> {
    for op in block.ops() {
        for inner in op.blocks() {
            record_in(inner, known.clone())?;
        }
        let mut is_new =
            |requirement: &Requirement| known.insert((requirement.predicate, requirement.pairs.clone()));
        if let Some(node) = Primitive::of(op) {
            for requirement in node.requirements().with_context(|| op.place())?.into_iter().filter(is_new) {
                Require::insert(&Builder::after(op), &requirement);
            }
        } else if op.view::<Require>().is_some_and(|require| !is_new(&require.requirement())) {
            op.erase();
        }
    }
    Ok(())
}
