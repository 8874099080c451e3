//! The functions that hold kernels.

use anyhow::Result;
use ge_ir::{Builder, Context, Module, Type, Value, func};
use ge_isa::CoreKind;

use crate::verify::verify_users;
use crate::{Alloc, buffer_type};

/// Marks a function as a kernel.
pub const KERNEL: &str = "ascend.kernel";
/// Marks a kernel whose flags and barriers are all there.
pub const SYNCHRONIZED: &str = "ascend.synchronized";
/// Marks a kernel whose last buffer holds rings, so that counters order the accesses to it, and not flags.
pub const HAS_RINGS: &str = "ascend.has_rings";
/// Marks a kernel whose computed operands may not fit their fields, and so are checked as it runs.
pub const CHECK_OPERANDS: &str = "ascend.check_operands";

/// For a super kernel's plan: a kernel's cycles if all operands are in L2, and those in which it loads nothing.
pub const CYCLES_IN_L2: &str = "ascend.cycles_in_l2";

/// The core's number, then so many `buffers` and `sizes`.
fn argument_types(context: Context<'_>, buffers: usize, sizes: usize) -> Vec<Type<'_>> {
    let number = Type::integer(context, 64);
    [vec![number], vec![buffer_type(context); buffers], vec![number; sizes]].concat()
}

/// A kernel with an empty body.
pub fn create<'ir>(builder: &Builder<'ir>, name: &str, buffers: usize, sizes: usize) -> func::Func<'ir> {
    let kernel = func::Func::create(builder, name, &argument_types(builder.context(), buffers, sizes));
    kernel.set_flag(KERNEL, true);
    kernel
}

/// The arguments after the core's number: the buffers, and the sizes.
pub fn buffers_and_sizes(kernel: func::Func<'_>) -> [Vec<Value<'_>>; 2] {
    let arguments = kernel.entry().arguments().into_iter().skip(1);
    let (buffers, sizes) = arguments.partition(|argument| argument.ty() == buffer_type(kernel.context()));
    [buffers, sizes]
}

/// Whether the function has the attribute `ascend.kernel`.
pub fn is_kernel(function: func::Func) -> bool {
    function.has_attribute(KERNEL)
}

/// Whether it has buffers on both kinds of a split chip's cores.
pub fn is_for_groups(kernel: func::Func) -> Result<bool> {
    let allocs = kernel.descendants::<Alloc>();
    let has = |kind: CoreKind| allocs.iter().any(|alloc| kind.spaces().contains(&alloc.space()));
    Ok(CoreKind::ALL.into_iter().all(has) && ge_kernel::target_at(*kernel)?.is_split())
}

/// Every kernel of the module, once its form has been checked.
pub fn kernels(module: &Module) -> Result<Vec<func::Func<'_>>> {
    let kernels = module.functions().into_iter().filter(|&function| is_kernel(function));
    kernels.map(|kernel| check(kernel).map(|()| kernel)).collect()
}

pub fn check(kernel: func::Func) -> Result<()> {
    let (arguments, results) = kernel.function_type().signature().unwrap_or_default();
    let buffers = arguments.iter().filter(|&&ty| ty == buffer_type(kernel.context())).count();
    let expected = argument_types(kernel.context(), buffers, arguments.len().saturating_sub(1 + buffers));
    if arguments == expected && results.is_empty() && kernel.body().blocks().len() == 1 {
        let verdict = kernel.entry().arguments().into_iter().skip(1).take(buffers).try_for_each(verify_users);
        return verdict.map_err(|error| kernel.error(format!("kernel @{} {error}", kernel.sym_name())));
    }
    Err(kernel.error(format!(
        "kernel @{} must take an i64 and then buffers, return nothing, and have one block\n  \
         help: write (%core: i64, %input: !ascend.buffer, %output: !ascend.buffer)",
        kernel.sym_name()
    )))
}
