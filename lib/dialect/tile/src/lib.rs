//! The `tile` dialect: each kernel as loops over typed tiles. `docs/tiles.md` describes it.
//!
//! The dialect mirrors [`ge_schedule::tile::Program`], which is plain data. A pass [`read`]s a kernel as
//! that, changes it, and writes it back: [`transform`] does all three. [`apply_schedule`] adds a schedule.

mod form;
mod kernel;
mod passes;
mod read;
mod scalars;
mod sum;
#[cfg(test)]
mod tests;
mod verify;
mod write;

use ge_ir::Pass;
pub use kernel::{SIGNATURE, is_kernel, kernels};
pub use passes::{
    CONVERT, EXPAND_MAPS, INSERT_CROSS_SYNC, PIPELINE_LOOPS, SPLIT_CUBE_VECTOR, apply_schedule, arguments_of,
    check_template, definitions, transform,
};
pub use read::{Origins, read};

ge_ir::include_dialect!("tile", verify = verify::verify);

/// The passes of this crate.
pub const PASSES: &[Pass] = &[CONVERT, SPLIT_CUBE_VECTOR, INSERT_CROSS_SYNC, PIPELINE_LOOPS, EXPAND_MAPS];
