//! What one step of a pattern can match.
//!
//! A user thinks in source nodes, and the graph holds primitives. So a step matches one op, or all
//! the ops that a source node of its type became, or a norm or a product with its constant gain and
//! bias. Casts, layout changes, broadcasts and reshapes between two steps are *glue*, and are passed over.

use std::collections::{HashMap, HashSet, VecDeque};
use std::iter;

use ge_ops::{BinaryOp, Op};
use itertools::Itertools;

use crate::rules::Step;
use crate::{Graph, NodeId, Source, ValueId};

const LONGEST_GLUE: usize = 6;
/// How many users of one value, and chains from one node, are looked at.
const MOST_NEIGHBOURS: usize = 64;
/// A source node that became more ops than this, such as an unrolled LSTM, is not one unit.
const LARGEST_UNIT: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

#[derive(Clone, Debug)]
pub struct Unit {
    /// Empty for a chain of no ops, which passes its input on.
    pub nodes: Vec<NodeId>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    /// Whether the position of an input means something.
    is_ordered: bool,
    /// The source node that it stands for, if it was found by that.
    source: Option<usize>,
}

impl Unit {
    /// The values that may be meant by the input at this position.
    pub fn operands(&self, position: usize) -> &[ValueId] {
        match self.is_ordered {
            true => self.inputs.get(position..=position).unwrap_or_default(),
            false => &self.inputs,
        }
    }

    /// Whether the two may share ops, as a convolution and the batch norm in its weights do.
    pub fn is_folded_with(&self, other: &Self) -> bool {
        self.source != other.source
    }

    fn passing(value: ValueId) -> Self {
        Self { nodes: Vec::new(), inputs: vec![value], outputs: vec![value], is_ordered: false, source: None }
    }
}

pub struct Units<'a> {
    graph: &'a Graph,
    /// Each source node's number, and its ops.
    by_source: HashMap<&'a Source, (usize, Vec<NodeId>)>,
}

impl<'a> Units<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let mut by_source: HashMap<_, (usize, Vec<_>)> = HashMap::new();
        for node in graph.node_ids().filter(|&node| graph.op(node).is_some()) {
            for source in &graph.node(node).sources {
                let number = by_source.len();
                by_source.entry(source).or_insert((number, Vec::new())).1.push(node);
            }
        }
        Self { graph, by_source }
    }

    fn is_glue(&self, node: NodeId) -> bool {
        use Op::*;
        matches!(self.graph.op(node), Some(Cast(_) | Relayout { .. } | Broadcast { .. } | Reshape { .. }))
    }

    /// The value, then those that glue makes it from.
    pub fn upstream(&self, value: ValueId) -> impl Iterator<Item = ValueId> {
        let step_back = |&value: &ValueId| {
            let glue = self.graph.producer(value).filter(|&node| self.is_glue(node))?;
            Some(self.graph.node(glue).inputs[0])
        };
        iter::successors(Some(value), step_back).take(LONGEST_GLUE + 1)
    }

    pub fn origin(&self, value: ValueId) -> ValueId {
        self.upstream(value).last().unwrap_or(value)
    }

    /// The users of a value, and those behind glue.
    fn consumers(&self, value: ValueId) -> Vec<NodeId> {
        let users = |value| self.graph.users(value).iter().copied().take(MOST_NEIGHBOURS);
        let mut found = users(value).collect_vec();
        let mut next = 0;
        while next < found.len() && found.len() < MOST_NEIGHBOURS {
            if self.is_glue(found[next]) {
                found.extend(users(self.graph.output(found[next])));
            }
            next += 1;
        }
        found
    }

    fn producers(&self, value: ValueId) -> Vec<NodeId> {
        self.upstream(value).filter_map(|value| self.graph.producer(value)).collect()
    }

    /// With `exact`, as for the built-in rules, a step matches only our own ops.
    pub fn reading(&self, value: ValueId, step: &Step, exact: bool) -> Vec<Unit> {
        self.next_to(value, self.consumers(value), step, Direction::Forward, exact)
    }

    pub fn making(&self, value: ValueId, step: &Step, exact: bool) -> Vec<Unit> {
        self.next_to(value, self.producers(value), step, Direction::Backward, exact)
    }

    fn next_to(
        &self,
        value: ValueId,
        nodes: Vec<NodeId>,
        step: &Step,
        direction: Direction,
        exact: bool,
    ) -> Vec<Unit> {
        let may_be_empty = step.repeat.as_ref().is_some_and(|repeat| repeat.contains(&0));
        let units = nodes.into_iter().flat_map(|node| self.starting_at(node, step, direction, exact));
        may_be_empty.then(|| Unit::passing(value)).into_iter().chain(units).collect()
    }

    /// The units that hold `node`, at the end from which the search comes. Larger ones come first.
    pub fn starting_at(&self, node: NodeId, step: &Step, direction: Direction, exact: bool) -> Vec<Unit> {
        if self.graph.is_too_wide(node) {
            return Vec::new();
        }
        if let Some(repeat) = &step.repeat {
            return self.chains(node, step, direction, *repeat.start(), *repeat.end());
        }
        let mut units = self.of_sources(node, step, exact);
        let is_single = self.has_type(node, step);
        if !exact && (is_single || direction == Direction::Backward) {
            let head = if is_single { node } else { self.before_affine(node) };
            units.extend(
                self.has_type(head, step).then(|| self.with_affine(head, step)).into_iter().flatten(),
            );
        }
        units.extend(is_single.then(|| self.unit(vec![node], step, None)));
        units
    }

    fn has_type(&self, node: NodeId, step: &Step) -> bool {
        self.graph.op(node).is_some_and(|op| step.op_types.iter().any(|op_type| op_type.has_primitive(op)))
    }

    /// All the ops of each source node of the step's type that `node` does work for.
    pub fn of_sources(&self, node: NodeId, step: &Step, exact: bool) -> Vec<Unit> {
        if exact || step.repeat.is_some() {
            return Vec::new();
        }
        let has_type =
            |source: &&Source| step.op_types.iter().any(|op_type| op_type.is_called(&source.op_type));
        let sources = self.graph.node(node).sources.iter().filter(has_type).take(MOST_NEIGHBOURS);
        let found = sources.filter_map(|source| self.by_source.get(source));
        let small = found.filter(|(_, nodes)| nodes.len() <= LARGEST_UNIT);
        small.map(|(number, nodes)| self.unit(nodes.clone(), step, Some(*number))).collect()
    }

    /// The operand of a product or a sum with a constant.
    fn affine_input(&self, node: NodeId) -> Option<ValueId> {
        let is_affine = matches!(self.graph.op(node), Some(Op::Binary(BinaryOp::Add | BinaryOp::Mul)));
        let varying = self.graph.node(node).inputs.iter().filter(|&&value| !self.graph.is_constant(value));
        varying.exactly_one().ok().copied().filter(|_| is_affine)
    }

    /// The node in front of a gain and a bias that end at `node`.
    fn before_affine(&self, node: NodeId) -> NodeId {
        let step_back = |&node: &NodeId| self.graph.producer(self.origin(self.affine_input(node)?));
        iter::successors(Some(node), step_back).take(3).last().unwrap_or(node)
    }

    /// A norm or a contraction with its gain and bias, and with the first of them alone.
    fn with_affine(&self, head: NodeId, step: &Step) -> Vec<Unit> {
        use Op::*;
        if !matches!(
            self.graph.op(head),
            Some(LayerNorm { .. } | RmsNorm { .. } | MatMul { .. } | Conv { .. })
        ) {
            return Vec::new();
        }
        let step_on = |&node: &NodeId| {
            let users =
                self.consumers(self.graph.output(node)).into_iter().filter(|&user| !self.is_glue(user));
            users.exactly_one().ok().filter(|&user| self.affine_input(user).is_some())
        };
        let nodes = iter::successors(Some(head), step_on).take(3).collect_vec();
        (2..=nodes.len()).rev().map(|length| self.unit(nodes[..length].to_vec(), step, None)).collect()
    }

    /// One chain to each node that can be reached through ops of the step's type.
    fn chains(
        &self,
        start: NodeId,
        step: &Step,
        direction: Direction,
        least: usize,
        most: usize,
    ) -> Vec<Unit> {
        let is_link = |node: NodeId| {
            let is_source =
                |source: &Source| step.op_types.iter().any(|op_type| op_type.is_called(&source.op_type));
            self.has_type(node, step)
                || self.graph.op(node).is_some() && self.graph.node(node).sources.iter().any(is_source)
        };
        if most == 0 || !is_link(start) {
            return Vec::new();
        }
        let (mut pending, mut seen, mut chains) = (VecDeque::from([vec![start]]), HashSet::new(), Vec::new());
        while let Some(chain) = pending.pop_front() {
            let end = chain[chain.len() - 1];
            let neighbours = match direction {
                _ if chain.len() == most || seen.len() >= MOST_NEIGHBOURS => Vec::new(),
                Direction::Forward => self.consumers(self.graph.output(end)),
                Direction::Backward => {
                    self.graph.node(end).inputs.iter().flat_map(|&value| self.producers(value)).collect()
                }
            };
            for next in neighbours.into_iter().filter(|&next| is_link(next) && !self.graph.is_too_wide(next))
            {
                if seen.insert((next, least.min(chain.len() + 1))) {
                    pending.push_back([&chain[..], &[next]].concat());
                }
            }
            if chain.len() >= least {
                chains.push(self.chain_unit(chain));
            }
        }
        chains.reverse();
        chains
    }

    fn chain_unit(&self, mut nodes: Vec<NodeId>) -> Unit {
        nodes.sort();
        let inputs = self.graph.node(nodes[0]).inputs.clone();
        let outputs = vec![self.graph.output(nodes[nodes.len() - 1])];
        Unit { nodes, inputs, outputs, is_ordered: false, source: None }
    }

    fn unit(&self, nodes: Vec<NodeId>, step: &Step, source: Option<usize>) -> Unit {
        let graph = self.graph;
        let is_inside =
            |value: ValueId| self.producers(value).iter().any(|producer| nodes.contains(producer));
        let operands = nodes.iter().flat_map(|&node| graph.node(node).inputs.iter().copied());
        let inputs = operands.filter(|&value| !is_inside(value)).collect_vec();
        let has_order = |op: &Op| !matches!(op, Op::Binary(binary) if binary.is_commutative());
        let is_ordered = step.op_types.iter().all(|op_type| !op_type.is_class)
            && self.has_type(nodes[0], step)
            && graph.op(nodes[0]).is_some_and(has_order);
        let leaves = |value: &ValueId| {
            let mut users = self.consumers(*value).into_iter();
            nodes.len() == 1 || users.any(|user| !nodes.contains(&user) && !self.is_glue(user))
        };
        let outputs = nodes.iter().map(|&node| graph.output(node)).filter(leaves).collect();
        Unit { nodes, inputs, outputs, is_ordered, source }
    }
}
