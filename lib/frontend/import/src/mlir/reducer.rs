//! Recognises what the body of a reduction does with each of its running totals.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use ge_ir::{Block, Value};
use ge_ops::{Op, ReduceOp};
use ge_tensor::{DType, Scalar};
use itertools::Itertools;

use super::node::Node;
use super::ordering::{Extreme, Trial, mnemonic, only_orders};
use super::{liveness, types};
use crate::draft::{Expr, Tie};

/// How an item joins the total.
#[derive(Clone, Copy, PartialEq)]
pub enum Join {
    Sum,
    Product,
    Extreme(Extreme),
    Replace,
}

#[derive(Clone, Copy)]
pub struct Fold<'a> {
    pub join: Join,
    /// A value of the body that depends on no total.
    pub item: Value<'a>,
    /// A condition of that kind, and the value that it has where the item counts.
    pub mask: Option<(Value<'a>, bool)>,
}

#[derive(Clone, Copy)]
pub enum Reducer<'a> {
    Fold(Fold<'a>),
    /// Keeps `position` from where the total with the number `of` found its extreme `item`.
    Position {
        of: usize,
        extreme: Extreme,
        item: Value<'a>,
        position: Value<'a>,
        tie: Tie,
    },
}

pub struct Body<'a> {
    trial: Trial<'a>,
    totals: Vec<Value<'a>>,
    results: Vec<Value<'a>>,
    /// The totals, and all that is computed from them.
    varying: HashSet<Value<'a>>,
}

impl<'a> Body<'a> {
    /// `totals` are the arguments of the block that it yields the next values of.
    pub fn new(node: Node<'a>, block: Block<'a>, totals: &[Value<'a>]) -> Result<Self> {
        let results = liveness::yielded(block);
        ensure!(results.len() == totals.len(), "its body must yield {} values", totals.len());
        let mut varying: HashSet<_> = totals.iter().copied().collect();
        for op in block.ops() {
            if liveness::all_operands(op).any(|operand| varying.contains(&operand)) {
                varying.extend(op.results());
            }
        }
        Ok(Self { trial: Trial { node, block }, totals: totals.to_vec(), results, varying })
    }

    pub fn reducer(&self, index: usize) -> Result<Reducer<'a>> {
        let found = match self.fold(self.results[index], self.totals[index])? {
            Some(fold) => Some(Reducer::Fold(fold)),
            None => self.position(index)?,
        };
        found.with_context(|| {
            format!(
                "result {index} is no sum, product, maximum or minimum of terms that leave the total out, \
                 and no position of an extreme\n  help: write a recurrence as a loop"
            )
        })
    }

    fn varies(&self, value: Value<'a>) -> bool {
        self.varying.contains(&value)
    }

    fn fold(&self, result: Value<'a>, total: Value<'a>) -> Result<Option<Fold<'a>>> {
        let plain = |join, item| Ok(Some(Fold { join, item, mask: None }));
        if !self.varies(result) {
            return plain(Join::Replace, result);
        }
        let Some(op) = result.defining_op() else { return Ok(None) };
        let beside_total =
            |a, b| [(a, b), (b, a)].into_iter().find(|&(own, item)| own == total && !self.varies(item));
        let is_number = types::dtype(total.ty())? != DType::Bool;
        match (mnemonic(op), &op.operands()[..]) {
            (name, &[a, b]) if let Some((_, item)) = beside_total(a, b) => match name {
                "addf" | "addi" | "add" if is_number => return plain(Join::Sum, item),
                "mulf" | "muli" | "multiply" if is_number => return plain(Join::Product, item),
                _ if !is_number => return self.extreme(result, total, item),
                _ => {}
            },
            ("select", &[condition, a, b]) if !self.varies(condition) && (a == total) != (b == total) => {
                let inner =
                    self.fold(if b == total { a } else { b }, total)?.filter(|fold| fold.mask.is_none());
                return Ok(inner.map(|fold| Fold { mask: Some((condition, b == total)), ..fold }));
            }
            _ => {}
        }
        match self.compared(result) {
            Some((totals, items)) if totals == [total] && items.len() == 1 => {
                self.extreme(result, total, items[0])
            }
            _ => Ok(None),
        }
    }

    fn extreme(&self, result: Value<'a>, total: Value<'a>, item: Value<'a>) -> Result<Option<Fold<'a>>> {
        let extreme =
            (item.ty() == total.ty()).then(|| self.trial.extreme(result, total, item)).transpose()?;
        Ok(extreme.flatten().map(|extreme| Fold { join: Join::Extreme(extreme), item, mask: None }))
    }

    fn position(&self, index: usize) -> Result<Option<Reducer<'a>>> {
        let (result, own) = (self.results[index], self.totals[index]);
        let Some((totals, items)) = self.compared(result) else { return Ok(None) };
        let Ok(&best) = totals.iter().filter(|&&total| total != own).exactly_one() else { return Ok(None) };
        let of = self.totals.iter().take_while(|&&total| total != best).count();
        let Some(Fold { join: Join::Extreme(extreme), item, mask: None }) =
            self.fold(self.results[of], best)?
        else {
            return Ok(None);
        };
        let Ok(position) = items.into_iter().filter(|&other| other != item).exactly_one() else {
            return Ok(None);
        };
        let tie = self.trial.tie(result, extreme, [best, item, own, position])?;
        Ok(tie.map(|tie| Reducer::Position { of, extreme, item, position, tie }))
    }

    /// The totals and the items that `result` chooses among, if it only compares and chooses.
    fn compared(&self, result: Value<'a>) -> Option<(Vec<Value<'a>>, Vec<Value<'a>>)> {
        let (mut totals, mut items) = (Vec::new(), Vec::new());
        let (mut pending, mut seen) = (vec![result], HashSet::from([result]));
        while let Some(value) = pending.pop() {
            let is_bool = types::dtype(value.ty()).is_ok_and(|dtype| dtype == DType::Bool);
            match value.defining_op() {
                _ if self.totals.contains(&value) => totals.push(value),
                Some(op) if self.varies(value) || (is_bool && only_orders(op)) => {
                    only_orders(op).then_some(())?;
                    pending.extend(op.operands().into_iter().filter(|&operand| seen.insert(operand)));
                }
                _ => items.push(value),
            }
        }
        Some((totals, items))
    }
}

impl Join {
    /// `None` for one that replaces.
    pub fn op(self) -> Option<ReduceOp> {
        match self {
            Self::Sum => Some(ReduceOp::Sum),
            Self::Product => Some(ReduceOp::Product),
            Self::Extreme(extreme) => Some(extreme.op),
            Self::Replace => None,
        }
    }

    /// Items or totals as that op must see them.
    pub fn view(self, x: Expr<'_>) -> Expr<'_> {
        match self {
            Self::Extreme(Extreme { is_unsigned: true, .. }) => x.as_unsigned(),
            Self::Extreme(Extreme { skips_nan: true, op, .. }) if x.literal().is_none() => {
                x.is_nan().select(op.identity(x.dtype()), x)
            }
            _ => x,
        }
    }

    /// Joins the initial value to the totals of the items' [`Self::view`].
    pub fn finish<'d>(self, totals: Expr<'d>, initial: Expr<'d>) -> Expr<'d> {
        let start = self.view(initial);
        let literal = initial.literal().map(|number| number.cast(start.dtype()));
        let is_neutral =
            |op: &ReduceOp| literal.map(Scalar::as_f64) == Some(op.identity(start.dtype()).as_f64());
        let op = self.op().filter(|op| !is_neutral(op));
        op.map_or(totals, |op| totals.binary(op.combiner(), start)).reinterpret(initial.dtype())
    }
}

/// The result of a [`Reducer::Position`] along one axis, which stays with size 1. `initial` has the first
/// total and its position.
pub fn position_of_extreme<'d>(
    [items, positions]: [Expr<'d>; 2],
    initial: [Expr<'d>; 2],
    axis: usize,
    (extreme, tie): (Extreme, Tie),
) -> Result<Expr<'d>> {
    ensure!(counts_along(positions, axis), "it keeps something other than the position of the extreme");
    let [items, first] = [items, initial[0]].map(|x| Join::Extreme(extreme).view(x));
    let found = items.arg_reduce(extreme.op, axis, tie)?.cast(positions.dtype());
    let loses_to_all = first.literal() == Some(extreme.op.identity(first.dtype()));
    if loses_to_all && (tie == Tie::Last || initial[1].literal() == Some(Scalar::Int(0))) {
        return Ok(found);
    }
    let best = items.reduce(extreme.op, &[axis])?;
    let (high, low) = if extreme.op == ReduceOp::Max { (first, best) } else { (best, first) };
    Ok(if tie == Tie::First { high.ge(low) } else { high.gt(low) }.select(initial[1], found))
}

/// Whether each element is its own position along the axis.
pub fn counts_along(value: Expr, axis: usize) -> bool {
    match value.producer() {
        Some((Op::Iota { axis: own }, _)) => own == axis,
        Some((
            Op::Cast(DType::I32 | DType::I64 | DType::U32 | DType::U64) | Op::Broadcast { .. },
            operands,
        )) => operands[0].dim(axis) == value.dim(axis) && counts_along(operands[0], axis),
        _ => false,
    }
}

/// How a region of two arguments joins the other one to the one with the number `total`.
pub fn pair_join(node: Node, region: usize, total: usize) -> Result<Join> {
    let block = node.block(region)?;
    let arguments = block.arguments();
    ensure!(arguments.len() == 2, "its body must take two values, not {}", arguments.len());
    match Body::new(node, block, &[arguments[total]])?.reducer(0)? {
        Reducer::Fold(Fold { join, item, mask: None }) if item == arguments[1 - total] => Ok(join),
        _ => bail!("its body must add, multiply or choose between its two arguments as they are"),
    }
}
