//! Loops. A short one is unrolled, and so is one whose trips differ in shape.

use anyhow::{Context, Result, bail, ensure};
use ge_tensor::{DType, Dim};
use itertools::{Itertools, izip};

use super::blocks::{ids, truth, types};
use super::known::Basis;
use super::{BlockId, Body, CallKind, Definition, Draft, Expr};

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
    continues: Option<Expr<'d>>,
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

#[derive(Clone, Copy)]
struct Loop<'a, 'd> {
    draft: &'d Draft,
    limit: Expr<'d>,
    condition: Expr<'d>,
    initial: &'a [Expr<'d>],
    trip: Trip<'a, 'd>,
    /// Whether the body may read sizes on the host, which unrolling might spare it.
    may_bind_sizes: bool,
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
        let repetition = Loop { draft: self, limit, condition, initial, trip, may_bind_sizes: false };
        let is_short = limit.constant_value()?.is_some_and(|limit| limit.as_i64() <= ALWAYS_UNROLLED);
        if is_short
            && self.depth.get() == 0
            && let Ok(results) = self.attempt(|| repetition.unroll(Basis::Model))
        {
            return Ok(results);
        }
        // A body that reads sizes on the host is the last resort, as each trip then waits for the host.
        self.attempt(|| repetition.roll())
            .or_else(|_| self.attempt(|| repetition.unroll(Basis::Run)))
            .or_else(|_| Loop { may_bind_sizes: true, ..repetition }.roll())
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
    fn roll(self) -> Result<Step<'d>> {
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
        let draft = self.draft;
        let zero = draft.scalar(DType::I64, 0);
        let operands = [&[self.condition & zero.lt(self.limit), zero], self.initial].concat();
        let (block, first) = (draft.new_block(), draft.values().len());
        draft.nested(block, || {
            let argument = |value: &Expr| draft.add(value.ty(), Definition::Argument);
            let arguments: Vec<_> = operands.iter().map(argument).try_collect()?;
            let (index, carried) = (arguments[1], &arguments[2..]);
            let step = (self.trip)(index, carried)?;
            self.check_shapes_repeat(&step, first)?;
            let next = index + 1;
            let has_trips_left = next.lt(self.limit);
            let continues = step.continues.map_or(has_trips_left, |continues| continues & has_trips_left);
            let results = [&[continues, next], &step.carried[..]].concat();
            Ok(OpenLoop { block, operands: operands.clone(), arguments, results, step })
        })
    }

    /// One body can serve all trips only if they agree in shape. Its values start at number `first`.
    fn check_shapes_repeat(self, step: &Step<'d>, first: usize) -> Result<()> {
        let not_unrolled = format!("the trip count is not a constant up to {MOST_UNROLLED}");
        let local = self.draft.symbols_since(first);
        let escapes = step.collected.iter().any(|value| !value.ty().symbols().is_disjoint(&local));
        ensure!(
            local.is_empty() || (self.may_bind_sizes && !escapes),
            "the shape of a scan output depends on data, and {not_unrolled}"
        );
        let mut pairs = izip!(types(self.initial), types(&step.carried));
        if let Some((before, after)) = pairs.find(|(before, after)| before != after) {
            bail!(
                "a carried value changes from {before} to {after}, and {not_unrolled}\n  \
                 help: carry a buffer of the final size, and write into it"
            );
        }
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
        draft.call(CallKind::While(body), &self.operands, types(&self.operands))
    }
}
