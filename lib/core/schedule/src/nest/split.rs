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
        if self.sizes.len() + 2 > AxisSet::CAPACITY {
            return Err(Unsupported::new("it has too many loop axes"));
        }
        let (mut rest, size) = (self.clone(), self.size(axis));
        let [written, read] = [0, 1].map(|index| Axis(self.sizes.len() + index));
        rest.sizes.extend([size.div_ceil(length); 2]);
        let mut nests = Vec::new();
        while let sums @ [first, ..] = &rest.innermost_sums(axis)[..] {
            let axes = rest.node(*first).axes;
            let split = Some(Split { parts: written, axis, size });
            let mut partial = Self { parallel: axes | written, stores: Vec::new(), split, ..rest.clone() };
            partial.sizes[axis.0] = length;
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
                partial.stores.push(Store { value: id, access });
            }
            nests.push(partial);
            rest.combine(&loads, read);
        }
        nests.push(rest);
        Ok(nests)
    }

    /// The sums over `axis` that the stores need, and that need no other.
    fn innermost_sums(&self, axis: Axis) -> Vec<NodeId> {
        let (mut follows_sum, mut sums) = (vec![false; self.nodes.len()], Vec::new());
        for id in self.cone(self.stores.iter().map(|store| store.value), |_| false) {
            let node = self.node(id);
            let follows = node.inputs.iter().any(|input| follows_sum[input.0]);
            follows_sum[id.0] = follows || node.sums_over(axis);
            sums.extend((follows_sum[id.0] && !follows).then_some(id));
        }
        sums
    }

    /// Replaces each node of `loads` by the reduction, over `parts`, of what its access reads.
    fn combine(&mut self, loads: &[(NodeId, Access)], parts: Axis) {
        let (old, mut ids) = (std::mem::take(&mut self.nodes), Vec::new());
        for (id, node) in old.into_iter().enumerate() {
            let new = match loads.iter().find(|load| load.0.0 == id) {
                Some((_, access)) => self.combined(&node, access, parts),
                None => {
                    self.add(Node { inputs: node.inputs.iter().map(|input| ids[input.0]).collect(), ..node })
                }
            };
            ids.push(new);
        }
        self.stores.iter_mut().for_each(|store| store.value = ids[store.value.0]);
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
            let kind = Kind::Const(Scalar::Int(self.points(reduced) as i64).cast(dtype));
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

    fn add(&mut self, node: Node) -> NodeId {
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
    fn place(&mut self, nest: &Nest, axes: AxisSet, lanes: Option<Axis>, parts: Axis) -> Access {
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
