//! Shares the keys among the cores.
//!
//! Each part stores its running state: its largest score, its total weight and its weighted sums. A Vector nest
//! then scales the parts to the largest score of all, adds them, and does the epilogue.

use ge_ops::{BinaryOp, Op, Predicate, ReduceOp, Scalar, UnaryOp};
use ge_tensor::DType;

use super::pattern::Pattern;
use crate::Unsupported;
use crate::nest::{Access, Axis, AxisSet, Kind, Nest, Node, NodeId, Split, Store, Workspace};

/// The first nest's stores are the largest score, the total and the sums. Only their accesses count.
pub fn split(
    nest: &Nest,
    feature: Axis,
    parts: usize,
    workspace: &mut Workspace,
) -> Result<Vec<Nest>, Unsupported> {
    let pattern = Pattern::find(nest).expect("the nest is an attention's");
    let (mut rest, [written, read]) = nest.with_parts(parts)?;
    let axes = nest.node(pattern.result).axes | feature;
    let accesses = [axes - feature, axes - feature, axes]
        .map(|axes| workspace.place(&rest, axes - Axis::UNIT, Some(feature), written));
    let partial = Nest {
        parallel: (axes - Axis::UNIT) | written,
        stores: accesses
            .iter()
            .map(|access| Store { value: pattern.result, access: access.clone(), index: None })
            .collect(),
        split: Some(Split { parts: written, axis: pattern.key, size: nest.size(pattern.key) }),
        ..rest.clone()
    };
    let loads =
        accesses.map(|access| Access { offset: access.offset.substitute(written, &read.into()), ..access });
    rest.replace(|nest, id, node| {
        (id == pattern.result).then(|| combined(nest, &loads, read, &pattern, node.dtype))
    });
    Ok(vec![partial, rest])
}

fn combined(nest: &mut Nest, loads: &[Access; 3], parts: Axis, pattern: &Pattern, dtype: DType) -> NodeId {
    let mut add = |kind: Kind, inputs: &[NodeId], dtype: DType| {
        let inherited: AxisSet = inputs.iter().map(|&input| nest.node(input).axes).collect();
        let axes = match &kind {
            Kind::Load(access) => access.axes(),
            Kind::Reduce(_, reduced) => inherited - *reduced,
            _ => inherited,
        };
        nest.add(Node { kind, inputs: inputs.to_vec(), dtype, axes })
    };
    let binary = |op| Kind::Map(Op::Binary(op));
    let [largest, totals, sums] = loads.clone().map(|access| add(Kind::Load(access), &[], DType::F32));
    let overall = add(Kind::Reduce(ReduceOp::Max, parts.into()), &[largest], DType::F32);
    let growth = add(binary(BinaryOp::Sub), &[largest, overall], DType::F32);
    let decay = add(Kind::Map(Op::Unary(UnaryOp::Exp)), &[growth], DType::F32);
    let [total, sums] = [totals, sums].map(|own| {
        let scaled = add(binary(BinaryOp::Mul), &[own, decay], DType::F32);
        add(Kind::Reduce(ReduceOp::Sum, parts.into()), &[scaled], DType::F32)
    });
    let mut result = add(binary(BinaryOp::Div), &[sums, total], DType::F32);
    if pattern.zeroes_empty_rows {
        let zero = add(Kind::Const(Scalar::Float(0.0)), &[], DType::F32);
        let has_keys = add(Kind::Map(Op::Compare(Predicate::Gt)), &[total, zero], DType::Bool);
        result = add(Kind::Map(Op::Select), &[has_keys, result, zero], DType::F32);
    }
    add(Kind::Map(Op::Cast(dtype)), &[result], dtype)
}
