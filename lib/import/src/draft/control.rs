//! Branches and loops. Those that are decided when compiling are inlined or unrolled.

use anyhow::{Context, Result, bail, ensure};
use ge_tensor::{DType, Dim, TensorType};
use itertools::{Itertools, izip};

use super::known::Basis;
use super::{BlockId, Body, CallKind, Definition, Draft, Expr, ValueId};

const DEEPEST_NESTING: usize = 16;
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
}

fn ids(values: &[Expr]) -> Vec<ValueId> {
    values.iter().map(|value| value.id()).collect()
}

fn types(values: &[Expr]) -> Vec<TensorType> {
    values.iter().map(|value| value.ty()).collect()
}

fn truth(condition: Expr, basis: Basis) -> Result<Option<bool>> {
    ensure!(condition.dtype() == DType::Bool, "the condition is {}, not bool", condition.dtype());
    Ok(condition.known_tensor(basis)?.map(|tensor| tensor.get(0).as_i64() != 0))
}

impl Draft {
    fn new_block(&self) -> BlockId {
        self.block_count.set(self.block_count.get() + 1);
        BlockId(self.block_count.get())
    }

    fn nested<T>(&self, block: BlockId, build: impl FnOnce() -> Result<T>) -> Result<T> {
        let depth = self.depth.get();
        ensure!(depth < DEEPEST_NESTING, "control flow is nested more than {DEEPEST_NESTING} deep");
        let outer = self.block.replace(block);
        self.depth.set(depth + 1);
        let result = build();
        self.block.set(outer);
        self.depth.set(depth);
        self.check().and(result)
    }

    /// Drops all that `build` added if it fails.
    pub fn attempt<T>(&self, build: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        let first = self.values().len();
        let result = build();
        self.check().and(result).inspect_err(|_| {
            self.values.borrow_mut().truncate(first);
            self.known.forget_from(ValueId(first));
        })
    }

    /// The names of the symbols that ops define, from the value with this number on.
    fn symbols_defined_since(&self, first: usize) -> Vec<ge_tensor::Symbol> {
        let defined = |value: &super::Value| match &value.definition {
            Definition::Op(op, _) => op.defined_symbol().cloned(),
            _ => None,
        };
        self.values()[first..].iter().filter_map(defined).collect()
    }

    /// The results of `side(true)` or `side(false)`, as a bool of rank 0 says.
    pub fn branch<'d>(
        &'d self,
        condition: Expr<'d>,
        side: &dyn Fn(bool) -> Result<Vec<Expr<'d>>>,
    ) -> Result<Vec<Expr<'d>>> {
        let inline = |taken| self.nested(self.block.get(), || side(taken));
        if let Some(taken) = truth(condition, Basis::Model)? {
            return inline(taken);
        }
        self.attempt(|| self.branch_at_run_time(condition, side))
            .or_else(|error| inline(truth(condition, Basis::Run)?.ok_or(error)?))
    }

    fn branch_at_run_time<'d>(
        &'d self,
        condition: Expr<'d>,
        side: &dyn Fn(bool) -> Result<Vec<Expr<'d>>>,
    ) -> Result<Vec<Expr<'d>>> {
        let first = self.values().len();
        let blocks = [self.new_block(), self.new_block()];
        let sides = [self.nested(blocks[0], || side(true))?, self.nested(blocks[1], || side(false))?];
        ensure!(sides[0].len() == sides[1].len(), "the branches give different numbers of results");
        let local = self.symbols_defined_since(first);
        for (yes, no) in izip!(types(&sides[0]), types(&sides[1])) {
            ensure!(
                yes.dtype == no.dtype && yes.rank() == no.rank(),
                "one branch gives {yes} and the other {no}\n  \
                 help: if the condition comes from open sizes, fix them with --input-shape"
            );
            let escapes =
                local.iter().any(|symbol| yes.symbols().contains(symbol) || no.symbols().contains(symbol));
            ensure!(!escapes, "a branch gives a result whose shape depends on data that it computes");
        }

        // Both branches pad a result to the larger of their sizes, and the padding is cut off afterwards.
        let larger =
            |(yes, no): (&Expr, &Expr)| izip!(yes.shape(), no.shape()).map(|(a, b)| a.max(b)).collect_vec();
        let shapes = izip!(&sides[0], &sides[1]).map(larger).collect_vec();
        let body = |which: usize| {
            let padded = |(value, shape): (&Expr<'d>, &Vec<Dim>)| {
                let widths = izip!(shape, value.shape()).map(|(size, own)| (Dim::ZERO, size - own));
                value.pad(&widths.collect_vec(), 0)
            };
            let results: Vec<_> =
                self.nested(blocks[which], || izip!(&sides[which], &shapes).map(padded).collect())?;
            anyhow::Ok(Body { block: blocks[which], arguments: Vec::new(), results: ids(&results) })
        };
        let result_types =
            izip!(&sides[0], &shapes).map(|(value, shape)| TensorType::new(value.dtype(), shape));
        let mut results =
            self.call(CallKind::If([body(0)?, body(1)?]), &[condition], result_types.collect())?;
        for (result, yes, no) in izip!(&mut results, &sides[0], &sides[1]) {
            for (axis, a, b) in izip!(0.., yes.shape(), no.shape()).filter(|(_, a, b)| a != b) {
                *result =
                    result.narrow(axis, 0, condition.select(self.dim(a), b).to_size("a result's size")?)?;
            }
        }
        Ok(results)
    }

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
        let repetition = Loop { draft: self, limit, condition, initial, trip };
        let is_short = limit.constant_value()?.is_some_and(|limit| limit.as_i64() <= ALWAYS_UNROLLED);
        if is_short
            && self.depth.get() == 0
            && let Ok(results) = self.attempt(|| repetition.unroll(Basis::Model))
        {
            return Ok(results);
        }
        self.attempt(|| repetition.roll())
            .or_else(|error| self.attempt(|| repetition.unroll(Basis::Run)).map_err(|_| error))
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
            let arguments: Vec<_> = operands.iter().map(|value| draft.add(value.ty(), Definition::Argument)).try_collect()?;
            let step = (self.trip)(arguments[1], &arguments[2..])?;
            ensure!(
                draft.symbols_defined_since(first).is_empty(),
                "a shape in the body depends on data, and the trip count is not a constant up to {MOST_UNROLLED}"
            );
            if let Some((before, after)) = izip!(types(self.initial), types(&step.carried)).find(|(a, b)| a != b) {
                bail!(
                    "a carried value changes from {before} to {after}, and the trip count is not a constant \
                     up to {MOST_UNROLLED}\n  help: carry a buffer of the final size, and write into it"
                );
            }
            let next = arguments[1] + 1;
            let continues = step.continues.map_or(next.lt(self.limit), |continues| continues & next.lt(self.limit));
            let results = [&[continues, next], &step.carried[..]].concat();
            Ok(OpenLoop { block, operands: operands.clone(), arguments, results, step })
        })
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
