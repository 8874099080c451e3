//! Branches and loops. Those that are decided when compiling are inlined or unrolled.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use ge_tensor::{DType, Dim, Symbol, TensorType};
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
    /// Whether the body may read sizes on the host, which unrolling might spare it.
    may_bind_sizes: bool,
}

/// A branch whose results can still be changed.
struct Side<'d> {
    block: BlockId,
    results: Vec<Expr<'d>>,
}

impl<'d> Side<'d> {
    fn body(&self) -> Body {
        Body { block: self.block, arguments: Vec::new(), results: ids(&self.results) }
    }

    fn ending_in(self, draft: &Draft, change: impl Fn(&[Expr<'d>]) -> Result<Vec<Expr<'d>>>) -> Result<Body> {
        Ok(Self { results: draft.nested(self.block, || change(&self.results))?, ..self }.body())
    }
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

    /// The symbols that ops define, from the value with this number on.
    fn symbols_since(&self, first: usize) -> BTreeSet<Symbol> {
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

    /// Where the branches differ in size, a first `if` finds the size, and both branches of a second
    /// are padded or cut to it. That leaves the taken one as it is, and keeps the other one valid.
    fn branch_at_run_time<'d>(
        &'d self,
        condition: Expr<'d>,
        side: &dyn Fn(bool) -> Result<Vec<Expr<'d>>>,
    ) -> Result<Vec<Expr<'d>>> {
        let first = self.values().len();
        let [yes, no] = self.import_sides(side)?;
        ensure!(yes.results.len() == no.results.len(), "the branches give different numbers of results");
        let mut result_types = types(&yes.results);
        let mut open_axes = Vec::new();
        let local = self.symbols_since(first);
        for (which, a, b) in izip!(0.., types(&yes.results), types(&no.results)) {
            ensure!(
                a.dtype == b.dtype && a.rank() == b.rank(),
                "one branch gives {a} and the other {b}\n  \
                 help: if the condition comes from open sizes, fix them with --input-shape"
            );
            let differing =
                izip!(&a.shape, &b.shape).positions(|(a, b)| a != b || !a.symbols().is_disjoint(&local));
            open_axes.extend(differing.map(|axis| (which, axis)));
        }
        if open_axes.is_empty() {
            return self.call(CallKind::If([yes.body(), no.body()]), &[condition], result_types);
        }

        let sizes_of = |results: &[Expr]| {
            Ok(open_axes.iter().map(|&(which, axis)| self.dim(results[which].dim(axis))).collect())
        };
        let bodies = [yes.ending_in(self, sizes_of)?, no.ending_in(self, sizes_of)?];
        let scalars = vec![TensorType::scalar(DType::I64); open_axes.len()];
        for (&(which, axis), size) in
            izip!(&open_axes, self.call(CallKind::If(bodies), &[condition], scalars)?)
        {
            result_types[which].shape[axis] = size.bind(i64::MAX)?;
        }
        let fitted = |results: &[Expr<'d>]| {
            izip!(results, &result_types).map(|(value, ty)| value.fit_to(&ty.shape)).collect()
        };
        let [yes, no] = self.import_sides(side)?;
        let bodies = [yes.ending_in(self, fitted)?, no.ending_in(self, fitted)?];
        self.call(CallKind::If(bodies), &[condition], result_types)
    }

    fn import_sides<'d>(&'d self, side: &dyn Fn(bool) -> Result<Vec<Expr<'d>>>) -> Result<[Side<'d>; 2]> {
        let import = |taken| {
            let block = self.new_block();
            anyhow::Ok(Side { block, results: self.nested(block, || side(taken))? })
        };
        Ok([import(true)?, import(false)?])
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
        let repetition = Loop { draft: self, limit, condition, initial, trip, may_bind_sizes: false };
        let is_short = limit.constant_value()?.is_some_and(|limit| limit.as_i64() <= ALWAYS_UNROLLED);
        if is_short
            && self.depth.get() == 0
            && let Ok(results) = self.attempt(|| repetition.unroll(Basis::Model))
        {
            return Ok(results);
        }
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
            let arguments: Vec<_> = operands.iter().map(|value| draft.add(value.ty(), Definition::Argument)).try_collect()?;
            let step = (self.trip)(arguments[1], &arguments[2..])?;
            let local = draft.symbols_since(first);
            let escapes = step.collected.iter().any(|value| !value.ty().symbols().is_disjoint(&local));
            ensure!(
                local.is_empty() || (self.may_bind_sizes && !escapes),
                "the shape of a scan output depends on data, and the trip count is not a constant up to {MOST_UNROLLED}"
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
