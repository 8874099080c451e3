//! Lists of tensors whose length is known when compiling. They exist only in the draft.

use anyhow::{Result, ensure};
use ge_tensor::{DType, TensorType};

use super::{Definition, Draft, Expr};

impl Draft {
    pub fn list<'d>(&'d self, items: &[Expr<'d>]) -> Result<Expr<'d>> {
        refuse_lists(items)?;
        // Growing a list copies it.
        items.iter().try_for_each(|_| self.spend())?;
        self.add(
            TensorType::scalar(DType::Bool),
            Definition::List(items.iter().map(|item| item.id()).collect()),
        )
    }
}

impl Expr<'_> {
    /// Nothing for a tensor.
    pub fn items(self) -> Option<Vec<Self>> {
        match &self.draft().values()[self.id().0].definition {
            Definition::List(items) => Some(items.iter().map(|&id| self.draft().expr(id)).collect()),
            _ => None,
        }
    }
}

pub fn refuse_lists(values: &[Expr]) -> Result<()> {
    ensure!(
        values.iter().all(|value| value.items().is_none()),
        "a sequence cannot stand here\n  help: sequences must be taken apart within the model, and have a constant length"
    );
    Ok(())
}
