//! A run as Chrome trace events, which Perfetto opens.
//!
//! Each device is a process with a thread for each stream. So is each core of the first device, with
//! a thread for each pipe, where the gaps between its work are named for their reasons.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use ge_emulator::{STALLS, Stall};
use ge_isa::Pipe;
use ge_model::Action;
use ge_runtime::{Run, TaskRun};
use ge_target::{Takes, Target};
use itertools::Itertools;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::stalls::{self, Diagnosis};
use crate::task::{kind, pipe_name, span_count, within_budget};
use crate::unit::core_name;

const MOST_TASKS: usize = 100_000;
const MOST_PIPE_SPANS: usize = 150_000;
/// A pipe's spans repeat their task's name, so a long one is cut.
const LONGEST_SPAN_NAME: usize = 60;

/// Perfetto gives process 0 and thread 0 meanings of their own, so ours are written from 1.
fn from_one<S: Serializer>(id: &usize, serializer: S) -> Result<S::Ok, S::Error> {
    (id + 1).serialize(serializer)
}

#[derive(Serialize)]
struct Event<'a> {
    name: &'a str,
    ph: char,
    #[serde(serialize_with = "from_one")]
    pid: usize,
    #[serde(serialize_with = "from_one")]
    tid: usize,
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    #[serde(skip_serializing_if = "Value::is_null")]
    args: Value,
}

impl<'a> Event<'a> {
    fn span(name: &'a str, (pid, tid): (usize, usize), start_us: f64, end_us: f64) -> Self {
        // Whole nanoseconds print briefly, and spans that touch do not come to overlap.
        let (start, end) = ((start_us * 1e3).round(), (end_us * 1e3).round());
        Self { name, ph: 'X', pid, tid, ts: start / 1e3, dur: Some((end - start) / 1e3), args: Value::Null }
    }

    fn label(what: &'static str, (pid, tid): (usize, usize), name: String) -> Self {
        Self { name: what, ph: 'M', pid, tid, ts: 0.0, dur: None, args: json!({ "name": name }) }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Trace<'a> {
    trace_events: Vec<Event<'a>>,
    display_time_unit: &'a str,
    other_data: Value,
}

pub fn chrome_trace(target: &Target, run: &Run) -> String {
    let mut events = Vec::new();
    let tasks = add_first_rank(&mut events, target, run);
    let ranks = add_other_ranks(&mut events, target, run);
    let pipes = add_cores(&mut events, target, run);

    let mut left_out = Vec::new();
    left_out.extend((tasks > 0).then(|| format!("the last {tasks} tasks")));
    left_out.extend((ranks > 0).then(|| format!("the last {ranks} ranks")));
    left_out.extend((pipes > 0).then(|| format!("the pipes of {pipes} short tasks")));
    let notice = format!("left out to bound the size: {}", left_out.join(", "));
    if !left_out.is_empty() {
        events.push(Event { name: &notice, ph: 'i', pid: 0, tid: 0, ts: 0.0, dur: None, args: Value::Null });
    }
    let other_data = json!({
        "target": target.name,
        "times": "modelled",
        "communication": run.communication,
        "left_out": left_out,
    });
    serde_json::to_string(&Trace { trace_events: events, display_time_unit: "ns", other_data })
        .expect("keys are text")
}

/// Returns how many tasks it left out.
fn add_first_rank<'a>(events: &mut Vec<Event<'a>>, target: &Target, run: &'a Run) -> usize {
    let shown = &run.tasks[..run.tasks.len().min(MOST_TASKS)];
    let name = if run.other_ranks.is_empty() { &target.name } else { "rank 0" };
    let streams =
        shown.iter().map(|ran| (ran.task.stream, matches!(ran.task.action, Action::AllReduce { .. })));
    add_stream_labels(events, 0, name, streams);
    events.extend(shown.iter().map(|ran| task_span(target, ran)));
    run.tasks.len() - shown.len()
}

/// Returns how many ranks it left out.
fn add_other_ranks<'a>(events: &mut Vec<Event<'a>>, target: &Target, run: &'a Run) -> usize {
    let shown = run.other_ranks.len().min(MOST_TASKS / run.tasks.len().max(1));
    for (rank, spans) in (1..).zip(&run.other_ranks[..shown]) {
        let process = target.all_cores() + rank;
        let streams = spans.iter().map(|span| (span.stream, span.is_collective));
        add_stream_labels(events, process, &format!("rank {rank}"), streams);
        for span in spans {
            events.push(Event::span(&span.name, (process, span.stream), span.start_us, span.end_us));
        }
    }
    run.other_ranks.len() - shown
}

/// Returns for how many tasks it left out the pipes.
fn add_cores<'a>(events: &mut Vec<Event<'a>>, target: &Target, run: &'a Run) -> usize {
    let fits = within_budget(run, MOST_PIPE_SPANS, |ran| {
        ran.cores.iter().map(|core| 2 * span_count(core) + 1).sum()
    });
    for &core in run.tasks.iter().flat_map(|ran| &ran.placed_on).collect::<BTreeSet<_>>() {
        let kind = target.kind_of(Takes::Groups, target.cores, core);
        events.push(Event::label("process_name", (core + 1, 0), core_name(kind, core)));
        let pipe_label = |&pipe| Event::label("thread_name", (core + 1, pipe as usize), pipe_name(pipe));
        events.extend(Pipe::of(kind).iter().map(pipe_label));
    }
    for task in (0..run.tasks.len()).filter(|&task| fits[task]) {
        add_pipe_spans(events, target, &run.tasks[task]);
    }
    fits.iter().filter(|&&fits| !fits).count()
}

/// Names a device and its streams, given each task's stream and whether it is a collective.
fn add_stream_labels(
    events: &mut Vec<Event>,
    process: usize,
    name: &str,
    tasks: impl Iterator<Item = (usize, bool)>,
) {
    events.push(Event::label("process_name", (process, 0), name.to_owned()));
    let mut only_communicates = BTreeMap::new();
    for (stream, is_collective) in tasks {
        *only_communicates.entry(stream).or_insert(true) &= is_collective;
    }
    for (stream, communicates) in only_communicates {
        let purpose = if communicates { " (communication)" } else { "" };
        events.push(Event::label("thread_name", (process, stream), format!("stream {stream}{purpose}")));
    }
}

fn task_span<'a>(target: &Target, ran: &'a TaskRun) -> Event<'a> {
    let mut args = json!({
        "kind": kind(&ran.task),
        "nodes": ran.task.nodes.iter().map(|node| &node.name).collect_vec(),
        "cores": ran.cores.len(),
        "gm_bytes": ran.gm_bytes,
        "dram_bytes": ran.dram_bytes,
    });
    if let Some(Diagnosis { unit, shares, advice, .. }) = Diagnosis::of(target, ran) {
        let share = |stall: Stall| (stalls::names(stall).0, (shares[stall as usize] * 1e3).round() / 1e3);
        args["busiest_pipe"] = unit.name().into();
        args["stalls"] = Stall::ALL.map(share).into_iter().collect();
        args["advice"] = advice.into();
    }
    Event { args, ..Event::span(&ran.task.name, (0, ran.task.stream), ran.start_us, ran.end_us) }
}

fn add_pipe_spans<'a>(events: &mut Vec<Event<'a>>, target: &Target, ran: &'a TaskRun) {
    let name = &ran.task.name[..ran.task.name.floor_char_boundary(LONGEST_SPAN_NAME)];
    let started_us = ran.start_us + ran.startup_us(target);
    let time = |cycles| started_us + target.microseconds(cycles);
    for (core, place) in ran.cores.iter().zip(&ran.placed_on) {
        if started_us > ran.start_us {
            events.push(Event::span("start-up", (place + 1, Pipe::S as usize), ran.start_us, started_us));
        }
        // The scalar unit runs the program from start to end.
        events.push(Event::span(name, (place + 1, Pipe::S as usize), time(0), time(core.cycles)));
        for (pipe, (spans, gaps)) in core.spans.iter().zip(&core.gaps).enumerate() {
            let (thread, mut idle_from) = ((place + 1, pipe), 0);
            for (span, &reason) in spans.iter().zip(gaps) {
                events.push(Event::span(gap_name(reason), thread, time(idle_from), time(span.start)));
                events.push(Event::span(name, thread, time(span.start), time(span.end)));
                idle_from = span.end;
            }
        }
    }
}

fn gap_name(reason: Stall) -> &'static str {
    static NAMES: LazyLock<[String; STALLS]> =
        LazyLock::new(|| Stall::ALL.map(|stall| format!("waits for {}", stalls::names(stall).1)));
    &NAMES[reason as usize]
}
