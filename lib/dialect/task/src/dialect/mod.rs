//! The `task` ops, and the way between them and a [`Program`](crate::program::Program).

mod read;
mod verify;
mod write;

pub(crate) use read::read;
pub(crate) use write::write;

/// On a task or a loop: the function that carries it out, with its neighbours.
pub(crate) const SUPER_KERNEL: &str = "super_kernel";
/// On a loop: how often it repeats.
pub(crate) const TRIPS: &str = "trips";

ge_ir::include_dialect!("task", verify = verify::verify);
/// On a launch: the sizes that its kernel takes after its buffers.
pub const SIZES: &str = "task.sizes";
