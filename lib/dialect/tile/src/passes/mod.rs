//! The passes into the tile level, and on it.

mod added;
mod convert;
mod template;

pub use added::{apply_schedule, arguments_of};
use anyhow::Result;
pub use convert::{PASS as CONVERT, definitions};
use ge_ir::{Module, Options, Pass};
use ge_schedule::Config;
use ge_schedule::tile::{self, Fault, Program};
use ge_target::Target;
use rustc_hash::FxHashMap;
pub use template::check_template;

use crate::kernel::{STAGES, kernels};
use crate::{read, write};

pub const SPLIT_CUBE_VECTOR: Pass = Pass::new(
    "split-cube-vector",
    "On a split chip, makes a program for each kind of core, with rings in GM between them",
    |module, _| try_transform(module, tile::split_cube_vector),
);

pub const INSERT_CROSS_SYNC: Pass = Pass::new(
    "insert-cross-sync",
    "Orders the two ends of each ring, with counters between the cores",
    |module, _| transform(module, tile::insert_cross_sync),
);

pub const PIPELINE_LOOPS: Pass =
    Pass::new("pipeline-loops", "Gives tiles their slots, and starts loads iterations ahead", pipeline_loops);

pub const EXPAND_MAPS: Pass = Pass::new(
    "expand-maps",
    "Takes each tile.map apart, into maps of one vector instruction",
    |module, _| transform(module, tile::expand_maps),
);

fn pipeline_loops(module: &mut Module, _: &Options) -> Result<()> {
    let mut depths = FxHashMap::default();
    for kernel in kernels(module) {
        depths.extend(
            kernel.attribute::<usize>(STAGES).ok().flatten().map(|stages| (kernel.sym_name(), stages)),
        );
    }
    transform(module, |program| {
        let is_due = program.stages.is_some();
        tile::pipeline_loops(program);
        is_due
    })?;
    // The depth may have been edited since the kernel was scheduled.
    ge_task::amend_records(module, |symbol, record| {
        if let Some(&stages) = depths.get(symbol).filter(|_| record.config.get(Config::STAGES).is_some()) {
            record.config.set(Config::STAGES, stages);
        }
    })
}

/// Runs `change` on each kernel as plain data. It says whether it has changed anything. A result that
/// breaks a rule, or does not fit the target, is an error at the op that it stems from.
pub fn transform(module: &Module, mut change: impl FnMut(&mut Program) -> bool) -> Result<()> {
    try_transform(module, |program, _| Ok(change(program)))
}

fn try_transform(
    module: &Module,
    mut change: impl FnMut(&mut Program, &Target) -> Result<bool, Fault>,
) -> Result<()> {
    let target = ge_kernel::target_of(module)?;
    for kernel in kernels(module) {
        let (mut program, origins) = read(kernel, target.vector_cores())?;
        let check =
            |program: &Program| tile::verify(program, Some(&target)).map_err(|fault| origins.error(fault));
        check(&program)?;
        if change(&mut program, &target).map_err(|fault| origins.error(fault))? {
            check(&program)?;
            write::fill(kernel, &program, &origins)?;
        }
    }
    Ok(())
}
