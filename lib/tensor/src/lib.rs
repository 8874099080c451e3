//! Element types, symbolic shapes, layouts and host tensors.

mod layout;

pub use layout::{AxisLayout, BLOCK_BYTES, FRACTAL_ROWS, Layout, Placement};
