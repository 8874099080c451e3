//! Text about one task, for a terminal.

use ge_emulator::{CoreRun, Event, Stall};
use ge_isa::{CoreKind, Pipe};
use ge_model::{Model, Operand, Region, Task};
use ge_runtime::{Run, TaskRun};
use ge_target::{Takes, Target};
use itertools::Itertools;

use crate::stalls;
use crate::task::{kind, pipe_name};
use crate::unit::{core_name, cores_of, kinds, slowest_core};

/// What the compiler decided about a task.
pub fn describe_task(target: &Target, task: &Task) -> String {
    let mut text = format!("task {}: {}, on stream {}\n", task.name.escape_debug(), kind(task), task.stream);
    let mut line = |label: &str, value: String| {
        if !value.is_empty() {
            text += &format!("  {label:<10}{value}\n");
        }
    };
    line(
        "nodes",
        task.nodes.iter().map(|node| format!("{:?} ({})", node.name, node.op_type.escape_debug())).join(", "),
    );
    line("rule", task.rule.iter().map(|rule| rule.escape_debug()).join(""));
    line("reason", task.reason.clone().unwrap_or_default());
    task.inputs.iter().for_each(|input| line("input", describe_operand(input)));
    task.outputs.iter().for_each(|output| line("output", describe_operand(output)));
    if let Some(launch) = task.launch() {
        let unit = match launch.takes {
            _ if !target.is_split() => "cores",
            Takes::Cube => "Cube cores",
            Takes::Vector => "Vector cores",
            Takes::Groups => "groups",
        };
        line(
            "kernel",
            format!("{} on {} of {} {unit}", launch.symbol, launch.cores, target.available(launch.takes)),
        );
        line("config", launch.config.to_string());
        if launch.config.is_empty() {
            line("tiling", launch.tiling.iter().join(" "));
        }
        if launch.workspace_bytes > 0 {
            line("workspace", format!("{} bytes", launch.workspace_bytes));
        }
        if let Some(cycles) = launch.estimated_cycles {
            line("estimate", format!("{cycles} cycles, {:.2} µs", target.microseconds(cycles)));
        }
    }
    text
}

fn describe_operand(operand: &Operand) -> String {
    let offset = operand.address.offset;
    let place = match operand.address.region {
        Region::Input(index) => format!("model input {index}"),
        Region::Weight(index) => format!("weight {index}"),
        Region::Output => format!("the model's outputs + {offset}"),
        Region::Arena => format!("arena + {offset}"),
        Region::Host => format!("host memory + {offset}"),
    };
    format!("{:?} {} in {place}", operand.name, operand.ty)
}

/// For each task whose instructions were recorded, what its slowest core of each kind executed.
pub fn instruction_trace(model: &Model, run: &Run) -> String {
    let traced = run.tasks.iter().filter(|ran| ran.cores.iter().any(|core| !core.events.is_empty()));
    let traces = |ran| kinds(&model.target).iter().map(|&kind| core_trace(ran, kind)).join("");
    traced.map(|ran| describe_task(&model.target, &ran.task) + &traces(ran)).join("\n")
}

fn core_trace(ran: &TaskRun, kind: Option<CoreKind>) -> String {
    let Some((number, core)) = slowest_core(ran, kind) else { return String::new() };
    let (name, count) = (core_name(kind, number), cores_of(ran, kind).count());
    let mut text = format!("\n{name}, the slowest of {count}, in modelled cycles:\n");
    text += " address   issued    start   busy  visible  pipe  instruction\n";
    for Event { address, instr, issued, busy, visible } in &core.events {
        let (start, cycles, pipe) = (busy.start, busy.end - busy.start, pipe_name(instr.pipe()));
        text += &format!("{address:8x} {issued:8} {start:8} {cycles:6} {visible:8}  {pipe:<4}  {instr}\n");
    }
    if core.events_left_out > 0 {
        text += &format!("... and {} more, left out to bound the size\n", core.events_left_out);
    }
    text + &totals(core)
}

fn totals(core: &CoreRun) -> String {
    let busy = Pipe::of(core.kind)
        .iter()
        .map(|&pipe| format!("{} {}", pipe_name(pipe), core.busy[pipe as usize]))
        .join(", ");
    let mut text = format!("{} instructions in {} cycles; busy: {busy}\n", core.instructions, core.cycles);
    for (&pipe, cycles) in Pipe::ALL.iter().zip(core.stalls) {
        let stalled = Stall::ALL.into_iter().zip(cycles).filter(|&(_, cycles)| cycles > 0);
        let reasons =
            stalled.map(|(stall, cycles)| format!("{cycles} for {}", stalls::names(stall).1)).join(", ");
        if !reasons.is_empty() {
            text += &format!("{} waited {reasons}\n", pipe_name(pipe));
        }
    }
    text
}
