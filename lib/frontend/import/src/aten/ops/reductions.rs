//! Reductions, running totals and sorting.

use anyhow::Result;
use ge_ops::ReduceOp;
use ge_tensor::Dim;

use crate::aten::node::Node;
use crate::aten::table::Importer;
use crate::draft::{Expr, Tie};

pub const IMPORTERS: &[Importer] = &[
    Importer::new("_log_softmax", |n| n.implied(&["half_to_float"]).x()?.log_softmax(&[n.axis(n.x()?)?])),
    Importer::new("_safe_softmax", |n| Ok(softmax(n)?.zero_if_nan())),
    Importer::new("_softmax", softmax),
    Importer::new("amax", |n| reduce(n, ReduceOp::Max)),
    Importer::new("amin", |n| reduce(n, ReduceOp::Min)),
    Importer::new("any", any),
    Importer::new("argmax", |n| arg_reduce(n, ReduceOp::Max)),
    Importer::new("argmin", |n| arg_reduce(n, ReduceOp::Min)),
    Importer::new("cumprod", |n| n.x()?.running(ReduceOp::Product, n.axis(n.x()?)?, false, false)),
    Importer::new("cumsum", |n| n.x()?.running(ReduceOp::Sum, n.axis(n.x()?)?, false, false)),
    Importer::many("max", |n| Ok(vec![reduce(n, ReduceOp::Max)?, arg_reduce(n, ReduceOp::Max)?])),
    Importer::new("mean", |n| reduce(n, ReduceOp::Mean)),
    Importer::many("min", |n| Ok(vec![reduce(n, ReduceOp::Min)?, arg_reduce(n, ReduceOp::Min)?])),
    Importer::new("prod", |n| reduce(n, ReduceOp::Product)),
    Importer::many("sort", sort),
    Importer::new("sum", |n| reduce(n, ReduceOp::Sum)),
    Importer::many("topk", top_k),
    Importer::many("var", variance_and_mean),
    Importer::many("var_mean", variance_and_mean),
];

fn softmax(node: Node) -> Result<Expr> {
    let x = node.implied(&["half_to_float"]).x()?;
    x.softmax(&[node.axis(x)?])
}

/// No axes mean all of them.
fn axes(node: Node, x: Expr) -> Result<Vec<usize>> {
    match node.implied(&["keepdim"]).optional::<Vec<i64>>("dim")? {
        Some(axes) if !axes.is_empty() && x.rank() > 0 => x.axes(&axes),
        _ => Ok(x.all_axes()),
    }
}

fn reduce(node: Node, op: ReduceOp) -> Result<Expr> {
    let x = node.x()?;
    x.reduce(op, &axes(node, x)?)
}

/// Here an empty list of axes does mean none.
fn any(node: Node) -> Result<Expr> {
    let x = node.input()?.cast(ge_tensor::DType::Bool);
    let axes = axes(node, x)?;
    if node.optional::<Vec<i64>>("dim")?.is_some_and(|axes| axes.is_empty()) {
        Ok(x)
    } else {
        x.reduce(ReduceOp::Max, &axes)
    }
}

fn arg_reduce(node: Node, op: ReduceOp) -> Result<Expr> {
    let x = node.input()?;
    match axes(node, x)?[..] {
        [axis] => x.arg_reduce(op, axis, Tie::First),
        _ => x.flatten()?.arg_reduce(op, 0, Tie::First),
    }
}

fn sort(node: Node) -> Result<Vec<Expr>> {
    let x = node.implied(&["stable"]).input()?;
    let axis = node.axis(x)?;
    Ok(x.top_k(axis, x.dim(axis), node.flag("descending")?)?.into())
}

fn top_k(node: Node) -> Result<Vec<Expr>> {
    let x = node.implied(&["sorted"]).input()?;
    Ok(x.top_k(node.axis(x)?, node.get("k")?, node.flag("largest")?)?.into())
}

fn variance_and_mean(node: Node) -> Result<Vec<Expr>> {
    let x = node.x()?;
    let axes = axes(node, x)?;
    let [mean, variance] = x.moments(&axes)?;
    let correction = node.optional("correction")?.or(node.optional("unbiased")?).unwrap_or(1.0);
    let count = variance.alike(axes.iter().map(|&axis| x.dim(axis)).product::<Dim>());
    Ok(vec![variance * (count / (count - correction).max(0.0)), mean])
}
