//! The table of ONNX importers.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;

use super::node::Node;
use super::ops::FAMILIES;
use crate::draft::Expr;

/// The newest opset of the default domain whose changes the importers know.
pub const NEWEST_OPSET: i64 = 29;

crate::table::define_importer! {
    /// The oldest opset whose meaning of the op the function has.
    since: i64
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

#[cfg(test)]
pub fn op_types() -> impl Iterator<Item = (&'static str, &'static str)> {
    TABLE.iter().flat_map(|(&domain, importers)| importers.keys().map(move |&op_type| (domain, op_type)))
}

/// The supported ops, as Markdown tables.
pub fn reference() -> String {
    let mut text = String::new();
    for (&domain, importers) in TABLE.iter() {
        let title =
            if domain.is_empty() { format!("up to opset {NEWEST_OPSET}") } else { format!("`{domain}`") };
        text += &format!("\n## ONNX, {title}\n\n| Op | From opset | Notes |\n|---|---|---|\n");
        for Importer { op_type, since, note, .. } in importers.values() {
            text += &format!("| {op_type} | {since} | {note} |\n");
        }
    }
    text
}
