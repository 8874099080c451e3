//! The `task` ops, and the way between them and a [`Program`](crate::program::Program).

mod read;
mod verify;
mod write;

pub(crate) use read::read;
pub(crate) use write::write;

ge_ir::include_dialect!("task", verify = verify::verify);
