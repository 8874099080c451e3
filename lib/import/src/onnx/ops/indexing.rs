//! Ops that read or write at positions that other tensors give.

use anyhow::{Result, ensure};
use ge_ops::ReduceOp;
use ge_tensor::DType;

use crate::draft::Expr;
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("Compress", 9, compress).note("Runs partly on the host"),
    Importer::new("Gather", 1, |n| n.input(0)?.gather(axis(n)?, n.input(1)?)),
    Importer::new("GatherElements", 11, |n| n.input(0)?.gather_elements(axis(n)?, n.input(1)?)),
    Importer::new("GatherND", 11, |n| n.input(0)?.gather_nd(n.attribute_or("batch_dims", 0)?, n.input(1)?)),
    Importer::new("NonZero", 9, |n| n.input(0)?.non_zero()).note("Runs on the host"),
    Importer::new("ReverseSequence", 10, reverse_sequence),
    Importer::new("Scatter", 9, scatter_elements),
    Importer::new("ScatterElements", 11, scatter_elements),
    Importer::new("ScatterND", 11, |n| n.input(0)?.scatter_nd(n.input(1)?, n.input(2)?, reduction(n)?)),
    Importer::new("TensorScatter", 24, tensor_scatter),
];

fn axis(node: Node) -> Result<usize> {
    node.input(0)?.axis(node.attribute_or("axis", 0)?)
}

fn reduction(node: Node) -> Result<Option<ReduceOp>> {
    let reductions = [
        ("none", None),
        ("add", Some(ReduceOp::Sum)),
        ("mul", Some(ReduceOp::Product)),
        ("max", Some(ReduceOp::Max)),
        ("min", Some(ReduceOp::Min)),
    ];
    node.choice("reduction", &reductions)
}

fn compress(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let selected = node.input(1)?.flatten()?.non_zero()?.flatten()?;
    match node.attribute("axis")? {
        Some(axis) => x.gather(x.axis(axis)?, selected),
        None => x.flatten()?.gather(0, selected),
    }
}

fn reverse_sequence(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let time_axis = x.axis(node.attribute_or("time_axis", 0)?)?;
    let batch_axis = x.axis(node.attribute_or("batch_axis", 1)?)?;
    x.reverse_prefixes(time_axis, node.input(1)?.along(batch_axis, x)?)
}

fn scatter_elements(node: Node) -> Result<Expr> {
    node.input(0)?.scatter_elements(axis(node)?, node.input(1)?, node.input(2)?, reduction(node)?)
}

fn tensor_scatter(node: Node) -> Result<Expr> {
    let (cache, update) = (node.input(0)?, node.input(1)?);
    ensure!(cache.rank() == update.rank(), "the cache and the update differ in rank");
    let axis = cache.axis(node.attribute_or("axis", -2)?)?;
    let mut slots = update.positions(axis)?;
    if let Some(starts) = node.optional(2) {
        slots = slots + starts.cast(DType::I64).along(0, update)?;
    }
    if node.choice("mode", &[("linear", false), ("circular", true)])? {
        slots = slots % cache.dim(axis);
    }
    cache.scatter_elements(axis, slots.broadcast_to(&update.shape())?, update, None)
}
