//! Moves single ops across the borders of kernels, since merging alone never undoes a choice.

use itertools::Itertools;
use rayon::prelude::*;

use super::merge::LEAST_GAIN;
use super::{GroupId, Selection};
use crate::NodeId;

/// A move must save this share of the two kernels' time.
const LEAST_SHARE: f64 = 0.005;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Move {
    node: NodeId,
    from: GroupId,
    to: GroupId,
}

impl Selection<'_> {
    /// Whether anything moved.
    pub(super) fn move_borders(&mut self) -> bool {
        let price = |each: Move| Some((each, self.gain_of_move(each)?));
        let mut paying: Vec<_> = self.possible_moves().into_par_iter().filter_map(price).collect();
        paying.sort_by(|(_, first), (_, second)| second.total_cmp(first));
        for &(each, _) in &paying {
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
                moves.push(Move { node: producer, from: early, to: late });
                moves.push(Move { node: consumer, from: late, to: early });
            }
        }
        let is_possible = |each: &Move| {
            each.from != each.to
                && self.groups.members(each.from).len() > 1
                && !self.user_rule.contains_key(&each.from)
                && !self.user_rule.contains_key(&each.to)
                && self.keeps_order(*each)
        };
        moves.into_iter().filter(is_possible).unique().collect()
    }

    /// Whether the node can run at the position of its new group.
    fn keeps_order(&self, Move { node, to, .. }: Move) -> bool {
        let position = |other: NodeId| self.groups.position(self.groups.of(other));
        let there = self.groups.position(to);
        let mut successors =
            self.graph.successors(node).iter().filter(|&&later| self.graph.needs_task(later));
        self.graph.predecessors(node).all(|earlier| position(earlier) <= there)
            && successors.all(|&later| position(later) >= there)
    }

    fn after_move(&self, Move { node, from, to }: Move) -> (Vec<NodeId>, Vec<NodeId>) {
        let left = self.groups.members(from).iter().copied().filter(|&member| member != node).collect();
        let joined = self.groups.members(to).iter().copied().chain([node]).sorted().collect();
        (left, joined)
    }

    fn gain_of_move(&self, each: Move) -> Option<f64> {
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
