//! Loops. A short one is unrolled, and so is one of a constant length whose trips differ in shape.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use ge_tensor::{DType, Dim, TensorType};
use itertools::{Itertools, izip};

use super::blocks::{Mark, ids, truth, types};
use super::known::Basis;
use super::{BlockId, Body, CallKind, Definition, Draft, Expr, refuse_lists};

/// A loop this short costs less as straight code than as dispatches from the host.
const ALWAYS_UNROLLED: i64 = 4;
/// The longest loop that is unrolled because its trips differ in shape.
const MOST_UNROLLED: usize = 1024;

/// The outcome of one trip through a loop.
pub struct Step<'d> {
    /// What the next trip starts from.
    pub carried: Vec<Expr<'d>>,
    /// What the loop stacks along a new first axis.
    pub collected: Vec<Expr<'d>>,
    pub(super) continues: Option<Expr<'d>>,
}

impl<'d> Step<'d> {
    pub fn new(carried: Vec<Expr<'d>>, collected: Vec<Expr<'d>>) -> Self {
        Self { carried, collected, continues: None }
    }

    pub fn continuing_if(self, condition: Expr<'d>) -> Self {
        Self { continues: Some(condition), ..self }
    }
}

/// Takes the trip's i64 index and the carried values.
type Trip<'a, 'd> = &'a dyn Fn(Expr<'d>, &[Expr<'d>]) -> Result<Step<'d>>;

pub(super) type Axes = BTreeSet<usize>;

#[derive(Clone, Copy)]
pub(super) struct Loop<'a, 'd> {
    pub draft: &'d Draft,
    pub limit: Expr<'d>,
    pub condition: Expr<'d>,
    pub initial: &'a [Expr<'d>],
    /// For each carried value, the axes whose sizes may change from trip to trip.
    pub changing: &'a [Axes],
    pub trip: Trip<'a, 'd>,
    /// Whether sizes may be found within the loop, which unrolling might spare it.
    pub may_find_sizes: bool,
}

impl Draft {
    /// Runs `trip` this many times.
    pub fn repeat<'d>(&'d self, trips: Dim, initial: &[Expr<'d>], trip: Trip<'_, 'd>) -> Result<Step<'d>> {
        self.repeat_while(Some(self.dim(trips)), None, initial, trip)
    }

    /// Runs `trip` at most `limit` times, if `condition` holds and for as long as the trips continue.
    pub fn repeat_while<'d>(
        &'d self,
        limit: Option<Expr<'d>>,
        condition: Option<Expr<'d>>,
        initial: &[Expr<'d>],
        trip: Trip<'_, 'd>,
    ) -> Result<Step<'d>> {
        let limit = limit.map_or_else(|| self.scalar(DType::I64, i64::MAX), |limit| limit.cast(DType::I64));
        let condition = condition.unwrap_or_else(|| self.scalar(DType::Bool, true));
        let trip = &|index, carried: &[Expr<'d>]| self.draws.in_trip(index, || trip(index, carried));
        let changing = &vec![Axes::new(); initial.len()];
        let repetition =
            Loop { draft: self, limit, condition, initial, changing, trip, may_find_sizes: false };
        let is_short = limit.constant_value()?.is_some_and(|limit| limit.as_i64() <= ALWAYS_UNROLLED);
        if is_short
            && self.depth.get() == 0
            && let Ok(results) = self.attempt(|| repetition.unroll(Basis::Model))
        {
            return Ok(results);
        }
        // A body that reads sizes on the host is the last resort, as each trip then waits for the host.
        self.attempt(|| refuse_lists(initial).and_then(|()| repetition.roll()))
            .or_else(|_| self.attempt(|| repetition.unroll(Basis::Run)))
            .or_else(|_| Loop { may_find_sizes: true, ..repetition }.roll_growing())
    }
}

impl<'d> Loop<'_, 'd> {
    fn unroll(self, basis: Basis) -> Result<Step<'d>> {
        let draft = self.draft;
        let (mut carried, mut condition) = (self.initial.to_vec(), self.condition);
        let mut trips = Vec::new();
        loop {
            let index = draft.dim(trips.len().into());
            if !truth(condition & index.lt(self.limit), basis)?.context("the trip count is not known")? {
                break;
            }
            ensure!(trips.len() < MOST_UNROLLED, "the loop is too long to unroll");
            let step = draft.nested(draft.block.get(), || (self.trip)(index, &carried))?;
            (carried, condition) = (step.carried, step.continues.unwrap_or(condition));
            trips.push(step.collected);
        }
        let count = trips.first().context("a loop without trips does not show its results' types")?.len();
        let stacked =
            (0..count).map(|which| Expr::stack(&trips.iter().map(|trip| trip[which]).collect_vec(), 0));
        Ok(Step::new(carried, stacked.try_collect()?))
    }

    /// Builds a loop that carries its condition, its index, the user's values and a buffer for each
    /// collected one.
    pub(super) fn roll(self) -> Result<Step<'d>> {
        let draft = self.draft;
        let mut body = self.start_body()?;
        if !body.step.collected.is_empty() {
            let trips = self.trip_count(&body.step)?;
            for value in body.step.collected.clone() {
                let buffer = draft.full(value.dtype(), &[vec![trips.clone()], value.shape()].concat(), 0)?;
                body.operands.push(buffer);
                draft.nested(body.block, || {
                    let argument = draft.add(buffer.ty(), Definition::Argument)?;
                    body.arguments.push(argument);
                    body.results.push(argument.scatter(
                        body.arguments[1].unsqueeze(0)?,
                        value.unsqueeze(0)?,
                        None,
                    )?);
                    Ok(())
                })?;
            }
        }
        let mut carried = body.finish(draft)?.split_off(2);
        let collected = carried.split_off(self.initial.len());
        Ok(Step::new(carried, collected))
    }

    /// A loop that may end early is run once more, only to count its trips.
    fn trip_count(self, step: &Step<'d>) -> Result<Dim> {
        let always = |condition| anyhow::Ok(truth(condition, Basis::Model)? == Some(true));
        if step.continues.map_or(Ok(true), always)? {
            return self.condition.select(self.limit.max(0), 0).to_size("the trip count");
        }
        self.start_body()?.finish(self.draft)?[1].to_size("the trip count")
    }

    fn start_body(self) -> Result<OpenLoop<'d>> {
        let (draft, start) = (self.draft, self.draft.mark());
        let zero = draft.scalar(DType::I64, 0);
        let operands = [&[self.condition & zero.lt(self.limit), zero], self.initial].concat();
        let (block, arguments, step) = self.import_trip()?;
        self.check_shapes_repeat(&arguments[2..], &step, start)?;
        let results = draft.inside(block, || {
            let next = arguments[1] + 1;
            let has_trips_left = next.lt(self.limit);
            let continues = step.continues.map_or(has_trips_left, |continues| continues & has_trips_left);
            Ok([&[continues, next], &step.carried[..]].concat())
        })?;
        Ok(OpenLoop { block, operands, arguments, results, step })
    }

    /// Gives the body's block and its arguments: the condition, the index and the carried values.
    pub(super) fn import_trip(self) -> Result<(BlockId, Vec<Expr<'d>>, Step<'d>)> {
        let (draft, block) = (self.draft, self.draft.new_block());
        let mut carried = types(self.initial);
        for (ty, axes) in izip!(&mut carried, self.changing) {
            axes.iter().for_each(|&axis| ty.shape[axis] = draft.fresh_symbol(i64::MAX));
        }
        draft.nested(block, || {
            let all = [DType::Bool, DType::I64].map(TensorType::scalar).into_iter().chain(carried);
            let arguments: Vec<_> = all.map(|ty| draft.add(ty, Definition::Argument)).try_collect()?;
            let step = (self.trip)(arguments[1], &arguments[2..])?;
            let mut pairs = izip!(types(self.initial), types(&step.carried));
            if let Some((before, after)) = pairs.find(|(a, b)| a.dtype != b.dtype || a.rank() != b.rank()) {
                bail!(
                    "a carried value changes from {before} to {after}, and the trip count is not a constant up \
                     to {MOST_UNROLLED}\n  help: start from a value of the final rank and element type"
                );
            }
            Ok((block, arguments, step))
        })
    }

    /// One body can serve all trips only if they agree in shape, but for the axes that are known to change.
    fn check_shapes_repeat(self, carried: &[Expr], step: &Step<'d>, start: Mark) -> Result<()> {
        let local = self.draft.symbols_since(start);
        let escapes = step.collected.iter().any(|value| !value.ty().symbols().is_disjoint(&local));
        let repeats = izip!(carried, &step.carried, self.changing).all(|(before, after, axes)| {
            (0..before.rank()).all(|axis| axes.contains(&axis) || before.dim(axis) == after.dim(axis))
        });
        ensure!(
            repeats && !escapes && (self.may_find_sizes || local.is_empty()),
            "the trips differ in shape\n  help: carry a buffer of the final size, and write into it"
        );
        Ok(())
    }
}

/// A loop that more carried values can still be added to.
struct OpenLoop<'d> {
    block: BlockId,
    operands: Vec<Expr<'d>>,
    arguments: Vec<Expr<'d>>,
    results: Vec<Expr<'d>>,
    step: Step<'d>,
}

impl<'d> OpenLoop<'d> {
    fn finish(self, draft: &'d Draft) -> Result<Vec<Expr<'d>>> {
        let body = Body { block: self.block, arguments: ids(&self.arguments), results: ids(&self.results) };
        let results = types(&self.arguments);
        let defines_sizes = results != types(&self.operands);
        draft.call(CallKind::While(body), &self.operands, results, defines_sizes)
    }
}
