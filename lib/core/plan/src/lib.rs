//! Planning on plain data: where buffers lie, in which order tasks run, and on which streams.
//!
//! Tasks are numbered in issue order. Nothing here knows of IR or of a chip, so the same packer
//! serves global memory, UB and L1. The [`check`] module judges the results by other methods than
//! those that made them.

mod buffer;
pub mod check;
mod dependence;
mod minimalloc;
mod order;
mod pack;
mod streams;

pub use buffer::{Buffer, Peak, Usage, peak};
pub use dependence::{Access, dependences};
pub use minimalloc::CsvProblem;
pub use order::order_for_low_peak;
pub use pack::{Packing, pack, pack_across_streams, pack_within};
pub use streams::{
    Cost, Engine, HappensBefore, Job, Machine, Slot, StreamPlan, Workload, assign_streams, end_times,
};
