//! Where fusion is off, makes one kernel of the ops that one source node became.

use indexmap::IndexMap;
use itertools::Itertools;

use super::GroupId;
use super::merge::Selection;
use crate::{NodeId, Placement};

impl Selection<'_> {
    pub(super) fn merge_parts_of_sources(&mut self) {
        let graph = self.graph;
        let mut parts: IndexMap<&str, Vec<NodeId>> = IndexMap::new();
        for node in graph.node_ids().filter(|&node| self.is_kept_apart(node)) {
            if let Some(name) = graph.name(node) {
                parts.entry(name).or_default().push(node);
            }
        }
        for nodes in parts.values().filter(|nodes| nodes.len() > 1) {
            match self.kernel_for(nodes) {
                Some((groups, _)) => _ = self.groups.merge(&groups),
                None => self.merge_in_pieces(nodes),
            }
        }
    }

    fn is_kept_apart(&self, node: NodeId) -> bool {
        let graph = self.graph;
        matches!(graph.node(node).placement, Placement::Alone(_)) && self.is_for_kernels(node)
    }

    fn is_for_kernels(&self, node: NodeId) -> bool {
        let graph = self.graph;
        let is_on_host = matches!(graph.node(node).placement, Placement::Host(_));
        graph.needs_task(node) && graph.op(node).is_some() && !graph.is_too_wide(node) && !is_on_host
    }

    /// No schedule takes all of them, so each joins the parts that it reads from wherever that pays.
    fn merge_in_pieces(&mut self, parts: &[NodeId]) {
        let graph = self.graph;
        // A cast or a change of layout that we added may lie between two parts.
        let past_conversion = |node: NodeId| match graph.name(node) {
            Some(_) => Some(node),
            None => graph.producers(node).next(),
        };
        for &consumer in parts {
            let producers = graph.producers(consumer).filter_map(past_conversion);
            for producer in producers.filter(|producer| parts.binary_search(producer).is_ok()) {
                let Some((groups, together)) = self.kernel_for(&[producer, consumer]) else { continue };
                let apart: f64 =
                    groups.iter().filter_map(|&group| self.judge.cost(self.groups.members(group)).ok()).sum();
                if together < apart {
                    self.groups.merge(&groups);
                }
            }
        }
    }

    /// The groups that one kernel with these parts would hold, and its time. It takes along what lies
    /// between them, unless that is another source node's work.
    fn kernel_for(&self, parts: &[NodeId]) -> Option<(Vec<GroupId>, f64)> {
        let own = self.groups_of(parts);
        if own.len() == 1 {
            return None;
        }
        let groups = self.groups.in_between(&own)?.into_iter().chain(own).sorted().collect_vec();
        let (nodes, name) = (self.groups.union(&groups), self.graph.name(parts[0]));
        let belongs = |&node: &NodeId| {
            self.is_for_kernels(node) && self.graph.name(node).is_none_or(|other| Some(other) == name)
        };
        let microseconds = nodes.iter().all(belongs).then(|| self.judge.cost(&nodes).ok())??;
        Some((groups, microseconds))
    }
}
