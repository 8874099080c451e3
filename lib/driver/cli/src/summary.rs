//! A report in a few lines of text.

use std::path::Path;

use ge_files::format_bytes;
use ge_model::{Body, Engine, Model};
use ge_runtime::{Communication, Report, TaskReport};
use itertools::Itertools;

use crate::console::{counted, table};

/// Nodes to kernels, memory and, after a run, time.
pub fn summary(source: &Path, model: &Model, report: &Report) -> String {
    let kernels: Vec<_> = report.tasks.iter().filter(|task| task.engine == Engine::Npu).collect();
    let schedules = kernels.iter().filter_map(|task| task.schedule.as_ref()).counts().into_iter().sorted();
    let schedules = schedules.map(|(schedule, count)| format!("{count} {schedule}")).join(", ");
    let mut text = format!(
        "{}: {} -> {}{} on {}",
        source.display(),
        counted(report.source_nodes, "node"),
        counted(kernels.len(), "kernel"),
        if schedules.is_empty() { String::new() } else { format!(" ({schedules})") },
        report.target,
    );
    for (engine, noun) in [
        (Engine::Host, "host task"),
        (Engine::Copy, "copy"),
        (Engine::Collective, "collective"),
        (Engine::Prefetch, "prefetch task"),
    ] {
        match report.tasks.iter().filter(|task| task.engine == engine).count() {
            0 => {}
            count => text += &format!(", {}", counted(count, noun)),
        }
    }
    let streams = report.tasks.iter().map(|task| task.stream).unique().count();
    if streams > 1 {
        text += &format!(", in {streams} streams");
    }
    text + "\n" + &memory(model, report) + &time(model, report) + &communication(report)
}

fn memory(model: &Model, report: &Report) -> String {
    let (weights, arena) =
        (format_bytes(report.memory.weights_bytes), format_bytes(report.memory.arena_bytes));
    match (&model.body, &report.run) {
        (Body::Open(_), None) => {
            format!("  memory  {weights} of weights; each new shape is planned on first use\n")
        }
        (Body::Gears(gears), None) => {
            format!(
                "  memory  {weights} of weights and an arena of {arena}, shared by {} gears\n",
                gears.len()
            )
        }
        (Body::Ranged(_), run) => {
            let state = report
                .memory
                .state_bytes
                .map(|bytes| format!(", {} of state", format_bytes(bytes)))
                .unwrap_or_default();
            let code = match (run.as_ref().and_then(|run| run.variant), report.variants.len()) {
                (_, 1) => String::new(),
                (Some(index), count) => format!(
                    "  sizes   variant {index} of {count} ran, which takes {}\n",
                    report.variants[index]
                ),
                (None, count) => format!(
                    "  sizes   {count} variants take all sizes within the ranges; this is the largest\n"
                ),
            };
            format!("  memory  {weights} of weights{state} and an arena of {arena}\n{code}")
        }
        _ => format!("  memory  {weights} of weights and an arena of {arena}\n"),
    }
}

fn time(model: &Model, report: &Report) -> String {
    let Some(run) = &report.run else {
        let cycles = report.tasks.iter().filter_map(|task| task.estimated_cycles).sum();
        let estimate = model.target.microseconds(cycles);
        return match cycles {
            0 => String::new(),
            _ => format!(
                "  time    about {estimate:.0} µs on the cores, by the cost model; `ge run` adds launches\n"
            ),
        };
    };
    let mut text = format!("  time    {:.1} µs modelled, emulated in {:.0} ms", run.time_us, run.wall_ms);
    if run.specialised > 0 {
        text += &format!(", after {:.0} ms to compile for these shapes", run.specialise_ms);
    }
    text + "\n"
}

fn communication(report: &Report) -> String {
    let Some(Communication { ranks, timing_only, total_us, hidden_us }) = report.communication else {
        return String::new();
    };
    let mode = if timing_only { " (timing only: one was emulated)" } else { "" };
    format!("  ranks   {ranks}{mode}; {total_us:.1} µs in collectives, {hidden_us:.1} µs of it hidden\n")
}

/// A row for each task, with its index in the report.
pub fn task_table<'a>(tasks: impl Iterator<Item = (usize, &'a TaskReport)>) -> String {
    let row = |(index, task): (usize, &TaskReport)| {
        let nodes = task.nodes.iter().filter(|&node| *node != task.name).join(", ");
        let reason = task.reason.as_ref().map_or(String::new(), |reason| format!("[{reason}]"));
        [
            index.to_string(),
            task.name.clone(),
            task.schedule.clone().unwrap_or_else(|| task.engine.to_string()),
            task.stream.to_string(),
            task.cores.map_or(String::new(), |cores| cores.to_string()),
            task.counted.as_ref().map_or("-".into(), |ran| format!("{:.2}", ran.end_us - ran.start_us)),
            format!("{nodes} {reason}").trim().to_owned(),
        ]
    };
    table([">#", "task", "engine", ">stream", ">cores", ">µs", "fused with"], tasks.map(row))
}
