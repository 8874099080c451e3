//! `tm_tensor`, in which torch-mlir writes what linalg cannot say.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::draft::Expr;
use crate::mlir::node::Node;
use crate::mlir::ordering::Trial;
use crate::mlir::reducer::pair_join;
use crate::mlir::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::many("tm_tensor.scan", scan).note("inclusive"),
    Importer::new("tm_tensor.scatter", scatter),
    Importer::many("tm_tensor.sort", |n| {
        Trial { node: n, block: n.block(0)? }.sort(n.inputs, n.attr("dimension")?)
    }),
];

fn scan(n: Node<'_>) -> Result<Vec<Expr<'_>>> {
    ensure!(n.attr::<bool>("inclusive")?, "only an inclusive scan is supported");
    let (x, join) = (n.input(0)?, pair_join(n, 0, 0)?);
    let (axis, op) = (x.axis(n.attr("dimension")?)?, join.op().context("its body joins nothing")?);
    let totals = join.view(x).running(op, axis, false, false)?.reinterpret(x.dtype());
    Ok(vec![totals, totals.at(axis, x.dim(axis) - 1)?])
}

/// Each row of the indices names the start of a slice, on the leading axes.
fn scatter(n: Node<'_>) -> Result<Expr<'_>> {
    let [updates, indices, table] = n.operands()?;
    let depth = indices.size(1)?;
    ensure!(depth <= table.rank(), "there are {depth} coordinates for {} axes", table.rank());
    let axes = n.axes("dimension_map", depth)?;
    let coordinates: Vec<_> = (0..axes.len())
        .sorted_by_key(|&column| axes[column])
        .map(|column| indices.at(1, column))
        .try_collect()?;
    let updates = updates.reshape(&[&[indices.dim(0)], &table.shape()[depth..]].concat())?;
    let join = pair_join(n, 0, 1)?;
    Ok(join.view(table).scatter_at(&coordinates, join.view(updates), join.op())?.reinterpret(table.dtype()))
}
