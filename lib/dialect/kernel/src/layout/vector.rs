//! Rewrites ops that the Vector unit would spend long on as they stand.

use anyhow::Result;
use ge_graph::{Concat, GraphBuilder, GraphValue, Primitive};
use ge_ir::{Builder, Value};
use ge_isa::BLOCK_BYTES;
use ge_ops::{Op, Predicate, ReduceOp, Window};
use ge_tensor::{DType, Dim, Layout, TensorType};

/// Up to so many entries are chosen among.
const MOST_INTERLEAVED: usize = 8;
/// With fewer runs than this, their moves take no longer than the kernel's start.
const FEW_RUNS: usize = 1024;
/// How many ops back an earlier concat is looked for.
const FARTHEST_CONCAT: usize = 256;
/// A pass for each axis must save this share of the work, since each goes through memory.
const SEPARATION_GAIN: usize = 3;

pub fn rewrite<'ir>(b: &Builder<'ir>, node: &Primitive<'ir>) -> Result<Option<Value<'ir>>> {
    match &node.op {
        _ if node.ty.layout != Layout::RowMajor => Ok(None),
        Op::Concat { axis } if node.ty.shape[..*axis].iter().all(Dim::is_one) => extend_earlier(b, node),
        Op::Concat { axis } => interleave(b, node, *axis),
        Op::Pool { op, window } => separate(b, node, *op, window),
        _ => Ok(None),
    }
}

/// A concat that starts with all the parts of an earlier one extends that. Both can then be made in place.
fn extend_earlier<'ir>(b: &Builder<'ir>, node: &Primitive<'ir>) -> Result<Option<Value<'ir>>> {
    let [start @ .., last] = &node.inputs[..] else { return Ok(None) };
    let Some(&newest) = start.last().filter(|_| start.len() > 1) else { return Ok(None) };
    let is_start = |other: &Primitive<'ir>| other.op == node.op && other.inputs == start;
    let before = std::iter::successors(node.operation.previous(), |op| op.previous());
    let mut between = before.take_while(|&op| Some(op) != newest.defining_op()).take(FARTHEST_CONCAT);
    let earlier = between.find_map(|op| op.view::<Concat>().and_then(|_| Primitive::of(op)).filter(is_start));
    earlier.map(|earlier| b.push(node.op.clone(), &[earlier.result(), *last])).transpose()
}

/// A concat of very short runs would store each run by itself. As a choice among its entries, it is put
/// together in UB.
fn interleave<'ir>(b: &Builder<'ir>, node: &Primitive<'ir>, axis: usize) -> Result<Option<Value<'ir>>> {
    let (shape, bytes) = (&node.ty.shape, node.ty.dtype.bytes());
    let [outer, inner] =
        [&shape[..axis], &shape[axis + 1..]].map(|sizes| sizes.iter().cloned().product::<Dim>().as_fixed());
    let (Some(entries @ 2..=MOST_INTERLEAVED), Some(inner)) = (shape[axis].as_fixed(), inner) else {
        return Ok(None);
    };
    if inner * entries * bytes > BLOCK_BYTES || bytes == 8 || outer.is_some_and(|runs| runs < FEW_RUNS) {
        return Ok(None);
    }
    let mut along = vec![1; shape.len()];
    along[axis] = entries;
    let place = b.push_typed(Op::Iota { axis }, &[], &TensorType::new(DType::I32, along))?;
    let (mut result, mut count) = (None, 0_i64);
    for &part in &node.inputs {
        for index in 0..part.shape()[axis].as_fixed().unwrap_or(0) {
            let entry = b.slice(part, axis, index, 1)?;
            result = Some(match result {
                None => entry,
                Some(earlier) => {
                    let is_earlier = b.push(Op::Compare(Predicate::Lt), &[place, b.number(count, place)])?;
                    b.push(Op::Select, &[is_earlier, earlier, entry])?
                }
            });
            count += 1;
        }
    }
    Ok(result.filter(|_| count as usize == entries))
}

/// A wide window is pooled along one axis at a time. A sum of 16 bits is not, since it would round in between.
fn separate<'ir>(
    b: &Builder<'ir>,
    node: &Primitive<'ir>,
    op: ReduceOp,
    window: &Window,
) -> Result<Option<Value<'ir>>> {
    let rank = window.size.len();
    // The reads for each result. An axis that is pooled later has not yet been thinned out by its stride.
    let apart: usize =
        (0..rank).map(|axis| window.size[axis] * window.strides[axis + 1..].iter().product::<usize>()).sum();
    if apart * SEPARATION_GAIN > window.size.iter().product()
        || (op == ReduceOp::Sum && node.ty.dtype.is_half())
    {
        return Ok(None);
    }
    let pool = |x, axis: usize| {
        let only = |values: &[usize], otherwise| {
            (0..rank).map(|other| if other == axis { values[axis] } else { otherwise }).collect()
        };
        let window = Window {
            size: only(&window.size, 1),
            strides: only(&window.strides, 1),
            dilations: only(&window.dilations, 1),
            before: only(&window.before, 0),
            after: only(&window.after, 0),
        };
        b.fold(Op::Pool { op, window }, &[x])
    };
    (0..rank).try_fold(node.inputs[0], pool).map(Some)
}
