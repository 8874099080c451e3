//! From planned IR to the task list that the runtime runs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ge_ir::Module;
use ge_kernel::Fused;
use ge_model::{Action, Address, CustomOp, Operand, Region, Step, SuperKernel, TaskList};
use ge_schedule::Config;
use ge_tensor::Tensor;
use itertools::Itertools;

use crate::dialect;
use crate::kernels::Kernels;
use crate::program::{Area, Home, Launch, Marker, Program, Task, View, Work};

/// The task list of a module at any level from `--plan-memory` on, and the weights that it indexes.
pub fn task_list(module: &Module) -> Result<(TaskList, Vec<Tensor>)> {
    let main = module.main()?;
    let op = crate::find::program_of(module)?;
    let (program, constants) = dialect::read(op)?;
    ensure!(program.placed, "the buffers have no offsets\n  help: the pass place-buffers cannot be left out");
    ensure!(
        main.returned() == op.tensors(),
        "@{} must return the results of its task.program",
        main.sym_name()
    );
    let mut kernels = Kernels::of(module)?;
    program.check_fits(kernels.target())?;

    let mut exporter = Exporter {
        program: &program,
        kernels: &mut kernels,
        awaited: program.tasks.iter().flat_map(|task| task.waits.iter().copied()).collect(),
        tilings: HashMap::new(),
        next: 0,
        events: program.tasks.len(),
    };
    let list = TaskList {
        inputs: main
            .entry()
            .arguments()
            .into_iter()
            .map(|input| input.tensor_type())
            .collect::<Result<_>>()?,
        outputs: exporter.operands(&program.outputs),
        steps: exporter.steps()?,
        memory: program.memory_plan(),
        parallel: program.parallel.clone(),
    };
    Ok((list, constants.into_iter().map(crate::kernels::constant_data).collect::<Result<_>>()?))
}

struct Exporter<'a, 'ir> {
    program: &'a Program,
    kernels: &'a mut Kernels<'ir>,
    /// An event has the number of the task that records it.
    awaited: HashSet<usize>,
    /// By symbol.
    tilings: HashMap<String, Vec<u32>>,
    next: usize,
    /// The first event that is free.
    events: usize,
}

impl Exporter<'_, '_> {
    /// The steps up to the marker that closes the current block.
    fn steps(&mut self) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        while let Some(task) = self.program.tasks.get(self.next) {
            if let Some(symbol) = &task.super_kernel {
                self.super_kernel(symbol, &mut steps)?;
                continue;
            }
            let (index, stream) = (self.next, task.stream);
            self.next += 1;
            steps.extend(task.waits.iter().map(|&event| Step::Wait { stream, event }));
            steps.push(match &task.work {
                Work::Marker(Marker::Else | Marker::EndIf | Marker::EndWhile) => break,
                Work::Marker(Marker::If) => Step::Branch {
                    condition: self.address(&task.inputs[0]),
                    then: self.steps()?,
                    otherwise: self.steps()?,
                },
                Work::Marker(Marker::While) => {
                    Step::While { condition: self.address(&task.inputs[0]), body: self.steps()? }
                }
                _ => Step::Task(self.task(task)?),
            });
            if self.awaited.contains(&index) {
                steps.push(Step::Record { stream, event: index });
            }
        }
        Ok(steps)
    }

    /// Takes the next tasks, which have this `symbol`. The streams that they were on meet before and after it.
    fn super_kernel(&mut self, symbol: &str, steps: &mut Vec<Step>) -> Result<()> {
        let (all, start) = (&self.program.tasks, self.next);
        let count =
            all[start..].iter().take_while(|task| task.super_kernel.as_deref() == Some(symbol)).count();
        let (joined, stream) = (&all[start..start + count], all[start].stream);
        self.next += count;
        let depth = |task: &Task| match task.marker() {
            Some(Marker::While) => Some(1),
            Some(Marker::EndWhile) => Some(-1),
            None => matches!(task.work, Work::Launch(_) | Work::Copy | Work::CopyRow).then_some(0),
            Some(_) => None,
        };
        ensure!(
            joined.iter().map(depth).sum::<Option<i32>>() == Some(0),
            "super kernel @{symbol} may hold only launches, copies and whole loops"
        );
        // A loop stands for a meeting of all streams.
        let meeting = if joined.iter().any(|task| task.marker().is_some()) { all } else { joined };
        let others = meeting.iter().filter(|task| task.work != Work::Prefetch).map(|task| task.stream);
        let others = others.filter(|&other| other != stream).unique().collect_vec();
        let mut hand_over = |steps: &mut Vec<Step>, from: usize, to: usize| {
            steps.extend([
                Step::Record { stream: from, event: self.events },
                Step::Wait { stream: to, event: self.events },
            ]);
            self.events += 1;
        };

        let awaited = joined.iter().flat_map(|task| &task.waits).filter(|&&event| event < start);
        steps.extend(awaited.unique().map(|&event| Step::Wait { stream, event }));
        others.iter().for_each(|&other| hand_over(steps, other, stream));
        let place = steps.len();
        others.iter().for_each(|&other| hand_over(steps, stream, other));
        let recorded = (start..self.next).filter(|index| self.awaited.contains(index));
        steps.extend(recorded.map(|event| Step::Record { stream, event }));
        let tasks =
            joined.iter().filter(|task| task.marker().is_none()).map(|task| self.task(task)).try_collect()?;
        steps.insert(place, Step::SuperKernel(SuperKernel { symbol: symbol.into(), stream, tasks }));
        Ok(())
    }

    /// The launch's config, in today's form and in version 1's.
    fn settings(&mut self, launch: &Launch) -> (Config, Vec<u32>) {
        let symbol = &launch.call.kernel;
        let Some(kernel) = self.kernels.kernel(symbol) else {
            return (launch.config.clone(), launch.tiling.clone());
        };
        let tiling =
            self.tilings.entry(symbol.clone()).or_insert_with(|| kernel.tiling().unwrap_or_default());
        (kernel.config(), tiling.clone())
    }

    fn task(&mut self, task: &Task) -> Result<Arc<ge_model::Task>> {
        let action = match &task.work {
            Work::Launch(launch) => {
                let (config, tiling) = self.settings(launch);
                Action::Launch(ge_model::Launch {
                    symbol: launch.call.kernel.clone(),
                    cores: launch.cores,
                    takes: launch.takes,
                    workspace: task.workspace.as_ref().map(|view| self.address(view)),
                    workspace_bytes: task.workspace.as_ref().map_or(0, View::bytes),
                    schedule: launch.schedule.clone(),
                    config,
                    tiling,
                    estimated_cycles: launch.cycles,
                    sizes: launch.sizes.clone(),
                })
            }
            Work::Host(call) => {
                let kernel = self.kernels.kernel(&call.kernel);
                let kernel =
                    kernel.with_context(|| format!("@{} has no graph ops for the host", call.kernel))?;
                host_action(kernel)?
            }
            Work::Copy | Work::CopyRow => Action::Copy,
            Work::Prefetch => {
                let target = self.kernels.target();
                ensure!(
                    target.is_split(),
                    "{:?} is a task.prefetch, and {} has no engine for that\n  help: remove it, or use a split chip",
                    task.name,
                    target.name
                );
                Action::Prefetch
            }
            &Work::AllReduce(algorithm) => Action::AllReduce { algorithm },
            Work::Marker(_) => unreachable!("a marker is no task of the runtime's"),
        };
        let call = task.call();
        Ok(Arc::new(ge_model::Task {
            name: task.name.clone(),
            stream: task.stream,
            nodes: task.nodes.clone(),
            rule: call.and_then(|call| call.rule.clone()),
            reason: call.and_then(|call| call.reason.clone()),
            inputs: self.operands(&task.inputs),
            outputs: self.operands(&task.outputs),
            action,
        }))
    }

    fn operands(&self, views: &[View]) -> Vec<Operand> {
        let operand = |view: &View| Operand {
            name: view.name.clone(),
            ty: view.ty.clone(),
            address: self.address(view),
        };
        views.iter().map(operand).collect()
    }

    fn address(&self, view: &View) -> Address {
        let buffer = &self.program.buffers[view.buffer];
        let region = match buffer.home {
            Home::Input(index) | Home::State(index) => Region::Input(index),
            Home::Weight(index) => Region::Weight(index),
            Home::Planned(Area::Arena | Area::State) => Region::Arena,
            Home::Planned(Area::Output) => Region::Output,
            Home::Planned(Area::Host) => Region::Host,
        };
        Address { region, offset: buffer.offset + view.offset }
    }
}

/// What the host does to run a kernel.
pub fn host_action(kernel: Fused) -> Result<Action> {
    let Some(custom) = kernel.custom_op() else { return Ok(Action::Host(kernel.computation()?)) };
    Ok(Action::Custom(CustomOp {
        op_type: custom.op_type().into(),
        domain: custom.domain().unwrap_or_default().into(),
        settings: custom.settings().unwrap_or("{}").into(),
    }))
}
