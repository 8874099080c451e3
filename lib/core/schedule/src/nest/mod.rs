//! A region's normal form: loop axes, and a graph of values that are functions of those axes.
//!
//! Data movement is gone from it. Reshapes, transposes, slices and broadcasts have become the
//! affine index maps of loads and stores, and concats and pads have cut the region into several nests.

mod access;
mod demand;
mod domain;
mod index;
mod split;

pub use access::{Access, Blocked, Halo, Image, Lookup, Narrow, Patches, ZeroPoint};
pub use demand::normalise;
pub(crate) use demand::normalise_with;
use ge_ops::{Op, ReduceOp, Scalar};
use ge_tensor::DType;
pub use index::{Axis, AxisSet, Index};
pub use split::{Split, Workspace};

use crate::program::Expr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub usize);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// With a [`Lookup`], its one input is the index.
    Load(Access),
    /// A convolution's input, unfolded along the depth axis.
    Patches(Patches),
    Const(Scalar),
    Iota(Index),
    /// An element-wise op.
    Map(Op),
    Reduce(ReduceOp, AxisSet),
    Softmax(Axis),
    /// The sum over this depth axis of the product of two inputs.
    Contract(Axis),
    /// Running totals along this axis.
    Scan(ReduceOp, Axis),
    Sort(Ranking),
    /// The inputs are the table, the row numbers and the updates.
    Scatter(Scattering),
    /// A size that the kernel takes at run time.
    Size(Expr),
    /// A matmul's weights, widened from 4 or 8 bits.
    Narrow(Narrow),
}

/// The position `over` an axis of the element that has this `rank`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ranking {
    pub over: Axis,
    pub rank: Index,
    pub is_descending: bool,
}

/// Row number `first + rows` of a table of `limit`, after the updates `over` an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scattering {
    pub over: Axis,
    pub rows: Axis,
    pub first: i64,
    pub limit: usize,
    pub combine: Option<ReduceOp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub kind: Kind,
    pub inputs: Vec<NodeId>,
    pub dtype: DType,
    /// The axes that its value varies along.
    pub axes: AxisSet,
}

#[derive(Clone, Debug)]
pub struct Store {
    pub value: NodeId,
    pub access: Access,
    /// With a [`Lookup`].
    pub index: Option<NodeId>,
}

#[derive(Clone, Debug)]
pub struct Nest {
    /// The most that each axis has.
    pub sizes: Vec<usize>,
    /// What it has in a run. For a ranged axis that is split, that is of all parts together.
    pub valid: Vec<Expr>,
    /// The axes that index the outputs. A reduction may run over one of them too, as a softmax's do.
    pub parallel: AxisSet,
    /// Each comes after its inputs.
    pub nodes: Vec<Node>,
    pub stores: Vec<Store>,
    pub split: Option<Split>,
}

impl Nest {
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }

    pub fn size(&self, axis: Axis) -> usize {
        self.sizes[axis.0]
    }

    pub fn points(&self, axes: AxisSet) -> usize {
        axes.iter().map(|axis| self.size(axis)).product()
    }

    /// How many points these axes have in a run.
    pub fn valid_points(&self, axes: AxisSet) -> Expr {
        axes.iter().fold(1.into(), |points: Expr, axis| points * &self.valid[axis.0])
    }

    /// The axes whose size a run decides.
    pub fn ranged(&self) -> AxisSet {
        (0..self.sizes.len()).filter(|&axis| self.valid[axis].as_const().is_none()).map(Axis).collect()
    }

    /// The nodes that its stores read.
    pub fn roots(&self) -> impl Iterator<Item = NodeId> {
        self.stores.iter().flat_map(|store| [store.value].into_iter().chain(store.index))
    }

    /// Each contraction, with its depth axis.
    pub fn contractions(&self) -> impl Iterator<Item = (NodeId, Axis)> {
        self.nodes.iter().enumerate().filter_map(|(id, node)| match node.kind {
            Kind::Contract(depth) => Some((NodeId(id), depth)),
            _ => None,
        })
    }

    /// The nodes that `roots` are computed from, in order. The inputs of a `leaf` are not followed.
    pub fn cone(
        &self,
        roots: impl IntoIterator<Item = NodeId>,
        leaf: impl Fn(NodeId) -> bool,
    ) -> Vec<NodeId> {
        let mut reached = vec![false; self.nodes.len()];
        for root in roots {
            reached[root.0] = true;
        }
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if reached[id] && !leaf(NodeId(id)) {
                node.inputs.iter().for_each(|input| reached[input.0] = true);
            }
        }
        (0..self.nodes.len()).filter(|&id| reached[id]).map(NodeId).collect()
    }

    pub fn loads(&self) -> impl Iterator<Item = &Access> {
        self.nodes.iter().filter_map(|node| match &node.kind {
            Kind::Load(access) => Some(access),
            _ => None,
        })
    }
}
