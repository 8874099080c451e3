//! The kernel dialect: fusion, layouts and the choice of schedules.

mod dialect;

pub use dialect::{DIALECT, Engine, Fused, ScheduleKind, Yield};

/// The passes of this crate.
pub const PASSES: &[ge_ir::Pass] = &[];
