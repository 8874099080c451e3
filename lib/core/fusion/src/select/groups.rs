//! A partition of the nodes into groups, kept in an order in which they could run.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::ops::RangeInclusive;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::{Graph, NodeId};

/// How many groups a search for cycles may visit. It keeps fusion linear on huge graphs.
const SEARCH_LIMIT: usize = 1024;

/// A group never changes: merging gives a new id. So facts about ids stay true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId(usize);

struct Group {
    /// Sorted. Empty once the group has been replaced.
    members: Vec<NodeId>,
    /// Greater than that of each group that it depends on.
    position: usize,
}

pub struct Groups<'a> {
    graph: &'a Graph,
    groups: Vec<Group>,
    /// Of each node that needs a task.
    group_of: Vec<Option<GroupId>>,
}

impl<'a> Groups<'a> {
    /// One group for each node.
    pub fn new(graph: &'a Graph) -> Self {
        let mut groups = Self { graph, groups: Vec::new(), group_of: vec![None; graph.node_ids().count()] };
        for node in graph.node_ids().filter(|&node| graph.needs_task(node)) {
            groups.add(vec![node], node.0);
        }
        groups
    }

    fn add(&mut self, members: Vec<NodeId>, position: usize) -> GroupId {
        let id = GroupId(self.groups.len());
        members.iter().for_each(|member| self.group_of[member.0] = Some(id));
        self.groups.push(Group { members, position });
        id
    }

    /// In the order of their first nodes.
    pub fn ids(&self) -> impl Iterator<Item = GroupId> {
        let starts =
            |(node, group): (usize, &Option<GroupId>)| group.filter(|&id| self.members(id)[0].0 == node);
        self.group_of.iter().enumerate().filter_map(starts)
    }

    pub fn exists(&self, id: GroupId) -> bool {
        !self.members(id).is_empty()
    }

    pub fn of(&self, node: NodeId) -> GroupId {
        self.group_of[node.0].expect("the node needs a task")
    }

    pub fn members(&self, id: GroupId) -> &[NodeId] {
        &self.groups[id.0].members
    }

    pub fn union(&self, ids: &[GroupId]) -> Vec<NodeId> {
        ids.iter().flat_map(|&id| self.members(id)).copied().sorted().collect()
    }

    pub fn position(&self, id: GroupId) -> usize {
        self.groups[id.0].position
    }

    fn others(&self, id: GroupId, nodes: impl Iterator<Item = NodeId>) -> Vec<GroupId> {
        let groups = nodes.filter_map(|node| self.group_of[node.0]);
        groups.filter(|&other| other != id).sorted().dedup().collect()
    }

    /// The groups that read its results, the earliest first.
    pub fn consumers(&self, id: GroupId) -> Vec<GroupId> {
        let results = self.members(id).iter().flat_map(|&node| self.graph.outputs(node));
        let mut consumers = self.others(id, results.flat_map(|&value| self.graph.readers(value)).copied());
        consumers.sort_by_key(|&consumer| self.position(consumer));
        consumers
    }

    fn predecessors(&self, id: GroupId) -> Vec<GroupId> {
        self.others(id, self.members(id).iter().flat_map(|&node| self.graph.predecessors(node)))
    }

    fn successors(&self, id: GroupId) -> Vec<GroupId> {
        self.others(id, self.members(id).iter().flat_map(|&node| self.graph.successors(node)).copied())
    }

    /// The positions from the first of these groups to the last.
    fn span(&self, ids: &[GroupId]) -> Option<RangeInclusive<usize>> {
        let (first, last) = ids.iter().map(|&id| self.position(id)).minmax().into_option()?;
        Some(first..=last)
    }

    /// The other groups within the span of `ids` that these lead to. `None` if there are too many.
    fn reach<I>(&self, ids: &[GroupId], neighbours: impl Fn(NodeId) -> I) -> Option<Vec<GroupId>>
    where
        I: Iterator<Item = NodeId>,
    {
        let span = self.span(ids)?;
        let mut reached = ids.to_vec();
        let mut seen: FxHashSet<_> = ids.iter().copied().collect();
        let mut next = 0;
        while let Some(&group) = reached.get(next) {
            let nodes = self.members(group).iter().flat_map(|&member| neighbours(member));
            for other in nodes.filter_map(|node| self.group_of[node.0]) {
                if span.contains(&self.position(other)) && seen.insert(other) {
                    reached.push(other);
                }
                if reached.len() > SEARCH_LIMIT + ids.len() {
                    return None;
                }
            }
            next += 1;
        }
        Some(reached.split_off(ids.len()))
    }

    fn before(&self, ids: &[GroupId]) -> Option<Vec<GroupId>> {
        self.reach(ids, |node| self.graph.predecessors(node))
    }

    fn after(&self, ids: &[GroupId]) -> Option<Vec<GroupId>> {
        self.reach(ids, |node| self.graph.successors(node).iter().copied())
    }

    /// The groups on a path that leaves `ids` and comes back. `None` if they lie too far apart to tell.
    pub fn in_between(&self, ids: &[GroupId]) -> Option<Vec<GroupId>> {
        let after = self.after(ids)?;
        if after.is_empty() { Some(after) } else { Some(shared(&self.before(ids)?, &after)) }
    }

    /// `None`, and no change, if that would make a cycle.
    pub fn merge(&mut self, ids: &[GroupId]) -> Option<GroupId> {
        let position = match (self.after(ids)?, self.before(ids)) {
            (after, Some(before)) if shared(&before, &after).is_empty() => self.reorder(before, ids, after),
            // Nothing in the span waits for them, so they can all run at its end.
            (after, None) if after.is_empty() => *self.span(ids)?.end(),
            _ => return None,
        };
        let members = self.union(ids);
        ids.iter().for_each(|id| self.groups[id.0].members = Vec::new());
        Some(self.add(members, position))
    }

    /// Mends the order as in Pearce and Kelly's algorithm: the groups share out their positions, those
    /// that must come before taking the lowest. Returns one that is left for the merged group.
    fn reorder(&mut self, mut before: Vec<GroupId>, merged: &[GroupId], mut after: Vec<GroupId>) -> usize {
        before.sort_by_key(|&id| self.position(id));
        after.sort_by_key(|&id| self.position(id));
        let all = before.iter().chain(merged).chain(&after);
        let positions = all.map(|&id| self.position(id)).sorted().collect_vec();
        let low = before.iter().zip(&positions);
        let high = after.iter().rev().zip(positions.iter().rev());
        low.chain(high).for_each(|(id, &position)| self.groups[id.0].position = position);
        positions[before.len()]
    }

    /// Gives a group other members, and keeps its position. The caller sees to it that the order holds.
    pub fn replace(&mut self, id: GroupId, members: Vec<NodeId>) -> GroupId {
        self.groups[id.0].members = Vec::new();
        self.add(members, self.position(id))
    }

    /// An order to run them in that stays close to the order of the nodes.
    pub fn in_order(&self) -> Vec<GroupId> {
        let key = |id: GroupId| Reverse((self.members(id).last().copied(), id));
        let mut waiting: HashMap<_, _> = self.ids().map(|id| (id, self.predecessors(id).len())).collect();
        let mut ready: BinaryHeap<_> = self.ids().filter(|id| waiting[id] == 0).map(key).collect();
        let mut order = Vec::new();
        while let Some(Reverse((_, id))) = ready.pop() {
            order.push(id);
            for successor in self.successors(id) {
                let count = waiting.get_mut(&successor).expect("every group waits");
                *count -= 1;
                if *count == 0 {
                    ready.push(key(successor));
                }
            }
        }
        assert_eq!(order.len(), waiting.len(), "fusion made a cycle");
        order
    }
}

fn shared(some: &[GroupId], others: &[GroupId]) -> Vec<GroupId> {
    let others: FxHashSet<_> = others.iter().collect();
    some.iter().copied().filter(|group| others.contains(group)).collect()
}
