//! Each op's shape rule and meaning, side by side.

mod aipp;
mod contraction;
mod elementwise;
mod indexing;
mod movement;
mod named;
mod narrow;
mod number;
mod reduction;
mod selection;
mod sources;
mod window;

pub use narrow::NarrowLayout;
