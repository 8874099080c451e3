//! Reading users' files, and writing results that are whole or absent.

mod generated;
mod inputs;
mod map;
mod names;
mod output;
mod size;
mod text;

#[doc(hidden)]
pub use generated::assert_generated;
pub use inputs::{Inputs, IsAnInput};
pub use map::map;
pub use names::{closest, did_you_mean, extension, matches_glob, safe_file_name};
pub use output::{Outputs, discard_unfinished, write};
pub use size::format_bytes;
pub use text::{decode_text, open, read_text};
