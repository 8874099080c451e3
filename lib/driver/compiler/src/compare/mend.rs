//! Searches for the fewest nodes that must keep the model's precision.

use anyhow::Result;
use ge_graph::Primitive;
use ge_ir::{Module, Operation};
use ge_ops::Op;
use itertools::Itertools;

use super::Comparison;
use crate::CompileOptions;

/// Each trial compiles and runs the model, so a large one gets fewer: as many as run about this many tasks.
const TRIALS: std::ops::RangeInclusive<usize> = 12..=100;
const TASKS_IN_ALL_TRIALS: usize = 20_000;

pub fn products(fused: &Module) -> Vec<String> {
    let nodes = fused.operation().descendants::<Operation>().into_iter().filter_map(Primitive::of);
    let narrowing = nodes.filter(|node| {
        node.op.is_contraction() || (matches!(node.op, Op::Gather { .. }) && node.ty.dtype.is_half())
    });
    narrowing
        .filter_map(|node| Some(node.operation.location().first_source()?.name.to_owned()))
        .unique()
        .collect()
}

impl Comparison {
    /// A keep-dtype list with which the outputs are within tolerance, or else as near as at the model's own
    /// precision. It starts with the lines of the list that was given. `None` if keeping every node does not help.
    pub fn mend(&self) -> Result<Option<String>> {
        let options = &self.trial.options;
        let given = options.keep_dtype.as_deref().map(ge_files::read_text).transpose()?.unwrap_or_default();
        let as_file = |nodes: &[&str]| {
            given.lines().chain(nodes.iter().copied()).map(|line| format!("{line}\n")).join("")
        };
        if self.passed() {
            return Ok(Some(as_file(&[])));
        }
        if !self.trial.is_mixed()
            || self.is_as_good_as_origin(self.outputs.iter().map(|(_, output)| output))?
        {
            return Ok(None);
        }
        let mends = |nodes: &[&str]| {
            let lines = options.keep_nodes.as_deref().into_iter().chain(nodes.iter().copied()).join("\n");
            let keeping = CompileOptions { keep_nodes: Some(lines), cache_dir: None, ..options.clone() };
            // An overflow may spoil an index or a size, and so end the run.
            self.trial.run(&keeping).map_or(Ok(false), |outputs| self.is_as_good_as_origin(&outputs))
        };
        let suspects = self.culprit.iter().flat_map(|culprit| &culprit.kernel_nodes);
        let all = self.report.tasks.iter().flat_map(|task| &task.nodes);
        let starts = [suspects.collect_vec(), self.products.iter().collect(), all.collect()];
        let trials =
            (TASKS_IN_ALL_TRIALS / self.report.tasks.len().max(1)).clamp(*TRIALS.start(), *TRIALS.end());
        for nodes in starts.into_iter().filter(|nodes| !nodes.is_empty()) {
            if let Some(nodes) =
                shrink(nodes.into_iter().map(String::as_str).unique().collect(), trials, mends)?
            {
                return Ok(Some(as_file(&nodes)));
            }
        }
        Ok(None)
    }
}

/// Drops ever smaller pieces of `kept` for as long as `suffices` holds for the rest.
fn shrink<T: Copy>(
    mut kept: Vec<T>,
    most_trials: usize,
    mut suffices: impl FnMut(&[T]) -> Result<bool>,
) -> Result<Option<Vec<T>>> {
    if !suffices(&kept)? {
        return Ok(None);
    }
    let (mut piece, mut trials) = (kept.len(), 0);
    while piece > 1 {
        piece = piece.div_ceil(2);
        let mut start = 0;
        while start < kept.len() && trials < most_trials {
            let end = kept.len().min(start + piece);
            let rest = [&kept[..start], &kept[end..]].concat();
            trials += 1;
            if suffices(&rest)? {
                kept = rest;
            } else {
                start = end;
            }
        }
    }
    Ok(Some(kept))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_few_that_matter_among_many() {
        let needed = [17, 18, 640];
        let suffices = |kept: &[i32]| Ok(needed.iter().all(|node| kept.contains(node)));
        assert_eq!(shrink((0..1000).collect(), 100, suffices).unwrap(), Some(needed.to_vec()));
        assert_eq!(shrink((0..100).collect(), 100, suffices).unwrap(), None);
    }
}
