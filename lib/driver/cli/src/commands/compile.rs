use std::path::PathBuf;

use anyhow::Result;
use ge_compiler::{CompileOptions, Compiler};
use ge_files::Outputs;
use ge_runtime::Report;

use super::{ensure_distinct, resolve};
use crate::console;
use crate::summary::summary;

/// Compile a model to a .gom file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ge compile resnet50.onnx --precision fp16 -o resnet50.gom")]
pub struct Arguments {
    /// An .onnx, .pb, .mlir or .mlirbc file
    model: PathBuf,
    /// The .gom file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Write the kernels, the memory plan and what did not fuse, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    options: CompileOptions,
}

impl Arguments {
    pub fn execute(mut self, compiler: &Compiler) -> Result<()> {
        let named = resolve(&mut self.options)?;
        ensure_distinct(named.iter().chain([&self.model]), self.report.iter().chain([&self.output]))?;
        let model = compiler.compile(&self.model, &self.options)?;
        let report = Report::of_model(&model);

        let mut outputs = Outputs::new();
        console::progress("writing");
        outputs.write_with(&self.output, |file| model.write_to(file))?;
        if let Some(path) = &self.report {
            outputs.write(path, report.to_json())?;
        }
        outputs.commit()?;
        console::print(&format!(
            "{}  wrote   {}\n",
            summary(&self.model, &model, &report),
            self.output.display()
        ))
    }
}
