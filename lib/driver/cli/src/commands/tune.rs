use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, ensure};
use ge_compiler::{Bank, Budget, CompileOptions, Compiler, Tuned};
use ge_files::Inputs;
use ge_runtime::Arrays;

use super::{ensure_distinct, resolve};
use crate::console::{self, counted};
use crate::{arrays, process};

/// Try tilings and fusion choices on the emulator, and write the best to a bank
#[derive(clap::Args)]
#[command(after_help = "An interrupt ends the search, and the best so far is written.

Example:
  ge tune net.onnx --precision fp16 --budget 120 -o bank.json
  ge compile net.onnx --precision fp16 --tuning bank.json -o net.gom")]
pub struct Arguments {
    /// An .onnx or .pb file, or IR that is not yet planned
    model: PathBuf,
    /// The bank to write. It includes the one that --tuning names
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// How long to search
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = parse_seconds)]
    budget: Duration,
    /// Arrays to run on, for a model that random data does not suit
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    #[command(flatten)]
    options: CompileOptions,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds")
}

impl Arguments {
    pub fn execute(mut self, compiler: &Compiler) -> Result<()> {
        let named = resolve(&mut self.options)?;
        let replaced = self.replaced_bank()?;
        ensure_distinct(named.iter().chain(&self.inputs).chain([&self.model]), [&self.output])?;
        let inputs = self.inputs.as_deref().map(|path| self.read_inputs(path, compiler)).transpose()?;
        // Finds an unwritable output now, and not after the search.
        ge_files::Outputs::new().write(&self.output, "")?;
        let budget = Budget { time: self.budget, stop: process::stop_flag() };
        let Tuned { bank, before_us, after_us, trials } =
            compiler.tune(&self.model, &self.options, inputs, budget)?;
        ensure!(
            replaced.is_none_or(|old| old.has_target_of(&bank)),
            "{}: this bank is for another target, and would be lost\n  help: write the result under another name",
            self.output.display()
        );
        ge_files::write(&self.output, bank.to_json())?;

        let gain = 100.0 * (before_us - after_us) / before_us.max(f64::MIN_POSITIVE);
        let ending = if budget.stop.load(Ordering::SeqCst) { ", until interrupted" } else { "" };
        console::print(&format!(
            "{}: {before_us:.1} -> {after_us:.1} µs modelled ({gain:.1}% less) in {}{ending}\n  wrote   {}, with {}\n",
            self.model.display(),
            counted(trials, "trial"),
            self.output.display(),
            counted(bank.kernel_count(), "kernel"),
        ))
    }

    /// The new bank includes the one that it starts from, so it may replace that.
    fn replaced_bank(&self) -> Result<Option<Bank>> {
        let is_output = |path: &&PathBuf| path.canonicalize().ok() == self.output.canonicalize().ok();
        let Some(path) = self.options.tuning.as_ref().filter(is_output) else { return Ok(None) };
        Inputs::current().allow_replacing(path);
        Bank::load(path).map(Some)
    }

    fn read_inputs(&self, path: &Path, compiler: &Compiler) -> Result<Arrays> {
        let (model, given) = arrays::compile_for(Some(path), compiler, &self.model, &self.options)?;
        arrays::or_random(given, &self.model, &model)
    }
}
