//! The end of `model.py`: a task list as Python that launches each kernel on its places in memory.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use ge_model::{Action, Address, Executable, Launch, Operand, Port, Region, Step, Task};
use ge_ops::Computation;
use ge_tensor::{DType, TensorType};
use itertools::{Itertools, iproduct};

use crate::kernels::{Call, Kernels};
use crate::loops::{Steps, steps};
use crate::refusals::describe;
use crate::weights::Weights;
use crate::{layout, python};

/// Scratch tensors start at multiples of this.
const ALIGNMENT: u64 = 512;

/// Writes the function for one gear.
pub struct Writer<'a> {
    pub executable: &'a Executable,
    pub regions: &'a HashMap<String, Computation>,
    pub kernels: &'a mut Kernels,
    pub weights: &'a mut Weights,
}

/// What a task launches, and the types of the tensors that those calls number.
type Launches = (Vec<Call>, Vec<TensorType>);

#[derive(Default)]
struct Progress {
    lines: Vec<String>,
    /// The end of the plan's arena, or of the scratch tensors after it.
    arena_bytes: u64,
    /// By symbol, and by the inputs that outputs lie on.
    known: HashMap<(String, Vec<(usize, usize)>), Launches>,
}

impl Writer<'_> {
    /// The function's source, and its entry in the list of gears.
    pub fn write(mut self, number: usize, inputs: &[Port], outputs: &[Port]) -> Result<(String, String)> {
        let tasks = &self.executable.tasks;
        let mut progress = Progress { arena_bytes: tasks.memory.arena_bytes, ..Progress::default() };
        self.block(&mut progress, &tasks.steps, 1)?;
        progress.lines.push("    return {".into());
        for (port, output) in outputs.iter().zip(&tasks.outputs) {
            let (place, ty) = (self.place(output.address, &output.ty), tensor_type(&output.ty));
            progress.lines.push(format!("        {}: m.result({place}, {ty}),", python::string(&port.name)));
        }
        progress.lines.push("    }".into());
        let function = format!("def gear_{number}(m: Machine) -> Tensors:\n{}\n", progress.lines.join("\n"));

        let inputs = inputs.iter().zip(&tasks.inputs);
        let inputs =
            inputs.map(|(port, ty)| format!("{}: ({})", python::string(&port.name), tensor_type(ty)));
        let sizes =
            format!("arena_bytes={}, output_bytes={}", progress.arena_bytes, tasks.memory.output_bytes);
        Ok((function, format!("Gear(gear_{number}, {{{}}}, {sizes})", inputs.format(", "))))
    }

    fn block(&mut self, progress: &mut Progress, steps: &[Step], depth: usize) -> Result<()> {
        let (indent, start) = ("    ".repeat(depth), progress.lines.len());
        let flag = TensorType::scalar(DType::Bool);
        for step in steps {
            match step {
                Step::Task(task) => {
                    let lines = self.task(progress, task).with_context(|| describe(task))?;
                    progress.lines.extend(lines.iter().map(|line| format!("{indent}{line}")));
                }
                // All runs in issue order, on one stream.
                Step::Record { .. } | Step::Wait { .. } => {}
                Step::SuperKernel(_) => {
                    anyhow::bail!("a super kernel cannot be exported\n  help: leave out --super-kernel")
                }
                Step::Branch { condition, then, otherwise } => {
                    progress.lines.push(format!("{indent}if {}.item():", self.place(*condition, &flag)));
                    self.block(progress, then, depth + 1)?;
                    progress.lines.push(format!("{indent}else:"));
                    self.block(progress, otherwise, depth + 1)?;
                }
                Step::While { condition, body } => {
                    progress.lines.push(format!("{indent}while {}.item():", self.place(*condition, &flag)));
                    self.block(progress, body, depth + 1)?;
                }
            }
        }
        if progress.lines.len() == start && depth > 1 {
            progress.lines.push(format!("{indent}pass"));
        }
        Ok(())
    }

    fn task(&mut self, progress: &mut Progress, task: &Task) -> Result<Vec<String>> {
        let mut place = |operand: &Operand| self.place(operand.address, &operand.ty);
        match (&task.action, task.row_copy()) {
            (_, Some(operands)) => Ok(vec![format!("m.copy_row({})", operands.map(place).join(", "))]),
            (Action::Copy, _) => {
                let [from, to] =
                    [&task.inputs, &task.outputs].map(|side| python::list(side.iter().map(&mut place)));
                Ok(vec![format!("m.copy({from}, {to})")])
            }
            (Action::Launch(launch), _) => self.launch(progress, task, launch),
            (Action::Prefetch, _) => Ok(Vec::new()),
            _ => bail!("a task for the {} engine cannot be exported", task.engine()),
        }
    }

    fn launch(&mut self, progress: &mut Progress, task: &Task, launch: &Launch) -> Result<Vec<String>> {
        let pairs = iproduct!(0..task.inputs.len(), 0..task.outputs.len());
        let overwritten = pairs.filter(|&(input, output)| {
            task.inputs[input].address == task.outputs[output].address && task.inputs[input].bytes() > 0
        });
        let key = (launch.symbol.clone(), overwritten.collect_vec());
        if !progress.known.contains_key(&key) {
            progress.known.insert(key.clone(), self.generate(task, launch, &key.1)?);
        }
        let (calls, types) = &progress.known[&key];

        let mut addresses =
            task.inputs.iter().chain(&task.outputs).map(|operand| operand.address).collect_vec();
        let mut end = self.executable.tasks.memory.arena_bytes;
        for scratch in &types[addresses.len()..] {
            let offset = end.next_multiple_of(ALIGNMENT);
            addresses.push(Address { region: Region::Arena, offset });
            end = offset + scratch.bytes().unwrap_or(0) as u64;
        }
        progress.arena_bytes = progress.arena_bytes.max(end);

        let (name, mut lines) = (python::string(&task.name), Vec::new());
        for call in calls {
            self.kernels.credit(call, task);
            let places = call.tensors.iter().map(|&tensor| self.place(addresses[tensor], &types[tensor]));
            let arguments =
                places.chain(call.reports_faults.then(|| format!("m.fault({name})"))).collect_vec();
            let last = arguments.len() - 1;
            let pieces = arguments
                .into_iter()
                .enumerate()
                .map(|(index, text)| text + if index == last { ")" } else { ", " });
            let head = format!("m.launch({name}, kernels.{}, {}, ", call.name, call.programs);
            lines.extend(python::fill([head].into_iter().chain(pieces), 4));
        }
        Ok(lines)
    }

    fn generate(&mut self, task: &Task, launch: &Launch, overwritten: &[(usize, usize)]) -> Result<Launches> {
        let region =
            self.regions.get(&launch.symbol).context("internal fault: the kernel's region is missing")?;
        let Steps { tensors, launches } = steps(region, overwritten)?;
        for ty in &tensors {
            ensure!(
                layout::elements(ty) < 1 << 30,
                "{ty} is too large for the kernels' 32-bit offsets\n  help: export a smaller batch"
            );
        }
        let calls = launches.iter().map(|nests| self.kernels.define(task, nests, &tensors, &launch.config));
        Ok((calls.collect(), tensors))
    }

    /// The Python for a flat view of a tensor.
    fn place(&mut self, address: Address, ty: &TensorType) -> String {
        let region = match address.region {
            Region::Input(index) => format!("input({index}, "),
            Region::Weight(index) => {
                format!("weight(\"{}\", ", self.weights.add(&self.executable.weights[index]))
            }
            Region::Output => "output(".into(),
            Region::Arena => "arena(".into(),
            Region::Host => unreachable!("a model that needs the host was refused"),
        };
        format!(
            "m.{region}{}, {}, {})",
            address.offset,
            torch_type(python::stored_type(ty.dtype)),
            layout::elements(ty)
        )
    }
}

fn torch_type(dtype: DType) -> String {
    format!("torch.{}", if dtype == DType::Bool { "bool".into() } else { python::type_name(dtype) })
}

fn tensor_type(ty: &TensorType) -> String {
    format!("{}, {}", torch_type(ty.dtype), python::list(layout::shape(ty)))
}
