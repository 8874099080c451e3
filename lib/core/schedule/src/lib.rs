//! Turns a fused region into loops of tile ops and those into NPU instructions, and estimates their time.
//!
//! A region is first normalised to loop nests. The Vector, Cube or attention schedule then proposes
//! [`Config`]s. Each is generated as a [`tile::Program`], lowered to a [`Program`] and played through a
//! model of the pipes. Whatever those schedules call [`Unsupported`] runs on the [`scalar`] one.

mod attention;
mod config;
mod cube;
mod in_place;
mod kernel;
pub mod nest;
mod plan;
pub mod program;
mod region;
pub mod scalar;
mod search;
mod sizes;
mod stage;
#[cfg(test)]
mod tests;
pub mod tile;
mod tiling;
mod vector;
mod view;

pub use attention::{Pattern as AttentionPattern, is_attention};
pub use config::{Config, Setting};
pub use in_place::{may_overwrite, updated_table};
pub use kernel::Schedule;
pub use plan::{
    alternatives, best_split, candidates, check_ranged, configure, double_buffered, generate_tiles, plan,
};
pub use program::Program;
pub use region::Region;
pub use search::Plan;
pub use sizes::Sizes;
pub use tiling::{config_from_tiling, generate, tiling_of};

/// Why no tiled schedule can run a region, or not with some settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsupported {
    /// Worded for the report, as in "its tiles do not fit in UB".
    pub reason: String,
}

impl Unsupported {
    fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into() }
    }
}

impl From<tile::Fault> for Unsupported {
    fn from(fault: tile::Fault) -> Self {
        Self::new(fault.reason)
    }
}

impl std::fmt::Display for Unsupported {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Unsupported {}
