//! A generic's result that some loops are reduced into.

use anyhow::{Result, bail};
use ge_ir::Value;
use ge_ops::{Op, Predicate, ReduceOp};
use ge_tensor::DType;
use itertools::Itertools;

use super::nest::{Nest, Output};
use super::windows::Windowed;
use crate::draft::{Expr, Label, Labelled};
use crate::mlir::reducer::{Body, Fold, Join, Reducer, counts_along, position_of_extreme};

pub fn raise<'a>(nest: &Nest<'a>, output: &Output<'a>, reduced: &[Label]) -> Result<Labelled<'a>> {
    let totals = nest.outputs().iter().map(|access| access.element).collect_vec();
    let reduction = Reduction { nest, output, reduced };
    match Body::new(nest.node, nest.body, &totals)?.reducer(output.index)? {
        Reducer::Fold(fold) => reduction.fold(fold),
        Reducer::Position { of, extreme, item, position, tie } => {
            let loops = reduction.loops_of(&[item, position])?;
            let [axis] = reduction.axes(&loops)[..] else {
                bail!("it finds a position along several loops\n  help: collapse their axes into one");
            };
            let all = [nest.compute_fully(item, &loops)?.value, nest.compute(position, &loops)?.value];
            let initial = [reduction.initial(&nest.output(of)?, &loops)?, reduction.initial(output, &loops)?];
            Labelled::new(position_of_extreme(all, initial, axis, (extreme, tie))?, loops)
        }
    }
}

struct Reduction<'r, 'a> {
    nest: &'r Nest<'a>,
    output: &'r Output<'a>,
    reduced: &'r [Label],
}

impl<'a> Reduction<'_, 'a> {
    /// All loops, in an order that suits these values.
    fn loops_of(&self, values: &[Value<'a>]) -> Result<Vec<Label>> {
        Ok(self.nest.loops_of(values)?.into_iter().chain(0..self.nest.sizes.len()).unique().collect())
    }

    fn axes(&self, loops: &[Label]) -> Vec<usize> {
        loops.iter().positions(|label| self.reduced.contains(label)).collect()
    }

    fn initial(&self, output: &Output<'a>, loops: &[Label]) -> Result<Expr<'a>> {
        Labelled::new(output.initial, output.loops.clone())?.arranged(loops)
    }

    fn fold(&self, fold: Fold<'a>) -> Result<Labelled<'a>> {
        let totals = match (fold.join.op(), fold.mask) {
            (Some(op), None) => match self.product(fold)? {
                Some(product) => product,
                None => self.unmasked(fold, op)?,
            },
            _ => return self.masked(fold),
        };
        self.finish(fold.join, &totals)
    }

    fn finish(&self, join: Join, totals: &Labelled<'a>) -> Result<Labelled<'a>> {
        let Output { initial, loops, .. } = self.output;
        Labelled::new(join.finish(totals.arranged(loops)?, *initial), loops.clone())
    }

    /// A convolution or a matrix product.
    fn product(&self, fold: Fold<'a>) -> Result<Option<Labelled<'a>>> {
        let nest = self.nest;
        let multiplies = |op: &ge_ir::Operation| matches!(op.name(), "arith.mulf" | "arith.muli");
        let Some(op) = fold.item.defining_op().filter(|op| fold.join == Join::Sum && multiplies(op)) else {
            return Ok(None);
        };
        let [a, b] = [op.operand(0), op.operand(1)];
        for (image, weights) in [(a, b), (b, a)] {
            if let Some(windowed) = Windowed::find(nest, image, self.reduced)?
                && let Some(result) = windowed.convolve(weights, &self.output.loops)?
            {
                return Ok(Some(result));
            }
        }
        let [left, right] = [nest.loops_of(&[a])?, nest.loops_of(&[b])?];
        let shares_sums = self.reduced.iter().all(|label| left.contains(label) && right.contains(label));
        // Without rows or columns it is a dot product, which the Cube would waste itself on.
        let is_dot = left.iter().sorted().eq(right.iter().sorted());
        if !shares_sums || is_dot {
            return Ok(None);
        }
        nest.compute_fully(a, &left)?.contract(nest.compute_fully(b, &right)?, &self.output.loops).map(Some)
    }

    fn unmasked(&self, fold: Fold<'a>, op: ReduceOp) -> Result<Labelled<'a>> {
        if let Some(windowed) = Windowed::find(self.nest, fold.item, self.reduced)?
            && let Some(pooled) = windowed.pool(fold.join, self.output.initial)?
        {
            return Ok(pooled);
        }
        let loops = self.nest.loops_of(&[fold.item])?.into_iter().chain(self.reduced.iter().copied());
        let loops = loops.unique().collect_vec();
        let items = fold.join.view(self.nest.compute_fully(fold.item, &loops)?.value);
        Labelled::new(items.reduce(op, &self.axes(&loops))?, loops)
    }

    /// Only some items count, or each replaces the total.
    fn masked(&self, fold: Fold<'a>) -> Result<Labelled<'a>> {
        let nest = self.nest;
        let loops =
            self.loops_of(&[fold.item].into_iter().chain(fold.mask.map(|mask| mask.0)).collect_vec())?;
        let (axes, items) = (self.axes(&loops), fold.join.view(nest.compute(fold.item, &loops)?.value));
        let counts = match fold.mask {
            Some((condition, true)) => nest.compute(condition, &loops)?.value,
            Some((condition, false)) => !nest.compute(condition, &loops)?.value,
            None => nest.node.draft().scalar(DType::Bool, true),
        };
        if let [axis] = axes[..]
            && let Some(result) =
                self.scan_or_scatter(fold.join, Labelled::new(items, loops.clone())?, counts, axis)?
        {
            return Ok(result);
        }
        let shape = loops.iter().map(|&number| nest.sizes[number].clone()).collect_vec();
        let counts = counts.broadcast_to(&shape)?;
        let reduce = |op: ReduceOp, counts: Expr<'a>| {
            counts.select(items, op.identity(items.dtype())).reduce(op, &axes)
        };
        let Some(op) = fold.join.op() else {
            let in_order = axes.iter().copied().sorted_by_key(|&axis| loops[axis]).collect_vec();
            let trip = counts.numbering(&in_order)?.0.cast(DType::I32);
            let last = counts.select(trip, -1).reduce(ReduceOp::Max, &axes)?;
            let result =
                last.ge(0).select(reduce(ReduceOp::Max, trip.eq(last))?, self.initial(self.output, &loops)?);
            return Labelled::new(result, loops);
        };
        self.finish(fold.join, &Labelled::new(reduce(op, counts)?, loops.clone())?)
    }

    /// An item that counts for all places from its own on makes running totals, and one that counts for the
    /// place which it names makes a scatter. Neither needs to look at every pair.
    fn scan_or_scatter(
        &self,
        join: Join,
        items: Labelled<'a>,
        counts: Expr<'a>,
        axis: usize,
    ) -> Result<Option<Labelled<'a>>> {
        let Some((Op::Compare(predicate), operands)) = counts.producer() else { return Ok(None) };
        let (first, second) = (operands[0], operands[1]);
        let is_place =
            |&other: &usize| other != axis && counts_along(second, other) && items.value.dim(other).is_one();
        let Some(place) = second.all_axes().into_iter().find(is_place) else { return Ok(None) };
        let (item_loop, place_loop) = (items.labels[axis], items.labels[place]);
        let mut others = items.labels.clone();
        others.retain(|label| ![item_loop, place_loop].contains(label));
        let [by_item, by_place] = [item_loop, place_loop].map(|label| [&[label], &others[..]].concat());
        let shape = by_item.iter().map(|&number| self.nest.sizes[number].clone()).collect_vec();
        let updates = items.arranged(&by_item)?.broadcast_to(&shape)?;
        match (predicate, join.op()) {
            (Predicate::Le, Some(op))
                if counts_along(first, axis) && first.dim(axis) == second.dim(place) =>
            {
                self.finish(join, &Labelled::new(updates.running(op, 0, false, false)?, by_place)?).map(Some)
            }
            (Predicate::Eq, combine) if first.element_count() == shape[0] && first.dim(axis) == shape[0] => {
                let (table, rows) = (self.initial(self.output, &by_place)?, first.flatten()?);
                let is_inside = rows.ge(0) & rows.lt(table.dim(0));
                let updated = join.view(table).scatter_where(is_inside, &[rows], updates, combine)?;
                Labelled::new(updated.reinterpret(table.dtype()), by_place).map(Some)
            }
            _ => Ok(None),
        }
    }
}
