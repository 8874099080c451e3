//! The HTML report: one file that holds its style, its script and the run as JSON.
//!
//! The script sets users' names only as text, so they never become markup.

mod dataflow;

use ge_emulator::{STALLS, Stall};
use ge_model::{Model, Operand};
use ge_runtime::{Communication, Report, Run, TaskRun};
use ge_target::Target;
use itertools::Itertools;
use serde::Serialize;

use crate::stalls::{self, Diagnosis};
use crate::task::{op_type, pipe_name, span_count, within_budget};
use crate::unit::{Unit, kinds, slowest_core};

const MOST_SPANS: usize = 60_000;

#[derive(Serialize)]
struct Page<'a> {
    report: Report,
    target: &'a Target,
    pipes: Vec<String>,
    /// What a pipe may wait for.
    stalls: [&'static str; STALLS],
    communication: Option<&'a Communication>,
    /// One for each of the report's tasks.
    details: Vec<Details>,
}

/// The cycles at which it starts and ends, and the reason for the gap before it.
type Span = [u64; 3];

/// What the page shows of a task beyond the JSON report.
#[derive(Serialize)]
struct Details {
    op_type: String,
    inputs: Vec<String>,
    outputs: Vec<String>,
    /// The tasks whose results it reads.
    producers: Vec<usize>,
    /// The pipe, or DRAM, that sets its roofline.
    bound: Option<String>,
    startup_us: f64,
    busy_shares: Vec<f32>,
    diagnosis: Option<Stalled>,
    /// For each pipe of the slowest core of its kind, if the task has one.
    spans: Option<Vec<Option<Vec<Span>>>>,
}

/// A [`Diagnosis`], in terms of the page's lists.
#[derive(Serialize)]
struct Stalled {
    pipe: usize,
    shares: [f32; STALLS],
    stall: usize,
    advice: &'static str,
}

impl Stalled {
    fn new(target: &Target, Diagnosis { unit, shares, stall, advice }: Diagnosis) -> Self {
        let pipe = Unit::all(target).position(|other| other == unit).unwrap_or(0);
        Self { pipe, shares: shares.map(|share| share as f32), stall: stall as usize, advice }
    }
}

impl Details {
    fn new(target: &Target, ran: &TaskRun, producers: Vec<usize>, with_spans: bool) -> Self {
        let types = |operands: &[Operand]| operands.iter().map(|operand| operand.ty.to_string()).collect();
        let spans = |Unit { kind, pipe }| {
            let (_, core) = slowest_core(ran, kind)?;
            let spans = core.spans[pipe as usize].iter().zip(&core.gaps[pipe as usize]);
            Some(spans.map(|(span, &gap)| [span.start, span.end, gap as u64]).collect())
        };
        let bound = ran.bottleneck(target).0.map_or("DRAM".to_owned(), pipe_name);
        Self {
            op_type: op_type(&ran.task),
            inputs: types(&ran.task.inputs),
            outputs: types(&ran.task.outputs),
            producers,
            bound: (!ran.cores.is_empty()).then_some(bound),
            startup_us: ran.startup_us(target),
            busy_shares: Unit::all(target).map(|unit| unit.busy_share(ran) as f32).collect(),
            diagnosis: Diagnosis::of(target, ran).map(|diagnosis| Stalled::new(target, diagnosis)),
            spans: (with_spans && !ran.cores.is_empty()).then(|| Unit::all(target).map(spans).collect()),
        }
    }
}

pub fn html(model: &Model, run: &Run) -> String {
    let with_spans = within_budget(run, MOST_SPANS, |ran| {
        kinds(&model.target)
            .iter()
            .filter_map(|&kind| slowest_core(ran, kind))
            .map(|(_, core)| span_count(core))
            .sum()
    });
    let details = itertools::izip!(&run.tasks, dataflow::producers(run), with_spans)
        .map(|(ran, producers, with_spans)| Details::new(&model.target, ran, producers, with_spans));
    let page = Page {
        report: Report::of_run(model, run),
        target: &model.target,
        communication: run.communication.as_ref(),
        pipes: Unit::all(&model.target).map(Unit::name).collect_vec(),
        stalls: Stall::ALL.map(|stall| stalls::names(stall).1),
        details: details.collect(),
    };
    // Without a `<`, nothing in the data can end its script element.
    let data = serde_json::to_string(&page).expect("keys are text").replace('<', "\\u003c");
    format!(
        include_str!("report.html"),
        style = include_str!("report.css"),
        data = data,
        script = include_str!("report.js")
    )
}
