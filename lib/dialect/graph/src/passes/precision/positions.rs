//! Finds the values that become positions, indices or angles.
//!
//! Their absolute error counts, however large they are. So all that computes them stays wide, back to
//! the nearest products. Behind those, only linear ops still pass an error on at its full size.

use std::collections::{HashMap, HashSet};

use ge_ir::{Block, Operation, Value};
use ge_ops::{BinaryOp, Op, UnaryOp};
use ge_tensor::DType;

use crate::{GraphValue, If, Primitive, While};

/// How far the search goes on from a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    LinearOps,
    AllOps,
}

/// The ops that must compute in f32 for that reason.
pub fn ops_behind_positions<'ir>(nodes: &[Primitive<'ir>]) -> HashSet<Operation<'ir>> {
    let positions = nodes.iter().filter(|node| takes_position(&node.op));
    let mut pending: Vec<_> = positions.map(|node| (node.inputs[0], Reach::AllOps)).collect();
    let (mut searched, mut found) = (HashMap::new(), HashSet::new());
    while let Some((value, reach)) = pending.pop() {
        if value.dtype() != DType::F32 || searched.get(&value) >= Some(&reach) {
            continue;
        }
        searched.insert(value, reach);
        match value.primitive() {
            Some(node) if reach == Reach::AllOps || is_linear(&node) => {
                let reach = if node.op.is_contraction() { Reach::LinearOps } else { reach };
                pending.extend(node.inputs.iter().map(|&input| (input, reach)));
                found.insert(node.operation);
            }
            Some(_) => {}
            None => pending.extend(carried_into(value).into_iter().map(|source| (source, reach))),
        }
    }
    found
}

/// A byte is a pixel's or a quantised tensor's level, which the narrow type is fine enough for.
fn takes_position(op: &Op) -> bool {
    match op {
        Op::Unary(UnaryOp::Sin | UnaryOp::Cos) => true,
        Op::Cast(to) => to.is_integer() && to.bytes() > 1,
        _ => false,
    }
}

fn is_linear(node: &Primitive) -> bool {
    use BinaryOp::{Add, Div, Mul, Sub};
    let is_scaling = matches!(node.op, Op::Binary(Mul | Div)) && node.inputs[1].is_constant();
    is_scaling
        || node.op.is_movement()
        || node.op.is_contraction()
        || matches!(
            node.op,
            Op::Binary(Add | Sub) | Op::Unary(UnaryOp::Neg) | Op::Gather { .. } | Op::GatherElements { .. }
        )
}

/// The values that a result or an argument of control flow stands for.
fn carried_into(value: Value<'_>) -> Vec<Value<'_>> {
    let owner = value.defining_op().unwrap_or_else(|| value.block().parent());
    let repeats = owner.is::<While>();
    if !repeats && !owner.is::<If>() {
        return Vec::new();
    }
    let carriers = owner.blocks().into_iter().filter_map(Block::last_op).chain(repeats.then_some(owner));
    carriers.map(|op| op.operand(value.index())).collect()
}
