//! From a `task.program` to plain data.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use ge_collective::Topology;
use ge_ir::{Block, Operation, Value, func::Func};
use ge_model::Parallel;

use super::{AnyOp, SIZES, SUPER_KERNEL, TRIPS};
use crate::kernels::source_nodes;
use crate::program::{Call, Home, Launch, Marker, Program, Task, View, Work};

/// The program, and the constants that its [`Home::Weight`]s index.
///
/// The ops inside must be valid each by itself. Errors are about how they fit together.
pub fn read<'ir>(op: super::Program<'ir>) -> Result<(Program, Vec<Value<'ir>>)> {
    let mut reader = Reader::default();
    reader.program.placed = op.arena().is_some();
    if let Some(servers) = op.servers() {
        let (sharded, averaged) = (op.sharded().unwrap_or_default(), op.averaged().unwrap_or_default());
        reader.program.parallel = Some(Parallel { topology: Topology::new(&servers)?, sharded, averaged });
    }
    reader.block(op.body().block())?;
    Ok((reader.program, reader.constants))
}

#[derive(Default)]
struct Reader<'ir> {
    program: Program,
    constants: Vec<Value<'ir>>,
    /// For each `!task.ref`, and for each tensor that has been bound.
    views: HashMap<Value<'ir>, View>,
    /// The tasks that have ended when each event happens.
    events: HashMap<Value<'ir>, Vec<usize>>,
    streams: HashMap<usize, Stream>,
}

#[derive(Default)]
struct Stream {
    last_task: Option<usize>,
    /// What its next task has to wait for.
    waits: Vec<usize>,
}

impl<'ir> Reader<'ir> {
    fn block(&mut self, block: Block<'ir>) -> Result<()> {
        for op in block.ops() {
            let task_op = op.view().with_context(|| format!("may hold only task ops, not {}", op.name()))?;
            self.op(task_op)?;
        }
        Ok(())
    }

    fn op(&mut self, op: AnyOp<'ir>) -> Result<()> {
        match op {
            AnyOp::Program(_) => bail!("may not hold another program"),
            AnyOp::Yield(op) => self.program.outputs = self.views(&op.refs())?,
            AnyOp::Buffer(op) => self.buffer(op)?,
            AnyOp::Bind(op) => self.bind(op)?,
            AnyOp::View(op) => {
                let base = self.view(op.base())?;
                let offset = base.offset.saturating_add(op.offset() as u64);
                let view =
                    View { name: op.label().to_owned(), ty: op.contents(), buffer: base.buffer, offset };
                ensure!(
                    view.range().end <= base.range().end,
                    "view {:?} ends outside {:?}",
                    view.name,
                    base.name
                );
                self.views.insert(op.place(), view);
            }
            AnyOp::Launch(op) => {
                let launch = Launch {
                    call: call(op.kernel(), op.rule(), op.reason()),
                    schedule: op.schedule().to_owned(),
                    cores: op.cores(),
                    takes: ge_kernel::read_takes(*op)?,
                    config: crate::configs::record_on(op)?,
                    tiling: op.tiling().unwrap_or_default(),
                    cycles: op.cycles(),
                    sizes: op.attribute(SIZES)?.unwrap_or_default(),
                };
                let task = self.task(op.label(), Work::Launch(launch), &op.inputs(), &op.outputs())?;
                let workspace = op.workspace().map(|place| self.view(place)).transpose()?;
                self.issue(*op, op.stream(), Task { workspace, ..task });
            }
            AnyOp::Host(op) => {
                let work = Work::Host(call(op.kernel(), op.rule(), op.reason()));
                self.issue(*op, op.stream(), self.task(op.label(), work, &op.inputs(), &op.outputs())?);
            }
            AnyOp::Copy(op) => {
                self.issue(
                    *op,
                    op.stream(),
                    self.task(op.label(), Work::Copy, &[op.source()], &[op.destination()])?,
                );
            }
            AnyOp::CopyRow(op) => {
                let task = self.task(op.label(), Work::CopyRow, &[op.source(), op.index()], &[op.table()])?;
                self.issue(*op, op.stream(), task);
            }
            AnyOp::Prefetch(op) => {
                self.issue(*op, op.stream(), self.task(op.label(), Work::Prefetch, &[op.data()], &[])?);
            }
            AnyOp::AllReduce(op) => {
                let work = Work::AllReduce(op.algorithm());
                self.issue(*op, op.stream(), self.task(op.label(), work, &[op.data()], &[op.data()])?);
            }
            AnyOp::Record(op) => {
                let stream = self.streams.entry(op.stream()).or_default();
                self.events
                    .insert(op.event(), stream.waits.iter().copied().chain(stream.last_task).collect());
            }
            AnyOp::Wait(op) => {
                let ended =
                    self.events.get(&op.event()).context("waits for an event before its task.record")?;
                self.streams.entry(op.stream()).or_default().waits.extend(ended);
            }
            AnyOp::If(op) => {
                self.mark(Marker::If, &[op.condition()])?;
                self.block(op.then_body().block())?;
                self.mark(Marker::Else, &[])?;
                self.block(op.else_body().block())?;
                self.mark(Marker::EndIf, &[])?;
            }
            AnyOp::While(op) => {
                let (super_kernel, trips) =
                    (op.attribute::<String>(SUPER_KERNEL)?, op.attribute::<i64>(TRIPS)?);
                let start = self.mark(Marker::While, &[op.condition()])?;
                start.trips =
                    trips.map(usize::try_from).transpose().context("has a loop of fewer than 0 trips")?;
                start.super_kernel.clone_from(&super_kernel);
                self.block(op.body().block())?;
                self.mark(Marker::EndWhile, &[op.condition()])?.super_kernel = super_kernel;
            }
        }
        Ok(())
    }

    fn buffer(&mut self, op: super::Buffer<'ir>) -> Result<()> {
        let name = op.label();
        ensure!(
            op.offset().is_some() == self.program.placed,
            "must have an arena and an offset for every buffer, or neither; see buffer {name:?}"
        );
        let view = self.program.add_buffer(name.to_owned(), op.contents(), Home::Planned(op.area()));
        self.program.buffers[view.buffer].offset = op.offset().unwrap_or(0) as u64;
        self.views.insert(op.place(), view);
        Ok(())
    }

    fn bind(&mut self, op: super::Bind<'ir>) -> Result<()> {
        let source = op.source();
        if !self.views.contains_key(&source) {
            let home = if source.defining_op().is_some() {
                self.constants.push(source);
                Home::Weight(self.constants.len() - 1)
            } else {
                let function = source.block().parent().view::<Func>();
                let function =
                    function.with_context(|| format!("binds {:?}, which is not an input", op.label()))?;
                Home::of_argument(function, source.index())
            };
            let view = self.program.add_buffer(op.label().to_owned(), source.tensor_type()?, home);
            self.views.insert(source, view);
        }
        self.views.insert(op.place(), self.view(source)?);
        Ok(())
    }

    fn view(&self, place: Value<'ir>) -> Result<View> {
        self.views.get(&place).cloned().context("uses a !task.ref that it has not defined")
    }

    fn views(&self, places: &[Value<'ir>]) -> Result<Vec<View>> {
        places.iter().map(|&place| self.view(place)).collect()
    }

    fn task(&self, name: &str, work: Work, inputs: &[Value<'ir>], outputs: &[Value<'ir>]) -> Result<Task> {
        Ok(Task::new(name.to_owned(), work, self.views(inputs)?, self.views(outputs)?))
    }

    fn issue(&mut self, op: Operation<'ir>, stream: usize, task: Task) {
        let next = Stream { last_task: Some(self.program.tasks.len()), waits: Vec::new() };
        let waits = self.streams.insert(stream, next).unwrap_or_default().waits;
        let super_kernel = op.attribute(SUPER_KERNEL).ok().flatten();
        self.program.tasks.push(Task { nodes: source_nodes(op), stream, waits, super_kernel, ..task });
    }

    fn mark(&mut self, marker: Marker, condition: &[Value<'ir>]) -> Result<&mut Task> {
        self.streams.clear();
        self.program.tasks.push(Task::at(marker, self.views(condition)?));
        Ok(self.program.tasks.last_mut().expect("it was just pushed"))
    }
}

fn call(kernel: &str, rule: Option<&str>, reason: Option<&str>) -> Call {
    Call { kernel: kernel.to_owned(), rule: rule.map(str::to_owned), reason: reason.map(str::to_owned) }
}
