//! The `task` dialect: buffers, streams and collectives around the kernels.
//!
//! Each pass reads the `task.program` as plain data, changes that, and writes it back. The
//! algorithms that need no tensors are in `ge-plan`.

mod configs;
mod dialect;
mod estimate;
mod export;
pub mod joining;
mod kernels;
mod movement;
mod passes;
mod program;
mod records;

use anyhow::{Context, Result};
use ge_ir::Module;

pub use configs::{record_configs, review_launches};
pub use dialect::DIALECT;
pub use export::{host_action, task_list};
pub use kernels::{regions, source_nodes};
pub use passes::{PLAN_MEMORY, PLAN_TASKS};
pub use records::{Record, amend_records, records};

/// The passes of this crate.
pub const PASSES: &[ge_ir::Pass] = &[PLAN_MEMORY];

/// Whether the model's function has become a `task.program`, placed or not.
pub fn has_tasks(module: &Module) -> bool {
    program_of(module).is_ok()
}

fn program_of(module: &Module) -> Result<dialect::Program<'_>> {
    let last_op = module.main()?.entry().last_op().and_then(|terminator| terminator.previous());
    let program = last_op.and_then(|op| op.view());
    program.context(
        "the model does not end in a task.program\n  help: run --plan-memory, with its pass form-tasks",
    )
}
