//! The table of ATen importers. One importer covers all overloads of its op.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;

use super::node::Node;
use super::ops::FAMILIES;
use crate::draft::Expr;

crate::table::define_importer!();

static TABLE: LazyLock<BTreeMap<&str, Importer>> = LazyLock::new(|| {
    FAMILIES.iter().copied().flatten().map(|importer| (importer.op_type, *importer)).collect()
});

pub fn find(op_type: &str) -> Option<Importer> {
    TABLE.get(op_type.strip_prefix("aten.")?).copied()
}

pub fn reference() -> String {
    crate::table::listing(
        "ATen, after PyTorch's decompositions",
        TABLE.values().map(|importer| (importer.op_type, importer.note)),
    )
}
