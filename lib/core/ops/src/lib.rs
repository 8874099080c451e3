//! The primitive operations as plain data.

mod aipp;
mod computation;
mod decompose;
mod names;
mod op;
mod requirement;
mod shape;
mod window;

pub use computation::{Computation, ComputationBuilder, Node, ValueId};
pub use decompose::Emit;
pub use ge_tensor::Scalar;
pub use names::{names_op_type, op_type_synonyms};
pub use op::{BinaryOp, Op, Predicate, ReduceOp, UnaryOp};
pub use requirement::Requirement;
pub use shape::{ShapeError, broadcast_shapes};
pub use window::Window;

#[cfg(test)]
mod tests;
