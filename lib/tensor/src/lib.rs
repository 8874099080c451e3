//! Element types, symbolic shapes, layouts and host tensors.

mod dtype;
mod layout;

pub use dtype::DType;
pub use layout::{AxisLayout, BLOCK_BYTES, FRACTAL_ROWS, Layout, Placement};
