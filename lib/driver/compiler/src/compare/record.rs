//! What each kernel gave in a run on the emulator.

use std::collections::HashMap;

use ge_kernel::Fused;
use ge_model::Action;
use ge_runtime::{Run, TaskRun};
use ge_tensor::{Layout, Tensor};
use itertools::Itertools;

/// Hands out the results of a kernel in a loop round by round. A clone goes on from the same place.
#[derive(Clone)]
pub struct Record<'a> {
    /// By the kernel's name, with how many have been handed out.
    runs: HashMap<&'a str, (Vec<&'a TaskRun>, usize)>,
}

impl<'a> Record<'a> {
    pub fn new(run: &'a Run) -> Self {
        let kernels =
            run.tasks.iter().filter(|ran| matches!(ran.task.action, Action::Launch(_) | Action::Host(_)));
        let by_name = kernels.into_group_map_by(|ran| ran.task.name.as_str());
        Self { runs: by_name.into_iter().map(|(name, runs)| (name, (runs, 0))).collect() }
    }

    pub fn first_runs(&self) -> impl Iterator<Item = &'a TaskRun> {
        self.runs.values().map(|(runs, _)| runs[0])
    }

    /// Row-major. Nothing for a kernel that planning replaced by a view, or took apart.
    pub fn next_results(&mut self, kernel: Fused) -> Option<Vec<Tensor>> {
        let (runs, taken) = self.runs.get_mut(kernel.kernel_name())?;
        let ran = runs.get(*taken)?;
        *taken += 1;
        let is_whole = ran.results.len() == kernel.result_count()
            && ge_task::source_nodes(*kernel).iter().all(|node| ran.task.nodes.contains(node));
        is_whole.then(|| ran.results.iter().map(|result| result.to_layout(Layout::RowMajor)).collect())
    }
}
