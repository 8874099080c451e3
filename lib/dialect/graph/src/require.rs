//! Converts between `graph.require` and plain [`Requirement`]s.

use std::collections::BTreeSet;

use anyhow::Result;
use ge_ir::{Builder, Operation};
use ge_ops::Requirement;
use ge_tensor::Symbol;

use crate::{GraphValue, Primitive, Require};

impl<'ir> Require<'ir> {
    /// Builds nothing if the ranges of the symbols prove the requirement.
    pub fn insert(b: &Builder<'ir>, requirement: &Requirement) {
        if !requirement.always_holds() {
            let (left, right): (Vec<_>, Vec<_>) = requirement.pairs.iter().cloned().unzip();
            Self::build(b, requirement.predicate, &left, &right, &requirement.complaint);
        }
    }

    pub fn requirement(self) -> Requirement {
        let pairs = self.left().into_iter().zip(self.right()).collect();
        Requirement { predicate: self.predicate(), pairs, complaint: self.complaint().to_owned() }
    }
}

impl Primitive<'_> {
    /// What its shape rule cannot decide until the symbols have values.
    pub fn requirements(&self) -> Result<Vec<Requirement>> {
        let inputs: Vec<_> = self.inputs.iter().map(|input| input.tensor()).collect();
        self.op.requirements(&inputs.iter().collect::<Vec<_>>(), &self.ty)
    }
}

/// The symbols that a `graph` op has among its attributes, which no type need show.
pub fn attribute_symbols(op: Operation) -> BTreeSet<Symbol> {
    match op.view::<Require>() {
        Some(require) => require.requirement().symbols(),
        None => Primitive::of(op).map(|node| node.op.symbols()).unwrap_or_default(),
    }
}
