//! The emulated NPU. It executes compiled instructions and knows nothing of graphs.
//!
//! A [`Chip`] launches a kernel of some [`Code`] on its cores, over a global [`Memory`]. Each core
//! interprets its scalar instructions (`scalar`), and hands every NPU instruction to three parts
//! that know nothing of each other: `execute` computes values in issue order, `check` looks for
//! hazards, and `script` notes costs. A [`Playback`] then times the task, beside others that share [`L2`].

mod bitmap;
mod call;
mod check;
mod chip;
mod code;
mod core;
mod core_run;
mod execute;
mod fault;
mod gm_move;
mod host;
mod intervals;
mod l2;
mod memory;
mod roster;
mod rounding;
mod rules;
mod run;
mod scalar;
mod script;
mod super_kernel;
mod task;
#[cfg(test)]
mod tests;
mod threads;
mod time;
mod timing;
mod trace;

pub use call::{Call, Operand, Role};
pub use chip::Chip;
pub use code::Code;
pub use core_run::{CoreRun, STALLS, Stall};
pub use fault::Fault;
pub use intervals::Intervals;
pub use l2::{L2, Served};
pub use memory::{Allocation, Memory};
pub use run::{KernelRun, MemberRun};
pub use super_kernel::{Member, Progress};
pub use task::Options;
pub use timing::{Copied, Playback};
pub use trace::{Event, Trace};

/// The number of pipes, over all kinds of core. Arrays of this length are indexed by `Pipe as usize`.
pub const PIPES: usize = ge_isa::Pipe::ALL.len();
