//! Prepares a graph with ranged sizes for kernels that take them at run time.
//!
//! Each tensor will lie in its room, so most ops only need to know where their loops end. A slice, a concat, a pad
//! or a reshape that reads somewhere else for each size becomes a gather, whose indices follow from the sizes.
//! So does an operand that is broadcast for some sizes only.

use std::ops::Range;

use anyhow::Result;
use ge_ir::{Builder, Module, Operation, Options, Pass, Value};
use ge_ops::{BinaryOp, Op, Predicate, reshape_groups};
use ge_tensor::{DType, Dim, Scalar, TensorType};
use itertools::{Itertools, izip};

use super::rules::graph_functions;
use crate::{GraphBuilder, GraphValue, Primitive, host_reason};

pub const INDEX_BY_SIZES: Pass = Pass::new(
    "index-by-sizes",
    "Lets kernels take ranged sizes at run time, with gathers where those move data",
    run,
);

/// On a module that has been through the pass.
const TAKES_SIZES: &str = "ge.takes_sizes";

/// Whether the kernels in the module around `op` take their ranged sizes at run time.
pub fn takes_sizes(op: Operation) -> bool {
    std::iter::successors(Some(op), |op| op.parent()).last().is_some_and(|top| top.has_attribute(TAKES_SIZES))
}

fn run(module: &mut Module, _: &Options) -> Result<()> {
    module.operation().set_flag(TAKES_SIZES, true);
    for function in graph_functions(module) {
        for op in function.descendants::<Operation>() {
            let Some(mut node) = Primitive::of(op).filter(|_| host_reason(op).is_none()) else { continue };
            let types = |node: &Primitive| node.inputs.iter().map(|input| input.tensor()).collect_vec();
            if !types(&node).iter().chain([&node.ty]).all(|ty| ty.room_shape().is_some()) {
                continue;
            }
            let indexer = Indexer(Builder::before(op).located(op.location()));
            for (index, input) in node.inputs.iter_mut().enumerate() {
                let axes = node.op.broadcast_axes(input.rank());
                *input = indexer.stretch(*input, &node.ty.shape[..axes])?;
                op.set_operand(index, *input);
            }
            if node.op.is_movement()
                && !node.op.keeps_places(&types(&node).iter().collect_vec(), &node.ty)
                && let Some(result) = indexer.rewrite(&node)?.filter(|result| result.tensor() == node.ty)
            {
                op.replace_with(&[result]);
            }
        }
        function.erase_dead_ops();
    }
    Ok(())
}

/// Indices are i32. A gather cannot read an empty table, so an op that may have one is left to the scalar unit.
struct Indexer<'ir>(Builder<'ir>);

fn may_be_empty(x: Value, axis: usize) -> bool {
    x.shape()[axis].bounds().0 < 1
}

impl<'ir> Indexer<'ir> {
    fn rewrite(&self, node: &Primitive<'ir>) -> Result<Option<Value<'ir>>> {
        let mut x = node.inputs[0];
        match &node.op {
            Op::Slice { starts, steps, sizes } => {
                for (axis, start, &step, size) in izip!(0.., starts, steps, sizes) {
                    x = self.slice(x, axis, start, step, size)?;
                }
            }
            Op::Concat { axis } if node.inputs.iter().all(|&part| !may_be_empty(part, *axis)) => {
                // Joined one by one, the first part would be copied once for each of the others.
                let parts = node.inputs.iter().map(|&part| Ok(part));
                return parts.tree_reduce(|first, second| self.concat(first?, second?, *axis)).transpose();
            }
            Op::Pad { before, after, value } => {
                for (axis, before, after) in izip!(0.., before, after) {
                    x = self.pad(x, axis, [before, after], *value)?;
                }
            }
            Op::Reshape { shape } => {
                for [from, to] in reshape_groups(&x.shape(), shape).into_iter().rev() {
                    x = self.reshape(x, from, &shape[to])?;
                }
            }
            _ => return Ok(None),
        }
        Ok(Some(x))
    }

    /// Gives the leading axes of `x` these `sizes`, where only a run decides whether one of them is broadcast.
    fn stretch(&self, mut x: Value<'ir>, sizes: &[Dim]) -> Result<Value<'ir>> {
        for (axis, (own, size)) in x.shape().iter().zip(sizes).enumerate() {
            if own != size && !own.is_one() && own.may_equal(1) {
                let at = self.with_size(
                    BinaryOp::Min,
                    self.positions(std::slice::from_ref(size), 0)?,
                    &(own - 1),
                )?;
                x = self.0.push(Op::Gather { axis }, &[x, at])?;
            }
        }
        Ok(x)
    }

    /// The op, if it reads the same places for all sizes.
    fn plain(&self, op: Op, inputs: &[Value<'ir>]) -> Result<Option<Value<'ir>>> {
        let types = inputs.iter().map(|input| input.tensor()).collect_vec();
        let types = types.iter().collect_vec();
        op.keeps_places(&types, &op.infer(&types)?).then(|| self.0.fold(op, inputs)).transpose()
    }

    fn positions(&self, shape: &[Dim], axis: usize) -> Result<Value<'ir>> {
        self.0.push_typed(Op::Iota { axis }, &[], &TensorType::new(DType::I32, shape))
    }

    fn with_size(&self, op: BinaryOp, x: Value<'ir>, size: &Dim) -> Result<Value<'ir>> {
        match (op, size.as_int()) {
            (BinaryOp::Add | BinaryOp::Sub, Some(0)) | (BinaryOp::Mul | BinaryOp::Div, Some(1)) => Ok(x),
            _ => self.0.binary(op, x, self.0.size(size, x)?),
        }
    }

    /// A condition of rank 1, turned to lie along `axis` of `like`.
    fn along(&self, condition: Value<'ir>, axis: usize, like: Value<'ir>) -> Result<Value<'ir>> {
        let mut shape = vec![Dim::ONE; like.rank()];
        shape[axis] = condition.shape()[0].clone();
        self.0.reshape(condition, &shape)
    }

    /// The entries of `x` at `at`, or the nearest that it has, and where those are the same.
    fn nearest(&self, x: Value<'ir>, axis: usize, at: Value<'ir>) -> Result<[Value<'ir>; 2]> {
        let inside = self.with_size(BinaryOp::Min, at, &(&x.shape()[axis] - 1))?;
        let inside = self.with_size(BinaryOp::Max, inside, &Dim::ZERO)?;
        let is_inside = self.0.push(Op::Compare(Predicate::Eq), &[inside, at])?;
        Ok([self.0.push(Op::Gather { axis }, &[x, inside])?, self.along(is_inside, axis, x)?])
    }

    fn slice(&self, x: Value<'ir>, axis: usize, start: &Dim, step: i64, size: &Dim) -> Result<Value<'ir>> {
        let (mut starts, mut steps, mut sizes) = (vec![Dim::ZERO; x.rank()], vec![1; x.rank()], x.shape());
        (starts[axis], steps[axis], sizes[axis]) = (start.clone(), step, size.clone());
        if let Some(sliced) = self.plain(Op::Slice { starts, steps, sizes }, &[x])? {
            return Ok(sliced);
        }
        let stepped =
            self.with_size(BinaryOp::Mul, self.positions(std::slice::from_ref(size), 0)?, &step.into())?;
        self.0.push(Op::Gather { axis }, &[x, self.with_size(BinaryOp::Add, stepped, start)?])
    }

    fn concat(&self, first: Value<'ir>, second: Value<'ir>, axis: usize) -> Result<Value<'ir>> {
        if let Some(joined) = self.plain(Op::Concat { axis }, &[first, second])? {
            return Ok(joined);
        }
        let border = &first.shape()[axis];
        let at = self.positions(&[border + &second.shape()[axis]], 0)?;
        let [early, is_early] = self.nearest(first, axis, at)?;
        let [late, _] = self.nearest(second, axis, self.with_size(BinaryOp::Sub, at, border)?)?;
        self.0.push(Op::Select, &[is_early, early, late])
    }

    fn pad(&self, x: Value<'ir>, axis: usize, [start, end]: [&Dim; 2], value: Scalar) -> Result<Value<'ir>> {
        let [mut before, mut after] = [0, 1].map(|_| vec![Dim::ZERO; x.rank()]);
        (before[axis], after[axis]) = (start.clone(), end.clone());
        let op = Op::Pad { before, after, value };
        if let Some(padded) = self.plain(op.clone(), &[x])? {
            return Ok(padded);
        }
        if may_be_empty(x, axis) {
            return self.0.push(op, &[x]);
        }
        let at = self.positions(&[start + &x.shape()[axis] + end], 0)?;
        let [entries, is_inside] = self.nearest(x, axis, self.with_size(BinaryOp::Sub, at, start)?)?;
        self.0.push(Op::Select, &[is_inside, entries, self.0.number(value, x)])
    }

    /// Gives the `axes` of `x` these `sizes`, by way of one axis.
    fn reshape(&self, x: Value<'ir>, axes: Range<usize>, sizes: &[Dim]) -> Result<Value<'ir>> {
        let with = |x: Value<'ir>, axes: Range<usize>, sizes: &[Dim]| {
            let shape = x.shape();
            Op::Reshape { shape: [&shape[..axes.start], sizes, &shape[axes.end..]].concat() }
        };
        if let Some(reshaped) = self.plain(with(x, axes.clone(), sizes), &[x])? {
            return Ok(reshaped);
        }
        let (own, axis) = (x.shape()[axes.clone()].to_vec(), axes.start);
        let count: Dim = own.iter().product();
        let flat = match self.plain(with(x, axes.clone(), std::slice::from_ref(&count)), &[x])? {
            Some(flat) => flat,
            None => {
                // With its inner axes filled up to their rooms, it is one axis as it lies.
                let mut filled = x;
                for inner in axis + 1..axes.end {
                    let (size, room) = (&own[inner - axis], Dim::int(own[inner - axis].bounds().1));
                    filled =
                        self.pad(filled, inner, [&Dim::ZERO, &(room - size)], Scalar::ZERO.cast(x.dtype()))?;
                }
                let rooms = filled.shape()[axes.clone()].to_vec();
                let table = self.0.push(with(filled, axes, &[rooms.iter().product()]), &[filled])?;
                self.0.push(Op::Gather { axis }, &[table, self.places(&count, &own, &rooms)?])?
            }
        };
        if let Some(reshaped) = self.plain(with(flat, axis..axis + 1, sizes), &[flat])? {
            return Ok(reshaped);
        }
        let mut at = self.positions(sizes, 0)?;
        for (inner, size) in sizes.iter().enumerate().skip(1) {
            at = self.0.add(self.with_size(BinaryOp::Mul, at, size)?, self.positions(sizes, inner)?)?;
        }
        self.0.push(Op::Gather { axis }, &[flat, at])
    }

    /// Where in `rooms` each of the `count` elements of a box of these `sizes` lies.
    fn places(&self, count: &Dim, sizes: &[Dim], rooms: &[Dim]) -> Result<Value<'ir>> {
        let number = self.positions(std::slice::from_ref(count), 0)?;
        let mut place = number;
        for axis in 1..sizes.len() {
            // Each whole line along the axis skips what its room has to spare.
            let spare = (&rooms[axis] - &sizes[axis]) * rooms[axis + 1..].iter().product::<Dim>();
            if !spare.is_zero() {
                let lines =
                    self.with_size(BinaryOp::Div, number, &sizes[axis..].iter().product::<Dim>().max(1))?;
                place = self.0.add(place, self.with_size(BinaryOp::Mul, lines, &spare)?)?;
            }
        }
        Ok(place)
    }
}
