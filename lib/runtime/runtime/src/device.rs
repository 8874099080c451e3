//! One emulated device, going through a task list step by step.

mod super_kernel;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use ge_emulator::{Chip, Code, Trace};
use ge_model::{Action, Address, Buffer, Executable, MemoryPlan, Model, Region, Step, Task, TaskList};
use ge_tensor::{Bindings, Layout, Tensor, TensorType};
use itertools::Itertools;

use crate::engine::{self, Effort};
use crate::log::{Issued, Log, phases};
use crate::memory::Regions;
use crate::{Run, RunOptions, TaskRun};

/// What runs task lists.
pub struct Engines {
    pub chip: Chip,
    pub options: RunOptions,
}

impl Engines {
    /// Runs one task list. `inputs` have its types.
    pub fn execute(
        &mut self,
        model: &Model,
        loaded: &Loaded,
        inputs: &[Tensor],
    ) -> Result<(Vec<Tensor>, Run)> {
        let mut device = Device::new(model, loaded, &self.options, inputs)?;
        device.steps(&mut self.chip, &loaded.executable.tasks.steps)?;
        device.finish()
    }
}

/// A loop that never ends must not hang the tool.
const MOST_TASKS_IN_LOOPS: usize = 1_000_000;

/// An executable with its code decoded.
pub struct Loaded {
    pub executable: Executable,
    code: Option<Code>,
}

impl Loaded {
    pub fn new(executable: Executable) -> Result<Self> {
        let code = (!executable.code.is_empty()).then(|| Code::load(&executable.code)).transpose()?;
        Ok(Self { executable, code })
    }
}

/// The state of one device during one task list. Several may share a [`Loaded`] and a [`Chip`].
pub struct Device<'a> {
    model: &'a Model,
    loaded: &'a Loaded,
    options: &'a RunOptions,
    pub regions: Regions<'a>,
    log: Log<'a>,
    /// With checking, the buffers of the arena that each task is the first to use.
    new_buffers: HashMap<*const Task, Vec<&'a Buffer>>,
}

pub fn ensure_loop_ends(work_so_far: usize) -> Result<()> {
    ensure!(
        work_so_far <= MOST_TASKS_IN_LOOPS,
        "a loop has not ended after {MOST_TASKS_IN_LOOPS} tasks\n  help: check its trip count and its condition"
    );
    Ok(())
}

impl<'a> Device<'a> {
    /// `inputs` have the task list's types.
    pub fn new(
        model: &'a Model,
        loaded: &'a Loaded,
        options: &'a RunOptions,
        inputs: &'a [Tensor],
    ) -> Result<Self> {
        let mut sizes = Bindings::new();
        for (ty, input) in loaded.executable.tasks.inputs.iter().zip(inputs).filter(|(ty, _)| !ty.is_fixed())
        {
            sizes.match_shape(&ty.shape, input.shape())?;
        }
        Ok(Self::on(model, loaded, options, Regions::new(&loaded.executable, inputs, sizes, options.check)?))
    }

    pub fn on(model: &'a Model, loaded: &'a Loaded, options: &'a RunOptions, regions: Regions<'a>) -> Self {
        let log = Log::new(&model.target, model.sink, options.check);
        let new_buffers =
            if options.check { by_first_user(&loaded.executable.tasks) } else { HashMap::new() };
        Self { model, loaded, options, regions, log, new_buffers }
    }

    pub fn steps(&mut self, chip: &mut Chip, steps: &[Step]) -> Result<()> {
        for phase in phases(steps) {
            self.announce(phase);
            phase.iter().try_for_each(|step| self.step(chip, step))?;
        }
        Ok(())
    }

    /// Comes before the steps of each of the [`phases`].
    pub fn announce(&mut self, phase: &[Step]) {
        self.log.announce(phase);
    }

    pub fn step(&mut self, chip: &mut Chip, step: &Step) -> Result<()> {
        match step {
            Step::Task(task) if self.has_nothing_to_do(task) => {}
            Step::Task(task) => {
                let effort = self.perform(chip, task)?;
                self.log_task(task, effort)?;
            }
            Step::SuperKernel(joined) => self.super_kernel(chip, joined)?,
            Step::Record { stream, event } => self.log.record(*stream, *event),
            Step::Wait { stream, event } => self.log.wait(*stream, *event),
            Step::Branch { condition, then, otherwise } => {
                let taken = if self.decide(*condition)? { then } else { otherwise };
                self.steps(chip, taken)?;
            }
            Step::While { condition, body } => {
                let mut rounds = 0;
                while self.decide(*condition)? {
                    rounds += 1;
                    ensure_loop_ends(self.log.issued().max(rounds))?;
                    self.steps(chip, body)?;
                }
            }
        }
        Ok(())
    }

    /// Whether this run's sizes leave a kernel only empty results.
    fn has_nothing_to_do(&self, task: &Task) -> bool {
        let is_empty =
            |ty: &TensorType| ty.shape.iter().any(|size| self.regions.size(size).is_ok_and(|size| size == 0));
        task.launch().is_some_and(|launch| !launch.sizes.is_empty())
            && task.outputs.iter().all(|output| is_empty(&output.ty))
    }

    /// The streams meet, and the host reads a condition.
    fn decide(&mut self, condition: Address) -> Result<bool> {
        self.log.meet(if condition.region == Region::Host {
            0.0
        } else {
            self.model.target.costs.condition_us()
        });
        Ok(self.regions.read(condition, 1)? != [0])
    }

    fn perform(&mut self, chip: &mut Chip, task: &Task) -> Result<Effort> {
        self.begin(task)?;
        chip.set_trace(self.trace_of(task));
        let (regions, target) = (&mut self.regions, &self.model.target);
        match (&task.action, &self.loaded.code) {
            (Action::Launch(launch), Some(code)) => engine::launch(task, launch, code, chip, regions),
            (Action::Launch(_), None) => anyhow::bail!("internal error: task \"{}\" has no code", task.name),
            (Action::Host(_) | Action::Custom(_), _) => engine::on_host(task, target, self.options, regions),
            (Action::Copy, _) => engine::copy(task, regions, target),
            (Action::Prefetch, _) => engine::prefetch(task, regions, target),
            (Action::AllReduce { .. }, _) => {
                anyhow::bail!("internal error: not all ranks take part in the collective \"{}\"", task.name)
            }
        }
    }

    fn trace_of(&self, task: &Task) -> Trace {
        match &self.options.trace {
            Some(node) if task.answers_to(node) => Trace::Instructions,
            _ if self.options.pipe_spans => Trace::Spans,
            _ => Trace::Off,
        }
    }

    fn begin(&self, task: &Task) -> Result<()> {
        tracing::debug!(target: "run", "{} task {}", task.engine(), task.name);
        let mut buffers = self.new_buffers.get(&std::ptr::from_ref(task)).into_iter().flatten();
        buffers.try_for_each(|buffer| self.regions.forget(buffer))
    }

    /// The record of a task whose values have just been computed.
    fn end(&self, task: &Arc<Task>) -> Result<TaskRun> {
        let kept = task.outputs.iter().filter(|_| self.options.keep_results);
        let results = kept.map(|operand| self.regions.tensor(operand)).try_collect()?;
        if let Some(on_task) = &self.options.on_task {
            on_task(task);
        }
        Ok(TaskRun { results, ..TaskRun::new(task) })
    }

    /// Notes a task whose values have been computed.
    pub fn log_task(&mut self, task: &Arc<Task>, effort: Effort) -> Result<()> {
        let ran = self.end(task)?;
        self.log.job(Issued { name: task.name.clone(), stream: task.stream, tasks: vec![ran] }, effort)
    }

    /// The task list's outputs in their layouts, and the timed tasks.
    pub fn finish(self) -> Result<(Vec<Tensor>, Run)> {
        let list = &self.loaded.executable.tasks;
        let outputs = list.outputs.iter().map(|operand| self.regions.tensor(operand)).try_collect()?;
        Ok((outputs, self.timed()?))
    }

    pub fn timed(self) -> Result<Run> {
        let (list, mut run) = (&self.loaded.executable.tasks, self.log.finish()?);
        run.memory = renumbered(&list.memory, &list.tasks(), &run.tasks);
        Ok(run)
    }
}

fn by_first_user(list: &TaskList) -> HashMap<*const Task, Vec<&Buffer>> {
    let tasks = list.tasks();
    let buffers = list.memory.buffers.iter();
    buffers.filter_map(|buffer| Some((Arc::as_ptr(tasks.get(buffer.first)?), buffer))).into_group_map()
}

pub fn row_major(tensor: &Tensor) -> Tensor {
    tensor.to_layout(Layout::RowMajor)
}

/// Makes a plan's task numbers count the tasks that ran. Branches skip some, and loops repeat some.
fn renumbered(plan: &MemoryPlan, listed: &[&Arc<Task>], ran: &[TaskRun]) -> MemoryPlan {
    let index_of: HashMap<_, _> =
        listed.iter().enumerate().map(|(index, task)| (Arc::as_ptr(task), index)).collect();
    let mut first_from = vec![usize::MAX; listed.len() + 1];
    let mut last_up_to = vec![None; listed.len() + 1];
    for (position, task) in ran.iter().enumerate() {
        let index = index_of[&Arc::as_ptr(&task.task)];
        first_from[index] = first_from[index].min(position);
        last_up_to[index] = Some(position);
    }
    for index in 0..listed.len() {
        let mirrored = listed.len() - 1 - index;
        first_from[mirrored] = first_from[mirrored].min(first_from[mirrored + 1]);
        last_up_to[index + 1] = last_up_to[index + 1].max(last_up_to[index]);
    }
    let lifetime = |first: usize, last: usize| {
        let (first, last) = (*first_from.get(first)?, last_up_to[last.min(listed.len())]?);
        (first <= last).then_some((first, last))
    };
    let mut plan = plan.clone();
    plan.buffers.retain_mut(|buffer| {
        lifetime(buffer.first, buffer.last).map(|span| (buffer.first, buffer.last) = span).is_some()
    });
    plan.peak_task = plan.peak_task.and_then(|task| Some(lifetime(task, task)?.0));
    plan
}
