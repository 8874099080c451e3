//! Plain evaluation of the primitive ops, for folding, the host engine and comparison.
//!
//! Each op rounds once, to its result's type. Inputs may have any layout.

mod contraction;
mod difference;
mod elementwise;
mod evaluate;
mod indexing;
mod movement;
mod number;
mod random;
mod reduction;
mod selection;
mod window;

pub use difference::Difference;
pub use evaluate::{bind_inputs, evaluate, evaluate_op, evaluate_open_op, evaluate_with};
pub use random::{Operand, RandomGraph, Sketch};

#[cfg(test)]
mod tests;
