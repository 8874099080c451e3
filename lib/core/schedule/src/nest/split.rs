//! Spreads the sums along one axis over the cores.
//!
//! Each core reduces a part of the axis and stores its partial results in a workspace. A later nest
//! reduces those, in order, so that the result does not depend on which core was first.

use std::cmp::Reverse;

use ge_ops::{BinaryOp, Op, ReduceOp, Scalar};
use ge_tensor::DType;
use itertools::Itertools;

use super::{Access, Axis, AxisSet, Index, Kind, Nest, Node, NodeId, Store};
use crate::Unsupported;

/// The nest's `axis` stands for one part of an axis of this `size`, and `parts` says which.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub parts: Axis,
    pub axis: Axis,
    pub size: usize,
}

/// The kernel's argument that holds partial results.
pub struct Workspace {
    pub argument: usize,
    pub dtype: DType,
    pub elements: usize,
}

impl Node {
    pub fn sums_over(&self, axis: Axis) -> bool {
        match self.kind {
            Kind::Contract(depth) => depth == axis,
            Kind::Reduce(_, axes) => axes.contains(axis),
            _ => false,
        }
    }
}

impl Nest {
    /// The nests that do the same with `axis` in parts of this `length`. Partial results are contiguous
    /// along `lanes`. A reduction of another one's result, as a softmax has, takes a nest more.
    pub fn split(
        &self,
        axis: Axis,
        length: usize,
        lanes: Option<Axis>,
        workspace: &mut Workspace,
    ) -> Result<Vec<Self>, Unsupported> {
        let size = self.size(axis);
        let (mut rest, [written, read]) = self.with_parts(size.div_ceil(length))?;
        let mut nests = Vec::new();
        while let sums @ [first, ..] = &rest.innermost_sums(axis)[..] {
            let axes = rest.node(*first).axes;
            let split = Some(Split { parts: written, axis, size });
            let mut partial = Self { parallel: axes | written, stores: Vec::new(), split, ..rest.clone() };
            partial.sizes[axis.0] = length;
            if !self.ranged().contains(axis) {
                partial.valid[axis.0] = length.into();
            }
            let mut loads = Vec::new();
            for &id in sums.iter().filter(|&&id| rest.node(id).axes == axes) {
                let node = &mut partial.nodes[id.0];
                node.dtype = workspace.admit(node.dtype)?;
                node.axes = axes | written;
                if let Kind::Reduce(op @ ReduceOp::Mean, _) = &mut node.kind {
                    *op = ReduceOp::Sum;
                }
                let access = workspace.place(&rest, axes, lanes, written);
                loads.push((
                    id,
                    Access { offset: access.offset.substitute(written, &read.into()), ..access.clone() },
                ));
                partial.stores.push(Store { value: id, access, index: None });
            }
            nests.push(partial);
            rest.combine(&loads, read);
        }
        nests.push(rest);
        Ok(nests)
    }

    /// With two more axes of so many `parts`: for the nest that writes them, and the one that reads them.
    pub(crate) fn with_parts(&self, parts: usize) -> Result<(Self, [Axis; 2]), Unsupported> {
        if self.sizes.len() + 2 > AxisSet::CAPACITY {
            return Err(Unsupported::new("it has too many loop axes"));
        }
        let mut nest = self.clone();
        nest.sizes.extend([parts; 2]);
        nest.valid.extend(vec![parts.into(); 2]);
        Ok((nest, [0, 1].map(|index| Axis(self.sizes.len() + index))))
    }

    /// The sums over `axis` that the stores need, and that need no other.
    fn innermost_sums(&self, axis: Axis) -> Vec<NodeId> {
        let (mut follows_sum, mut sums) = (vec![false; self.nodes.len()], Vec::new());
        for id in self.cone(self.roots(), |_| false) {
            let node = self.node(id);
            let follows = node.inputs.iter().any(|input| follows_sum[input.0]);
            follows_sum[id.0] = follows || node.sums_over(axis);
            sums.extend((follows_sum[id.0] && !follows).then_some(id));
        }
        sums
    }

    /// Replaces each node of `loads` by the reduction, over `parts`, of what its access reads.
    fn combine(&mut self, loads: &[(NodeId, Access)], parts: Axis) {
        self.replace(|nest, id, node| {
            loads.iter().find(|load| load.0 == id).map(|(_, access)| nest.combined(node, access, parts))
        });
    }

    /// Puts the nodes that `rebuild` adds in the place of each node that it gives one for.
    pub(crate) fn replace(&mut self, mut rebuild: impl FnMut(&mut Self, NodeId, &Node) -> Option<NodeId>) {
        let (old, mut ids) = (std::mem::take(&mut self.nodes), Vec::new());
        for (id, node) in old.into_iter().enumerate() {
            let new = rebuild(self, NodeId(id), &node).unwrap_or_else(|| {
                self.add(Node { inputs: node.inputs.iter().map(|input| ids[input.0]).collect(), ..node })
            });
            ids.push(new);
        }
        for store in &mut self.stores {
            (store.value, store.index) = (ids[store.value.0], store.index.map(|index| ids[index.0]));
        }
    }

    fn combined(&mut self, sum: &Node, access: &Access, parts: Axis) -> NodeId {
        let (dtype, axes) = (access.dtype, sum.axes);
        let (op, reduced) = if let Kind::Reduce(op, reduced) = sum.kind {
            (op, reduced)
        } else {
            (ReduceOp::Sum, AxisSet::EMPTY)
        };
        let load = self.add(Node {
            kind: Kind::Load(access.clone()),
            inputs: Vec::new(),
            dtype,
            axes: axes | parts,
        });
        let kind = Kind::Reduce(if op == ReduceOp::Mean { ReduceOp::Sum } else { op }, parts.into());
        let mut value = self.add(Node { kind, inputs: vec![load], dtype, axes });
        if op == ReduceOp::Mean {
            let points = self.valid_points(reduced);
            let kind = points
                .as_const()
                .map_or(Kind::Size(points), |points| Kind::Const(Scalar::Int(points).cast(dtype)));
            let count = self.add(Node { kind, inputs: Vec::new(), dtype, axes: AxisSet::EMPTY });
            value = self.add(Node {
                kind: Kind::Map(Op::Binary(BinaryOp::Div)),
                inputs: vec![value, count],
                dtype,
                axes,
            });
        }
        if sum.dtype == dtype {
            return value;
        }
        self.add(Node { kind: Kind::Map(Op::Cast(sum.dtype)), inputs: vec![value], dtype: sum.dtype, axes })
    }

    pub(crate) fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() - 1)
    }
}

impl Workspace {
    /// The type that holds partial results of `dtype`.
    fn admit(&mut self, dtype: DType) -> Result<DType, Unsupported> {
        let wide = if dtype.is_float() { DType::F32 } else { DType::I32 };
        if !(dtype == wide || dtype.is_half()) || (self.elements > 0 && self.dtype != wide) {
            return Err(Unsupported::new("its partial results are not all floats, or all i32"));
        }
        self.dtype = wide;
        Ok(wide)
    }

    /// Room for a value along `axes` for each of `parts`, in the order of the nest's first output.
    pub(crate) fn place(&mut self, nest: &Nest, axes: AxisSet, lanes: Option<Axis>, parts: Axis) -> Access {
        let order = axes
            .iter()
            .sorted_by_key(|&axis| (Reverse(Some(axis) == lanes), nest.stores[0].access.reach(axis)));
        let mut stride = 1;
        let term = |axis: Axis| {
            stride *= nest.size(axis);
            (axis, (stride / nest.size(axis)) as i64)
        };
        let offset = Index::new(self.elements as i64, order.chain([parts]).map(term));
        self.elements += stride;
        let (argument, dtype) = (self.argument, self.dtype);
        Access { argument, dtype, offset, blocked: None, halos: Vec::new(), lookup: None, image: None }
    }
}
