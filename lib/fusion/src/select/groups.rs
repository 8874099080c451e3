//! A partition of the nodes into groups, kept in an order in which they could run.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use itertools::Itertools;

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

/// The groups whose positions lie among those of some others, and that are tied to those.
pub struct Surroundings {
    before: Vec<GroupId>,
    after: Vec<GroupId>,
}

impl Surroundings {
    /// The groups on a path that leaves the others and comes back.
    pub fn in_between(&self) -> Vec<GroupId> {
        let after: HashSet<_> = self.after.iter().collect();
        self.before.iter().copied().filter(|group| after.contains(group)).collect()
    }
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

    /// `None` if the groups lie too far apart to tell.
    pub fn surroundings(&self, ids: &[GroupId]) -> Option<Surroundings> {
        let (first, last) = ids.iter().map(|&id| self.position(id)).minmax().into_option()?;
        let reach = |neighbours: fn(&Self, GroupId) -> Vec<GroupId>| {
            let (mut reached, mut seen) = (ids.to_vec(), ids.iter().copied().collect::<HashSet<_>>());
            let mut next = 0;
            while let Some(&group) = reached.get(next) {
                let inside = neighbours(self, group)
                    .into_iter()
                    .filter(|&id| (first..=last).contains(&self.position(id)));
                reached.extend(inside.filter(|&id| seen.insert(id)));
                next += 1;
                if next > SEARCH_LIMIT + ids.len() {
                    return None;
                }
            }
            Some(reached.split_off(ids.len()))
        };
        Some(Surroundings { after: reach(Self::successors)?, before: reach(Self::predecessors)? })
    }

    /// `None`, and no change, if that would make a cycle.
    ///
    /// The order is mended as in Pearce and Kelly's algorithm: the groups around share out their
    /// positions, those that must come before taking the lowest.
    pub fn merge(&mut self, ids: &[GroupId]) -> Option<GroupId> {
        let mut around = self.surroundings(ids).filter(|around| around.in_between().is_empty())?;
        around.before.sort_by_key(|&id| self.position(id));
        around.after.sort_by_key(|&id| self.position(id));
        let all = around.before.iter().chain(ids).chain(&around.after);
        let positions = all.map(|&id| self.position(id)).sorted().collect_vec();
        let low = around.before.iter().zip(&positions);
        let high = around.after.iter().rev().zip(positions.iter().rev());
        low.chain(high).for_each(|(id, &position)| self.groups[id.0].position = position);

        let members = self.union(ids);
        ids.iter().for_each(|id| self.groups[id.0].members = Vec::new());
        Some(self.add(members, positions[around.before.len()]))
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
