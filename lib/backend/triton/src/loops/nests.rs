//! Reads the tile level's loop nests. This is all that the export knows of the schedules.

use ge_ops::{BinaryOp, Computation, Op, ReduceOp, UnaryOp};
use ge_schedule::nest::{self, Nest, normalise};
use ge_schedule::{AttentionPattern, is_attention};
use ge_tensor::{AxisLayout, DType, TensorType};
use itertools::Itertools;

use super::direct::{Convolution, Tensor};
use super::{Access, Axis, Index, Kind, Loops, NodeId};
use crate::layout;

/// The loops of a region whose inputs and outputs are the tensors `numbers`, if it has a normal form.
pub fn normal_form(region: &Computation, numbers: &[usize]) -> Option<Vec<Loops>> {
    let has_own_loops = |op: &Op| {
        matches!(op, Op::Cumulative { .. } | Op::Scatter { .. } | Op::Put { .. } | Op::ArgSort { .. })
    };
    if region.nodes.iter().any(|node| has_own_loops(&node.op)) {
        return None;
    }
    let keeps_softmax = is_attention(region);
    let nests = normalise(&region.decompose(|op| keeps_softmax && matches!(op, Op::Softmax { .. }))).ok()?;
    let types = region.inputs.iter().chain(region.output_types());
    let tensors = types.zip(numbers).map(|(ty, &number)| Tensor { number, ty: ty.clone() }).collect_vec();
    nests.iter().map(|nest| Reader::new(nest, &tensors).read()).collect()
}

struct Reader<'a> {
    nest: &'a Nest,
    tensors: &'a [Tensor],
    attention: Option<AttentionPattern>,
    loops: Loops,
    /// What each node of the nest has become. A convolution's patches become a part of their product.
    made: Vec<Option<NodeId>>,
}

impl<'a> Reader<'a> {
    fn new(nest: &'a Nest, tensors: &'a [Tensor]) -> Self {
        let loops = Loops { sizes: nest.sizes.clone(), ..Loops::new() };
        Self { nest, tensors, attention: AttentionPattern::find(nest), loops, made: Vec::new() }
    }

    fn read(mut self) -> Option<Loops> {
        for (id, node) in self.nest.nodes.iter().enumerate() {
            let is_patches = matches!(node.kind, nest::Kind::Patches(_));
            let made = if is_patches { None } else { Some(self.node(NodeId(id), node)?) };
            self.made.push(made);
        }
        for store in &self.nest.stores {
            self.loops.stores.push((self.made[store.value.0]?, self.access(&store.access)?));
        }
        Some(self.loops)
    }

    fn node(&mut self, id: NodeId, node: &nest::Node) -> Option<NodeId> {
        if let nest::Kind::Contract(_) = node.kind
            && let nest::Kind::Patches(patches) = &self.nest.node(node.inputs[0]).kind
        {
            return self.convolution(patches, self.nest.node(node.inputs[1]), node.dtype);
        }
        let mut inputs: Vec<_> = node.inputs.iter().map(|input| self.made[input.0]).collect::<Option<_>>()?;
        let kind = match &node.kind {
            nest::Kind::Load(access) => {
                if let Some(lookup) = access.lookup {
                    inputs = vec![self.loops.push(Kind::Row(lookup.limit), &inputs, DType::I32)];
                }
                Kind::Load(self.access(access)?)
            }
            nest::Kind::Const(value) => Kind::Const(*value),
            nest::Kind::Iota(index) => Kind::Iota(index.clone()),
            nest::Kind::Map(op) => Kind::Map(op.clone()),
            nest::Kind::Reduce(op, axes) => Kind::Reduce(*op, *axes),
            nest::Kind::Softmax(axis) => return Some(self.softmax(inputs[0], *axis)),
            nest::Kind::Contract(depth) => match self.attention.as_ref().filter(|found| found.result == id) {
                Some(found) => {
                    inputs[0] = self.made[found.logits.0]?;
                    Kind::Attention { key: found.key, zeroes_empty_rows: found.zeroes_empty_rows }
                }
                None => Kind::Product { depth: *depth, taps: Default::default() },
            },
            _ => return None,
        };
        Some(self.loops.push(kind, &inputs, node.dtype))
    }

    /// For a softmax whose weights something other than an attention reads.
    fn softmax(&mut self, input: NodeId, axis: Axis) -> NodeId {
        let loops = &mut self.loops;
        let largest = loops.reduce(ReduceOp::Max, axis.into(), input);
        let shifted = loops.map(Op::Binary(BinaryOp::Sub), &[input, largest]);
        let weights = loops.map(Op::Unary(UnaryOp::Exp), &[shifted]);
        let total = loops.reduce(ReduceOp::Sum, axis.into(), weights);
        loops.map(Op::Binary(BinaryOp::Div), &[weights, total])
    }

    fn convolution(&mut self, patches: &nest::Patches, weights: &nest::Node, dtype: DType) -> Option<NodeId> {
        let nest::Kind::Load(weights) = &weights.kind else { return None };
        let input = &self.tensors[patches.argument];
        Some(self.loops.convolution(&Convolution {
            input,
            weights: &self.tensors[weights.argument],
            window: &patches.window,
            group_width: patches.group_width,
            pad_value: patches.pad_value,
            image: layout::translate(&input.ty, &patches.image),
            channel: weights.offset.axes().iter().next(),
            pixel: &patches.pixel,
            dtype,
        }))
    }

    fn access(&self, from: &nest::Access) -> Option<Access> {
        if from.image.is_some() {
            return None;
        }
        let Tensor { number, ty } = &self.tensors[from.argument];
        let mut access = Access::new(*number, layout::translate(ty, &from.offset));
        if let Some(blocked) = from.blocked.filter(|blocked| self.nest.size(blocked.axis) > 1) {
            access.offset = access.offset + Index::from(blocked.axis) * blocked_stride(ty)?;
        }
        let step = |size: usize, stride: i64| if size > 1 { layout::translate_point(ty, stride) } else { 0 };
        for halo in &from.halos {
            let size = halo.size.as_const()? as usize;
            access.add_bounded(halo.index.clone(), size, step(size, halo.stride));
            access.fill = halo.fill;
        }
        access.lookup = from.lookup.map(|lookup| step(lookup.limit, lookup.stride));
        Some(access)
    }
}

/// The stride here of the axis that GE cuts into blocks.
fn blocked_stride(ty: &TensorType) -> Option<i64> {
    let axis = ty.placement()?.axes.iter().position(|axis| matches!(axis, AxisLayout::Blocked { .. }))?;
    Some(layout::strides(ty)[axis])
}
