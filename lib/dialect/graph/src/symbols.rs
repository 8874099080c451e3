//! The symbols that ops define: sizes that no input's shape gives.

use std::collections::BTreeSet;

use anyhow::Result;
use ge_ir::func::Func;
use ge_ir::{Block, Operation, Value};
use ge_tensor::{Dim, Symbol};

use crate::{If, Primitive, While};

/// On a function, if the rank of some result depends on the run: the rank of each. Such a result has
/// leading axes of size 1 up to its largest rank, which the caller does not get.
const RANKS: &str = "ge.ranks";

/// The symbols that have their values once this op has run. Not those of the ops inside it.
pub fn defined_symbols(op: Operation) -> BTreeSet<Symbol> {
    match Primitive::of(op) {
        Some(node) => node.op.defined_symbol().cloned().into_iter().collect(),
        None => defined_by_control_flow(op),
    }
}

/// A branch or a loop defines each symbol of its results for which it is handed another size.
/// The op need not be valid.
pub(crate) fn defined_by_control_flow(op: Operation) -> BTreeSet<Symbol> {
    let mut defined = BTreeSet::new();
    if !op.is::<If>() && !op.is::<While>() {
        return defined;
    }
    let yielded = op.blocks().into_iter().filter_map(Block::last_op).map(Operation::operands);
    for handed in yielded.chain(op.is::<While>().then(|| op.operands())) {
        for (value, result) in handed.into_iter().zip(op.results()) {
            let differing = shape(value).into_iter().zip(shape(result)).filter(|(size, own)| size != own);
            defined.extend(differing.filter_map(|(_, own)| own.as_symbol().cloned()));
        }
    }
    if let Some(function) = op.ancestor::<Func>().filter(|_| !defined.is_empty()) {
        for size in function.entry().arguments().into_iter().flat_map(shape) {
            defined = &defined - &size.symbols();
        }
    }
    defined
}

fn shape(value: Value) -> Vec<Dim> {
    value.tensor_type().map(|ty| ty.shape).unwrap_or_default()
}

/// The rank of each result, or nothing if all have the ranks of their types.
pub fn result_ranks(function: Func) -> Result<Vec<Dim>> {
    Ok(function.attribute(RANKS)?.unwrap_or_default())
}

pub fn set_result_ranks(function: Func, ranks: Vec<Dim>) {
    function.set_attribute(RANKS, ranks);
}
