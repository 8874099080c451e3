//! The table of TensorFlow importers.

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
    TABLE.get(op_type).copied()
}

#[cfg(test)]
pub fn op_types() -> impl Iterator<Item = &'static str> {
    TABLE.keys().copied()
}

pub fn reference() -> String {
    crate::table::listing("TensorFlow", TABLE.values().map(|importer| (importer.op_type, importer.note)))
}
