//! The `task` dialect: buffers, streams and collectives around the kernels.
//!
//! Each pass reads the `task.program` as plain data, changes that, and writes it back. The
//! algorithms that need no tensors are in `ge-plan`.

mod configs;
mod dialect;
mod estimate;
mod export;
mod find;
pub mod joining;
mod kernels;
mod movement;
mod passes;
mod program;
mod records;

pub use configs::{record_configs, review_launches};
pub use dialect::DIALECT;
pub use export::{host_action, task_list};
pub use find::has_tasks;
pub use kernels::{regions, source_nodes};
pub use passes::{PLAN_MEMORY, PLAN_TASKS};
pub use records::{Record, amend_records, records};

/// The passes of this crate.
pub const PASSES: &[ge_ir::Pass] = &[PLAN_MEMORY];
