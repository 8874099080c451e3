//! The importers, by family. TensorFlow's defaults end here.

mod calls;
mod detection;
mod indexing;
mod layers;
mod lists;
mod math;
mod movement;
mod quantization;
mod random;
mod resize;

use super::table::Importer;

pub const FAMILIES: &[&[Importer]] = &[
    calls::IMPORTERS,
    detection::IMPORTERS,
    indexing::IMPORTERS,
    layers::IMPORTERS,
    lists::IMPORTERS,
    math::IMPORTERS,
    movement::IMPORTERS,
    quantization::IMPORTERS,
    random::IMPORTERS,
    resize::IMPORTERS,
];
