//! Branches. One that is decided when compiling is inlined.

use anyhow::{Result, ensure};
use ge_tensor::{DType, TensorType};
use itertools::{Itertools, izip};

use super::blocks::{ids, truth, types};
use super::known::Basis;
use super::{BlockId, Body, CallKind, Draft, Expr};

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

impl Draft {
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
}
