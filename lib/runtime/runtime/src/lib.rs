//! Runs a compiled model on the emulator, and says how long the chip would take.
//!
//! Values are computed task by task, in issue order. Each task hands its work to one timeline for the
//! whole chip, which follows behind.

mod aipp;
mod device;
mod dispatch;
mod engine;
mod inputs;
mod log;
mod memory;
mod options;
mod overflow;
mod parallel;
mod ranged;
mod report;
mod room;
mod run;
mod script;
mod seed;
mod session;
mod timeline;

pub use aipp::AippSettings;
pub use dispatch::check_inputs;
pub use ge_collective::Mpi;
pub use inputs::{conform_inputs, random_inputs, random_inputs_from};
pub use options::{HostOps, RunOptions};
pub use parallel::Ranks;
pub use ranged::DeviceState;
pub use report::{Counted, LayerError, MemoryReport, Report, RunReport, TaskReport};
pub use run::{Arrays, Communication, RankSpan, Run, TaskRun};
pub use script::Specialiser;
pub use seed::{is_seed, set_seed};
pub use session::Session;

#[cfg(test)]
mod tests;
