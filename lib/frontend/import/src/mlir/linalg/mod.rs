//! Raises `linalg.generic` to ops on whole tensors.
//!
//! The body is evaluated once, on tensors that have an axis for each loop. Reading an operand through its map
//! is then a transpose, a slice or a gather, and a reduced loop is a reduction. Products and windows are
//! recognised first, as their loops span far more points than any tensor has elements.

mod nest;
mod packing;
mod reduction;
mod windows;

use anyhow::{Context, Result};

use self::nest::Nest;
use super::node::Node;
use super::table::Importer;
use crate::draft::Expr;

pub const ON_ELEMENTS: &[Importer] = &[Importer::new("linalg.index", |n| {
    n.scope.positions.get(n.attr::<usize>("dim")?).copied().context("it names no loop")
})];

pub const IMPORTERS: &[Importer] = &[
    Importer::many("linalg.generic", generic),
    Importer::new("linalg.softmax", |n| n.input(0)?.softmax(&[n.attr("dimension")?])),
    Importer::new("linalg.pack", packing::pack),
    Importer::new("linalg.unpack", packing::unpack),
];

fn generic(n: Node<'_>) -> Result<Vec<Expr<'_>>> {
    let nest = Nest::new(n)?;
    let result = |(index, result): (usize, ge_ir::Value)| {
        let output = nest.output(index)?;
        if result.is_unused() && n.op.result_count() > 1 {
            return Ok(output.initial);
        }
        let value = match nest.reduced_loops(&output)? {
            reduced if reduced.is_empty() => nest.compute(nest.yielded[index], &output.loops)?,
            reduced => reduction::raise(&nest, &output, &reduced)?,
        };
        value.arranged(&output.loops)?.broadcast_to(&output.initial.shape())
    };
    n.op.results().into_iter().enumerate().map(result).collect()
}
