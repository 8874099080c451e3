//! Shows what happened in a run: msprof's tables, a trace for Perfetto, an HTML page, and listings.

mod listing;
mod page;
mod stalls;
mod tables;
mod task;
#[cfg(test)]
mod tests;
mod trace;
mod unit;

use ge_model::Model;
use ge_runtime::Run;

pub use listing::{describe_task, instruction_trace};

/// The files of a profile, by name. They show the cores' pipes if the run recorded its `pipe_spans`.
pub fn files(model: &Model, run: &Run) -> Vec<(&'static str, String)> {
    vec![
        ("op_summary.csv", tables::op_summary(&model.target, run)),
        ("op_statistic.csv", tables::op_statistic(&model.target, run)),
        ("trace.json", trace::chrome_trace(&model.target, run)),
        ("report.html", page::html(model, run)),
    ]
}
