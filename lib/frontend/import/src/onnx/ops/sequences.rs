//! Sequences, as exporters use for `split`, `unbind` and lists.

use anyhow::{Context, Result};
use ge_tensor::Dim;

use crate::draft::{Expr, List, resolve_axis};
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("ConcatFromSequence", 11, concat),
    Importer::new("SequenceAt", 11, |n| list(n)?.get(n.input(1)?)),
    Importer::new("SequenceConstruct", 11, |n| n.draft().list(&n.inputs()?)),
    Importer::new("SequenceEmpty", 11, empty),
    Importer::new("SequenceErase", 11, |n| list(n)?.erase(n.optional(1))),
    Importer::new("SequenceInsert", 11, |n| list(n)?.insert(n.optional(2), n.input(1)?)),
    Importer::new("SequenceLength", 11, |n| Ok(n.draft().dim(list(n)?.length()))),
    Importer::new("SplitToSequence", 11, split),
];

/// Whether an op may be given a sequence.
pub fn takes_sequences(op_type: &str) -> bool {
    op_type.starts_with("Sequence") || matches!(op_type, "ConcatFromSequence" | "Identity" | "Loop")
}

fn list(node: Node) -> Result<List> {
    node.input(0)?.to_list().context("input 0 is not a sequence")
}

fn concat(node: Node) -> Result<Expr> {
    let (list, axis) = (list(node)?, node.required("axis")?);
    if node.flag("new_axis")? {
        list.stack(resolve_axis(axis, list.rank()? + 1)?)
    } else {
        list.concat(resolve_axis(axis, list.rank()?)?)
    }
}

fn empty(node: Node) -> Result<Expr> {
    node.without_effect(&["dtype"]);
    node.draft().list(&[])
}

fn split(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let (axis, keeps_axis) = (x.axis(node.attribute_or("axis", 0)?)?, node.attribute_or("keepdims", true)?);
    match node.optional(1) {
        Some(sizes) if sizes.rank() > 0 => x.cut(axis, sizes),
        Some(size) => x.cut_evenly(axis, size.to_size("split")?),
        None if keeps_axis => x.cut_evenly(axis, Dim::ONE),
        None => x.unstack(axis),
    }
}
