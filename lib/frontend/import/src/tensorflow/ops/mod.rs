//! The importers, by family. TensorFlow's defaults end here.

mod calls;
mod indexing;
mod layers;
mod math;
mod movement;
mod random;

use super::table::Importer;

pub const FAMILIES: &[&[Importer]] = &[
    calls::IMPORTERS,
    indexing::IMPORTERS,
    layers::IMPORTERS,
    math::IMPORTERS,
    movement::IMPORTERS,
    random::IMPORTERS,
];
