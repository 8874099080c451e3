//! The functions that hold kernels at this level.

use anyhow::{Context, Result, ensure};
use ge_ir::Module;
use ge_ir::func::Func;
use ge_schedule::Sizes;
use ge_tensor::Dim;

/// Marks a function as a kernel.
pub const KERNEL: &str = "tile.kernel";
/// The depth that `pipeline-loops` has yet to give a kernel.
pub const STAGES: &str = "tile.stages";
/// The arguments that the estimate takes to miss in L2.
pub const UNCACHED: &str = "tile.uncached";
/// The bytes at the end of the workspace that are kept for rings.
pub const RING_ROOM: &str = "tile.ring_room";
/// What the `index` arguments stand for, which follow the memrefs.
pub const SIZES: &str = "tile.sizes";
/// The tensors that a custom op takes and gives, as a function type.
pub const SIGNATURE: &str = "tile.signature";
/// On a `kernel.fused`: the function that an added schedule wrote for it.
pub const IMPLEMENTATION: &str = "tile.implementation";

/// Whether the function has the attribute `tile.kernel`.
pub fn is_kernel(function: Func) -> bool {
    function.has_attribute(KERNEL)
}

/// Whether it is a kernel that no task launches, since each use gets a copy for its own shapes.
pub fn is_template(function: Func) -> bool {
    is_kernel(function) && function.has_attribute(SIGNATURE)
}

/// The kernels that are ready to be transformed and lowered.
pub fn kernels(module: &Module) -> Vec<Func<'_>> {
    module.functions().into_iter().filter(|&function| is_kernel(function) && !is_template(function)).collect()
}

/// Those that it takes at run time.
pub fn sizes(kernel: Func) -> Result<Sizes> {
    let sizes: Sizes = kernel.attribute::<Vec<Dim>>(SIZES)?.into_iter().flatten().collect();
    ensure!(sizes.are_bounded(), "each of its `{SIZES}` needs a range");
    Ok(sizes)
}

pub fn check_form(kernel: Func) -> Result<()> {
    let name = kernel.sym_name();
    let (arguments, results) = kernel.function_type().signature().unwrap_or_default();
    let count = sizes(kernel).with_context(|| kernel.place())?.dims().len();
    let (buffers, sizes) = arguments.split_at(arguments.len().saturating_sub(count));
    ensure!(
        buffers.iter().all(|ty| ty.is_memref()) && results.is_empty() && kernel.body().blocks().len() == 1,
        kernel.error(format!(
            "kernel @{name} must take memrefs, return nothing, and have one block\n  \
             help: write (%input: memref<8x64xf32>, %output: memref<8x64xf32>)"
        ))
    );
    ensure!(
        sizes.len() == count && sizes.iter().all(|ty| ty.is_index()),
        kernel
            .error(format!("kernel @{name} must end its arguments with an index for each of its `{SIZES}`"))
    );
    let known = [KERNEL, STAGES, UNCACHED, RING_ROOM, SIZES, SIGNATURE];
    let mut names = kernel.attributes().into_iter().map(|(name, _)| name);
    match names.find(|name| name.starts_with("tile.") && !known.contains(name)) {
        Some(unknown) => Err(kernel.error(format!(
            "kernel @{name} has the unknown attribute `{unknown}`\n  help: use {}",
            known.join(", ")
        ))),
        None => Ok(()),
    }
}
