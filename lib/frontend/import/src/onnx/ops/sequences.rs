//! Sequences whose length is known when compiling, as exporters use for `split`, `unbind` and lists.

use anyhow::{Context, Result, ensure};
use ge_tensor::Dim;

use crate::draft::Expr;
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

const NOT_A_SEQUENCE: &str = "input 0 is not a sequence";
const CONSTANT: &str = "The length and positions are constant";

pub const IMPORTERS: &[Importer] = &[
    Importer::new("ConcatFromSequence", 11, concat).note(CONSTANT),
    Importer::new("SequenceAt", 11, at).note(CONSTANT),
    Importer::new("SequenceConstruct", 11, |n| n.draft().list(&n.inputs()?)).note(CONSTANT),
    Importer::new("SequenceEmpty", 11, empty).note(CONSTANT),
    Importer::new("SequenceErase", 11, erase).note(CONSTANT),
    Importer::new("SequenceInsert", 11, insert).note(CONSTANT),
    Importer::new("SequenceLength", 11, |n| Ok(n.draft().dim(length(n)?.into()))).note(CONSTANT),
    Importer::new("SplitToSequence", 11, split).note(CONSTANT),
];

/// Whether an op may be given a sequence.
pub fn takes_sequences(op_type: &str) -> bool {
    op_type.starts_with("Sequence") || matches!(op_type, "ConcatFromSequence" | "Identity" | "Loop")
}

fn items(node: Node) -> Result<Vec<Expr>> {
    node.input(0)?.items().context(NOT_A_SEQUENCE)
}

fn length(node: Node) -> Result<usize> {
    node.input(0)?.list_length().context(NOT_A_SEQUENCE)
}

/// The position that an input names among `places`, or else the last one.
fn position(node: Node, index: usize, length: usize, places: usize) -> Result<usize> {
    let given =
        node.optional(index).map_or(Ok(places as i64 - 1), |position| position.to_int("the position"))?;
    let position = usize::try_from(if given < 0 { given + length as i64 } else { given }).ok();
    position
        .filter(|&position| position < places)
        .with_context(|| format!("a sequence of {length} has no position {given}"))
}

fn concat(node: Node) -> Result<Expr> {
    let (items, axis) = (items(node)?, node.required("axis")?);
    let first = items.first().context("the sequence is empty")?;
    if node.flag("new_axis")? {
        Expr::stack(&items, first.unsqueeze(0)?.axis(axis)?)
    } else {
        Expr::concat(&items, first.axis(axis)?)
    }
}

fn at(node: Node) -> Result<Expr> {
    let length = length(node)?;
    node.input(0)?.item(position(node, 1, length, length)?).context(NOT_A_SEQUENCE)
}

fn empty(node: Node) -> Result<Expr> {
    node.without_effect(&["dtype"]);
    node.draft().list(&[])
}

fn erase(node: Node) -> Result<Expr> {
    let mut items = items(node)?;
    items.remove(position(node, 1, items.len(), items.len())?);
    node.draft().list(&items)
}

fn insert(node: Node) -> Result<Expr> {
    let mut items = items(node)?;
    items.insert(position(node, 2, items.len(), items.len() + 1)?, node.input(1)?);
    node.draft().list(&items)
}

fn split(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let (axis, keeps_axis) = (x.axis(node.attribute_or("axis", 0)?)?, node.attribute_or("keepdims", true)?);
    let parts = match node.optional(1) {
        Some(sizes) if sizes.rank() > 0 => x.split(axis, &sizes.to_sizes("split")?),
        None if !keeps_axis => (0..x.size(axis)?).map(|index| x.at(axis, index)).collect(),
        size => {
            let size = size.map_or(Ok(1), |size| size.to_int("split"))?;
            ensure!(size > 0, "split must be positive");
            let starts = (0..x.size(axis)?).step_by(size as usize);
            starts.map(|start| x.narrow(axis, start, Dim::int(size).min(x.dim(axis) - start))).collect()
        }
    };
    node.draft().list(&parts?)
}
