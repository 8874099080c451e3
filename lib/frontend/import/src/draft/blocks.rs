//! What branches and loops share: nested blocks, and attempts that can be taken back.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use ge_tensor::{DType, Symbol, TensorType};

use super::known::Basis;
use super::{BlockId, Draft, Expr, ValueId};

const DEEPEST_NESTING: usize = 16;

/// How far a draft has come.
#[derive(Clone, Copy)]
pub struct Mark {
    pub values: usize,
    symbols: usize,
}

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

    /// Adds to `block`.
    pub(super) fn inside<T>(&self, block: BlockId, build: impl FnOnce() -> Result<T>) -> Result<T> {
        let outer = self.block.replace(block);
        let result = build();
        self.block.set(outer);
        self.check().and(result)
    }

    /// As [`Self::inside`], for one more level of the model's own nesting.
    pub(super) fn nested<T>(&self, block: BlockId, build: impl FnOnce() -> Result<T>) -> Result<T> {
        let depth = self.depth.get();
        ensure!(depth < DEEPEST_NESTING, "control flow is nested more than {DEEPEST_NESTING} deep");
        self.depth.set(depth + 1);
        let result = self.inside(block, build);
        self.depth.set(depth);
        result
    }

    /// Moves the values of a block that began at `start` into the current one.
    pub(super) fn move_out_of(&self, block: BlockId, start: Mark) {
        for value in self.values.borrow_mut()[start.values..].iter_mut().filter(|value| value.block == block)
        {
            value.block = self.block.get();
        }
    }

    pub(super) fn mark(&self) -> Mark {
        Mark { values: self.values().len(), symbols: self.live_symbols.borrow().len() }
    }

    fn drop_since(&self, mark: Mark) {
        self.values.borrow_mut().truncate(mark.values);
        self.live_symbols.borrow_mut().truncate(mark.symbols);
        self.known.forget_from(ValueId(mark.values));
    }

    /// Drops all that `build` added if it fails.
    pub fn attempt<T>(&self, build: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        let start = self.mark();
        let result = build();
        self.check().and(result).inspect_err(|_| self.drop_since(start))
    }

    /// Drops all that `build` added in any case.
    pub(super) fn look_at<T>(&self, build: impl FnOnce() -> Result<T>) -> Result<T> {
        let start = self.mark();
        self.attempt(build).inspect(|_| self.drop_since(start))
    }

    pub(super) fn symbols_since(&self, mark: Mark) -> BTreeSet<Symbol> {
        self.live_symbols.borrow()[mark.symbols..].iter().cloned().collect()
    }

    /// The types of what `build` would give, but for those with a size that it finds itself. None if it fails.
    pub fn preview<'d>(
        &'d self,
        build: impl FnOnce() -> Result<Vec<Expr<'d>>>,
    ) -> Result<Vec<Option<TensorType>>> {
        self.check()?;
        let start = self.mark();
        let found = self.look_at(|| {
            let (types, local) = (types(&build()?), self.symbols_since(start));
            Ok(types.into_iter().map(|ty| ty.symbols().is_disjoint(&local).then_some(ty)).collect())
        });
        Ok(found.unwrap_or_default())
    }
}
