//! A loop nest in the terms that Triton has: every address is affine, and every edge is a mask.

mod direct;
mod nests;
mod steps;

use ge_ops::{Op, ReduceOp, Scalar};
pub use ge_schedule::nest::{Axis, AxisSet, Index, NodeId};
use ge_tensor::DType;
pub use steps::{Steps, steps};

#[derive(Clone, Debug)]
pub enum Kind {
    /// With a lookup, its one input is the number of the row.
    Load(Access),
    Const(Scalar),
    Iota(Index),
    /// An element-wise op.
    Map(Op),
    /// Its input as an index into so many rows. It may count from the end, and one outside is reported.
    Row(usize),
    Reduce(ReduceOp, AxisSet),
    /// The sum of the two inputs' products, over the depth and a convolution's taps.
    Product {
        depth: Axis,
        taps: AxisSet,
    },
    /// The product of the first input's softmax with the second, both along `key`.
    Attention {
        key: Axis,
        zeroes_empty_rows: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Node {
    pub kind: Kind,
    pub inputs: Vec<NodeId>,
    pub dtype: DType,
    /// The axes that its value varies along.
    pub axes: AxisSet,
}

/// Offsets and strides count elements.
#[derive(Clone, Debug)]
pub struct Access {
    pub tensor: usize,
    pub offset: Index,
    /// A load gives `fill` where one of these does not hold.
    pub bounds: Vec<Bound>,
    pub fill: Scalar,
    /// The stride of the rows, if data chooses one.
    pub lookup: Option<i64>,
}

/// Holds where `index` lies in `0..size`.
#[derive(Clone, Debug)]
pub struct Bound {
    pub index: Index,
    pub size: usize,
}

/// An axis that has no loop. It is the number of the convolution's group that `channel` lies in.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    pub axis: Axis,
    pub channel: Axis,
    pub width: usize,
}

#[derive(Clone, Debug)]
pub struct Loops {
    pub sizes: Vec<usize>,
    pub groups: Vec<Group>,
    /// Each comes after its inputs.
    pub nodes: Vec<Node>,
    pub stores: Vec<(NodeId, Access)>,
}

impl Access {
    pub fn new(tensor: usize, offset: Index) -> Self {
        Self { tensor, offset, bounds: Vec::new(), fill: Scalar::ZERO, lookup: None }
    }

    /// Adds an axis of the tensor that `index` may run off.
    pub fn add_bounded(&mut self, index: Index, size: usize, stride: i64) {
        self.offset = self.offset.clone() + index.clone() * stride;
        self.bounds.push(Bound { index, size });
    }

    pub fn axes(&self) -> AxisSet {
        self.offset.axes() | self.bounds.iter().map(|bound| bound.index.axes()).collect::<AxisSet>()
    }
}

impl Node {
    /// The axes that it runs over, for each of its elements.
    pub fn reduced(&self) -> AxisSet {
        match self.kind {
            Kind::Reduce(_, axes) => axes,
            Kind::Product { depth, taps } => taps | depth,
            Kind::Attention { key, .. } => key.into(),
            _ => AxisSet::EMPTY,
        }
    }
}

impl Loops {
    /// Starts with [`Axis::UNIT`] alone.
    fn new() -> Self {
        Self { sizes: vec![1], groups: Vec::new(), nodes: Vec::new(), stores: Vec::new() }
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }

    pub fn size(&self, axis: Axis) -> usize {
        self.sizes[axis.0]
    }

    /// The axes that index the results.
    pub fn parallel(&self) -> AxisSet {
        self.stores.iter().map(|(_, access)| access.axes()).collect()
    }

    pub fn reduced(&self) -> AxisSet {
        self.used().map(Node::reduced).collect()
    }

    /// The nodes that a store needs, in order.
    pub fn used(&self) -> impl DoubleEndedIterator<Item = &Node> {
        let mut is_used = vec![false; self.nodes.len()];
        self.stores.iter().for_each(|(value, _)| is_used[value.0] = true);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if is_used[id] {
                node.inputs.iter().for_each(|input| is_used[input.0] = true);
            }
        }
        self.nodes.iter().zip(is_used).filter_map(|(node, is_used)| is_used.then_some(node))
    }

    /// The stores' and then the loads'.
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        let loads = self.used().filter_map(|node| match &node.kind {
            Kind::Load(access) => Some(access),
            _ => None,
        });
        self.stores.iter().map(|(_, access)| access).chain(loads)
    }

    fn axis(&mut self, size: usize) -> Axis {
        self.sizes.push(size);
        Axis(self.sizes.len() - 1)
    }

    /// An index that runs over `0..size`, on an axis of its own if that takes one.
    fn index(&mut self, size: usize) -> Index {
        if size == 1 { Index::default() } else { self.axis(size).into() }
    }

    fn push(&mut self, kind: Kind, inputs: &[NodeId], dtype: DType) -> NodeId {
        let own = match &kind {
            Kind::Load(access) => access.axes(),
            Kind::Iota(index) => index.axes(),
            _ => AxisSet::EMPTY,
        };
        let axes = own | inputs.iter().map(|&input| self.node(input).axes).collect::<AxisSet>();
        let node = Node { kind, inputs: inputs.to_vec(), dtype, axes };
        self.nodes.push(Node { axes: axes - node.reduced(), ..node });
        NodeId(self.nodes.len() - 1)
    }

    fn map(&mut self, op: Op, inputs: &[NodeId]) -> NodeId {
        let dtype = match op {
            Op::Compare(_) => DType::Bool,
            Op::Cast(to) => to,
            _ => self.node(inputs[inputs.len() - 1]).dtype,
        };
        self.push(Kind::Map(op), inputs, dtype)
    }

    fn reduce(&mut self, op: ReduceOp, axes: AxisSet, input: NodeId) -> NodeId {
        self.push(Kind::Reduce(op, axes), &[input], self.node(input).dtype)
    }

    fn constant(&mut self, value: Scalar, dtype: DType) -> NodeId {
        self.push(Kind::Const(value), &[], dtype)
    }
}
