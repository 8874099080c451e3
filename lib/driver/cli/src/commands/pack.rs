use std::path::PathBuf;

use anyhow::{Context, Result};
use ge_plan::CsvProblem;

use super::ensure_distinct;
use crate::console::{self, counted};

/// Place buffers at offsets with the memory planner alone
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ge pack buffers.csv -o placed.csv")]
pub struct Arguments {
    /// MiniMalloc's CSV format: id,lower,upper,size
    buffers: PathBuf,
    /// The same rows, with an offset each
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        ensure_distinct([&self.buffers], [&self.output])?;
        let name = self.buffers.display().to_string();
        let problem = CsvProblem::parse(&ge_files::read_text(&self.buffers)?).context(name.clone())?;
        console::progress("packing");
        let packing = problem.solve();
        ge_files::write(&self.output, problem.solution(&packing)?)?;

        let (bytes, bound) = (packing.bytes, problem.lower_bound());
        let excess = 100.0 * (bytes - bound) as f64 / bound.max(1) as f64;
        let buffers = counted(problem.buffers().len(), "buffer");
        console::print(&format!(
            "{name}: {buffers} in {bytes} bytes, {excess:.1}% over the lower bound of {bound}\n"
        ))
    }
}
