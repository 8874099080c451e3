//! The primitive operations as plain data, with their shape rules and their meanings.

mod computation;
mod decompose;
mod definition;
mod evaluate;
mod families;
mod fields;
mod names;
mod op;
mod operators;
mod requirement;
mod room;
mod shape;
mod window;

pub use computation::{Computation, ComputationBuilder, Node, ValueId};
pub use decompose::Emit;
pub use families::NarrowLayout;
pub use fields::{Attribute, Stored};
pub use ge_tensor::Scalar;
pub use names::{names_op_type, op_type_synonyms};
pub use op::Op;
pub use operators::{BinaryOp, Predicate, ReduceOp, UnaryOp};
pub use requirement::Requirement;
pub use room::reshape_groups;
pub use shape::{ShapeError, broadcast_shapes};
pub use window::Window;

/// The name of the input, an `i32[2]`, that a model with random ops draws from. The runtime supplies it.
pub const SEED_INPUT: &str = "ge.seed";

#[cfg(test)]
mod tests;
