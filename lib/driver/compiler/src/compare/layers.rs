//! Finds, for each kernel's result, the reference value that it stands for.
//!
//! Passes merge and split ops, so no table can say which value that is. But it is a value of one of
//! the kernel's source nodes, of the same size, and the nearest of those is taken. A result that
//! the compiler made up, such as three projections side by side, has none and is left out.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ge_ir::Operation;
use ge_reference::Difference;
use ge_runtime::{LayerError, Run};
use ge_tensor::{Layout, Tensor};
use itertools::Itertools;

use super::is_within;

pub struct Matcher<'a, 'ir> {
    tolerance: f64,
    /// Each result of each task, from the first time that it ran.
    results: Vec<(&'a Tensor, Option<LayerError>)>,
    /// Indices into `results`, by the name of a source node.
    by_node: HashMap<&'a str, Vec<usize>>,
    seen: HashSet<Operation<'ir>>,
}

impl<'a, 'ir> Matcher<'a, 'ir> {
    pub fn new(run: &'a Run, tolerance: f64) -> Self {
        let mut matcher =
            Self { tolerance, results: Vec::new(), by_node: HashMap::new(), seen: HashSet::new() };
        for ran in run.tasks.iter().unique_by(|ran| Arc::as_ptr(&ran.task)) {
            for result in &ran.results {
                for node in &ran.task.nodes {
                    matcher.by_node.entry(&node.name).or_default().push(matcher.results.len());
                }
                matcher.results.push((result, None));
            }
        }
        matcher
    }

    /// Takes the reference's values of an op, in the order of evaluation.
    pub fn offer(&mut self, op: Operation<'ir>, values: &[Tensor]) {
        let Some(node) =
            op.location().first_source().filter(|_| op.operand_count() > 0 && self.seen.insert(op))
        else {
            return;
        };
        for (&index, expected) in self.by_node.get(node.name).into_iter().flatten().cartesian_product(values)
        {
            let (actual, best) = &mut self.results[index];
            if actual.len() != expected.len() || actual.dtype().is_float() != expected.dtype().is_float() {
                continue;
            }
            let reshaped = actual.to_layout(Layout::RowMajor).reshape(expected.shape());
            let Difference { max_error, cosine, overflows } = Difference::between(&reshaped, expected);
            // Another shape may mean another order of the elements, so it counts only if it fits.
            let is_plausible =
                sizes(actual) == sizes(expected) || is_within(max_error, self.tolerance) || overflows > 0;
            if is_plausible && best.as_ref().is_none_or(|best| max_error.total_cmp(&best.max_error).is_le()) {
                *best = Some(LayerError { node: node.name.into(), cosine, max_error, overflows });
            }
        }
    }

    /// In the order of the tasks.
    pub fn finish(self) -> Vec<LayerError> {
        self.results.into_iter().filter_map(|(_, best)| best).collect()
    }
}

fn sizes(tensor: &Tensor) -> Vec<usize> {
    tensor.shape().iter().copied().filter(|&size| size != 1).collect()
}
