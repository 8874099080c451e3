//! The importers, by family. PyTorch's type promotion and defaults end here.

mod attention;
mod elementwise;
mod indexing;
mod layers;
mod movement;
mod random;
mod reductions;
mod resize;
mod windows;

use super::table::Importer;

pub const FAMILIES: &[&[Importer]] = &[
    attention::IMPORTERS,
    elementwise::IMPORTERS,
    indexing::IMPORTERS,
    layers::IMPORTERS,
    movement::IMPORTERS,
    random::IMPORTERS,
    reductions::IMPORTERS,
    resize::IMPORTERS,
    windows::IMPORTERS,
];
