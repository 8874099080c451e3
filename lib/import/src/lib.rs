//! Front ends, which turn a framework's model into the `graph` dialect.
//!
//! Each front end is a table of importers, one for each op. They write formulas in the shared
//! expression layer, `draft`, which `emit` then turns into IR.

mod diagnostics;
mod draft;
mod emit;
mod input_shapes;
mod model_file;
mod onnx;
mod options;
mod order;
mod signature;

pub use emit::SOURCE_NODES;
pub use input_shapes::{Extent, InputShapes};
pub use onnx::{import_onnx, import_onnx_bytes, onnx_reference};
pub use options::{CustomOp, CustomOps, ImportOptions, Imported};
