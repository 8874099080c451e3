//! What the search is asked about a module's kernels.

use std::hash::Hash;

use anyhow::Result;
use ge_ir::Module;
use ge_ops::Computation;
use ge_schedule::{Config, Sizes};
use ge_target::Target;
use indexmap::IndexMap;
use rayon::prelude::*;

use super::uncached;
use crate::{Engine, Fused};

/// A region, its operands that miss in L2, and the settings that are fixed.
pub type Question = (Computation, Vec<usize>, Config);

/// Each with its operands that will miss in L2.
pub fn unscheduled<'ir>(module: &'ir Module, target: &Target) -> Vec<(Fused<'ir>, Vec<usize>)> {
    let kernels = module.operation().descendants::<Fused>();
    let all = kernels.iter().copied().zip(uncached::find(&kernels, target));
    all.filter(|(kernel, _)| kernel.engine() == Engine::Npu && kernel.schedule().is_none()).collect()
}

/// `None` while a size is symbolic, unless the kernel is to take it at run time.
pub fn fixed_region(kernel: Fused) -> Result<Option<Computation>> {
    let region = kernel.computation().map_err(|error| kernel.blame(error))?;
    let sizes = Sizes::of(&region);
    Ok((sizes.is_empty() || (sizes.are_bounded() && ge_graph::takes_sizes(*kernel))).then_some(region))
}

/// Groups the kernels that ask the same, and answers the groups in parallel.
pub fn answer_each_once<'ir, Question: Hash + Eq + Sync, Answer: Send>(
    requests: Vec<(Fused<'ir>, Question)>,
    answer: impl Fn(&Question) -> Answer + Send + Sync,
) -> impl Iterator<Item = (Vec<Fused<'ir>>, Answer)> {
    let mut groups: IndexMap<Question, Vec<Fused>> = IndexMap::new();
    for (kernel, question) in requests {
        groups.entry(question).or_default().push(kernel);
    }
    let answers: Vec<_> = groups.keys().collect::<Vec<_>>().into_par_iter().map(answer).collect();
    groups.into_values().zip(answers)
}
