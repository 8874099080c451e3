//! Says whether some nodes may share a kernel, and what that kernel costs.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use ge_ops::Computation;
use itertools::Itertools;

use super::Refusal;
use crate::graph::{MOST_NODES, MOST_OPERANDS};
use crate::matcher::Matcher;
use crate::rules::OpType;
use crate::{Graph, NodeId, Placement, Region, Rule};

/// Prices kernels. It is asked once for each distinct region, from several threads.
pub trait CostModel: Sync {
    /// The time of the region as one kernel, its launch included, or why it cannot be one.
    fn microseconds(&self, region: &Computation) -> Result<f64, String>;
}

/// Stands for the time of a lone op that only the scalar schedule runs.
const UNSCHEDULED_MICROSECONDS: f64 = 1e6;

pub struct Match {
    /// An index into the enabled rules.
    pub rule: usize,
    pub nodes: Vec<NodeId>,
}

pub struct Judge<'a> {
    graph: &'a Graph,
    pub rules: Vec<&'a Rule>,
    pub matches: Vec<Match>,
    /// For each rule, the first nodes that its check turned down, and why.
    pub rejected: Vec<Option<(Vec<NodeId>, Refusal)>>,
    /// For each node, the matches that begin with it.
    matches_from: Vec<Vec<usize>>,
    /// For each rule, whether it absorbs each node.
    absorbed: Vec<Vec<bool>>,
    model: &'a dyn CostModel,
    /// Layers repeat, so most regions have been seen before.
    estimates: Mutex<HashMap<Computation, Result<f64, String>>>,
}

impl<'a> Judge<'a> {
    pub fn new(graph: &'a Graph, rules: Vec<&'a Rule>, model: &'a dyn CostModel) -> Self {
        let matcher = Matcher::new(graph);
        let (mut matches, mut rejected) = (Vec::new(), Vec::new());
        let mut matches_from = vec![Vec::new(); graph.node_ids().count()];
        for (index, rule) in rules.iter().enumerate() {
            let found = matcher.find(rule);
            rejected.push(found.rejected.map(|(nodes, reason)| (nodes, Refusal::Checked(reason))));
            for nodes in found.matches {
                matches_from[nodes[0].0].push(matches.len());
                matches.push(Match { rule: index, nodes });
            }
        }
        let absorbed =
            rules.iter().map(|rule| graph.node_ids().map(|node| absorbs(graph, rule, node)).collect());
        let absorbed = absorbed.collect();
        Self { graph, rules, matches, rejected, matches_from, absorbed, model, estimates: Mutex::default() }
    }

    /// The first rule whose pattern matches inside `nodes`, and that absorbs the rest.
    pub fn rule_for(&self, nodes: &[NodeId]) -> Option<usize> {
        let inside =
            nodes.iter().flat_map(|node| &self.matches_from[node.0]).map(|&index| &self.matches[index]);
        let by_rule = inside.into_group_map_by(|found| found.rule);
        by_rule.keys().copied().sorted().find(|&rule| {
            let needed = nodes.iter().filter(|node| !self.absorbed[rule][node.0]).collect_vec();
            by_rule[&rule].iter().any(|found| {
                needed.iter().all(|node| found.nodes.contains(node))
                    && found.nodes.iter().all(|node| nodes.binary_search(node).is_ok())
            })
        })
    }

    /// Refuses a node that can share a kernel with no other.
    pub fn check_placement(&self, nodes: &[NodeId]) -> Result<(), Refusal> {
        for &node in nodes {
            let name =
                || self.graph.name(node).map_or_else(|| "an op".to_owned(), |name| format!("{name:?}"));
            let reason = match &self.graph.node(node).placement {
                Placement::Alone(reason) => reason.clone(),
                Placement::Host(reason) => format!("{} runs on the host: {reason}", name()),
                Placement::Npu if self.graph.op(node).is_none() => format!("{} is a task of its own", name()),
                Placement::Npu if self.graph.is_too_wide(node) => return Err(Refusal::TooLarge),
                Placement::Npu => continue,
            };
            return Err(Refusal::Placed(reason));
        }
        Ok(())
    }

    /// The time of `nodes` as one kernel, in microseconds.
    pub fn cost(&self, nodes: &[NodeId]) -> Result<f64, Refusal> {
        if matches!(*nodes, [only] if self.graph.is_made_in_place(only)) {
            return Ok(0.0);
        }
        let region = Region::new(self.graph, nodes);
        let is_large = nodes.len() > MOST_NODES || region.inputs.len() + region.outputs.len() > MOST_OPERANDS;
        if is_large && nodes.len() > 1 {
            return Err(Refusal::TooLarge);
        }
        let computation = region.computation(self.graph);
        let estimates = || self.estimates.lock().unwrap_or_else(PoisonError::into_inner);
        let known = estimates().get(&computation).cloned();
        let estimate = known.unwrap_or_else(|| {
            let estimate = self.model.microseconds(&computation);
            estimates().insert(computation, estimate.clone());
            estimate
        });
        match estimate {
            Err(_) if nodes.len() == 1 => Ok(UNSCHEDULED_MICROSECONDS),
            estimate => estimate.map_err(Refusal::Unsupported),
        }
    }

    /// The time of `nodes` as one kernel for each contraction or reduction, with the light ops after it.
    ///
    /// A large kernel must beat this, and not only the kernels that it happens to be merged from.
    /// Otherwise it would get the credit for gains that are to be had without it.
    pub fn cost_in_pieces(&self, nodes: &[NodeId]) -> Option<f64> {
        let graph = self.graph;
        let is_heavy = |node| graph.op(node).is_some_and(|op| !op.is_elementwise() && !op.is_movement());
        let has_contraction = nodes.iter().any(|&node| graph.op(node).is_some_and(|op| op.is_contraction()));
        if !has_contraction || nodes.iter().filter(|&&node| is_heavy(node)).count() < 2 {
            return None;
        }
        let mut piece_of: HashMap<NodeId, NodeId> = HashMap::new();
        for &node in nodes {
            let upstream =
                graph.producers(node).filter_map(|producer| piece_of.get(&producer).copied()).max();
            piece_of.extend(is_heavy(node).then_some(node).or(upstream).map(|piece| (node, piece)));
        }
        for &node in nodes.iter().rev() {
            let downstream =
                graph.successors(node).iter().filter_map(|user| piece_of.get(user).copied()).min();
            piece_of.entry(node).or_insert(downstream.unwrap_or(node));
        }
        let pieces = nodes.iter().copied().into_group_map_by(|node| piece_of[node]);
        let cost = |piece: Vec<NodeId>| {
            (piece.len() == 1 || self.rule_for(&piece).is_some()).then(|| self.cost(&piece).ok())?
        };
        pieces.into_values().sorted().map(cost).sum()
    }
}

fn absorbs(graph: &Graph, rule: &Rule, node: NodeId) -> bool {
    let Some(op) = graph.op(node) else { return false };
    let sources = &graph.node(node).sources;
    let has_type = |op_type: &OpType| {
        op_type.has_primitive(op)
            || !op_type.is_class && sources.iter().any(|source| op_type.is_called(&source.op_type))
    };
    rule.absorbs.iter().any(has_type) || graph.is_generator(node)
}
