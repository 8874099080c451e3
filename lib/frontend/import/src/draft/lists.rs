//! Lists of tensors whose length is known when compiling. They exist only in the draft.

use anyhow::{Result, ensure};
use ge_tensor::{DType, TensorType};

use super::{Definition, Draft, Expr, ValueId};

impl Draft {
    pub fn list<'d>(&'d self, items: &[Expr<'d>]) -> Result<Expr<'d>> {
        refuse_lists(items)?;
        // Growing a list copies it.
        self.spend(items.len())?;
        self.add(
            TensorType::scalar(DType::Bool),
            Definition::List(items.iter().map(|item| item.id()).collect()),
        )
    }
}

impl Expr<'_> {
    fn with_list<T>(self, read: impl FnOnce(&[ValueId]) -> T) -> Option<T> {
        match &self.draft().values()[self.id().0].definition {
            Definition::List(items) => Some(read(items)),
            _ => None,
        }
    }

    /// Nothing for a tensor.
    pub fn list_length(self) -> Option<usize> {
        self.with_list(<[_]>::len)
    }

    /// Nothing for a tensor, or past the end of a list.
    pub fn item(self, position: usize) -> Option<Self> {
        self.with_list(|items| items.get(position).map(|&id| self.draft().expr(id)))?
    }

    /// Nothing for a tensor.
    pub fn items(self) -> Option<Vec<Self>> {
        self.with_list(|items| items.iter().map(|&id| self.draft().expr(id)).collect())
    }
}

pub fn refuse_lists(values: &[Expr]) -> Result<()> {
    ensure!(
        values.iter().all(|value| value.list_length().is_none()),
        "a sequence cannot stand here\n  help: sequences must be taken apart within the model, and have a constant length"
    );
    Ok(())
}
