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
    Importer::new("ScatterND", 11, scatter_nd),
    Importer::new("TensorScatter", 24, tensor_scatter),
];

fn axis(node: Node) -> Result<usize> {
    node.input(0)?.axis(node.attribute_or("axis", 0)?)
}

type Scatter<'a, 'd> = &'a dyn Fn(Expr<'d>, Expr<'d>, Option<ReduceOp>) -> Result<Expr<'d>>;

/// Applies `scatter` to the data and the updates, as the node's `reduction` says.
fn reduce_into<'d>(node: Node<'d>, scatter: Scatter<'_, 'd>) -> Result<Expr<'d>> {
    let reductions = [
        ("none", None),
        ("add", Some(ReduceOp::Sum)),
        ("mul", Some(ReduceOp::Product)),
        ("max", Some(ReduceOp::Max)),
        ("min", Some(ReduceOp::Min)),
        ("mean", Some(ReduceOp::Mean)),
    ];
    let (data, updates, reduction) = (node.input(0)?, node.input(2)?, node.choice("reduction", &reductions)?);
    if reduction != Some(ReduceOp::Mean) {
        return scatter(data, updates, reduction);
    }
    let wide = if data.dtype().is_float() { data.widen().dtype() } else { DType::I64 };
    let ones = |like: Expr| node.draft().full(wide, &like.shape(), 1);
    let sums = scatter(data.cast(wide), updates.cast(wide), Some(ReduceOp::Sum))?;
    let counts = scatter(ones(data)?, ones(updates)?, Some(ReduceOp::Sum))?;
    Ok(if wide.is_float() { sums / counts } else { sums.floor_div(counts) }.cast(data.dtype()))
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
    reduce_into(node, &|data, updates, combine| {
        data.scatter_elements(axis(node)?, node.input(1)?, updates, combine)
    })
}

fn scatter_nd(node: Node) -> Result<Expr> {
    reduce_into(node, &|data, updates, combine| data.scatter_nd(node.input(1)?, updates, combine))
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
