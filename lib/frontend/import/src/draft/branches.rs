//! Branches. One that is decided when compiling is inlined.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Error, Result, ensure};
use ge_ops::{Predicate, Requirement};
use ge_tensor::{DType, Dim, Symbol, TensorType};
use itertools::{Itertools, izip};

use super::blocks::{Mark, ids, truth, types};
use super::carrier::{self, Carrier};
use super::cases::Question;
use super::known::Basis;
use super::packing::Packing;
use super::{BlockId, Body, CallKind, Definition, Draft, Expr};
use crate::diagnostics::is_misfit;

/// One side of a branch, which can still be added to.
pub struct Side<'d> {
    block: BlockId,
    start: Mark,
    results: Vec<Expr<'d>>,
}

impl<'d> Side<'d> {
    /// Leaves nothing behind if it fails.
    pub fn import(draft: &'d Draft, build: impl FnOnce(BlockId) -> Result<Vec<Expr<'d>>>) -> Result<Self> {
        let (block, start) = (draft.new_block(), draft.mark());
        Ok(Self { block, start, results: draft.attempt(|| build(block))? })
    }

    pub fn agrees_in_rank(&self, other: &Self) -> bool {
        izip!(&self.results, &other.results).all(|(a, b)| a.rank() == b.rank())
    }

    fn body(&self) -> Body {
        Body { block: self.block, arguments: Vec::new(), results: ids(&self.results) }
    }
}

impl Draft {
    /// The results of `side(true)` or `side(false)`, as a bool of rank 0 says.
    pub fn branch<'d>(
        &'d self,
        condition: Expr<'d>,
        side: &dyn Fn(bool) -> Result<Vec<Expr<'d>>>,
    ) -> Result<Vec<Expr<'d>>> {
        let inline = |taken| self.nested(self.block.get(), || side(taken));
        let question = Question::of(condition)?;
        if let Some(taken) = truth(condition, Basis::Model)?.or(self.assumed(&question)) {
            return inline(taken);
        }
        // The taken side is ordinary work, so it does not count as specialised on the given arrays.
        let given = self.known.watch(|| truth(condition, Basis::Run)).0?;
        let at_run_time = || {
            let start = self.mark();
            let sides =
                [true, false].map(|taken| Side::import(self, |block| self.nested(block, || side(taken))));
            let is_plain = matches!(&sides, [Ok(yes), Ok(no)] if types(&yes.results) == types(&no.results));
            ensure!(is_plain || given.is_none(), "with the given arrays, all shapes can be fixed");
            match sides {
                [Ok(yes), Ok(no)] => {
                    let pairs = izip!(types(&yes.results), types(&no.results));
                    if let Some((a, b)) = pairs.into_iter().find(|(a, b)| a.rank() != b.rank()) {
                        let help = "if the condition comes from open sizes, fix them with --input-shape";
                        let message = format!("one branch gives {a} and the other {b}\n  help: {help}");
                        return Err(question.clone().undecided(message));
                    }
                    self.join(&question, [yes, no], start)
                }
                sides => self.keep_only_side(&question, sides, is_misfit),
            }
        };
        self.attempt(at_run_time).or_else(|error| inline(given.ok_or(error)?))
    }

    /// The branch of two sides that began at `start`. It defines a symbol for each size that they differ in.
    pub(super) fn join<'d>(
        &'d self,
        question: &Question,
        mut sides: [Side<'d>; 2],
        start: Mark,
    ) -> Result<Vec<Expr<'d>>> {
        let [yes, no] = sides.each_ref().map(|side| &side.results);
        ensure!(yes.len() == no.len(), "the branches give different numbers of results");
        let local = self.symbols_since(start);
        let carriers: Vec<_> = izip!(yes, no).map(|(&a, &b)| carrier_for(a, b, &local)).try_collect()?;
        for side in &mut sides {
            side.results = self.inside(side.block, || carrier::load(&carriers, &side.results))?;
        }

        let (local, mut symbols) = (self.symbols_since(start), HashMap::new());
        let mut result_types = types(&sides[0].results);
        for (ty, other) in izip!(&mut result_types, types(&sides[1].results)) {
            ensure!(
                ty.dtype == other.dtype && ty.rank() == other.rank(),
                "one branch gives {ty} and the other {other}"
            );
            for (size, other) in izip!(&mut ty.shape, other.shape) {
                if *size != other || !other.symbols().is_disjoint(&local) {
                    let (a, b) = (size.bounds(), other.bounds());
                    let symbol = || self.fresh_symbol_between(a.0.min(b.0), a.1.max(b.1));
                    *size = symbols.entry((size.clone(), other)).or_insert_with(symbol).clone();
                }
            }
        }
        let kind = CallKind::If(sides.each_ref().map(Side::body));
        let results = self.call(kind, &[question.condition(self)?], result_types, !symbols.is_empty())?;
        carrier::unload(self, &carriers, &results)
    }

    /// For a branch of which a side has failed. If that `is_excused`, the other takes the branch's place, and
    /// a run that would take the failed one ends with its error.
    pub(super) fn keep_only_side<'d>(
        &'d self,
        question: &Question,
        sides: [Result<Side<'d>>; 2],
        is_excused: impl Fn(&Error) -> bool,
    ) -> Result<Vec<Expr<'d>>> {
        let (kept, taken, error) = match sides {
            [Ok(kept), Err(error)] if is_excused(&error) => (kept, true, error),
            [Err(error), Ok(kept)] if is_excused(&error) => (kept, false, error),
            [Err(first), Err(second)] if is_excused(&first) && !is_excused(&second) => return Err(second),
            [first, second] => return first.and(second).map(|side| side.results),
        };
        self.move_out_of(kept.block, kept.start);
        let complaint = format!("a run takes the branch that does not suit the shapes: {error:#}");
        if let Question::Sizes(formula) = question {
            self.require(formula.clone(), Predicate::Eq, Dim::int(taken.into()), complaint)?;
            return Ok(kept.results);
        }
        let guard = [true, false].map(|side| {
            Side::import(self, |block| {
                self.inside(block, || {
                    if side != taken {
                        let pairs = vec![(Dim::ZERO, Dim::ONE)];
                        let never =
                            Requirement { predicate: Predicate::Eq, pairs, complaint: complaint.clone() };
                        self.add(TensorType::scalar(DType::Bool), Definition::Requirement(never))?;
                    }
                    Ok(vec![self.scalar(DType::Bool, side)])
                })
            })
        });
        let [yes, no] = guard;
        let kind = CallKind::If([yes?.body(), no?.body()]);
        self.call(kind, &[question.condition(self)?], vec![TensorType::scalar(DType::Bool)], true)?;
        Ok(kept.results)
    }
}

/// For a result that is `a` on one side and `b` on the other.
fn carrier_for(a: Expr, b: Expr, local: &BTreeSet<Symbol>) -> Result<Carrier> {
    if a.id() == b.id() {
        return Ok(Carrier::Outside(a.id()));
    }
    let (Some(first), Some(second)) = (a.to_list(), b.to_list()) else {
        let has_one_rank = a.rank_in_run() == b.rank_in_run() && a.rank_in_run() == a.rank().into();
        return Ok(if has_one_rank { Carrier::Tensor } else { Carrier::Padded(a.rank().max(b.rank())) });
    };
    if let (Some(first), Some(second)) = (first.items(), second.items())
        && first.len() == second.len()
    {
        return Ok(Carrier::Items(first.len()));
    }
    let packing = Packing::covering(Packing::covering(None, &first, local)?, &second, local)?;
    Ok(packing.map_or(Carrier::Items(0), Carrier::Packed))
}
