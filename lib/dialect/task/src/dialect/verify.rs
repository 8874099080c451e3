//! What the TableGen constraints cannot say:
//!
//! - Shapes are fixed or ranged, sizes and stream numbers are sane, and offsets are aligned.
//! - A program's results, arena and lifetimes agree with its tasks.
//! - Each kernel exists, and takes the tensors, cores and workspace that its tasks give it.
//! - The rules of [`Program::check`], on streams and memory.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use ge_ir::func::Func;
use ge_ir::memref::MemRef;
use ge_ir::{Operation, Type};
use ge_kernel::{Engine, Fused};
use ge_tensor::TensorType;

use super::{AnyOp, read};
use crate::kernels::{kernel_in, symbols_in};
use crate::program::MAX_STREAMS;
use crate::program::{ALIGNMENT, Area, Call, Home, Launch, Program, Task, View, Work};

/// Far above any chip's memory, yet low enough that sums cannot overflow.
const MAX_BYTES: usize = 1 << 44;

pub fn verify(op: AnyOp) -> Result<()> {
    match op {
        AnyOp::Program(op) => program(op),
        AnyOp::Buffer(op) => {
            ensure!(
                op.area() != Area::State,
                "cannot be state\n  help: bind an argument that is marked `ge.state`"
            );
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
            ge_kernel::read_takes(*op)?;
            ensure!(
                !ge_kernel::is_config_edited(*op)?,
                "has an edited `config` or `cores`, and its kernel's code was generated for the old ones\n  \
                 help: edit the kernel.fused in IR from before that, or use --kernel-config"
            );
            on_stream(*op, op.stream())
        }
        AnyOp::Host(op) => on_stream(*op, op.stream()),
        AnyOp::Copy(op) => on_stream(*op, op.stream()),
        AnyOp::CopyRow(op) => on_stream(*op, op.stream()),
        AnyOp::Prefetch(op) => on_stream(*op, op.stream()),
        AnyOp::AllReduce(op) => on_stream(*op, op.stream()),
        AnyOp::Record(op) => on_stream(*op, op.stream()),
        AnyOp::Wait(op) => on_stream(*op, op.stream()),
        AnyOp::Yield(_) | AnyOp::If(_) | AnyOp::While(_) => Ok(()),
    }
}

fn contents(ty: &TensorType) -> Result<()> {
    let bytes = ty.room_bytes().with_context(|| format!("needs a fixed shape or ranges, not {ty}"))?;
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
        let inputs = function.entry().arguments();
        for &index in &parallel.sharded {
            let input = inputs.get(index).context("shards an input that does not exist")?;
            ensure!(input.tensor_type()?.rank() > 0, "shards input {index}, which has no axis 0");
        }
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
    let symbols: HashMap<_, _> = symbols_in(function.block()).collect();
    for task in &program.tasks {
        let Some(Call { kernel: symbol, .. }) = task.call() else { continue };
        let definition = symbols.get(symbol.as_str());
        let &definition =
            definition.with_context(|| format!("{:?} runs @{symbol}, which is not defined", task.name))?;
        operands(task, symbol, definition)?;
        if let (Work::Launch(launch), Some(kernel)) = (&task.work, kernel_in(definition)) {
            resources(task, launch, kernel)?;
        }
    }
    Ok(())
}

fn operands(task: &Task, symbol: &str, definition: Operation) -> Result<()> {
    let name = &task.name;
    // Once lowered, a kernel takes addresses and returns nothing.
    let signature = definition.attribute::<Type>("function_type").ok().flatten().and_then(Type::signature);
    let Some((inputs, outputs)) = signature else { return Ok(()) };
    if outputs.is_empty() {
        let is_tiled = inputs.first().is_some_and(|first| first.is_memref());
        let (buffers, sizes): (Vec<_>, Vec<_>) = inputs.into_iter().partition(|ty| ty.is_memref());
        let given = if let Work::Launch(launch) = &task.work { launch.sizes.len() } else { 0 };
        ensure!(
            !is_tiled || sizes.len() == given,
            "{name:?} gives @{symbol} {given} sizes, and it takes {}",
            sizes.len()
        );
        return if is_tiled { memrefs(task, symbol, &buffers) } else { Ok(()) };
    }
    for (types, views) in [(inputs, &task.inputs), (outputs, &task.outputs)] {
        ensure!(types.len() == views.len(), "{name:?} gives @{symbol} the wrong number of operands");
        for (ty, view) in types.into_iter().zip(views) {
            let (needed, given) = (ty.to_tensor_type()?, &view.ty);
            ensure!(
                needed == *given,
                "{name:?} gives @{symbol} {:?}, which is {given} and not {needed}",
                view.name
            );
        }
    }
    Ok(())
}

/// A kernel at the tile level may see a tensor in another shape, but not beyond its end.
fn memrefs(task: &Task, symbol: &str, arguments: &[Type]) -> Result<()> {
    let (name, views) = (&task.name, task.inputs.iter().chain(&task.outputs).chain(&task.workspace));
    ensure!(
        (task.inputs.len() + task.outputs.len()..=views.clone().count()).contains(&arguments.len()),
        "{name:?} gives @{symbol} the wrong number of operands"
    );
    for (&argument, view) in arguments.iter().zip(views) {
        let MemRef { dtype, shape, .. } = MemRef::of(argument)?;
        let bytes =
            shape.iter().fold(dtype.bytes() as u64, |bytes, &size| bytes.saturating_mul(size.max(0) as u64));
        ensure!(
            bytes <= view.bytes(),
            "{name:?} gives @{symbol} {:?}, which is {} and smaller than {argument}",
            view.name,
            view.ty
        );
    }
    Ok(())
}

/// A kernel's code shares out the work among a fixed number of cores, so fewer would leave some undone.
fn resources(task: &Task, launch: &Launch, kernel: Fused) -> Result<()> {
    let (name, symbol) = (&task.name, &launch.call.kernel);
    ensure!(kernel.engine() == Engine::Npu, "{name:?} launches @{symbol}, which needs a task.host");
    let (given, needed) = (launch.cores, kernel.cores().unwrap_or(launch.cores));
    ensure!(
        given == needed,
        "{name:?} has `cores = {given}`, but @{symbol} is scheduled for {needed}\n  help: give both the same"
    );
    ensure!(
        launch.config.is_empty() || launch.config == kernel.config(),
        "{name:?} has a `config` that is not its kernel's\n  help: write it on the kernel.fused in @{symbol}"
    );
    let given = task.workspace.as_ref().map_or(0, View::bytes);
    let needed = kernel.workspace_bytes().unwrap_or(0) as u64;
    ensure!(given >= needed, "{name:?} has {given} bytes of workspace, but @{symbol} needs {needed}");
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
