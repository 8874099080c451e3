//! Turns a fused region into tiled loops of NPU instructions, and estimates their time.

pub mod program;
pub mod scalar;
