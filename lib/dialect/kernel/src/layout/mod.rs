//! Brings convolutions, weights and feature maps into the forms that the Cube works on.

mod candidates;
mod choose;
mod convolution;
mod groups;
mod stem;
mod vector;

use anyhow::Result;
use candidates::is_cube_type;
pub use candidates::{on_npu, unfused_ops};
use convolution::Convolution;
use ge_ir::{Builder, Module, Options, Pass};
use ge_tensor::Layout;

pub const SHAPE_FOR_CUBE: Pass = Pass::new(
    "shape-for-cube",
    "Rewrites grouped convolutions and thin stems to fill the Cube's blocks",
    shape_for_cube,
);

pub const SHAPE_FOR_VECTOR: Pass = Pass::new(
    "shape-for-vector",
    "Rewrites concats that grow or have short runs, and wide pools",
    shape_for_vector,
);

pub const CHOOSE_LAYOUTS: Pass = Pass::new(
    "choose-layouts",
    "Keeps feature maps in NC1HWC0 between layers, and packs the weights",
    choose::run,
);

fn shape_for_cube(module: &mut Module, _: &Options) -> Result<()> {
    for primitive in unfused_ops(module).into_iter().filter_map(on_npu) {
        let Some(conv) = Convolution::of(&primitive)? else { continue };
        if conv.weight_type.layout != Layout::RowMajor || !is_cube_type(conv.weight_type.dtype) {
            continue;
        }
        let b = Builder::before(primitive.operation).located(primitive.operation.location());
        let rewritten = if conv.group_width.is_some() {
            groups::merge(&b, &conv)?
        } else {
            stem::space_to_depth(&b, &conv)?
        };
        if let Some(result) = rewritten {
            primitive.operation.replace_with(&[result]);
        }
    }
    module.operation().erase_dead_ops();
    Ok(())
}

fn shape_for_vector(module: &mut Module, _: &Options) -> Result<()> {
    for primitive in unfused_ops(module).into_iter().rev().filter_map(on_npu) {
        let b = Builder::before(primitive.operation).located(primitive.operation.location());
        if let Some(result) = vector::rewrite(&b, &primitive)? {
            primitive.operation.replace_with(&[result]);
        }
    }
    Ok(())
}
