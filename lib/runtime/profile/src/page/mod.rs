//! The HTML report: one file that holds its style, its script and the run as JSON.
//!
//! The script sets users' names only as text, so they never become markup.

mod dataflow;

use ge_emulator::{CoreRun, STALLS, Stall};
use ge_isa::Pipe;
use ge_model::{Model, Operand};
use ge_runtime::{Communication, Report, Run, TaskRun};
use ge_target::Target;
use itertools::Itertools;
use serde::Serialize;

use crate::stalls::{self, Diagnosis};
use crate::task::{busy_share, op_type, pipe_name, slowest_core, span_count, within_budget};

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
    busy_shares: Vec<f32>,
    diagnosis: Option<Stalled>,
    /// For each pipe of the slowest core, the cycles at which its spans start and end, and the reason
    /// for the gap before each.
    spans: Option<Vec<Vec<[u64; 3]>>>,
}

/// A [`Diagnosis`], in terms of the page's lists.
#[derive(Serialize)]
struct Stalled {
    pipe: usize,
    shares: [f32; STALLS],
    stall: usize,
    advice: &'static str,
}

impl From<Diagnosis> for Stalled {
    fn from(Diagnosis { pipe, shares, stall, advice }: Diagnosis) -> Self {
        Self { pipe: pipe as usize, shares: shares.map(|share| share as f32), stall: stall as usize, advice }
    }
}

impl Details {
    fn new(target: &Target, ran: &TaskRun, producers: Vec<usize>, with_spans: bool) -> Self {
        let types = |operands: &[Operand]| operands.iter().map(|operand| operand.ty.to_string()).collect();
        let spans = |core: &CoreRun| {
            let pipes = core.spans.iter().zip(&core.gaps).map(|(spans, gaps)| spans.iter().zip(gaps));
            pipes
                .map(|spans| spans.map(|(span, &gap)| [span.start, span.end, gap as u64]).collect())
                .collect()
        };
        let bound = ran.bottleneck(target).0.map_or("DRAM".to_owned(), pipe_name);
        Self {
            op_type: op_type(&ran.task),
            inputs: types(&ran.task.inputs),
            outputs: types(&ran.task.outputs),
            producers,
            bound: (!ran.cores.is_empty()).then_some(bound),
            busy_shares: Pipe::ALL.iter().map(|&pipe| busy_share(ran, pipe) as f32).collect(),
            diagnosis: Diagnosis::of(target, ran).map(Stalled::from),
            spans: slowest_core(ran).filter(|_| with_spans).map(|(_, core)| spans(core)),
        }
    }
}

pub fn html(model: &Model, run: &Run) -> String {
    let with_spans =
        within_budget(run, MOST_SPANS, |ran| slowest_core(ran).map_or(0, |(_, core)| span_count(core)));
    let details = itertools::izip!(&run.tasks, dataflow::producers(run), with_spans)
        .map(|(ran, producers, with_spans)| Details::new(&model.target, ran, producers, with_spans));
    let page = Page {
        report: Report::of_run(model, run),
        target: &model.target,
        communication: run.communication.as_ref(),
        pipes: Pipe::ALL.iter().copied().map(pipe_name).collect_vec(),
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
