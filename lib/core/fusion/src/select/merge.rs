//! Proposes merges of groups, prices them, and makes the best.

use std::cmp::Reverse;
use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rayon::prelude::*;

use super::groups::Groups;
use super::judge::Judge;
use super::{GroupId, Refusal};
use crate::graph::MOST_NODES;
use crate::{Graph, NodeId, Placement, ValueId};

pub struct Selection<'a> {
    pub graph: &'a Graph,
    pub groups: Groups<'a>,
    pub judge: Judge<'a>,
    /// A kernel that a user's rule formed keeps that rule's name as it grows.
    pub user_rule: HashMap<GroupId, usize>,
    /// What merging each set of groups would give.
    pub verdicts: HashMap<Vec<GroupId>, Result<Merge, Refusal>>,
}

/// A merge waits if one of its groups has a better one by more than this factor.
const NEARLY_BEST: f64 = 0.9;
/// Less than this, in microseconds, is noise in the estimates.
pub const LEAST_GAIN: f64 = 0.01;
/// How many groups that lie between a match's ops may be taken along.
const MOST_IN_BETWEEN: usize = 16;
/// A value that many read, such as a mask, is tried only with the first of them.
const MOST_CONSUMERS: usize = 8;
/// Each reader of a value is tried with this many of the readers after it.
const SIBLING_WINDOW: usize = 2;

#[derive(Clone, Debug)]
pub struct Merge {
    /// Those that were proposed, and those between them.
    groups: Vec<GroupId>,
    gain: f64,
}

/// Sets of groups, each sorted.
type Proposals = IndexSet<Vec<GroupId>>;

impl Selection<'_> {
    pub(super) fn groups_of(&self, nodes: &[NodeId]) -> Vec<GroupId> {
        nodes.iter().map(|&node| self.groups.of(node)).sorted().dedup().collect()
    }

    /// The groups of each match, each producer with its consumer, and each consumer with all the
    /// producers that only it needs.
    pub(super) fn neighbours(&self) -> Proposals {
        let mut proposals: Proposals =
            self.judge.matches.iter().map(|found| self.groups_of(&found.nodes)).collect();
        let mut with_private_producers: IndexMap<GroupId, Vec<GroupId>> = IndexMap::new();
        for producer in self.groups.ids() {
            let consumers = self.groups.consumers(producer);
            proposals
                .extend(consumers.iter().take(MOST_CONSUMERS).map(|&consumer| sorted([producer, consumer])));
            if let [only] = consumers[..] {
                with_private_producers.entry(only).or_insert(vec![only]).push(producer);
            }
        }
        proposals.extend(with_private_producers.into_values().map(sorted));
        proposals.retain(|groups| groups.len() > 1);
        proposals
    }

    /// Also groups that read the same value.
    pub(super) fn neighbours_and_siblings(&self) -> Proposals {
        let mut readers: IndexMap<ValueId, Vec<GroupId>> = IndexMap::new();
        for group in self.groups.ids() {
            let inputs = self.groups.members(group).iter().flat_map(|&node| self.graph.stored_inputs(node));
            for value in inputs.filter(|&value| !self.graph.is_constant(value)).unique() {
                readers.entry(value).or_default().push(group);
            }
        }
        let mut proposals = self.neighbours();
        for groups in readers.values() {
            for (index, &first) in groups.iter().enumerate() {
                let later = groups[index + 1..].iter().take(SIBLING_WINDOW);
                proposals.extend(later.map(|&second| sorted([first, second])));
            }
        }
        proposals
    }

    /// What merging these groups would gain.
    pub(super) fn price(&self, proposed: &[GroupId]) -> Result<Merge, Refusal> {
        let Self { groups, judge, .. } = self;
        judge.check_placement(&groups.union(proposed))?;
        let in_between = groups.in_between(proposed).ok_or(Refusal::TooFar)?;
        if in_between.len() > MOST_IN_BETWEEN {
            return Err(Refusal::Cycle);
        }
        let merged = sorted(proposed.iter().chain(&in_between).copied());
        let gain = self.gain(&merged).map_err(|refusal| match refusal {
            Refusal::Placed(_) | Refusal::NoRule | Refusal::TooLarge if !in_between.is_empty() => {
                Refusal::Cycle
            }
            refusal => refusal,
        })?;
        Ok(Merge { groups: merged, gain })
    }

    fn gain(&self, merged: &[GroupId]) -> Result<f64, Refusal> {
        let Self { groups, judge, .. } = self;
        let nodes = groups.union(merged);
        judge.check_placement(&nodes)?;
        judge.rule_for(&nodes).ok_or(Refusal::NoRule)?;
        let fused = judge.cost(&nodes)?;
        let mut apart: f64 =
            merged.iter().map(|&group| judge.cost(groups.members(group))).sum::<Result<_, _>>()?;
        if fused < apart {
            apart = judge.cost_in_pieces(&nodes).map_or(apart, |pieces| pieces.min(apart));
        }
        if apart - fused < LEAST_GAIN { Err(Refusal::Slower { fused, apart }) } else { Ok(apart - fused) }
    }

    fn merge(&mut self, groups: &[GroupId]) -> Option<GroupId> {
        let merged = self.groups.merge(groups)?;
        let inherited = groups.iter().filter_map(|group| self.user_rule.remove(group)).min();
        self.user_rule.extend(inherited.map(|rule| (merged, rule)));
        Some(merged)
    }

    pub(super) fn merge_while_it_pays(&mut self, propose: fn(&Self) -> Proposals) {
        loop {
            let proposals = propose(self);
            self.verdicts.retain(|groups, verdict| {
                let groups = verdict.as_ref().map_or(groups, |merge| &merge.groups);
                groups.iter().all(|&group| self.groups.exists(group))
            });
            let unpriced =
                proposals.iter().filter(|groups| !self.verdicts.contains_key(*groups)).collect_vec();
            let priced: Vec<_> =
                unpriced.into_par_iter().map(|groups| (groups.clone(), self.price(groups))).collect();
            self.verdicts.extend(priced);

            let paying = |groups: Vec<GroupId>| Some((self.verdicts[&groups].clone().ok()?, groups));
            let merges = proposals.into_iter().filter_map(paying).collect_vec();
            if merges.is_empty() {
                return;
            }
            self.make_best(merges);
        }
    }

    /// Makes each merge that is about the best for all of its groups. The others are priced again
    /// in the next round, against what these have become.
    fn make_best(&mut self, mut merges: Vec<(Merge, Vec<GroupId>)>) {
        merges.sort_by(|(first, _), (second, _)| second.gain.total_cmp(&first.gain));
        let mut best: HashMap<GroupId, f64> = HashMap::new();
        for (merge, proposed) in merges {
            let mut is_nearly_best = true;
            for &group in &merge.groups {
                is_nearly_best &= merge.gain >= NEARLY_BEST * *best.entry(group).or_insert(merge.gain);
            }
            let is_free = merge.groups.iter().all(|&group| self.groups.exists(group));
            if is_nearly_best && is_free && self.merge(&merge.groups).is_none() {
                self.verdicts.insert(proposed, Err(Refusal::Cycle));
            }
        }
    }

    /// Merges the matches of the user's rules, and says which rules came to nothing.
    pub(super) fn merge_user_matches(&mut self) -> Vec<String> {
        let mut notices = Vec::new();
        for rule in 0..self.judge.rules.partition_point(|rule| !rule.is_built_in) {
            let first_refusal = self.merge_matches_of(rule).or_else(|| self.judge.rejected[rule].clone());
            if let Some((nodes, refusal)) = first_refusal
                && !self.user_rule.values().contains(&rule)
            {
                let names = nodes.iter().filter_map(|&node| self.graph.name(node)).unique().collect_vec();
                let name = &self.judge.rules[rule].name;
                notices.push(format!(
                    "the fusion rule {name:?} matches {names:?}, but formed no kernel: {refusal}"
                ));
            }
        }
        notices
    }

    /// Takes larger matches first. Returns the first that did not become a kernel.
    fn merge_matches_of(&mut self, rule: usize) -> Option<(Vec<NodeId>, Refusal)> {
        let matches = self.judge.matches.iter().filter(|found| found.rule == rule);
        let largest_first =
            matches.map(|found| found.nodes.clone()).sorted_by_key(|nodes| Reverse(nodes.len()));
        let mut first_refusal = None;
        for nodes in largest_first {
            let groups = self.groups_of(&nodes);
            if groups.iter().any(|group| self.user_rule.contains_key(group)) {
                continue;
            }
            let paying =
                if groups.len() == 1 { Ok(groups) } else { self.price(&groups).map(|merge| merge.groups) };
            match paying.and_then(|groups| self.merge(&groups).ok_or(Refusal::Cycle)) {
                Ok(merged) => {
                    self.user_rule.insert(merged, rule);
                }
                Err(refusal) => first_refusal = first_refusal.or(Some((nodes, refusal))),
            }
        }
        first_refusal
    }

    /// Neighbours on the host become one task, which spares the copies between them. An op that
    /// defines a size stays alone, since what follows it is compiled once that size is known.
    /// Without any rule, only the parts of one source node are joined.
    pub(super) fn merge_host_ops(&mut self) {
        let graph = self.graph;
        let may_join = |node: NodeId| {
            let is_on_host = matches!(graph.node(node).placement, Placement::Host(_));
            is_on_host
                && graph.needs_task(node)
                && graph.op(node).is_some_and(|op| op.defined_symbol().is_none())
        };
        let fuses = !self.judge.rules.is_empty();
        for consumer in graph.node_ids().filter(|&node| may_join(node)) {
            let is_kin = |node| graph.name(node).is_some() && graph.name(node) == graph.name(consumer);
            for producer in
                graph.producers(consumer).filter(|&node| may_join(node) && (fuses || is_kin(node)))
            {
                let groups = self.groups_of(&[producer, consumer]);
                if groups.len() > 1 && self.groups.union(&groups).len() <= MOST_NODES {
                    self.merge(&groups);
                }
            }
        }
    }
}

fn sorted(groups: impl IntoIterator<Item = GroupId>) -> Vec<GroupId> {
    groups.into_iter().sorted().collect()
}
