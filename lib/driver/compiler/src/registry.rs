//! Every dialect and pass of GE.

use ge_ir::Registry;

/// An out-of-tree tool adds its own with [`Registry::with`].
pub fn registry() -> Registry {
    Registry::new()
        .with(ge_graph::DIALECT, ge_graph::PASSES)
        .with(ge_kernel::DIALECT, ge_kernel::PASSES)
        .with(ge_task::DIALECT, ge_task::PASSES)
        .with(ge_tile::DIALECT, ge_tile::PASSES)
        .with(ge_ascend::DIALECT, ge_ascend::PASSES)
        .with_opaque_dialects(&ge_import::OPAQUE_DIALECTS)
        .with_passes(ge_import::PASSES)
        .with_passes(ge_codegen::PASSES)
        .with_passes(ge_custom::PASSES)
}
