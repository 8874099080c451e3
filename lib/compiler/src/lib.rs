//! Options and the pipeline: the library behind the tools.

mod registry;

pub use registry::registry;
