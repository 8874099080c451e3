//! What the TableGen constraints cannot say:
//!
//! - Shapes are fixed, sizes and stream numbers are sane, and offsets are aligned.
//! - A program's results, arena and lifetimes agree with its tasks.
//! - Each kernel exists, and takes the tensors that its tasks give it.
//! - The rules of [`Program::check`], on streams and memory.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use ge_ir::func::Func;
use ge_ir::{Operation, Type};
use ge_tensor::TensorType;

use super::{AnyOp, read};
use crate::MAX_STREAMS;
use crate::program::{ALIGNMENT, Home, Program, Work};

/// Far above any chip's memory, yet low enough that sums cannot overflow.
const MAX_BYTES: usize = 1 << 44;

pub fn verify(op: AnyOp) -> Result<()> {
    match op {
        AnyOp::Program(op) => program(op),
        AnyOp::Buffer(op) => {
            let offset = op.offset().unwrap_or(0);
            let is_sane = offset <= MAX_BYTES && (offset as u64).is_multiple_of(ALIGNMENT);
            ensure!(is_sane, "needs an offset that is a multiple of {ALIGNMENT} and within GM, not {offset}");
            contents(&op.contents())
        }
        AnyOp::Bind(op) => contents(&op.source().tensor_type()?),
        AnyOp::View(op) => {
            let (offset, ty) = (op.offset(), op.contents());
            ensure!(offset.is_multiple_of(ty.dtype.bytes()), "starts at {offset}, inside an element of {ty}");
            contents(&ty)
        }
        AnyOp::Launch(op) => {
            ensure!(op.cores() > 0, "needs at least one core");
            on_stream(*op, op.stream())
        }
        AnyOp::Host(op) => on_stream(*op, op.stream()),
        AnyOp::Copy(op) => on_stream(*op, op.stream()),
        AnyOp::AllReduce(op) => on_stream(*op, op.stream()),
        AnyOp::Record(op) => on_stream(*op, op.stream()),
        AnyOp::Wait(op) => on_stream(*op, op.stream()),
        AnyOp::Yield(_) | AnyOp::If(_) | AnyOp::While(_) => Ok(()),
    }
}

fn contents(ty: &TensorType) -> Result<()> {
    let bytes = ty.bytes().with_context(|| format!("needs a fixed shape, not {ty}"))?;
    ensure!(bytes <= MAX_BYTES, "holds {ty}, which no chip has room for");
    Ok(())
}

fn on_stream(op: Operation, stream: usize) -> Result<()> {
    ensure!(op.ancestor::<super::Program>().is_some(), "must be inside a task.program");
    // Collectives take one stream more.
    ensure!(stream <= MAX_STREAMS, "is on stream {stream}, and the last is {MAX_STREAMS}");
    Ok(())
}

fn program(op: super::Program) -> Result<()> {
    let function: Func =
        op.parent().and_then(Operation::view).context("must be directly inside a function")?;
    let (program, _) = read(op)?;
    let results = op.tensors().into_iter().map(|result| result.tensor_type()).collect::<Result<Vec<_>>>()?;
    ensure!(
        program.outputs.iter().map(|view| &view.ty).eq(&results),
        "has other result types than it yields"
    );
    if let Some(parallel) = &program.parallel {
        let inputs = function.entry().argument_count();
        ensure!(parallel.sharded.iter().all(|&input| input < inputs), "shards an input that does not exist");
        ensure!(
            parallel.averaged.iter().all(|&output| output < results.len()),
            "averages a result that does not exist"
        );
    }
    kernels(&program, function)?;
    program.check()?;
    if let Some(arena) = op.arena() {
        let needed = program.memory_plan().arena_bytes;
        ensure!(arena as u64 >= needed, "has an arena of {arena} bytes, and its buffers reach to {needed}");
    }
    lifetimes(op, &program)
}

fn kernels(program: &Program, function: Func) -> Result<()> {
    let siblings = function.block().ops().into_iter();
    let symbols: HashMap<&str, _> =
        siblings.filter_map(|op| Some((op.attribute("sym_name").ok()??, op))).collect();
    for task in &program.tasks {
        let kernel = match &task.work {
            Work::Launch(launch) => &launch.call.kernel,
            Work::Host(call) => &call.kernel,
            _ => continue,
        };
        let name = &task.name;
        let definition = symbols
            .get(kernel.as_str())
            .with_context(|| format!("{name:?} runs @{kernel}, which is not defined"))?;
        // Once lowered, a kernel takes addresses and returns nothing.
        let signature =
            definition.attribute::<Type>("function_type").ok().flatten().and_then(Type::signature);
        let Some((inputs, outputs)) = signature.filter(|(_, outputs)| !outputs.is_empty()) else { continue };
        for (types, views) in [(inputs, &task.inputs), (outputs, &task.outputs)] {
            ensure!(types.len() == views.len(), "{name:?} gives @{kernel} the wrong number of operands");
            for (ty, view) in types.into_iter().zip(views) {
                let ty = ty.to_tensor_type()?;
                ensure!(
                    ty == view.ty,
                    "{name:?} gives @{kernel} {:?}, which is {} and not {ty}",
                    view.name,
                    view.ty
                );
            }
        }
    }
    Ok(())
}

fn lifetimes(op: super::Program, program: &Program) -> Result<()> {
    let planned = program
        .buffers
        .iter()
        .zip(program.lifetimes())
        .filter(|(buffer, _)| matches!(buffer.home, Home::Planned(_)));
    for (declared, (buffer, lifetime)) in op.body().block().ops_of::<super::Buffer>().into_iter().zip(planned)
    {
        let actual = lifetime.map_or(Vec::new(), |(first, last)| vec![first, last]);
        let stated = declared.live().unwrap_or_else(|| actual.clone());
        ensure!(
            stated == actual,
            "says that buffer {:?} is live {stated:?}, but its tasks are {actual:?}",
            buffer.name
        );
    }
    Ok(())
}
