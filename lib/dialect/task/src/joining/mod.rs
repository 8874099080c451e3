//! Plans super kernels: which runs of tasks become one launch, where their cores meet, and which weights
//! each kernel reads ahead. The `ascend` dialect makes the code.

mod code;
mod lookahead;
mod orders;
mod phases;

use std::ops::Range;

use anyhow::Result;
use ge_ir::{Builder, Module, Operation};
use ge_target::Target;
use itertools::Itertools;

pub use self::code::{Code, Facts, Launch, Pace, Part};
pub use self::lookahead::LINE_BYTES;
pub use self::orders::{Duty, Member, Order, SuperKernel};
use crate::dialect;
use crate::program::{Area, Marker, Program, Task, Work};

/// The most tasks in one super kernel, whose arguments must fit on the stack.
const MOST_MEMBERS: usize = 1024;
/// The most that its loops may execute, since a run keeps a record of each.
pub(crate) const MOST_EXECUTIONS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub struct Settings {
    /// Whether to join more than the loops of known length.
    pub joins_all: bool,
    pub reads_ahead: bool,
}

/// Whether [`join`] may find anything to do, or has been at work.
pub fn may_join(module: &Module, joins_all: bool) -> bool {
    let is_marked =
        |op: Operation| op.has_attribute(dialect::TRIPS) || op.has_attribute(dialect::SUPER_KERNEL);
    crate::find::program_of(module)
        .is_ok_and(|program| joins_all || program.descendants().into_iter().any(is_marked))
}

/// Marks the tasks of each super kernel, and returns what those must do. A program that has some stays as it is.
pub fn join(module: &Module, settings: Settings, code: &mut dyn Code) -> Result<Vec<SuperKernel>> {
    let (op, target) = (crate::find::program_of(module)?, ge_kernel::target_of(module)?);
    let (mut program, constants) = dialect::read(op)?;
    if !program.placed || program.tasks.iter().any(|task| task.super_kernel.is_some()) {
        return Ok(Vec::new());
    }
    let names =
        (0..).map(|number| format!("super_kernel_{number}")).filter(|name| module.function(name).is_none());
    for (run, name) in runs(&program, settings.joins_all, code).into_iter().zip(names) {
        program.tasks[run].iter_mut().for_each(|task| task.super_kernel = Some(name.clone()));
    }
    drop_prefetches_within(&mut program);
    if settings.joins_all && settings.reads_ahead {
        lookahead::plan(&mut program, &target, code)?;
    }
    let joined = super_kernels(&program, &target, code);
    if !joined.is_empty() {
        op.replace_with(&dialect::write(&program, &constants, &Builder::before(op)).tensors());
    }
    Ok(joined)
}

fn super_kernels(program: &Program, target: &Target, code: &dyn Code) -> Vec<SuperKernel> {
    let plan = |tasks: &[Task]| {
        let symbol = tasks[0].super_kernel.clone()?;
        let members = tasks.iter().filter(|task| task.marker().is_none());
        let buffers = members.map(|task| task.views().count()).sum();
        let sizes = tasks.iter().flat_map(Task::sizes).unique().collect_vec();
        Some(SuperKernel {
            symbol,
            buffers,
            sizes: sizes.len(),
            body: phases::orders(program, tasks, &sizes, target, code),
        })
    };
    program.tasks.chunk_by(|a, b| a.super_kernel == b.super_kernel).filter_map(plan).collect()
}

/// Tasks that can be joined as a whole: one, or a loop.
struct Stretch {
    end: usize,
    executions: usize,
}

fn runs(program: &Program, joins_all: bool, code: &dyn Code) -> Vec<Range<usize>> {
    let (mut runs, mut next) = (Vec::<(Range<usize>, usize)>::new(), 0);
    let is_prefetch = |task: &Task| task.work == Work::Prefetch;
    while let Some(task) = program.tasks.get(next) {
        let start = next;
        let is_wanted = if joins_all { !is_prefetch(task) } else { task.marker().is_some() };
        let Some(Stretch { end, executions }) = stretch(program, start, code).filter(|_| is_wanted) else {
            next += 1;
            continue;
        };
        match runs.last_mut() {
            Some((run, total))
                if joins_all
                    && program.tasks[run.end..start].iter().all(is_prefetch)
                    && end - run.start <= MOST_MEMBERS
                    && *total + executions <= MOST_EXECUTIONS =>
            {
                (run.end, *total) = (end, *total + executions);
            }
            _ => runs.push((start..end, executions)),
        }
        next = end;
    }
    runs.into_iter().filter(|run| run.1 > 1).map(|run| run.0).collect()
}

fn stretch(program: &Program, start: usize, code: &dyn Code) -> Option<Stretch> {
    let task = &program.tasks[start];
    let alone = |executions| Stretch { end: start + 1, executions };
    // A run leaves out a task whose results are empty, and could not within a launch.
    let may_be_empty =
        |view: &crate::program::View| view.ty.elements().bounds().0 == 0 && !view.ty.is_fixed();
    match &task.work {
        Work::Launch(launch) if launch.schedule != "custom" && !task.outputs.iter().all(may_be_empty) => {
            code.facts(&launch.call.kernel, launch.takes).map(|_| alone(1))
        }
        Work::Copy | Work::CopyRow
            if task.views().all(|view| view.ty.is_fixed() && program.area(view) != Some(Area::Host)) =>
        {
            Some(alone(1))
        }
        Work::Prefetch => Some(alone(0)),
        Work::Marker(Marker::While) => {
            let (trips, mut body) = (task.trips.filter(|&trips| trips > 0)?, alone(0));
            while program.tasks[body.end].marker() != Some(Marker::EndWhile) {
                let inner = stretch(program, body.end, code)?;
                body = Stretch { end: inner.end, executions: body.executions + inner.executions };
            }
            let executions = body.executions.checked_mul(trips).filter(|&count| count <= MOST_EXECUTIONS)?;
            (body.end - start < MOST_MEMBERS).then_some(Stretch { end: body.end + 1, executions })
        }
        _ => None,
    }
}

/// A prefetch follows the launch before it, and no event marks that moment inside a super kernel.
fn drop_prefetches_within(program: &mut Program) {
    let mut kept: Vec<Option<usize>> = Vec::new();
    for mut task in std::mem::take(&mut program.tasks) {
        let stays = task.work != Work::Prefetch || task.super_kernel.is_none();
        kept.push(stays.then_some(program.tasks.len()));
        task.waits = task.waits.iter().filter_map(|&earlier| kept[earlier]).collect();
        program.tasks.extend(stays.then_some(task));
    }
}
