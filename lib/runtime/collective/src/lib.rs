//! AllReduce over emulated devices.
//!
//! An [`Algorithm`] on a [`Topology`] gives a [`Schedule`] of transfers. The same schedule is
//! costed by the compiler, run on buffers in one process, and run between processes over MPI.

mod mpi;
mod rank_table;
mod reduce;
mod schedule;
mod topology;

pub use mpi::Mpi;
pub use reduce::{average, average_over_mpi};
pub use schedule::{Algorithm, RankStep, Schedule};
pub use topology::Topology;
