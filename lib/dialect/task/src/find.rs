//! Finds the `task.program` of a model.

use anyhow::{Context, Result};
use ge_ir::Module;

use crate::dialect;

/// Whether the model's function has become a `task.program`, placed or not.
pub fn has_tasks(module: &Module) -> bool {
    program_of(module).is_ok()
}

pub fn program_of(module: &Module) -> Result<dialect::Program<'_>> {
    let last_op = module.main()?.entry().last_op().and_then(|terminator| terminator.previous());
    let program = last_op.and_then(|op| op.view());
    program.context(
        "the model does not end in a task.program\n  help: run --plan-memory, with its pass form-tasks",
    )
}
