//! The table of ONNX importers.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;

use super::node::Node;
use super::ops::FAMILIES;
use crate::draft::Expr;

/// The newest opset of the default domain whose changes the importers know.
pub const NEWEST_OPSET: i64 = 29;

#[derive(Clone, Copy)]
enum Function {
    One(fn(Node) -> Result<Expr>),
    Many(fn(Node) -> Result<Vec<Expr>>),
}

#[derive(Clone, Copy)]
pub struct Importer {
    op_type: &'static str,
    /// The oldest opset whose meaning of the op the function has.
    pub since: i64,
    function: Function,
    /// A limit that users should know of.
    note: &'static str,
}

impl Importer {
    pub const fn new(op_type: &'static str, since: i64, function: fn(Node) -> Result<Expr>) -> Self {
        Self { op_type, since, function: Function::One(function), note: "" }
    }

    /// For an op with several outputs. The function may give more than the node names.
    pub const fn many(op_type: &'static str, since: i64, function: fn(Node) -> Result<Vec<Expr>>) -> Self {
        Self { op_type, since, function: Function::Many(function), note: "" }
    }

    pub const fn note(self, note: &'static str) -> Self {
        Self { note, ..self }
    }

    pub fn run(self, node: Node) -> Result<Vec<Expr>> {
        match self.function {
            Function::One(function) => Ok(vec![function(node)?]),
            Function::Many(function) => function(node),
        }
    }
}

static TABLE: LazyLock<BTreeMap<&str, BTreeMap<&str, Importer>>> = LazyLock::new(|| {
    let mut table: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for (domain, importers) in FAMILIES {
        table
            .entry(*domain)
            .or_default()
            .extend(importers.iter().map(|importer| (importer.op_type, *importer)));
    }
    table
});

pub fn find(domain: &str, op_type: &str) -> Option<Importer> {
    TABLE.get(domain)?.get(op_type).copied()
}

/// The supported ONNX ops, as Markdown tables.
pub fn onnx_reference() -> String {
    let mut text = String::new();
    for (&domain, importers) in TABLE.iter() {
        let title = if domain.is_empty() {
            format!("ONNX, up to opset {NEWEST_OPSET}")
        } else {
            format!("ONNX, `{domain}`")
        };
        text += &format!("\n## {title}\n\n| Op | From opset | Notes |\n|---|---|---|\n");
        for Importer { op_type, since, note, .. } in importers.values() {
            text += &format!("| {op_type} | {since} | {note} |\n");
        }
    }
    text
}
