//! The kernel that a set of nodes would be.

use std::collections::HashMap;

use ge_ops::Computation;
use indexmap::IndexSet;

use crate::{Graph, NodeId, ValueId};

/// The contents and the border of one kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// With the aliases and generators that are copied in. Each comes after its producers.
    pub nodes: Vec<NodeId>,
    /// What it reads from memory.
    pub inputs: Vec<ValueId>,
    /// What it stores.
    pub outputs: Vec<ValueId>,
}

impl Region {
    /// `members` is sorted.
    pub(crate) fn new(graph: &Graph, members: &[NodeId]) -> Self {
        let is_member = |id: NodeId| members.binary_search(&id).is_ok();
        let (mut nodes, mut inputs) = (IndexSet::new(), IndexSet::new());
        for &member in members {
            for (operand, &value) in graph.node(member).inputs.iter().enumerate() {
                if graph.generates(member, operand)
                    || graph.producer(graph.root(value)).is_some_and(is_member)
                {
                    nodes.extend(path_from_root(graph, value));
                } else {
                    inputs.insert(value);
                }
            }
            nodes.insert(member);
        }
        // A generator that one member must read from memory is not also copied in for another.
        nodes.retain(|&node| !inputs.contains(&graph.output(node)));

        let is_stored = |&value: &ValueId| {
            let readers = graph.readers(value);
            readers.is_empty() || !readers.iter().copied().all(is_member)
        };
        let outputs = members.iter().map(|&member| graph.output(member)).filter(is_stored).collect();
        Self { nodes: nodes.into_iter().collect(), inputs: inputs.into_iter().collect(), outputs }
    }

    /// The region apart from its graph, so that equal layers compare equal.
    pub fn computation(&self, graph: &Graph) -> Computation {
        let values = self.inputs.iter().copied().chain(self.nodes.iter().map(|&node| graph.output(node)));
        let ids: HashMap<_, _> = values.enumerate().map(|(at, value)| (value, ge_ops::ValueId(at))).collect();
        let renumber = |values: &[ValueId]| values.iter().map(|value| ids[value]).collect();
        let node = |&id: &NodeId| ge_ops::Node {
            op: graph.op(id).expect("a region holds only primitives").clone(),
            inputs: renumber(&graph.node(id).inputs),
            ty: graph.ty(graph.output(id)).clone(),
        };
        Computation {
            inputs: self.inputs.iter().map(|&input| graph.ty(input).clone()).collect(),
            nodes: self.nodes.iter().map(node).collect(),
            outputs: renumber(&self.outputs),
        }
    }
}

/// The producer of a value's root, then the aliases that lead to the value.
fn path_from_root(graph: &Graph, value: ValueId) -> Vec<NodeId> {
    let through_alias =
        |&node: &NodeId| graph.is_alias(node).then(|| graph.producer(graph.node(node).inputs[0]))?;
    let mut path: Vec<_> = std::iter::successors(graph.producer(value), through_alias).collect();
    path.reverse();
    path
}
