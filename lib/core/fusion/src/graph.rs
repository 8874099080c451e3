//! One block of ops, as fusion sees it.
//!
//! Two kinds of node belong to no kernel, and are copied into each kernel that needs them. An *alias*
//! is a reshape that moves no data. A *generator*, such as a splat, has no operands.

use ge_ops::Op;
use ge_tensor::{Dim, Layout, TensorType};
use itertools::Itertools;

use crate::Source;

/// Bounds on one kernel. They keep the cost of each estimate, and of each kernel's code, small.
pub const MOST_NODES: usize = 128;
pub const MOST_OPERANDS: usize = 64;

/// Counts the nodes from 0, in the order in which they were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub usize);

/// Counts inputs and results from 0, in the order in which they were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub usize);

/// Where a node runs, and whether it may share a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Placement {
    /// Free to fuse.
    #[default]
    Npu,
    /// On the NPU, in a kernel with no other source node's ops, for this reason.
    Alone(String),
    /// On the host, for this reason.
    Host(String),
}

/// One op of the block. Its results are kept by the [`Graph`].
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// `None` for an op that fusion only orders: control flow, a collective, the terminator.
    pub op: Option<Op>,
    pub inputs: Vec<ValueId>,
    /// Earlier nodes that it must follow though it reads nothing from them.
    pub after: Vec<NodeId>,
    /// The nodes of the user's model whose work it does. Empty for an op that the compiler added.
    pub sources: Vec<Source>,
    pub placement: Placement,
}

#[derive(Clone, Debug)]
struct Value {
    ty: TensorType,
    producer: Option<NodeId>,
    is_constant: bool,
    /// The value that it is an alias of, or itself.
    root: ValueId,
    users: Vec<NodeId>,
    /// The nodes that need this root in memory, directly or through aliases.
    readers: Vec<NodeId>,
}

/// Nodes are added after their producers. Each value that leaves the block needs a node without an
/// op that reads it.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    values: Vec<Value>,
    nodes: Vec<Node>,
    outputs: Vec<Vec<ValueId>>,
    successors: Vec<Vec<NodeId>>,
    /// For each node, how many distinct values it reads from memory.
    widths: Vec<usize>,
}

impl Graph {
    /// A value that no node makes: an argument, a value from around the block, or a dense constant.
    pub fn add_input(&mut self, ty: TensorType, is_constant: bool) -> ValueId {
        let id = ValueId(self.values.len());
        self.values.push(Value { ty, producer: None, is_constant, root: id, users: vec![], readers: vec![] });
        id
    }

    /// A node with an op has one result.
    pub fn add_node(&mut self, mut node: Node, results: Vec<TensorType>) -> NodeId {
        let id = NodeId(self.nodes.len());
        // An alias or a generator runs as a part of its user, which must therefore wait in its stead.
        let producers = node.inputs.iter().filter_map(|&input| self.producer(input));
        let copied = producers.filter(|&producer| self.is_alias(producer) || self.is_generator(producer));
        let awaited = copied.flat_map(|producer| &self.node(producer).after);
        node.after = node.after.iter().chain(awaited).copied().unique().collect();
        let is_splat = matches!(node.op, Some(Op::Splat(_)));
        let outputs: Vec<_> = results.into_iter().map(|ty| self.add_input(ty, is_splat)).collect();
        outputs.iter().for_each(|output| self.values[output.0].producer = Some(id));
        node.inputs.iter().for_each(|input| push_once(&mut self.values[input.0].users, id));
        self.nodes.push(node);
        self.outputs.push(outputs);
        self.successors.push(Vec::new());
        self.widths.push(self.stored_inputs(id).unique().count());

        if self.is_alias(id) {
            let (input, output) = (self.node(id).inputs[0], self.output(id));
            self.values[output.0].root = self.root(input);
            self.values[output.0].is_constant = self.is_constant(input);
            return id;
        }
        for root in self.stored_inputs(id).collect::<Vec<_>>() {
            push_once(&mut self.values[root.0].readers, id);
        }
        for earlier in self.predecessors(id).collect::<Vec<_>>() {
            push_once(&mut self.successors[earlier.0], id);
        }
        id
    }

    /// Each comes after its producers.
    pub fn node_ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId)
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }

    /// `None` for a node that fusion only orders.
    pub fn op(&self, id: NodeId) -> Option<&Op> {
        self.node(id).op.as_ref()
    }

    pub fn outputs(&self, id: NodeId) -> &[ValueId] {
        &self.outputs[id.0]
    }

    /// The result of a node with an op.
    pub fn output(&self, id: NodeId) -> ValueId {
        self.outputs[id.0][0]
    }

    pub fn ty(&self, value: ValueId) -> &TensorType {
        &self.values[value.0].ty
    }

    /// `None` for an input.
    pub fn producer(&self, value: ValueId) -> Option<NodeId> {
        self.values[value.0].producer
    }

    /// Also true for a splat, and for an alias of a constant.
    pub fn is_constant(&self, value: ValueId) -> bool {
        self.values[value.0].is_constant
    }

    /// Whether it is a reshape that moves no data.
    pub fn is_alias(&self, id: NodeId) -> bool {
        let node = self.node(id);
        let is_row_major = |value| self.ty(value).layout == Layout::RowMajor;
        matches!(node.op, Some(Op::Reshape { .. }))
            && !matches!(node.placement, Placement::Host(_))
            && is_row_major(node.inputs[0])
            && is_row_major(self.output(id))
    }

    /// Whether it is a concat whose parts can be written straight into their places, so that it never runs.
    pub(crate) fn is_made_in_place(&self, id: NodeId) -> bool {
        let Some(&Op::Concat { axis }) = self.op(id) else { return false };
        let (ty, inputs) = (self.ty(self.output(id)), &self.node(id).inputs);
        let is_concat = |&node: &NodeId| matches!(self.op(node), Some(Op::Concat { .. }));
        let is_computed = |node: NodeId| {
            let is_view = matches!(self.op(node), None | Some(Op::Slice { .. }));
            !is_view && !self.is_generator(node) && !matches!(self.node(node).placement, Placement::Host(_))
        };
        let is_free = |&part: &ValueId| {
            let root = self.root(part);
            let concats = self.readers(root).iter().filter(|reader| is_concat(reader));
            self.ty(part).layout == ty.layout
                && self.producer(root).is_some_and(is_computed)
                && concats.count() == 1
        };
        ty.shape[..axis].iter().all(Dim::is_one)
            && !self.is_too_wide(id)
            && inputs.iter().all_unique()
            && inputs.iter().all(is_free)
    }

    pub(crate) fn is_generator(&self, id: NodeId) -> bool {
        self.op(id).is_some() && self.node(id).inputs.is_empty()
    }

    /// Whether it has too many operands to share a kernel, even with as many of their producers as fit.
    /// Pairing a concatenation of thousands with each of those would take quadratic time.
    pub(crate) fn is_too_wide(&self, id: NodeId) -> bool {
        self.widths[id.0] > MOST_NODES + MOST_OPERANDS
    }

    /// Whether it runs by itself, unless it is fused.
    pub(crate) fn needs_task(&self, id: NodeId) -> bool {
        let is_only_copied = self.is_generator(id) && self.readers(self.output(id)).is_empty();
        !(self.is_alias(id) || is_only_copied)
    }

    /// Each node that has it as an operand, once.
    pub fn users(&self, value: ValueId) -> &[NodeId] {
        &self.values[value.0].users
    }

    pub(crate) fn root(&self, value: ValueId) -> ValueId {
        self.values[value.0].root
    }

    pub(crate) fn readers(&self, root: ValueId) -> &[NodeId] {
        &self.values[root.0].readers
    }

    /// Whether a node makes this operand itself, with a copy of its generator. The Cube, gathers and
    /// windows read their operands from memory.
    pub(crate) fn generates(&self, id: NodeId, operand: usize) -> bool {
        let reads_memory = match self.op(id) {
            None => true,
            Some(Op::Gather { .. } | Op::GatherElements { .. } | Op::Put { .. } | Op::Pool { .. }) => {
                operand == 0
            }
            Some(Op::DequantizeBlocks { .. }) => operand < 2,
            Some(op) => op.is_contraction(),
        };
        let producer = self.producer(self.root(self.node(id).inputs[operand]));
        !reads_memory && producer.is_some_and(|producer| self.is_generator(producer))
    }

    /// The roots of the operands that a node does not generate.
    pub(crate) fn stored_inputs(&self, id: NodeId) -> impl Iterator<Item = ValueId> {
        let operands = self.node(id).inputs.iter().enumerate();
        operands.filter(move |&(operand, _)| !self.generates(id, operand)).map(|(_, &value)| self.root(value))
    }

    /// The nodes whose results it reads from memory.
    pub(crate) fn producers(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.stored_inputs(id).filter_map(|root| self.producer(root))
    }

    /// The nodes that must run before it.
    pub(crate) fn predecessors(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.producers(id).chain(self.node(id).after.iter().copied())
    }

    pub(crate) fn successors(&self, id: NodeId) -> &[NodeId] {
        &self.successors[id.0]
    }

    /// What the user calls it, if it does a source node's work.
    pub(crate) fn name(&self, id: NodeId) -> Option<&str> {
        self.node(id).sources.first().map(|source| source.name.as_str())
    }
}

/// Lists grow in the order of the nodes, so a repeat can only be the last entry.
fn push_once(list: &mut Vec<NodeId>, id: NodeId) {
    if list.last() != Some(&id) {
        list.push(id);
    }
}
