//! The table of importers for ops of MLIR dialects.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use ge_ir::Operation;

use super::node::Node;
use super::{linalg, ops, stablehlo};
use crate::draft::Expr;
use crate::table::listing;

crate::table::define_importer!();

#[derive(Clone, Copy)]
pub struct Entry {
    pub importer: Importer,
    /// Whether it is a formula that holds for single elements and for whole tensors alike.
    pub works_on_elements: bool,
}

const ON_ELEMENTS: &[&[Importer]] = &[
    ops::arith::IMPORTERS,
    ops::math::IMPORTERS,
    ops::tensor::ON_ELEMENTS,
    ops::tosa::ON_ELEMENTS,
    linalg::ON_ELEMENTS,
    stablehlo::elementwise::IMPORTERS,
];

const ON_TENSORS: &[&[Importer]] = &[
    ops::control::IMPORTERS,
    ops::tensor::IMPORTERS,
    ops::torch::IMPORTERS,
    ops::tosa::IMPORTERS,
    linalg::IMPORTERS,
    stablehlo::control::IMPORTERS,
    stablehlo::indexing::IMPORTERS,
    stablehlo::movement::IMPORTERS,
    stablehlo::products::IMPORTERS,
    stablehlo::reductions::IMPORTERS,
];

static TABLE: LazyLock<BTreeMap<&str, Entry>> = LazyLock::new(|| {
    let entries = |families: &'static [&[Importer]], works_on_elements| {
        let importers = families.iter().copied().flatten();
        importers.map(move |&importer| (importer.op_type, Entry { importer, works_on_elements }))
    };
    entries(ON_ELEMENTS, true).chain(entries(ON_TENSORS, false)).collect()
});

pub fn find(op: Operation) -> Option<Entry> {
    TABLE.get(ops::tosa::kept_name(op).unwrap_or(op.name())).copied()
}

const LINALG_REFERENCE: &str = "\nEvery named op that `--linalg-generalize-named-ops` takes counts as a generic: \
    products, convolutions\nand pools in all layouts, quantised ones too, `fill`, `transpose`, `broadcast`, \
    `reduce`, `map` and the\nelement-wise ones.\n";

const TOSA_REFERENCE: &str = "\nAll other ops go through MLIR's own conversion to linalg. That leaves out `custom`, \
    the variables, the\nFourier transforms, and the ops on `i48`, `i4` and floats of under 16 bits.\n";

pub fn reference() -> String {
    const TITLES: [&str; 3] =
        ["linalg on tensors, and the dialects around it", "TOSA", "StableHLO, in generic form"];
    let section_of = |name: &str| match name.split('.').next() {
        Some("tosa") => 1,
        Some("stablehlo" | "chlo" | "sdy") => 2,
        _ => 0,
    };
    let section = |(number, remark): (usize, &str)| {
        let rows = TABLE.values().map(|entry| (entry.importer.op_type, entry.importer.note));
        listing(TITLES[number], rows.filter(|(name, _)| section_of(name) == number)) + remark
    };
    [LINALG_REFERENCE, TOSA_REFERENCE, ""].into_iter().enumerate().map(section).collect()
}
