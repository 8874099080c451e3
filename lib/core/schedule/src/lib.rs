//! Turns a fused region into tiled loops of NPU instructions, and estimates their time.
//!
//! A region is first normalised to loop nests. The Vector, Cube or attention schedule then proposes
//! tilings, each of which is generated as a [`Program`] and played through a model of the pipes.
//! Whatever those schedules call [`Unsupported`] runs on the [`scalar`] one.

mod attention;
mod cube;
mod in_place;
mod nest;
mod plan;
pub mod program;
pub mod scalar;
mod stage;
#[cfg(test)]
mod tests;
mod transfer;
mod vector;

pub use in_place::may_overwrite;
pub use plan::{Plan, Schedule, candidates, generate, plan};
pub use program::Program;

/// Why no tiled schedule can run a region.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsupported {
    /// Worded for the report, as in "its tiles do not fit in UB".
    pub reason: String,
}

impl Unsupported {
    fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into() }
    }

    fn bad_tiling() -> Self {
        Self::new("the tiling does not suit the region")
    }
}

impl std::fmt::Display for Unsupported {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Unsupported {}
