//! Loops for single ops that have no normal form, or not in every case. They take any layout.

use ge_ops::{BinaryOp, Op, Predicate, ReduceOp, Scalar, Window};
use ge_tensor::{DType, TensorType};
use itertools::Itertools;

use super::{Access, Axis, AxisSet, Group, Index, Kind, Loops, NodeId};
use crate::layout;

/// One of the tensors that a kernel's steps read and write.
#[derive(Clone, Debug)]
pub struct Tensor {
    pub number: usize,
    pub ty: TensorType,
}

/// One element of a convolution.
pub struct Convolution<'a> {
    pub input: &'a Tensor,
    pub weights: &'a Tensor,
    pub window: &'a Window,
    pub group_width: Option<usize>,
    pub pad_value: Scalar,
    /// The offset of its image in the input.
    pub image: Index,
    /// The axis of the output channels, unless there is only one.
    pub channel: Option<Axis>,
    pub pixel: &'a [Index],
    pub dtype: DType,
}

impl Tensor {
    pub fn shape(&self) -> Vec<usize> {
        layout::shape(&self.ty)
    }

    /// Axes that `point` does not reach count as 0.
    fn at(&self, point: &[Index]) -> Access {
        let terms = point.iter().zip(layout::strides(&self.ty)).map(|(index, stride)| index.clone() * stride);
        Access::new(self.number, terms.fold(Index::default(), |sum, term| sum + term))
    }
}

impl Loops {
    /// The loops that store what `element` gives for each point of `output`.
    fn filling(output: &Tensor, element: impl FnOnce(&mut Self, &[Index]) -> NodeId) -> Self {
        let mut loops = Self::new();
        let point = output.shape().into_iter().map(|size| loops.index(size)).collect_vec();
        let value = element(&mut loops, &point);
        loops.stores.push((value, output.at(&point)));
        loops
    }

    fn load(&mut self, tensor: &Tensor, access: Access) -> NodeId {
        self.push(Kind::Load(access), &[], tensor.ty.dtype)
    }

    fn iota(&mut self, index: &Index) -> NodeId {
        self.push(Kind::Iota(index.clone()), &[], DType::I32)
    }

    fn compare(&mut self, predicate: Predicate, left: NodeId, right: NodeId) -> NodeId {
        self.map(Op::Compare(predicate), &[left, right])
    }

    /// Reduces those of the `values` that are `chosen`.
    fn reduce_where(&mut self, op: ReduceOp, along: &Index, chosen: NodeId, values: NodeId) -> NodeId {
        let dtype = self.node(values).dtype;
        let identity = self.constant(op.identity(dtype), dtype);
        let kept = self.map(Op::Select, &[chosen, values, identity]);
        self.reduce(op, along.axes(), kept)
    }

    /// Moves `access` to each tap of the window at `pixel`, and gives the taps.
    fn slide(&mut self, access: &mut Access, input: &Tensor, window: &Window, pixel: &[Index]) -> Vec<Index> {
        let (shape, strides) = (input.shape(), layout::strides(&input.ty));
        let tap = |(axis, output): (usize, &Index)| {
            let tap = self.index(window.size[axis]);
            let index = output.clone() * window.strides[axis] as i64
                + tap.clone() * window.dilations[axis] as i64
                + -(window.before[axis] as i64);
            access.add_bounded(index, shape[axis + 2], strides[axis + 2]);
            tap
        };
        pixel.iter().enumerate().map(tap).collect()
    }

    pub(super) fn convolution(&mut self, conv: &Convolution) -> NodeId {
        let (input, weights) = (conv.input, conv.weights);
        let (outputs, inputs) = (weights.shape()[0], weights.shape()[1]);
        let depth = self.index(inputs);
        let mut read = depth.clone();
        if let (Some(channel), Some(width)) =
            (conv.channel, conv.group_width.filter(|&width| width < outputs))
        {
            let axis = self.axis(outputs.div_ceil(width));
            self.groups.push(Group { axis, channel, width });
            read = read + Index::from(axis) * inputs as i64;
        }
        let mut patch = Access { fill: conv.pad_value, ..Access::new(input.number, conv.image.clone()) };
        patch.add_bounded(read, input.shape()[1], layout::strides(&input.ty)[1]);
        let taps = self.slide(&mut patch, input, conv.window, conv.pixel);

        let channel = conv.channel.map(Index::from).unwrap_or_default();
        let filter = weights.at(&[vec![channel, depth.clone()], taps.clone()].concat());
        let operands = [self.load(input, patch), self.load(weights, filter)];
        let depth = depth.axes().iter().next().unwrap_or(Axis::UNIT);
        self.push(
            Kind::Product { depth, taps: taps.iter().map(Index::axes).collect() },
            &operands,
            conv.dtype,
        )
    }
}

fn replaced(point: &[Index], axis: usize, index: &Index) -> Vec<Index> {
    let mut point = point.to_vec();
    point[axis] = index.clone();
    point
}

/// Between tensors of one shape.
pub fn copy(input: &Tensor, output: &Tensor) -> Loops {
    Loops::filling(output, |loops, point| loops.load(input, input.at(point)))
}

pub fn convolution(
    [input, weights]: [&Tensor; 2],
    output: &Tensor,
    window: &Window,
    group_width: Option<usize>,
    pad_value: Scalar,
) -> Loops {
    Loops::filling(output, |loops, point| {
        loops.convolution(&Convolution {
            input,
            weights,
            window,
            group_width,
            pad_value,
            image: input.at(&point[..1]).offset,
            channel: point[1].axes().iter().next(),
            pixel: &point[2..],
            dtype: output.ty.dtype,
        })
    })
}

pub fn pool(input: &Tensor, output: &Tensor, op: ReduceOp, window: &Window) -> Loops {
    Loops::filling(output, |loops, point| {
        let mut access = Access { fill: op.identity(input.ty.dtype), ..input.at(&point[..2]) };
        let taps = loops.slide(&mut access, input, window, &point[2..]);
        let values = loops.load(input, access);
        loops.reduce(op, taps.iter().map(Index::axes).collect::<AxisSet>(), values)
    })
}

/// One round of a running reduction: joins each element with the `count - 1` that lie `gap` apart before it.
pub fn scan_round(
    input: &Tensor,
    output: &Tensor,
    op: ReduceOp,
    axis: usize,
    count: usize,
    gap: usize,
) -> Loops {
    Loops::filling(output, |loops, point| {
        let back = loops.index(count);
        let start = input.at(&replaced(point, axis, &Index::default()));
        let mut access = Access { fill: op.identity(input.ty.dtype), ..start };
        let index = point[axis].clone() + back.clone() * -(gap as i64);
        access.add_bounded(index, input.shape()[axis], layout::strides(&input.ty)[axis]);
        let values = loops.load(input, access);
        loops.reduce(op, back.axes(), values)
    })
}

/// Each element's place in the sorted axis, which is how many elements come before it.
pub fn ranks(input: &Tensor, output: &Tensor, axis: usize, descending: bool) -> Loops {
    Loops::filling(output, |loops, point| {
        let rival = loops.index(input.shape()[axis]);
        let own = loops.load(input, input.at(point));
        let other = loops.load(input, input.at(&replaced(point, axis, &rival)));
        let mut is_less = |a, b| {
            let is_less = loops.compare(Predicate::Lt, a, b);
            if !input.ty.dtype.is_float() {
                return is_less;
            }
            let (is_number, is_nan) =
                (loops.compare(Predicate::Eq, a, a), loops.compare(Predicate::Ne, b, b));
            let only_b_is_nan = loops.map(Op::Binary(BinaryOp::And), &[is_number, is_nan]);
            loops.map(Op::Binary(BinaryOp::Or), &[is_less, only_b_is_nan])
        };
        let (below, above) = (is_less(other, own), is_less(own, other));
        let [before, after] = if descending { [above, below] } else { [below, above] }
            .map(|holds| loops.map(Op::Cast(DType::I32), &[holds]));
        let [theirs, ours] = [&rival, &point[axis]].map(|index| loops.iota(index));
        let is_earlier = loops.compare(Predicate::Lt, theirs, ours);
        let one = loops.constant(Scalar::Int(1), DType::I32);
        let not_after = loops.map(Op::Binary(BinaryOp::Sub), &[one, after]);
        let counts = loops.map(Op::Select, &[is_earlier, not_after, before]);
        loops.reduce(ReduceOp::Sum, rival.axes(), counts)
    })
}

/// For each place along the axis, the element that has it as its rank.
pub fn invert(ranks: &Tensor, output: &Tensor, axis: usize) -> Loops {
    Loops::filling(output, |loops, point| {
        let element = loops.index(ranks.shape()[axis]);
        let rank = loops.load(ranks, ranks.at(&replaced(point, axis, &element)));
        let [place, number] = [&point[axis], &element].map(|index| loops.iota(index));
        let is_there = loops.compare(Predicate::Eq, rank, place);
        loops.reduce_where(ReduceOp::Sum, &element, is_there, number)
    })
}

/// Each row looks through the indices for its updates, so no two programs write one element.
pub fn scatter([table, indices, updates]: [&Tensor; 3], output: &Tensor, combine: Option<ReduceOp>) -> Loops {
    Loops::filling(output, |loops, point| {
        let old = loops.load(table, table.at(point));
        let Some(count) = indices.shape().into_iter().find(|&count| count > 0) else { return old };
        let update = loops.index(count);
        let named = loops.load(indices, indices.at(std::slice::from_ref(&update)));
        let named = loops.push(Kind::Row(table.shape()[0]), &[named], DType::I32);
        let row = loops.iota(&point[0]);
        let is_ours = loops.compare(Predicate::Eq, named, row);
        if let Some(op) = combine {
            let values = loops.load(updates, updates.at(&replaced(point, 0, &update)));
            let joined = loops.reduce_where(op, &update, is_ours, values);
            return loops.map(Op::Binary(op.combiner()), &[old, joined]);
        }
        let (number, zero) = (loops.iota(&update), loops.constant(Scalar::ZERO, DType::I32));
        let last = loops.reduce_where(ReduceOp::Max, &update, is_ours, number);
        let chosen = loops.map(Op::Binary(BinaryOp::Max), &[last, zero]);
        let lookup = Some(layout::strides(&updates.ty)[0]);
        let access = Access { lookup, ..updates.at(&replaced(point, 0, &Index::default())) };
        let new = loops.push(Kind::Load(access), &[chosen], updates.ty.dtype);
        let is_updated = loops.compare(Predicate::Ge, last, zero);
        loops.map(Op::Select, &[is_updated, new, old])
    })
}
