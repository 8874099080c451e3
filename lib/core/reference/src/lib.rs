//! Plain evaluation of whole computations, for folding, the host engine and comparison, and random graphs.
//!
//! Each op rounds once, to its result's type. Inputs may have any layout.

mod difference;
mod edges;
mod evaluate;
mod random;

pub use difference::Difference;
pub use edges::EdgeCases;
pub use evaluate::{bind_inputs, evaluate, evaluate_op, evaluate_open_op, evaluate_with, with_rank};
pub use random::{Operand, RandomGraph, Sketch};

#[cfg(test)]
mod tests;
