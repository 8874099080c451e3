//! Lists of tensors. They exist only in the draft: one whose length a run decides is made of tensors.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use ge_ops::Predicate;
use ge_tensor::{DType, Dim, TensorType};
use itertools::{Itertools, izip};

use super::blocks::ids;
use super::known::Basis;
use super::packing::Packing;
use super::{Definition, Draft, Expr, ValueId};
use crate::diagnostics::misfit;

/// How a list holds its items.
#[derive(Clone, Debug)]
pub enum ListForm {
    Items(Rc<[ValueId]>),
    /// Along a new first axis.
    Stack(ValueId),
    /// Side by side along an axis that they have, with an i64 vector of their sizes on it.
    Parts {
        whole: ValueId,
        axis: usize,
        sizes: ValueId,
        /// The size of all but the last, if they are known to have one.
        step: Option<Dim>,
    },
}

/// Positions are integers with one element, and a negative one counts from the end.
#[derive(Clone)]
pub struct List<'d> {
    pub(super) draft: &'d Draft,
    pub(super) form: ListForm,
}

impl Draft {
    pub fn list<'d>(&'d self, items: &[Expr<'d>]) -> Result<Expr<'d>> {
        refuse_lists(items)?;
        // Growing a list copies it.
        self.spend(items.len())?;
        self.list_of(ListForm::Items(ids(items).into()))
    }

    pub(super) fn list_of(&self, form: ListForm) -> Result<Expr<'_>> {
        self.add(TensorType::scalar(DType::Bool), Definition::List(form))
    }
}

impl<'d> Expr<'d> {
    /// Nothing for a tensor.
    pub fn to_list(self) -> Option<List<'d>> {
        match &self.draft().values()[self.id().0].definition {
            Definition::List(form) => Some(List { draft: self.draft(), form: form.clone() }),
            _ => None,
        }
    }

    /// The list of the entries of an axis, each without that axis.
    pub fn unstack(self, axis: usize) -> Result<Self> {
        match self.dim(axis).as_fixed() {
            Some(count) => {
                self.draft().list(&(0..count).map(|index| self.at(axis, index)).collect::<Result<Vec<_>>>()?)
            }
            None => self.draft().list_of(ListForm::Stack(self.move_axis(axis, 0)?.id())),
        }
    }

    /// The list of pieces of a positive size, of which the last takes what is left.
    pub fn cut_evenly(self, axis: usize, size: Dim) -> Result<Self> {
        let (draft, total) = (self.draft(), self.dim(axis));
        draft.require(
            Dim::ZERO,
            Predicate::Lt,
            size.clone(),
            "the size of a piece must be positive".into(),
        )?;
        if let (Some(total), Some(size)) = (total.as_fixed(), size.as_fixed()) {
            let pieces =
                (0..total).step_by(size).map(|start| self.narrow(axis, start, size.min(total - start)));
            return draft.list(&pieces.collect::<Result<Vec<_>>>()?);
        }
        if size.is_one() {
            return self.unsqueeze(axis + 1)?.unstack(axis);
        }
        let sizes = (-(draft.iota(total.div_ceil(&size))? * size.clone()) + total).min(size.clone());
        draft.list_of(ListForm::Parts { whole: self.id(), axis, sizes: sizes.id(), step: Some(size) })
    }

    /// The list of pieces whose sizes are in a vector.
    pub fn cut(self, axis: usize, sizes: Self) -> Result<Self> {
        let draft = self.draft();
        if sizes.ty().is_fixed() {
            return draft.list(&self.split(axis, &sizes.to_sizes("the sizes")?)?);
        }
        let sizes = sizes.flatten()?.cast(DType::I64);
        let total = sizes.sum(&[0])?.to_size("the sum of the sizes")?;
        let complaint = format!("the parts do not add up to {}", self.dim(axis));
        draft.require(total, Predicate::Eq, self.dim(axis), complaint)?;
        draft.list_of(ListForm::Parts { whole: self.id(), axis, sizes: sizes.id(), step: None })
    }

    /// A stack whose rows have the shape of `row`. If it has any, they must have it already.
    pub(super) fn with_rows_like(self, row: Self) -> Result<Self> {
        let count = self.dim(0);
        let complaint = || format!("{} cannot be stacked onto {}", row.ty(), self.ty());
        ensure!(self.rank() == row.rank() + 1, complaint());
        for (own, wanted) in izip!(&self.shape()[1..], row.shape()) {
            self.draft().require(own * &count, Predicate::Eq, wanted * &count, complaint())?;
        }
        self.reshape(&[vec![count], row.shape()].concat())
    }

    /// Replaces the entries from `start` up to `end` of an axis.
    fn spliced(self, axis: usize, start: &Dim, end: &Dim, new: Option<Self>) -> Result<Self> {
        let rest = self.dim(axis) - end;
        let after = (!rest.is_zero()).then(|| self.narrow(axis, end, rest)).transpose()?;
        Self::concat(
            &[Some(self.narrow(axis, 0, start)?), new, after].into_iter().flatten().collect_vec(),
            axis,
        )
    }
}

impl<'d> List<'d> {
    pub fn length(&self) -> Dim {
        match self.form {
            ListForm::Items(ref items) => items.len().into(),
            ListForm::Stack(rows) | ListForm::Parts { sizes: rows, .. } => self.draft.expr(rows).dim(0),
        }
    }

    /// Nothing unless each is a value of its own.
    pub(super) fn items(&self) -> Option<Vec<Expr<'d>>> {
        let ListForm::Items(items) = &self.form else { return None };
        Some(items.iter().map(|&id| self.draft.expr(id)).collect())
    }

    /// The same list in tensors, which a run can index.
    fn packed(&self) -> Result<Self> {
        let packing = Packing::covering(None, self, &Default::default())?;
        let packing = packing.ok_or_else(|| misfit("the sequence is empty".into()))?;
        Ok(Self { draft: self.draft, form: packing.form_of(&packing.pack(self)?) })
    }

    /// A position from 0 on, which must lie below `places`.
    fn place(&self, position: Expr, places: Dim) -> Result<Dim> {
        let (length, offsets) = (self.length(), position.to_offsets("the position")?);
        let [offset] = &offsets[..] else { bail!("the position must be one value, not {}", offsets.len()) };
        let place = offset + (-offset).max(0).min(1) * &length;
        let complaint = format!("a sequence of {length} has no position {offset}");
        self.draft.require(Dim::ZERO, Predicate::Le, place.clone(), complaint.clone())?;
        self.draft.require(place.clone(), Predicate::Lt, places, complaint)?;
        Ok(place)
    }

    pub fn get(&self, position: Expr<'d>) -> Result<Expr<'d>> {
        let draft = self.draft;
        let is_known = || anyhow::Ok(position.known_tensor(Basis::Run)?.is_some());
        let index = || anyhow::Ok(position.reshape(&[])?.cast(DType::I64));
        match &self.form {
            ListForm::Items(items) if is_known()? => {
                let place = self.place(position, self.length())?.as_fixed();
                Ok(draft.expr(items[place.context("internal error: a known position is open")?]))
            }
            ListForm::Items(_) => self.packed()?.get(position),
            ListForm::Stack(rows) => draft.expr(*rows).gather(0, index()?),
            ListForm::Parts { whole, axis, step: Some(step), .. } if is_known()? => {
                let (whole, start) = (draft.expr(*whole), self.place(position, self.length())? * step);
                whole.narrow(*axis, &start, (whole.dim(*axis) - &start).min(step).max(0))
            }
            // Only the size is read on the host, so that pieces of one size share their code.
            ListForm::Parts { whole, axis, sizes, .. } => {
                let (sizes, index) = (draft.expr(*sizes), index()?);
                let size = sizes.gather(0, index)?.to_size("the size of an item")?;
                let place = index.lt(0).select(index + self.length(), index);
                let start = sizes.positions(0)?.lt(place).select(sizes, 0).sum(&[0])?;
                draft.expr(*whole).gather(*axis, draft.iota(size)? + start)
            }
        }
    }

    /// Without a position, at the end.
    pub fn insert(&self, position: Option<Expr<'d>>, item: Expr<'d>) -> Result<Expr<'d>> {
        refuse_lists(&[item])?;
        let length = self.length();
        let place = position.map_or(Ok(length.clone()), |position| self.place(position, length + 1))?;
        self.spliced(&place, &place, Some(item))
    }

    /// Without a position, the last.
    pub fn erase(&self, position: Option<Expr<'d>>) -> Result<Expr<'d>> {
        let place = self.place(position.unwrap_or_else(|| self.draft.dim(Dim::int(-1))), self.length())?;
        self.spliced(&place, &(&place + 1), None)
    }

    /// Replaces the items from `start` up to `end`.
    fn spliced(&self, start: &Dim, end: &Dim, item: Option<Expr<'d>>) -> Result<Expr<'d>> {
        let draft = self.draft;
        let form = match self.form {
            ListForm::Items(_) => match (self.items(), start.as_fixed(), end.as_fixed()) {
                (Some(mut items), Some(start), Some(end)) => {
                    items.splice(start..end, item);
                    return draft.list(&items);
                }
                _ if self.length().is_zero() => return draft.list(item.as_slice()),
                _ => return self.packed()?.spliced(start, end, item),
            },
            ListForm::Stack(rows) => {
                let mut rows = draft.expr(rows);
                if let Some(item) = item {
                    let uneven = izip!(&rows.shape()[1..], item.shape())
                        .positions(|(own, new)| *own != new)
                        .collect_vec();
                    if let [axis] = uneven[..] {
                        let [whole, sizes] = self.parts(axis)?.map(Expr::id);
                        let form = ListForm::Parts { whole, axis, sizes, step: None };
                        return Self { draft, form }.spliced(start, end, Some(item));
                    }
                    rows = rows.with_rows_like(item)?;
                }
                ListForm::Stack(
                    rows.spliced(0, start, end, item.map(|item| item.unsqueeze(0)).transpose()?)?.id(),
                )
            }
            ListForm::Parts { whole, axis, sizes, .. } => {
                let (whole, sizes) = (draft.expr(whole), draft.expr(sizes));
                let offset = |place: &Dim| match *place == self.length() {
                    true => Ok(whole.dim(axis)),
                    false => sizes.narrow(0, 0, place)?.sum(&[0])?.to_size("the start of an item"),
                };
                let first = offset(start)?;
                let last = if start == end { first.clone() } else { offset(end)? };
                let size = item.map(|item| draft.dims(&[item.dim(axis)])).transpose()?;
                let (whole, sizes) =
                    (whole.spliced(axis, &first, &last, item)?, sizes.spliced(0, start, end, size)?);
                ListForm::Parts { whole: whole.id(), axis, sizes: sizes.id(), step: None }
            }
        };
        draft.list_of(form)
    }

    /// The rank of the items.
    pub fn rank(&self) -> Result<usize> {
        Ok(match &self.form {
            ListForm::Items(items) => {
                self.draft.expr(*items.first().ok_or_else(|| misfit("the sequence is empty".into()))?).rank()
            }
            ListForm::Stack(rows) => self.draft.expr(*rows).rank() - 1,
            ListForm::Parts { whole, .. } => self.draft.expr(*whole).rank(),
        })
    }

    /// The items along a new axis. They must have one shape.
    pub fn stack(&self, new_axis: usize) -> Result<Expr<'d>> {
        let draft = self.draft;
        match &self.form {
            ListForm::Items(_) => Expr::stack(&self.items().unwrap_or_default(), new_axis),
            ListForm::Stack(rows) => draft.expr(*rows).move_axis(0, new_axis),
            ListForm::Parts { whole, axis, sizes, step } => {
                let (whole, count) = (draft.expr(*whole), self.length());
                let total = whole.dim(*axis);
                let size = step.as_ref().map_or_else(|| total.div_floor(&count), |step| step.min(&total));
                let odd = match step {
                    Some(_) => &size * &count - total,
                    None => draft
                        .expr(*sizes)
                        .ne(size.clone())
                        .cast(DType::I64)
                        .sum(&[0])?
                        .to_size("the sizes")?,
                };
                let complaint = format!("the items of the sequence differ in size on axis {axis}");
                draft.require(odd, Predicate::Eq, Dim::ZERO, complaint)?;
                whole.replace_axis(*axis, &[count, size])?.move_axis(*axis, new_axis)
            }
        }
    }

    /// The items side by side along an axis that they have.
    pub fn concat(&self, along: usize) -> Result<Expr<'d>> {
        match self.form {
            ListForm::Items(_) => Expr::concat(&self.items().unwrap_or_default(), along),
            ListForm::Parts { whole, axis, .. } if axis == along => Ok(self.draft.expr(whole)),
            _ => self.stack(along)?.merge_axes(along..along + 2),
        }
    }

    /// The tensors of [`ListForm::Parts`].
    pub(super) fn parts(&self, along: usize) -> Result<[Expr<'d>; 2]> {
        let draft = self.draft;
        let sizes = match (&self.form, self.items()) {
            (_, Some(items)) => draft.dims(&items.iter().map(|item| item.dim(along)).collect_vec())?,
            (&ListForm::Parts { axis, sizes, .. }, _) if axis == along => draft.expr(sizes),
            _ => draft.dim(self.stack(0)?.dim(along + 1)).broadcast_to(&[self.length()])?,
        };
        Ok([self.concat(along)?, sizes])
    }
}

pub fn refuse_lists(values: &[Expr]) -> Result<()> {
    ensure!(
        values.iter().all(|value| value.to_list().is_none()),
        "a sequence cannot stand here\n  help: take it apart within the model, with SequenceAt or ConcatFromSequence"
    );
    Ok(())
}
