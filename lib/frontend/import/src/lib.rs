//! Front ends, which turn a framework's model into the `graph` dialect.
//!
//! Each front end is a table of importers, one for each op. They write formulas in the shared
//! expression layer, `draft`, which `emit` then turns into IR.

mod aten;
mod diagnostics;
mod draft;
mod emit;
mod given;
mod input_shapes;
mod mlir;
mod model_file;
mod onnx;
mod options;
mod order;
mod signature;
mod table;
mod tensorflow;

pub use aten::import_aten;
pub use emit::SOURCE_NODES;
pub use input_shapes::{Extent, InputShapes};
pub use mlir::{OPAQUE_DIALECTS, PASSES, explain_bytecode, import_mlir, is_foreign};
pub use onnx::{import_onnx, import_onnx_bytes};
pub use options::{ChooseSizes, CustomOp, CustomOps, ImportOptions};
pub use tensorflow::{import_tensorflow, import_tensorflow_bytes};

/// The docs' page of supported ops, in Markdown.
pub fn supported_ops() -> String {
    let introduction = "# Supported ops\n\n\
        This page is generated from the importers' tables. [Importing models](importing.md) explains the limits\n\
        that hold for all ops.\n";
    [introduction, &onnx::reference(), &tensorflow::reference(), &aten::reference(), &mlir::reference()]
        .concat()
}
