//! How a value passes through a branch or a loop, which hand on only tensors of one rank.

use anyhow::{Context, Result};
use ge_tensor::{DType, Dim};
use itertools::izip;

use super::packing::Packing;
use super::{Draft, Expr, ValueId};

#[derive(Clone, PartialEq)]
pub enum Carrier {
    Tensor,
    /// It is this value from outside, so nothing passes.
    Outside(ValueId),
    /// A list of this length passes item by item.
    Items(usize),
    Packed(Packing),
    /// An output of the model, padded to this rank. A vector beside it is as long as its own rank.
    Padded(usize),
}

impl Carrier {
    fn tensor_count(&self) -> usize {
        match self {
            Self::Tensor => 1,
            Self::Outside(_) => 0,
            Self::Items(count) => *count,
            Self::Packed(packing) => packing.tensor_count(),
            Self::Padded(_) => 2,
        }
    }

    fn load<'d>(&self, value: Expr<'d>) -> Result<Vec<Expr<'d>>> {
        let list = || value.to_list().context("a sequence and a tensor take the same place");
        Ok(match self {
            Self::Tensor => vec![value],
            Self::Outside(_) => Vec::new(),
            Self::Items(_) => list()?.items().unwrap_or_default(),
            Self::Packed(packing) => packing.pack(&list()?)?,
            Self::Padded(rank) => {
                vec![value.with_rank(*rank)?, value.draft().full(DType::Bool, &[value.rank_in_run()], false)?]
            }
        })
    }

    fn unload<'d>(&self, draft: &'d Draft, tensors: &[Expr<'d>]) -> Result<Expr<'d>> {
        match self {
            Self::Tensor => Ok(tensors[0]),
            Self::Outside(id) => Ok(draft.expr(*id)),
            Self::Items(_) => draft.list(tensors),
            Self::Packed(packing) => draft.list_of(packing.form_of(tensors)),
            Self::Padded(_) => {
                let rank = tensors[1].dim(0);
                draft.values.borrow_mut()[tensors[0].id().0].rank = Some(rank);
                Ok(tensors[0])
            }
        }
    }
}

/// The tensors that stand for `values`.
pub fn load<'d>(carriers: &[Carrier], values: &[Expr<'d>]) -> Result<Vec<Expr<'d>>> {
    let loads = izip!(carriers, values).map(|(carrier, &value)| carrier.load(value));
    Ok(loads.collect::<Result<Vec<_>>>()?.concat())
}

/// The values that `tensors` stand for.
pub fn unload<'d>(draft: &'d Draft, carriers: &[Carrier], mut tensors: &[Expr<'d>]) -> Result<Vec<Expr<'d>>> {
    let unload = |carrier: &Carrier| {
        let own = tensors
            .split_off(..carrier.tensor_count())
            .context("internal error: a carried value is missing")?;
        carrier.unload(draft, own)
    };
    carriers.iter().map(unload).collect()
}

impl Expr<'_> {
    /// Less than its rank only for an output that was padded.
    pub fn rank_in_run(self) -> Dim {
        let rank = self.draft().values()[self.id().0].rank.clone();
        rank.unwrap_or_else(|| self.rank().into())
    }
}
