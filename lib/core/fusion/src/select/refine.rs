//! Moves ops across the borders of kernels, since merging alone never undoes a choice.

use itertools::Itertools;
use rayon::prelude::*;

use super::GroupId;
use super::merge::LEAST_GAIN;
use super::merge::Selection;
use crate::NodeId;

/// A move must save this share of the two kernels' time.
const LEAST_SHARE: f64 = 0.005;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Move {
    /// Sorted.
    nodes: Vec<NodeId>,
    from: GroupId,
    to: GroupId,
}

impl Selection<'_> {
    /// Whether anything moved.
    pub(super) fn move_borders(&mut self) -> bool {
        let price = |each: Move| self.gain_of_move(&each).map(|gain| (each, gain));
        let mut paying: Vec<_> = self.possible_moves().into_par_iter().filter_map(price).collect();
        paying.sort_by(|(_, first), (_, second)| second.total_cmp(first));
        for (each, _) in &paying {
            if self.groups.exists(each.from) && self.groups.exists(each.to) && self.keeps_order(each) {
                let (left, joined) = self.after_move(each);
                self.groups.replace(each.from, left);
                self.groups.replace(each.to, joined);
            }
        }
        !paying.is_empty()
    }

    fn possible_moves(&self) -> Vec<Move> {
        let mut moves = Vec::new();
        for consumer in self.graph.node_ids().filter(|&node| self.graph.needs_task(node)) {
            for producer in self.graph.producers(consumer) {
                let (early, late) = (self.groups.of(producer), self.groups.of(consumer));
                moves.push(Move { nodes: vec![producer], from: early, to: late });
                moves.push(Move { nodes: vec![consumer], from: late, to: early });
                // What lies between two matmuls is one's epilogue or the other's prologue. Half of it may pay in neither.
                if early != late && self.has_contraction(early) && self.has_contraction(late) {
                    moves.push(Move { nodes: self.epilogue(early), from: early, to: late });
                    moves.push(Move { nodes: self.prologue(late), from: late, to: early });
                }
            }
        }
        let is_possible = |each: &Move| {
            each.from != each.to
                && (1..self.groups.members(each.from).len()).contains(&each.nodes.len())
                && !self.user_rule.contains_key(&each.from)
                && !self.user_rule.contains_key(&each.to)
                && self.keeps_order(each)
        };
        moves.into_iter().filter(is_possible).unique().collect()
    }

    fn is_contraction(&self, node: NodeId) -> bool {
        self.graph.op(node).is_some_and(|op| op.is_contraction())
    }

    fn has_contraction(&self, group: GroupId) -> bool {
        self.groups.members(group).iter().any(|&node| self.is_contraction(node))
    }

    /// The members that no contraction of the group leads to.
    fn prologue(&self, group: GroupId) -> Vec<NodeId> {
        let members = self.groups.members(group);
        self.short_of_contractions(members.iter().copied(), |node| self.graph.predecessors(node).collect())
    }

    /// Those that lead to none.
    fn epilogue(&self, group: GroupId) -> Vec<NodeId> {
        let members = self.groups.members(group);
        self.short_of_contractions(members.iter().rev().copied(), |node| self.graph.successors(node).to_vec())
    }

    /// Each of the `nodes` comes after those that are `before` it.
    fn short_of_contractions(
        &self,
        nodes: impl Iterator<Item = NodeId>,
        before: impl Fn(NodeId) -> Vec<NodeId>,
    ) -> Vec<NodeId> {
        let (mut short, mut beyond) = (Vec::new(), Vec::new());
        for node in nodes {
            let is_beyond =
                self.is_contraction(node) || before(node).iter().any(|other| beyond.contains(other));
            (if is_beyond { &mut beyond } else { &mut short }).push(node);
        }
        short.into_iter().sorted().collect()
    }

    /// Whether the nodes can run at the position of their new group.
    fn keeps_order(&self, Move { nodes, to, .. }: &Move) -> bool {
        let there = self.groups.position(*to);
        let position = |other: NodeId| {
            if nodes.contains(&other) { there } else { self.groups.position(self.groups.of(other)) }
        };
        nodes.iter().all(|&node| {
            let mut successors =
                self.graph.successors(node).iter().filter(|&&later| self.graph.needs_task(later));
            self.graph.predecessors(node).all(|earlier| position(earlier) <= there)
                && successors.all(|&later| position(later) >= there)
        })
    }

    fn after_move(&self, Move { nodes, from, to }: &Move) -> (Vec<NodeId>, Vec<NodeId>) {
        let left =
            self.groups.members(*from).iter().copied().filter(|member| !nodes.contains(member)).collect();
        let joined = self.groups.members(*to).iter().chain(nodes).copied().sorted().collect();
        (left, joined)
    }

    fn gain_of_move(&self, each: &Move) -> Option<f64> {
        let (left, joined) = self.after_move(each);
        self.judge.check_placement(&joined).ok()?;
        self.judge.rule_for(&joined)?;
        if left.len() > 1 {
            self.judge.rule_for(&left)?;
        }
        let cost = |nodes: &[NodeId]| self.judge.cost(nodes).ok();
        let after = cost(&joined)? + cost(&left)?;
        let before = cost(self.groups.members(each.from))? + cost(self.groups.members(each.to))?;
        Some(before - after).filter(|&gain| gain > LEAST_GAIN.max(LEAST_SHARE * before))
    }
}
