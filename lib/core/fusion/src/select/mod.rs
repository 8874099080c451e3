//! Chooses which nodes share a kernel.
//!
//! Every node starts as a kernel. Where fusion is off, only the parts of one source node are merged.
//! Elsewhere the user's matches are merged first. Then, round by round, each
//! merge that a rule allows is priced, and those that gain most are made. Last, ops are moved across
//! the borders of kernels where that is cheaper, and kernels that read the same value are merged.

mod groups;
mod judge;
mod merge;
mod outcome;
mod refine;
mod refusal;
mod sources;

use std::collections::HashMap;

use groups::{GroupId, Groups};
pub use judge::CostModel;
use judge::Judge;
use merge::Selection;
pub use outcome::{Apart, Fusion, Kernel, NotFused, RuleCount, Step};
use refusal::Refusal;

use crate::{Graph, RuleSet};

/// How often borders are moved and merging is tried again.
const REFINEMENTS: usize = 4;

/// Partitions the graph into kernels.
pub fn fuse(graph: &Graph, rules: &RuleSet, model: &dyn CostModel) -> Fusion {
    let mut selection = Selection {
        graph,
        groups: Groups::new(graph),
        judge: Judge::new(graph, rules.enabled(), model),
        user_rule: HashMap::new(),
        verdicts: HashMap::new(),
    };
    let mut notices = Vec::new();
    selection.merge_parts_of_sources();
    selection.merge_host_ops();
    if !selection.judge.rules.is_empty() {
        notices = selection.merge_user_matches();
        selection.merge_while_it_pays(Selection::neighbours);
        for _ in 0..REFINEMENTS {
            if !selection.move_borders() {
                break;
            }
            selection.merge_while_it_pays(Selection::neighbours);
        }
        selection.merge_while_it_pays(Selection::neighbours_and_siblings);
    }
    selection.finish(notices)
}
