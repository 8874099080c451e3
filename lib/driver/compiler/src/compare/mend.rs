//! Searches for the fewest nodes that must keep the model's precision.

use anyhow::Result;
use itertools::Itertools;

use super::Comparison;
use crate::CompileOptions;

/// Each trial compiles and runs the model.
const MOST_TRIALS: usize = 100;

impl Comparison {
    /// A keep-dtype list with which the outputs are within tolerance. It starts with the lines of
    /// the list that was given. `None` if keeping every node does not help.
    pub fn mend(&self) -> Result<Option<String>> {
        let options = &self.trial.options;
        let given = options.keep_dtype.as_deref().map(ge_files::read_text).transpose()?.unwrap_or_default();
        let as_file = |nodes: &[&str]| {
            given.lines().chain(nodes.iter().copied()).map(|line| format!("{line}\n")).join("")
        };
        if self.passed() {
            return Ok(Some(as_file(&[])));
        }
        let mends = |nodes: &[&str]| {
            let lines = options.keep_nodes.as_deref().into_iter().chain(nodes.iter().copied()).join("\n");
            self.trial.passes(&CompileOptions { keep_nodes: Some(lines), cache_dir: None, ..options.clone() })
        };
        let nodes = self.report.tasks.iter().flat_map(|task| &task.nodes).map(String::as_str);
        Ok(shrink(nodes.unique().collect(), mends)?.map(|nodes| as_file(&nodes)))
    }
}

/// Drops ever smaller pieces of `kept` for as long as `suffices` holds for the rest.
fn shrink<T: Copy>(
    mut kept: Vec<T>,
    mut suffices: impl FnMut(&[T]) -> Result<bool>,
) -> Result<Option<Vec<T>>> {
    if !suffices(&kept)? {
        return Ok(None);
    }
    let (mut piece, mut trials) = (kept.len(), 0);
    while piece > 1 {
        piece = piece.div_ceil(2);
        let mut start = 0;
        while start < kept.len() && trials < MOST_TRIALS {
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
        assert_eq!(shrink((0..1000).collect(), suffices).unwrap(), Some(needed.to_vec()));
        assert_eq!(shrink((0..100).collect(), suffices).unwrap(), None);
    }
}
