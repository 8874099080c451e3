//! The emulated NPU. It executes compiled instructions and knows nothing of graphs.
//!
//! A [`Chip`] launches a kernel of some [`Code`] on its cores, over a global [`Memory`]. Each core
//! interprets its scalar instructions (`scalar`), and hands every NPU instruction to three parts
//! that know nothing of each other: `execute` computes values in issue order, `check` looks for
//! hazards, and `timing` notes costs. A [`Playback`] then times the task, beside others that share [`L2`].

mod call;
mod check;
mod chip;
mod code;
mod core;
mod execute;
mod fault;
mod host;
mod l2;
mod memory;
mod roster;
mod rounding;
mod rules;
mod run;
mod scalar;
mod super_kernel;
#[cfg(test)]
mod tests;
mod threads;
mod timing;
mod trace;

pub use call::{Call, Operand, Role};
pub use check::Intervals;
pub use chip::{Chip, Options};
pub use code::Code;
pub use fault::Fault;
pub use l2::{L2, Served};
pub use memory::Memory;
pub use run::{CoreRun, KernelRun};
pub use super_kernel::{Member, MemberRun, Progress};
pub use timing::{Copied, Playback, STALLS, Stall};
pub use trace::{Event, Trace};

/// The number of pipes, over all kinds of core. Arrays of this length are indexed by `Pipe as usize`.
pub const PIPES: usize = ge_isa::Pipe::ALL.len();
