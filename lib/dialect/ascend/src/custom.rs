//! Hand-written kernels, which implement a `graph.custom`.

use anyhow::{Context, Result, ensure};
use ge_graph::GraphValue;
use ge_ir::{Builder, Mapping, Operation, Value, arith, func, llvm};
use ge_kernel::{CUSTOM_MAX_CORES, CUSTOM_WORKSPACE_BYTES, Fused};

use crate::{Cores, Size, kernel};

/// The tensors that a hand-written kernel takes and gives, as a function type.
pub const SIGNATURE: &str = "ascend.signature";

/// Checks the form of a kernel that takes and gives `tensors` tensors in all.
pub fn check_custom_kernel(function: func::Func, tensors: usize) -> Result<()> {
    kernel::check(function)?;
    let known = [
        kernel::KERNEL,
        kernel::SYNCHRONIZED,
        kernel::HAS_RINGS,
        SIGNATURE,
        CUSTOM_WORKSPACE_BYTES,
        CUSTOM_MAX_CORES,
    ];
    for (name, _) in function.attributes() {
        let is_unknown = name.starts_with("ascend.") && !known.contains(&name);
        ensure!(!is_unknown, "it has the unknown attribute `{name}`\n  help: use {}", known.join(", "));
    }
    // LLVM ends the process when its assembler meets a mistake.
    if let Some(assembly) = function.descendants::<llvm::InlineAsm>().first() {
        return Err(
            assembly.error("a kernel cannot hold assembly\n  help: each instruction has an `ascend` op")
        );
    }
    let has_workspace = function.attribute::<usize>(CUSTOM_WORKSPACE_BYTES)?.is_some_and(|bytes| bytes > 0);
    ensure!(
        function.attribute::<usize>(CUSTOM_MAX_CORES)? != Some(0),
        "`{CUSTOM_MAX_CORES}` must be 1 or more"
    );
    let (needed, found) = (tensors + usize::from(has_workspace), function.entry().argument_count() - 1);
    ensure!(
        needed == found,
        "it takes {found} buffers, but needs {needed}\n  \
         help: give it one for each input and result, then one more if it has `{CUSTOM_WORKSPACE_BYTES}`"
    );
    Ok(())
}

/// Fills `kernel` with the body of the function that implements the one op in `fused`.
pub fn instantiate<'ir>(fused: Fused<'ir>, kernel: func::Func<'ir>) -> Result<()> {
    let body = fused.body().block();
    let node = fused.custom_op().context("it holds no custom op")?;
    let mut functions = kernel.block().ops_of::<func::Func>().into_iter();
    let written =
        functions.find(|function| function.sym_name() == node.op_type() && kernel::is_kernel(*function));
    let written = written.with_context(|| format!("the module has no kernel @{}", node.op_type()))?;
    let tensors = [node.inputs(), node.outputs()].concat();
    check_custom_kernel(written, tensors.len())?;

    let ports = [body.arguments(), body.last_op().map(Operation::operands).unwrap_or_default()].concat();
    let (from, to) = (written.entry().arguments(), kernel.entry().arguments());
    let mut mapping = Mapping::from([(from[0], to[0])]);
    for (&buffer, tensor) in from[1..].iter().zip(&tensors) {
        let port = ports.iter().position(|port| port == tensor).context("a tensor of its op is not in GM")?;
        mapping.insert(buffer, to[1 + port]);
    }
    if let Some(&workspace) = from.get(1 + tensors.len()) {
        mapping.insert(workspace, *to.get(1 + ports.len()).context("it has no workspace")?);
    }
    let builder = Builder::at_end(kernel.entry());
    for op in written.entry().ops() {
        builder.clone_op(op, &mut mapping);
    }
    for flag in [kernel::SYNCHRONIZED, kernel::HAS_RINGS] {
        kernel.set_flag(flag, written.has_attribute(flag));
    }
    kernel.set_flag(kernel::CHECK_OPERANDS, true);

    for size in kernel.descendants::<Size>() {
        let port = ports.get(size.buffer().index() - 1);
        let bytes = port.map_or(fused.workspace_bytes(), |port| port.tensor().bytes());
        replace_with_constant(size.bytes(), bytes.context("a shape is not fixed")?);
    }
    for cores in kernel.descendants::<Cores>() {
        replace_with_constant(cores.count(), fused.cores().unwrap_or(1));
    }
    // Constants may show a mistake that the verifier could not see before.
    kernel.verify()
}

fn replace_with_constant(value: Value, constant: usize) {
    if let Some(op) = value.defining_op() {
        op.replace_with(&[arith::integer(&Builder::before(op), value.ty(), constant as i64)]);
    }
}
