//! AIPP turns camera bytes into a model's input while the NPU loads them.
//!
//! A user's file parses into [`Block`]s. Given the model's image size, a block resolves into
//! [`Settings`]: the record that the `graph.aipp` op and the `load_image` instruction read. For
//! static AIPP that record is a constant, and for dynamic AIPP an input.

mod block;
mod format;
mod keys;
mod resolve;
mod role;
mod settings;
mod syntax;
#[cfg(test)]
mod tests;

pub use block::{Block, Related, parse, read};
pub use format::Format;
pub use resolve::{Resolved, per_image_settings};
pub use role::{Encoding, Picture, Role, settings_input_name};
pub use settings::Settings;
