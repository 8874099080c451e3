use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use ge_compiler::{CompileOptions, Compiler};
use ge_files::Outputs;
use ge_model::{Action, Model, Task};
use ge_runtime::{AippSettings, Arrays, Mpi, Ranks, Report, Run, RunOptions, Session};
use ge_tensor::{Layout, npy};
use itertools::Itertools;

use super::{ensure_distinct, inspect, resolve};
use crate::arrays::Given;
use crate::process::Usage;
use crate::summary::{summary, task_table};
use crate::{arrays, console, picture};

/// Run a model on the emulator, compiling it first unless it is a .gom
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ge run resnet50.gom --inputs photo.npz --outputs logits.npz
  ge run resnet50.onnx --precision fp16 --check --tasks")]
pub struct Arguments {
    /// A .gom, .onnx, .pb, .mlir or .mlirbc file
    model: PathBuf,
    /// An .npz keyed by the inputs' names, an .npy for one input, or a PNG or JPEG for AIPP. The default is random data
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// For dynamic AIPP, what this run is to do, written as a static config
    #[arg(long, value_name = "FILE", requires = "inputs")]
    aipp_settings: Option<PathBuf>,
    /// Write the outputs as an .npz
    #[arg(long, value_name = "FILE")]
    outputs: Option<PathBuf>,
    /// Write the tasks, the memory plan and the counted times, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Print each task with its modelled time
    #[arg(long)]
    tasks: bool,
    /// Look for hazards, and for reads of bytes that nothing wrote
    #[arg(long)]
    check: bool,
    /// What the model's random ops, and random inputs, are drawn from. The default is 0
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run this many times, and report the median host time
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    repeat: u32,
    /// Host threads for the emulated cores. The default is all of the host's
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Write each kernel's results there as .npy files
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    /// Write report.html, trace.json, op_summary.csv and op_statistic.csv there [env: GE_PROFILING_OUTPUT]
    #[arg(long, value_name = "DIR")]
    profile: Option<PathBuf>,
    /// Print the instructions that this node's kernel executes
    #[arg(long, value_name = "NODE")]
    trace: Option<String>,
    /// Be one rank of a data-parallel job under mpirun. Rank 0 writes the results
    #[arg(long)]
    mpi: bool,
    /// Emulate only rank 0 of a data-parallel model, for its modelled time alone
    #[arg(long, conflicts_with_all = ["mpi", "outputs", "dump"])]
    timing_only: bool,
    #[command(flatten)]
    options: CompileOptions,
}

impl Arguments {
    pub fn execute(self, compiler: &Compiler) -> Result<()> {
        if !self.mpi {
            let ranks = if self.timing_only { Ranks::TimingOnly } else { Ranks::All };
            return self.execute_ranks(compiler, ranks);
        }
        // A rank that fails does not finish, which makes mpirun stop the others.
        let mpi = Mpi::start()?;
        self.execute_ranks(compiler, Ranks::Own(&mpi))?;
        mpi.finish()
    }

    fn execute_ranks(mut self, compiler: &Compiler, ranks: Ranks) -> Result<()> {
        let from_environment = std::env::var_os("GE_PROFILING_OUTPUT").filter(|folder| !folder.is_empty());
        self.profile = self.profile.or(from_environment.map(PathBuf::from));
        let named = if self.is_compiled() { Vec::new() } else { resolve(&mut self.options)? };
        let read = named.iter().chain(&self.inputs).chain([&self.model]);
        ensure_distinct(read.chain(&self.aipp_settings), self.outputs.iter().chain(&self.report))?;
        let (model, given) = self.prepare(compiler)?;
        ensure!(
            model.parallel().is_some() || !self.timing_only,
            Usage(
                "--timing-only needs several devices\n  help: add --data-parallel N or --rank-table FILE"
                    .into()
            )
        );
        if let Some(node) = &self.trace {
            inspect::ensure_known(&Report::of_model(&model), node).context("--trace")?;
        }
        let inputs = match self.seed {
            Some(seed) => arrays::with_seed(given, &self.model, &model, seed)?,
            None => arrays::or_random(given, &self.model, &model)?,
        };
        let model = Arc::new(model);
        let mut session =
            compiler.session(model.clone(), self.run_options(), self.options.cache_dir.as_deref())?;
        let files = [Some(&self.model), self.inputs.as_ref()].into_iter().flatten();
        let culprit = files.map(|path| path.display()).join(" on ");
        let run = self.repeat(&mut session, &inputs, ranks).context(culprit)?;
        if matches!(ranks, Ranks::Own(mpi) if mpi.rank() != 0) {
            return Ok(());
        }
        if let Some(warning) = session.overflow_warning(&inputs, &run) {
            tracing::warn!("{warning}");
        }
        let report = Report::of_run(&model, &run);

        let mut outputs = Outputs::new();
        if let Some(folder) = &self.dump {
            dump_results(&run, folder, &mut outputs)?;
        }
        if let Some(folder) = &self.profile {
            outputs.folder(folder)?;
            for (name, contents) in ge_profile::files(&model, &run) {
                outputs.write(&folder.join(name), contents)?;
            }
        }
        if let Some(path) = &self.outputs {
            outputs.write(
                path,
                npy::write_npz(run.outputs.iter().map(|(name, array)| (name.as_str(), array)))?,
            )?;
        }
        if let Some(path) = &self.report {
            outputs.write(path, report.to_json())?;
        }
        outputs.commit()?;
        console::print(&self.describe(&model, &run, &report))
    }

    /// The model and its inputs. Only the compiled model knows what to make of a picture or of settings.
    fn prepare(&self, compiler: &Compiler) -> Result<(Model, Option<Given>)> {
        let settings = self.aipp_settings.as_deref().map(AippSettings::read).transpose()?;
        let Some(path) = self.inputs.as_deref() else { return self.load(compiler, None) };
        let picture = picture::read(path)?;
        let (model, mut given) = self.load(compiler, picture.is_none().then_some(path))?;
        if let Some(picture) = picture {
            let arrays = picture::as_input(&picture, &model.inputs, settings.as_ref());
            given = Some(Given::new(path, arrays.with_context(|| path.display().to_string())?));
        }
        if let (Some(settings), Some(given)) = (settings, &mut given) {
            settings.add_to(&mut given.arrays, &model.inputs)?;
        }
        Ok((model, given))
    }

    fn load(&self, compiler: &Compiler, inputs: Option<&Path>) -> Result<(Model, Option<Given>)> {
        if !self.is_compiled() {
            return arrays::compile_for(inputs, compiler, &self.model, &self.options);
        }
        let too_late = CompileOptions { cache_dir: None, ..self.options.clone() }.entries()?;
        let flags = too_late.keys().map(|name| format!("--{name}")).join(", ");
        let help = "help: give that to `ge compile`, or run the source model";
        ensure!(
            too_late.is_empty(),
            Usage(format!("{} is compiled already, so {flags} cannot apply\n  {help}", self.model.display()))
        );
        let model = Model::load(&self.model)?;
        let given = inputs.map(|path| Given::open(path, || Ok(model.inputs.clone()))).transpose()?;
        Ok((model, given))
    }

    fn is_compiled(&self) -> bool {
        ge_files::extension(&self.model) == "gom"
    }

    fn run_options(&self) -> RunOptions {
        RunOptions {
            check: self.check,
            threads: self.threads.map(usize::from),
            keep_results: self.dump.is_some(),
            on_task: Some(Arc::new(|task: &Task| console::progress(&format!("running {}", task.name)))),
            pipe_spans: self.profile.is_some(),
            trace: self.trace.clone(),
            host_ops: None,
        }
    }

    /// The last run, with the median host time and all the time spent on new shapes.
    fn repeat(&self, session: &mut Session, inputs: &Arrays, ranks: Ranks) -> Result<Run> {
        let mut run = session.run_ranks(inputs, ranks)?;
        let (specialised, specialise_ms, mut times) = (run.specialised, run.specialise_ms, vec![run.wall_ms]);
        for _ in 1..self.repeat {
            session.reset();
            run = session.run_ranks(inputs, ranks)?;
            times.push(run.wall_ms);
        }
        times.sort_by(f64::total_cmp);
        let wall_ms = times[(times.len() - 1) / 2].midpoint(times[times.len() / 2]);
        Ok(Run { wall_ms, specialised, specialise_ms, ..run })
    }

    fn describe(&self, model: &Model, run: &Run, report: &Report) -> String {
        const SHOWN: usize = 4;
        let mut text = summary(&self.model, model, report);
        if self.check {
            text += "  check   passed\n";
        }
        for (name, array) in run.outputs.iter().take(SHOWN) {
            text += &format!("  output  \"{name}\" {}\n", array.ty());
        }
        if run.outputs.len() > SHOWN {
            text += &format!("          and {} more\n", run.outputs.len() - SHOWN);
        }
        if let Some(folder) = &self.profile {
            text += &format!("  profile {}\n", folder.join("report.html").display());
        }
        if self.trace.is_some() {
            text += &format!("\n{}", ge_profile::instruction_trace(model, run));
        }
        if self.tasks {
            text += &format!("\n{}", task_table(report.tasks.iter().enumerate()));
        }
        text
    }
}

/// The task's number keeps the names apart, and in order.
fn dump_results(run: &Run, folder: &Path, outputs: &mut Outputs) -> Result<()> {
    outputs.folder(folder)?;
    for (index, ran) in run.tasks.iter().enumerate().filter(|(_, ran)| ran.task.action != Action::Copy) {
        for (position, result) in ran.results.iter().enumerate() {
            let name = format!("{index:04}-{}-{position}.npy", ge_files::safe_file_name(&ran.task.name));
            outputs.write(&folder.join(name), npy::write_npy(&result.to_layout(Layout::RowMajor)))?;
        }
    }
    Ok(())
}
