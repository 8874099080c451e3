//! What the TableGen constraints cannot say:
//!
//! - Each op is inside a kernel.
//! - A body takes an element of each input, and yields one of each output.
//! - The kernel can be read, and keeps the rules of [`ge_schedule::tile::verify`] on the module's target.
//!   A custom op is checked for this at each use, when its shapes are known.

use std::iter;

use anyhow::{Context, Result, ensure};
use ge_ir::func::Func;
use ge_ir::memref::MemRef;
use ge_ir::{Operation, Type, Value, View};
use ge_tensor::{DType, TensorType};
use itertools::Itertools;

use crate::kernel::{KERNEL, is_kernel, is_template};
use crate::{Alloc, AnyOp};

pub fn verify(op: AnyOp) -> Result<()> {
    let kernel = op.operation().ancestor::<Func>().filter(|&function| is_kernel(function));
    let kernel =
        kernel.with_context(|| format!("must be inside a function with the attribute `{KERNEL}`"))?;
    let context = kernel.context();
    let tensor = |dtype| Type::tensor(context, &TensorType::scalar(dtype));
    match op {
        AnyOp::Alloc(op) if is_first(op) && !is_template(kernel) => whole(kernel),
        AnyOp::Map(op) => body(*op, op.inputs(), op.outputs(), |dtype| Type::element(context, dtype)),
        AnyOp::Each(op) => body(*op, op.inputs(), op.outputs(), tensor),
        AnyOp::Element(op) => body(*op, op.inputs(), vec![op.output()], tensor),
        _ => Ok(()),
    }
}

/// Whether no alloc of its kernel comes before it.
fn is_first(alloc: Alloc) -> bool {
    let around = iter::successors(Some(*alloc), |op| op.parent()).take_while(|op| !op.is::<Func>());
    let mut before = around.flat_map(|op| {
        let blocks = op.parent().map(Operation::blocks).unwrap_or_default();
        let earlier_blocks = blocks.into_iter().take_while(move |&block| block != op.block());
        iter::successors(op.previous(), |op| op.previous())
            .chain(earlier_blocks.flat_map(|block| block.ops()))
    });
    !before.any(|op| op.is::<Alloc>() || !op.descendants::<Alloc>().is_empty())
}

fn whole(kernel: Func) -> Result<()> {
    let target = ge_kernel::target_at(*kernel)?;
    let (program, origins) = crate::read(kernel, target.vector_cores())?;
    ge_schedule::tile::verify(&program, Some(&target)).map_err(|fault| origins.error(fault))
}

/// `element` is the type that stands for one element in the body.
fn body<'ir>(
    op: Operation<'ir>,
    inputs: Vec<Value<'ir>>,
    outputs: Vec<Value<'ir>>,
    element: impl Fn(DType) -> Type<'ir>,
) -> Result<()> {
    let block = op.region(0).block();
    let end = block.last_op().filter(|op| op.is::<crate::Yield>()).context("must end in tile.yield")?;
    let dtype = |ty: Type| if ty.is_memref() { MemRef::of(ty).map(|ty| ty.dtype) } else { ty.to_dtype() };
    for (verb, found, operands) in [("take", block.arguments(), inputs), ("yield", end.operands(), outputs)] {
        let needed: Vec<_> =
            operands.iter().map(|operand| dtype(operand.ty()).map(&element)).try_collect()?;
        let found = found.into_iter().map(Value::ty).collect_vec();
        ensure!(found == needed, "needs a body that {verb}s {needed:?}, not {found:?}");
    }
    Ok(())
}
