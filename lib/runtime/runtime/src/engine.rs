//! Carries out one task on its engine, and says what that cost.

use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ge_emulator::{Call, Chip, Code, Copied, Fault, Intervals, KernelRun, Role};
use ge_isa::{BLOCK_BYTES, FailCode};
use ge_model::{Action, Address, CustomOp, Launch, Operand, Region, Task};
use ge_target::Target;
use ge_tensor::{Bindings, Layout, Tensor};
use itertools::{Itertools, izip};

use crate::RunOptions;
use crate::memory::Regions;
use crate::timeline::Work;

/// What the timeline and the hazard checker need to know of a task.
pub struct Effort {
    pub work: Work,
    pub reads: Intervals,
    pub writes: Intervals,
}

/// Whether the host carries a task out.
pub fn is_by_host(task: &Task) -> bool {
    match task.action {
        Action::Host(_) | Action::Custom(_) => true,
        Action::Copy => {
            task.inputs.iter().chain(&task.outputs).any(|operand| operand.address.region == Region::Host)
        }
        Action::Launch(_) | Action::Prefetch | Action::AllReduce { .. } => false,
    }
}

impl Effort {
    /// For a task that touches exactly its operands.
    pub fn of_operands(task: &Task, regions: &Regions, work: Work) -> Result<Self> {
        let extents = |operands: &[Operand]| -> Result<Vec<Range<u64>>> {
            operands.iter().map(|operand| regions.extent(operand)).collect()
        };
        let (reads, writes) = (extents(&task.inputs)?, extents(&task.outputs)?);
        Ok(Self { work, reads: reads.into_iter().collect(), writes: writes.into_iter().collect() })
    }
}

/// What a kernel is called with, and what the checker knows of that.
pub struct Placed<'a> {
    pub arguments: Vec<u64>,
    pub operands: Vec<ge_emulator::Operand<'a>>,
}

impl<'a> Placed<'a> {
    pub fn new(task: &'a Task, regions: &Regions) -> Result<Self> {
        let inputs = task.inputs.iter().map(|input| (Role::Input(&input.name), input));
        let parts: Vec<_> = task.outputs.iter().map(|output| written_parts(output, regions)).try_collect()?;
        // The other rows of a table keep their values.
        let is_table = |output: &Operand| task.row_copy().is_some() || task.inputs.contains(output);
        let results = task.outputs.iter().zip(&parts).map(|(output, parts)| match parts {
            _ if is_table(output) => (Role::Input(&output.name), output),
            Some(_) => (Role::Workspace, output),
            None => (Role::Result(&output.name), output),
        });
        let placed =
            |(role, operand)| regions.extent(operand).map(|bytes| ge_emulator::Operand { role, bytes });
        let mut operands: Vec<_> = inputs.chain(results).map(placed).try_collect()?;
        if let Some(&Launch { workspace: Some(address), workspace_bytes, .. }) = task.launch() {
            let start = regions.resolve(address)?;
            let bytes = start..start.saturating_add(workspace_bytes);
            operands.push(ge_emulator::Operand { role: Role::Workspace, bytes });
        }
        let arguments = operands.iter().map(|operand| operand.bytes.start).collect_vec();
        for (output, start, parts) in izip!(&task.outputs, &arguments[task.inputs.len()..], parts) {
            let parts = parts.into_iter().flatten().filter(|_| !is_table(output));
            operands.extend(parts.map(|part| ge_emulator::Operand {
                role: Role::Result(&output.name),
                bytes: start + part.start..start + part.end,
            }));
        }
        Ok(Self { arguments, operands })
    }
}

impl From<KernelRun> for Effort {
    fn from(mut ran: KernelRun) -> Self {
        let (reads, writes) = (std::mem::take(&mut ran.reads), std::mem::take(&mut ran.writes));
        Self { work: Work::Cores(Box::new(ran)), reads, writes }
    }
}

pub fn launch(
    task: &Task,
    launch: &Launch,
    code: &Code,
    chip: &mut Chip,
    regions: &mut Regions,
) -> Result<Effort> {
    let Placed { mut arguments, mut operands } = Placed::new(task, regions)?;
    // A hand-written kernel may name a workspace, and ask for no bytes of it.
    if launch.workspace.is_none() && launch.sizes.is_empty() {
        operands.insert(arguments.len(), ge_emulator::Operand { role: Role::Workspace, bytes: 0..0 });
        arguments.push(0);
    }
    for size in &launch.sizes {
        arguments.push(regions.size(size)? as u64);
    }
    let call = Call {
        symbol: &launch.symbol,
        cores: launch.cores,
        takes: launch.takes,
        arguments: &arguments,
        operands: &operands,
    };
    Ok(chip.call(code, call, &mut regions.gm).map_err(|fault| explain(task, fault))?.into())
}

/// The bytes that a kernel must write of a result, if those are not all of its room.
fn written_parts(result: &Operand, regions: &Regions) -> Result<Option<Vec<Range<u64>>>> {
    Ok(match result.ty.layout {
        _ if result.ty.is_fixed() => filled_planes(result).map(Vec::from_iter),
        Layout::RowMajor | Layout::Nc1hwc0 if regions.is_checked => Some(regions.filled(&result.ty)?),
        _ => Some(Vec::new()),
    })
}

/// The same for a result whose last fractals have spare rows. Nothing reads those.
fn filled_planes(result: &Operand) -> Option<impl Iterator<Item = Range<u64>>> {
    let axis = match result.ty.layout {
        Layout::FractalZ => 0,
        Layout::FractalZn => 1,
        Layout::RowMajor | Layout::Nc1hwc0 => return None,
    };
    let shape = result.ty.fixed_shape()?;
    let padded = result.ty.layout.padded_shape(&shape, result.ty.dtype.bytes());
    let [filled, plane] = [shape[axis], padded[axis]].map(|rows| rows * BLOCK_BYTES);
    (filled < plane)
        .then(|| (0..result.bytes()).step_by(plane).map(move |start| start..start + filled as u64))
}

pub fn explain(task: &Task, fault: Fault) -> anyhow::Error {
    match fault {
        Fault::Fail { code, value, limit }
            if FailCode::from_repr(code) == Some(FailCode::IndexOutOfRange) =>
        {
            let indices = task.inputs.iter().filter(|operand| operand.ty.dtype.is_integer());
            let mut names = indices.map(|operand| format!("\"{}\"", operand.name)).peekable();
            let help = if names.peek().is_some() {
                format!("\n  help: check {}", names.join(", "))
            } else {
                String::new()
            };
            anyhow!("{}: index {value} is outside an axis of {limit} entries{help}", culprits(task))
        }
        other => anyhow!("task \"{}\": {other}", task.name),
    }
}

/// Names a task as the user knows it.
pub fn culprits(task: &Task) -> String {
    const SHOWN: usize = 6;
    let mut nodes = task.nodes.iter().take(SHOWN).map(|node| format!("\"{}\" ({})", node.name, node.op_type));
    match task.nodes.len() {
        0 => format!("task \"{}\"", task.name),
        1 => format!("node {}", nodes.join("")),
        2..=SHOWN => format!("one of the nodes {}", nodes.join(", ")),
        _ => format!("one of the nodes {} and those fused with them", nodes.join(", ")),
    }
}

/// Evaluates a host task on values. Returns its results and its modelled time.
pub fn evaluate(
    task: &Task,
    target: &Target,
    options: &RunOptions,
    inputs: &[Tensor],
    bindings: &mut Bindings,
) -> Result<(Vec<Tensor>, f64)> {
    let results = match &task.action {
        Action::Host(computation) => ge_reference::evaluate_with(computation, inputs, bindings),
        Action::Custom(op) => call_custom(op, options, inputs, &task.outputs, bindings),
        _ => bail!("internal error: task \"{}\" is not for the host", task.name),
    };
    let results = results.with_context(|| culprits(task))?;
    let bytes: usize = inputs.iter().chain(&results).map(Tensor::byte_len).sum();
    Ok((results, target.costs.host_operator().microseconds(bytes as u64)))
}

fn call_custom(
    op: &CustomOp,
    options: &RunOptions,
    inputs: &[Tensor],
    outputs: &[Operand],
    bindings: &Bindings,
) -> Result<Vec<Tensor>> {
    let host_ops = options.host_ops.as_ref().with_context(|| {
        format!(
            "nothing implements {}\n  help: compile with --custom-ops, or run the model from Python, after register_op",
            op.op_type
        )
    })?;
    let results = host_ops.call(op, inputs)?;
    let given = results.iter().map(Tensor::ty).collect_vec();
    let expected = outputs.iter().map(|output| output.ty.substitute(bindings)).collect_vec();
    ensure!(
        given == expected,
        "its function returned ({}), but the model was compiled for ({})",
        given.iter().join(", "),
        expected.iter().join(", ")
    );
    Ok(results)
}

pub fn on_host(task: &Task, target: &Target, options: &RunOptions, regions: &mut Regions) -> Result<Effort> {
    let inputs: Vec<_> = task.inputs.iter().map(|operand| regions.tensor(operand)).try_collect()?;
    let (results, busy_us) = evaluate(task, target, options, &inputs, &mut regions.sizes.clone())?;
    for (result, operand) in results.iter().zip(&task.outputs) {
        let result = result.to_layout(operand.ty.layout);
        ensure!(
            result.ty() == operand.ty.substitute(&regions.sizes),
            "internal error: task \"{}\" gave {}",
            task.name,
            result.ty()
        );
        regions.write_tensor(&operand.ty, operand.address, &result)?;
    }
    Effort::of_operands(task, regions, Work::Pause { microseconds: busy_us })
}

/// It changes no value, so it races with nothing.
pub fn prefetch(task: &Task, regions: &Regions, target: &Target) -> Result<Effort> {
    ensure!(target.is_split(), "task {:?} prefetches, and {} has no engine for that", task.name, target.name);
    let data = task.inputs.first().context("internal error: a prefetch has no operand")?;
    regions.read(data.address, data.bytes() as usize)?;
    let work = Work::Prefetch(regions.extent(data)?);
    Ok(Effort { work, reads: Intervals::default(), writes: Intervals::default() })
}

pub fn copy(task: &Task, regions: &mut Regions, target: &Target) -> Result<Effort> {
    match task.row_copy() {
        Some(operands) => copy_row(task, operands, regions, target),
        None => copy_whole(task, None, regions, target),
    }
}

/// `index` is what the copy reads first, to find its place.
fn copy_whole(
    task: &Task,
    index: Option<Range<u64>>,
    regions: &mut Regions,
    target: &Target,
) -> Result<Effort> {
    // All are read first, since loop-carried values may change places.
    let (mut ranges, mut values) = (Vec::new(), Vec::new());
    for (input, output) in task.inputs.iter().zip(&task.outputs) {
        for run in regions.filled(&input.ty)? {
            let [source, place] = [input, output]
                .map(|own| Address { offset: own.address.offset.saturating_add(run.start), ..own.address });
            let (from, bytes) = (regions.resolve(source)?, run.end - run.start);
            if let Some(stale) =
                regions.is_checked.then(|| regions.gm.first_unwritten(from..from + bytes)).flatten()
            {
                let (name, byte) = (&task.name, stale - from + run.start);
                bail!(
                    "hazard in the copy {name:?}: it reads byte {byte} of {:?}, which nothing wrote",
                    input.name
                );
            }
            values.push((place, regions.read(source, bytes as usize)?.to_vec()));
            ranges.push(Copied { from, to: regions.resolve(place)?, bytes });
        }
    }
    values.iter().try_for_each(|(place, value)| regions.write(*place, value))?;

    let work = match is_by_host(task) {
        true => Work::Pause {
            microseconds: target.costs.host_copy().microseconds(ranges.iter().map(|range| range.bytes).sum()),
        },
        false => Work::Cores(Box::new(KernelRun::of_copy(target, &ranges, index))),
    };
    Effort::of_operands(task, regions, work)
}

/// Reads the index, and then is a plain copy to the place that it names.
fn copy_row(
    task: &Task,
    [row, index, table]: [&Operand; 3],
    regions: &mut Regions,
    target: &Target,
) -> Result<Effort> {
    let (at, rows) = (regions.tensor(index)?.get(0).as_i64(), regions.size(&table.ty.shape[0])?);
    ensure!(
        (-rows..rows).contains(&at),
        "{}: index {at} is outside an axis of {rows} entries",
        culprits(task)
    );
    let offset = table.address.offset.saturating_add(at.rem_euclid(rows) as u64 * row.bytes());
    let place = Operand { address: Address { offset, ..table.address }, ..row.clone() };
    let plain = Task { inputs: vec![row.clone()], outputs: vec![place], ..task.clone() };
    let effort = copy_whole(&plain, Some(regions.extent(index)?), regions, target)?;
    Ok(Effort { reads: [regions.extent(row)?, regions.extent(index)?].into_iter().collect(), ..effort })
}
