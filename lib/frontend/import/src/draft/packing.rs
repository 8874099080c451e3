//! Turns lists into tensors and back, so that a branch or a loop can hand them on.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use ge_tensor::{DType, Dim, Symbol, TensorType};
use itertools::Itertools;

use super::Expr;
use super::lists::{List, ListForm};

/// A form that suits several lists: parts if their items differ on one axis, and otherwise a stack.
#[derive(Clone, PartialEq)]
pub struct Packing {
    /// With the size 0 on the uneven axes.
    item: TensorType,
    uneven: BTreeSet<usize>,
}

impl Packing {
    /// One that suits `list` as well. A size that holds a `local` symbol counts as uneven.
    /// Nothing for as long as no item has been seen.
    pub fn covering(
        mut packing: Option<Self>,
        list: &List,
        local: &BTreeSet<Symbol>,
    ) -> Result<Option<Self>> {
        let ty = |id| list.draft.expr(id).ty();
        let (items, parts_axis) = match list.form {
            ListForm::Items(ref items) => (items.iter().map(|&id| ty(id)).collect_vec(), None),
            ListForm::Stack(rows) => (vec![TensorType::new(ty(rows).dtype, &ty(rows).shape[1..])], None),
            ListForm::Parts { whole, axis, .. } => (vec![ty(whole)], Some(axis)),
        };
        for new in items {
            let Self { item, uneven } =
                packing.get_or_insert_with(|| Self { item: new.clone(), uneven: BTreeSet::new() });
            ensure!(
                item.dtype == new.dtype && item.rank() == new.rank(),
                "a sequence holds both {item} and {new}, so its length and positions must be constant"
            );
            for (axis, (size, new)) in item.shape.iter_mut().zip(&new.shape).enumerate() {
                if size != new || parts_axis == Some(axis) || !new.symbols().is_disjoint(local) {
                    uneven.insert(axis);
                    *size = Dim::ZERO;
                }
            }
        }
        Ok(packing)
    }

    fn parts_axis(&self) -> Option<usize> {
        self.uneven.iter().copied().exactly_one().ok()
    }

    pub fn tensor_count(&self) -> usize {
        if self.parts_axis().is_some() { 2 } else { 1 }
    }

    pub fn pack<'d>(&self, list: &List<'d>) -> Result<Vec<Expr<'d>>> {
        let empty = |dtype, shape: &[Dim]| list.draft.full(dtype, shape, 0);
        let TensorType { dtype, shape, .. } = &self.item;
        Ok(match (self.parts_axis(), list.length().is_zero()) {
            (Some(_), true) => vec![empty(*dtype, shape)?, empty(DType::I64, &[Dim::ZERO])?],
            (Some(axis), false) => list.parts(axis)?.into(),
            (None, true) => vec![empty(*dtype, &[&[Dim::ZERO], &shape[..]].concat())?],
            (None, false) => vec![list.stack(0)?],
        })
    }

    /// The list that [`Self::pack`] made these tensors of.
    pub fn form_of(&self, tensors: &[Expr]) -> ListForm {
        match self.parts_axis() {
            Some(axis) => {
                ListForm::Parts { whole: tensors[0].id(), axis, sizes: tensors[1].id(), step: None }
            }
            None => ListForm::Stack(tensors[0].id()),
        }
    }
}
