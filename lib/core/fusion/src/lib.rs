//! Fusion rules, their matcher, and the choice of kernels by cost, on plain data.
//!
//! [`fuse`] takes a [`Graph`], finds where each [`Rule`] matches, and merges nodes into kernels
//! wherever a rule allows it and the [`CostModel`] says that it pays.

mod graph;
mod matcher;
mod region;
mod rules;
mod select;

pub use ge_model::SourceNode as Source;
pub use graph::{Graph, Node, NodeId, Placement, ValueId};
pub use region::Region;
pub use rules::{Check, Rule, RuleSet, Switches};
pub use select::{Apart, CostModel, Fusion, Kernel, NotFused, RuleCount, Step, fuse};

#[cfg(test)]
mod tests;
