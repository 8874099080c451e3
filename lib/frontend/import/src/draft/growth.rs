//! Loops whose lists and tensors change in size from trip to trip.
//!
//! Lists become tensors, and an axis that changes gets a symbol, so that each trip is compiled for its
//! own sizes. A tensor that trips only append to needs none of that: its new parts are collected.

use std::cell::RefCell;
use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use ge_ops::Op;
use ge_tensor::{Dim, Symbol, TensorType};
use itertools::{Itertools, izip};

use super::blocks::Mark;
use super::carrier::{self, Carrier};
use super::loops::{Axes, Loop, Step};
use super::packing::Packing;
use super::{Definition, Draft, Expr, ValueId};

const MISSING: &str = "internal error: a loop has lost one of its values";

/// What one trip shows about all of them.
struct Survey {
    /// For each carried tensor.
    changing: Vec<Axes>,
    /// For each carried tensor that is only appended to, the axis.
    appended: Vec<Option<usize>>,
    /// For each collected value, its type and the axes whose sizes are found within the trip.
    collected: Vec<(TensorType, Axes)>,
}

impl<'d> Loop<'_, 'd> {
    /// A list stays outside until a trip changes it. The loop is built anew whenever a list outgrows its form.
    pub(super) fn roll_growing(self) -> Result<Step<'d>> {
        let draft = self.draft;
        let at_first =
            |value: &Expr| value.to_list().map_or(Carrier::Tensor, |_| Carrier::Outside(value.id()));
        let mut carriers = self.initial.iter().map(at_first).collect_vec();
        loop {
            let (start, wider) = (draft.mark(), RefCell::new(None));
            let trip = |index, tensors: &[Expr<'d>]| {
                let step = (self.trip)(index, &carrier::unload(draft, &carriers, tensors)?)?;
                let local = draft.symbols_since(start);
                let needed = izip!(&carriers, &step.carried)
                    .map(|(carrier, &next)| widened(draft, carrier, next, &local));
                let needed: Vec<_> = needed.try_collect()?;
                if needed != carriers {
                    wider.replace(Some(needed));
                    bail!("internal error: a list has outgrown its form");
                }
                Ok(Step { carried: carrier::load(&carriers, &step.carried)?, ..step })
            };
            let outcome = draft.attempt(|| {
                let initial = carrier::load(&carriers, self.initial)?;
                let results = Loop { initial: &initial, trip: &trip, ..self }.roll_growing_tensors()?;
                Ok(Step::new(carrier::unload(draft, &carriers, &results.carried)?, results.collected))
            });
            match wider.into_inner() {
                Some(needed) if outcome.is_err() => carriers = needed,
                _ => return outcome,
            }
        }
    }

    fn roll_growing_tensors(self) -> Result<Step<'d>> {
        let mut changing = vec![Axes::new(); self.initial.len()];
        let Survey { mut appended, collected, .. } = loop {
            let survey = self.draft.look_at(|| Loop { changing: &changing, ..self }.survey())?;
            if survey.changing == changing {
                break survey;
            }
            changing = survey.changing;
        };
        // If each trip is compiled anyway, what else grows is carried too, and the trips need no counting.
        let is_compiled_anew =
            izip!(&changing, &appended).any(|(axes, axis)| !axes.is_empty() && axis.is_none());
        if is_compiled_anew {
            appended.fill(None);
        }
        let is_stacked =
            collected.iter().map(|(_, found)| is_compiled_anew || !found.is_empty()).collect_vec();
        self.roll_as(
            &changing,
            &appended,
            &izip!(collected, is_stacked).map(|(it, is)| is.then_some(it)).collect_vec(),
        )
    }

    /// The tensors that are `appended` to are collected instead of carried, and the collected values that
    /// have an entry in `stacks` are carried instead.
    fn roll_as(
        self,
        changing: &[Axes],
        appended: &[Option<usize>],
        stacks: &[Option<(TensorType, Axes)>],
    ) -> Result<Step<'d>> {
        let draft = self.draft;
        let kept = izip!(self.initial, changing, appended).filter(|(.., axis)| axis.is_none());
        let (mut initial, mut changing): (Vec<_>, Vec<_>) =
            kept.map(|(&value, axes, _)| (value, axes.clone())).unzip();
        let kept_count = initial.len();
        for (ty, found) in stacks.iter().flatten() {
            initial.push(empty_on(draft, ty, found)?.unsqueeze(0)?.narrow(0, 0, 0)?);
            changing.push(found.iter().map(|axis| axis + 1).chain([0]).collect());
        }

        let trip = |index, carried: &[Expr<'d>]| {
            let mut carried = carried.iter().copied();
            // What a trip makes of an empty tensor is what it appends.
            let argument = |(value, axis): (&Expr<'d>, &Option<usize>)| match axis {
                Some(axis) => empty_on(draft, &value.ty(), &[*axis].into()),
                None => carried.next().context(MISSING),
            };
            let arguments: Vec<_> = izip!(self.initial, appended).map(argument).try_collect()?;
            let step = (self.trip)(index, &arguments)?;
            let (mut next, mut parts, mut rows) = (Vec::new(), Vec::new(), Vec::new());
            for (&value, axis) in izip!(&step.carried, appended) {
                if axis.is_some() { &mut parts } else { &mut next }.push(value);
            }
            for (&row, stack) in izip!(&step.collected, stacks) {
                if stack.is_some() {
                    let stack = carried.next().context(MISSING)?.with_rows_like(row)?;
                    next.push(Expr::concat(&[stack, row.unsqueeze(0)?], 0)?);
                } else {
                    rows.push(row);
                }
            }
            Ok(Step { carried: next, collected: [parts, rows].concat(), ..step })
        };
        let Step { mut carried, collected, .. } =
            Loop { initial: &initial, changing: &changing, trip: &trip, ..self }.roll()?;

        let mut stacked = carried.split_off(kept_count).into_iter();
        let (mut carried, mut collected) = (carried.into_iter(), collected.into_iter());
        let last = |(&first, axis): (&Expr<'d>, &Option<usize>)| match *axis {
            Some(axis) => {
                let parts =
                    collected.next().context(MISSING)?.move_axis(0, axis)?.merge_axes(axis..axis + 2)?;
                Expr::concat(&[first, parts], axis)
            }
            None => carried.next().context(MISSING),
        };
        let carried = izip!(self.initial, appended).map(last).try_collect()?;
        let rows = stacks.iter().map(|stack| if stack.is_some() { stacked.next() } else { collected.next() });
        Ok(Step::new(carried, rows.collect::<Option<_>>().context(MISSING)?))
    }

    fn survey(self) -> Result<Survey> {
        let (draft, start) = (self.draft, self.draft.mark());
        let (_, arguments, step) = self.import_trip()?;
        let (local, carried) = (draft.symbols_since(start), &arguments[2..]);
        let mut changing = self.changing.to_vec();
        for (axes, before, after) in izip!(&mut changing, carried, &step.carried) {
            axes.extend(izip!(before.shape(), after.shape()).positions(|(before, after)| before != after));
        }
        let appended = izip!(&changing, carried, &step.carried).map(|(axes, &before, &after)| {
            let axis = *axes.iter().exactly_one().ok()?;
            let is_steady = (after.dim(axis) - before.dim(axis)).symbols().is_disjoint(&local);
            (is_steady && only_appends(before, after, axis, &step, start)).then_some(axis)
        });
        let appended = appended.collect();
        let found = |value: &Expr| {
            value.shape().iter().positions(|size| !size.symbols().is_disjoint(&local)).collect()
        };
        Ok(Survey {
            changing,
            appended,
            collected: step.collected.iter().map(|row| (row.ty(), found(row))).collect(),
        })
    }
}

/// The carrier that also suits what a trip hands on.
fn widened(draft: &Draft, carrier: &Carrier, next: Expr, local: &BTreeSet<Symbol>) -> Result<Carrier> {
    let Some(list) = next.to_list() else {
        ensure!(*carrier == Carrier::Tensor, "a carried sequence becomes a tensor");
        return Ok(Carrier::Tensor);
    };
    let so_far = match carrier {
        Carrier::Outside(id) if *id == next.id() => return Ok(carrier.clone()),
        Carrier::Outside(id) => Packing::covering(None, &draft.expr(*id).to_list().context(MISSING)?, local)?,
        Carrier::Packed(packing) => Some(packing.clone()),
        _ => bail!("a carried tensor becomes a sequence"),
    };
    Ok(Packing::covering(so_far, &list, local)?.map_or_else(|| carrier.clone(), Carrier::Packed))
}

fn empty_on<'d>(draft: &'d Draft, ty: &TensorType, axes: &Axes) -> Result<Expr<'d>> {
    let size = |(axis, size): (usize, &Dim)| if axes.contains(&axis) { Dim::ZERO } else { size.clone() };
    draft.full(ty.dtype, &ty.shape.iter().enumerate().map(size).collect_vec(), 0)
}

/// Whether `after` is `before` with more joined to its end, and the trip reads neither, nor their length.
fn only_appends(before: Expr, after: Expr, axis: usize, step: &Step, start: Mark) -> bool {
    let (length, values) = (before.dim(axis).symbols(), before.draft().values());
    let mut chain = vec![after.id()];
    while let Some(&link) = chain.last().filter(|&&link| link != before.id()) {
        match &values[link.0].definition {
            Definition::Op(op, parts) if *op == (Op::Concat { axis }) => chain.push(parts[0]),
            _ => return false,
        }
    }
    let handed_on = step.carried.iter().chain(&step.collected).chain(&step.continues).map(|value| value.id());
    let mut reads: Vec<ValueId> = handed_on.collect();
    for (id, value) in values.iter().enumerate().skip(start.values) {
        let symbols = match &value.definition {
            Definition::Op(op, operands) => {
                reads.extend(operands);
                op.symbols()
            }
            Definition::Result { call, .. } => {
                reads.extend(
                    call.operands.iter().chain(call.kind.bodies().iter().flat_map(|body| &body.results)),
                );
                BTreeSet::new()
            }
            Definition::Requirement(requirement) => requirement.symbols(),
            Definition::Input { .. }
            | Definition::Argument
            | Definition::Constant(_)
            | Definition::List(_) => BTreeSet::new(),
        };
        if !chain.contains(&ValueId(id)) && !(&symbols | &value.ty.symbols()).is_disjoint(&length) {
            return false;
        }
    }
    reads.iter().filter(|read| chain.contains(read)).count() == chain.len()
}
