//! The passes of the graph level, and their order.

mod fold;
mod host;
mod specialize;

use ge_ir::Pass;
pub use host::{host_reason, set_host_reason};
pub use specialize::specialize;

pub const SIMPLIFY: Pass =
    Pass::pipeline("simplify-graph", "Prepares an imported graph for fusion", &[fold::PASS]);

pub const PASSES: &[Pass] = &[SIMPLIFY, specialize::PASS];
