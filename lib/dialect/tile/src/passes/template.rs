//! Kernels that come with a signature. Each use gets a copy, in which the open sizes are numbers.

use anyhow::{Context, Result, ensure};
use ge_ir::Value;
use ge_ir::func::Func;
use ge_ir::memref::{DYNAMIC, MemRef};
use ge_kernel::Fused;
use ge_schedule::tile::{self, Program, Tile};
use ge_target::{L2_LINE_BYTES, Target};
use itertools::Itertools;

use crate::read::{argument_tile, read_with};
use crate::{Origins, kernel};

/// Checks the form of a kernel that takes and gives `tensors` tensors in all. Gives its workspace in bytes.
pub fn check_template(template: Func, tensors: usize) -> Result<usize> {
    kernel::check_form(template)?;
    Ok(workspace(template, tensors)?.map_or(0, |workspace| workspace.bytes()))
}

fn workspace(template: Func, tensors: usize) -> Result<Option<Tile>> {
    let arguments = template.entry().arguments();
    ensure!(
        (tensors..=tensors + 1).contains(&arguments.len()),
        "it takes {} memrefs, but needs {tensors}\n  \
         help: give it one for each input and result, then one more if it needs a workspace",
        arguments.len()
    );
    let Some(&workspace) = arguments.get(tensors) else { return Ok(None) };
    let shape = MemRef::of(workspace.ty())?.shape.into_iter().map(usize::try_from).try_collect();
    argument_tile(workspace, shape.ok().context("its workspace needs a fixed size")?).map(Some)
}

/// The template, for the tensors and the cores of `fused`.
pub fn instantiate<'ir>(
    template: Func<'ir>,
    fused: Fused,
    target: &Target,
) -> Result<(Program, Origins<'ir>)> {
    let tensors = [fused.inputs(), fused.outputs()].concat();
    let (needed, given) = (check_template(template, tensors.len())?, fused.workspace_bytes().unwrap_or(0));
    ensure!(needed <= given, "@{} needs `workspace_bytes = {needed}`", template.sym_name());
    let ports = template.entry().arguments().into_iter().zip(&tensors).enumerate();
    let bind = |(index, (argument, &tensor))| {
        bind(argument, tensor).with_context(|| format!("argument {index} of @{}", template.sym_name()))
    };
    let mut arguments: Vec<_> = ports.map(bind).try_collect()?;
    arguments.extend(workspace(template, tensors.len())?);
    let (mut program, origins) = read_with(template, arguments.into(), fused.cores().unwrap_or(1))?;
    if target.is_split() && program.ring_room == 0 {
        // What the task has beyond the kernel's own workspace was kept for rings.
        program.reserve_rings(
            tensors.len(),
            given.saturating_sub(needed.next_multiple_of(L2_LINE_BYTES as usize)),
        );
    }
    tile::verify(&program, Some(target)).map_err(|fault| origins.error(fault))?;
    Ok((program, origins))
}

/// An argument of lower rank than its tensor takes the leading axes as one.
fn bind(argument: Value, tensor: Value) -> Result<Tile> {
    let (declared, ty) = (MemRef::of(argument.ty())?, tensor.tensor_type()?);
    ensure!(ty.is_fixed(), "{ty} has an open size");
    let Tile { dtype, mut shape, .. } = Tile::in_gm(&ty);
    if let Some(kept) = declared.shape.len().checked_sub(1).filter(|&kept| kept <= shape.len()) {
        let leading: usize = shape.drain(..shape.len() - kept).product();
        shape.insert(0, leading);
    }
    let fits = |(&declared, &size): (&i64, &usize)| declared == DYNAMIC || declared == size as i64;
    ensure!(
        declared.dtype == dtype
            && declared.shape.len() == shape.len()
            && declared.shape.iter().zip(&shape).all(fits),
        "{} cannot hold {ty}",
        argument.ty()
    );
    argument_tile(argument, shape)
}
