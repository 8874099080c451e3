//! What fusion decided, and why.

pub use ge_model::{NotFused, RuleCount};
use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::merge::Selection;
use super::{GroupId, Refusal};
use crate::{NodeId, Region, Rule};

/// The outcome of [`fuse`](crate::fuse) for one graph.
#[derive(Clone, Debug)]
pub struct Fusion {
    /// In an order to run them in. Aliases and generators are in none, but in the kernels' regions.
    pub steps: Vec<Step>,
    /// Why each pair of neighbouring tasks stayed apart.
    pub apart: Vec<Apart>,
    /// The same by name, for the tasks that do the work of source nodes.
    pub not_fused: Vec<NotFused>,
    /// For each rule that matched.
    pub counts: Vec<RuleCount>,
    /// About the user's rules that matched and formed no kernel.
    pub notices: Vec<String>,
}

/// An edge between two tasks.
#[derive(Clone, Debug)]
pub struct Apart {
    pub producer: NodeId,
    pub consumer: NodeId,
    pub reason: String,
}

/// What will become one task, or one branch or loop.
#[derive(Clone, Debug)]
pub enum Step {
    Kernel(Kernel),
    /// A node without an op.
    Other(NodeId),
}

/// One or more nodes that run as one task, on the NPU or the host.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The nodes that only this kernel computes.
    pub members: Vec<NodeId>,
    pub region: Region,
    /// `None` for a lone op, where fusion is off, and on the host.
    pub rule: Option<String>,
}

impl Selection<'_> {
    pub(super) fn finish(self, notices: Vec<String>) -> Fusion {
        let steps = self.groups.in_order().into_iter().map(|group| self.step(group)).collect_vec();
        let kernels = steps.iter().filter_map(|step| match step {
            Step::Kernel(kernel) => kernel.rule.as_ref(),
            Step::Other(_) => None,
        });
        let (kernels, matches) = (kernels.counts(), self.judge.matches.iter().counts_by(|found| found.rule));
        let count = |(index, rule): (usize, &&Rule)| {
            let kernels = kernels.get(&rule.name).copied().unwrap_or(0);
            Some(RuleCount { rule: rule.name.clone(), matches: *matches.get(&index)?, kernels })
        };
        let counts = self.judge.rules.iter().enumerate().filter_map(count).collect();
        let apart = self.apart();
        let not_fused = apart.iter().filter_map(|pair| self.by_name(pair)).collect();
        Fusion { steps, apart, not_fused, counts, notices }
    }

    fn step(&self, group: GroupId) -> Step {
        let members = self.groups.members(group);
        if self.graph.op(members[0]).is_none() {
            return Step::Other(members[0]);
        }
        let is_fused = members.len() > 1 && self.judge.check_placement(members).is_ok();
        let rule =
            self.user_rule.get(&group).copied().or_else(|| is_fused.then(|| self.judge.rule_for(members))?);
        Step::Kernel(Kernel {
            members: members.to_vec(),
            region: Region::new(self.graph, members),
            rule: rule.map(|rule| self.judge.rules[rule].name.clone()),
        })
    }

    /// One entry for each pair of neighbouring tasks.
    fn apart(&self) -> Vec<Apart> {
        let mut pairs = IndexMap::new();
        for consumer in self.graph.node_ids().filter(|&node| self.graph.needs_task(node)) {
            for producer in self.graph.producers(consumer) {
                let groups = [self.groups.of(producer), self.groups.of(consumer)];
                if groups[0] != groups[1] {
                    pairs.entry(groups).or_insert((producer, consumer));
                }
            }
        }
        let proposals = self.neighbours();
        let explain = |(mut groups, (producer, consumer)): ([GroupId; 2], (NodeId, NodeId))| {
            groups.sort();
            let refusal = match self.verdicts.get(&groups[..]) {
                Some(verdict) => verdict.clone().err(),
                None if proposals.contains(&groups[..]) => self.price(&groups).err(),
                None => self.judge.check_placement(&self.groups.union(&groups)).err(),
            };
            let reason = refusal.unwrap_or(Refusal::WidelyRead).to_string();
            Apart { producer, consumer, reason }
        };
        pairs.into_iter().collect_vec().into_par_iter().map(explain).collect()
    }

    fn by_name(&self, pair: &Apart) -> Option<NotFused> {
        let (producer, consumer) =
            (self.name_near(pair.producer, true)?, self.name_near(pair.consumer, false)?);
        Some(NotFused { producer: producer.into(), consumer: consumer.into(), reason: pair.reason.clone() })
    }

    /// The node's name. A cast or a change of layout that we added takes its kernel's last or first.
    fn name_near(&self, node: NodeId, last: bool) -> Option<&str> {
        let members = self.groups.members(self.groups.of(node));
        let mut names = members.iter().filter_map(|&member| self.graph.name(member));
        self.graph.name(node).or_else(|| if last { names.next_back() } else { names.next() })
    }
}
