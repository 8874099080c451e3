//! What branches and loops share: nested blocks, and attempts that can be taken back.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use ge_tensor::{DType, Symbol, TensorType};

use super::known::Basis;
use super::{BlockId, Definition, Draft, Expr, ValueId};

const DEEPEST_NESTING: usize = 16;

pub(super) fn ids(values: &[Expr]) -> Vec<ValueId> {
    values.iter().map(|value| value.id()).collect()
}

pub(super) fn types(values: &[Expr]) -> Vec<TensorType> {
    values.iter().map(|value| value.ty()).collect()
}

/// The value of a condition, if it is known.
pub(super) fn truth(condition: Expr, basis: Basis) -> Result<Option<bool>> {
    ensure!(condition.dtype() == DType::Bool, "the condition is {}, not bool", condition.dtype());
    Ok(condition.known_tensor(basis)?.map(|tensor| tensor.get(0).as_i64() != 0))
}

impl Draft {
    pub(super) fn new_block(&self) -> BlockId {
        self.block_count.set(self.block_count.get() + 1);
        BlockId(self.block_count.get())
    }

    pub(super) fn nested<T>(&self, block: BlockId, build: impl FnOnce() -> Result<T>) -> Result<T> {
        let depth = self.depth.get();
        ensure!(depth < DEEPEST_NESTING, "control flow is nested more than {DEEPEST_NESTING} deep");
        let outer = self.block.replace(block);
        self.depth.set(depth + 1);
        let result = build();
        self.block.set(outer);
        self.depth.set(depth);
        self.check().and(result)
    }

    /// Drops all that `build` added if it fails.
    pub fn attempt<T>(&self, build: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        let first = self.values().len();
        let result = build();
        self.check().and(result).inspect_err(|_| {
            self.values.borrow_mut().truncate(first);
            self.known.forget_from(ValueId(first));
        })
    }

    /// The symbols that ops define, from the value with this number on.
    pub(super) fn symbols_since(&self, first: usize) -> BTreeSet<Symbol> {
        let defined = |value: &super::Value| match &value.definition {
            Definition::Op(op, _) => op.defined_symbol().cloned(),
            _ => None,
        };
        self.values()[first..].iter().filter_map(defined).collect()
    }
}
