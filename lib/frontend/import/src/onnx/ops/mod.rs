//! The importers, by family. ONNX's defaults and the differences between its opsets end here.

mod activations;
mod ascend;
mod attention;
mod control;
mod elementwise;
mod images;
mod indexing;
mod linear;
mod microsoft;
mod movement;
mod normalization;
mod quantized;
mod random;
mod recurrent;
mod reductions;
mod resize;
mod sequences;
mod shapes;
mod signal;
mod windows;

pub use microsoft::DOMAIN as MICROSOFT;
pub use sequences::takes_sequences;

use super::table::Importer;

/// Each family with its domain.
pub const FAMILIES: &[(&str, &[Importer])] = &[
    ("", activations::IMPORTERS),
    ("", ascend::IMPORTERS),
    ("", attention::IMPORTERS),
    ("", control::IMPORTERS),
    ("", elementwise::IMPORTERS),
    ("", images::IMPORTERS),
    ("", indexing::IMPORTERS),
    ("", linear::IMPORTERS),
    ("", movement::IMPORTERS),
    ("", normalization::IMPORTERS),
    ("", quantized::IMPORTERS),
    ("", random::IMPORTERS),
    ("", recurrent::IMPORTERS),
    ("", reductions::IMPORTERS),
    ("", resize::IMPORTERS),
    ("", sequences::IMPORTERS),
    ("", shapes::IMPORTERS),
    ("", signal::IMPORTERS),
    ("", windows::IMPORTERS),
    (MICROSOFT, microsoft::attention::IMPORTERS),
    (MICROSOFT, microsoft::blocks::IMPORTERS),
    (MICROSOFT, microsoft::fused::IMPORTERS),
    (MICROSOFT, microsoft::grouped_attention::IMPORTERS),
    (MICROSOFT, microsoft::norms::IMPORTERS),
    (MICROSOFT, microsoft::quantized::IMPORTERS),
    (MICROSOFT, microsoft::rotary::IMPORTERS),
];
