use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ge_compiler::{CompileOptions, Compiler};
use ge_files::Outputs;
use ge_model::{Body, Executable, Model};
use ge_runtime::{Arrays, Report, RunOptions};
use ge_triton::{Expected, Export};

use super::{ensure_distinct, resolve};
use crate::arrays::Given;
use crate::console;
use crate::process::Usage;
use crate::summary::summary;

/// The chip that Huawei's Triton compiles for.
const USUAL_TARGET: &str = "ascend910b1";

/// Write a model as Triton kernels and the Python that launches them, for a real Ascend card or a GPU
///
/// Here --target is ascend910b1 unless it is given.
#[derive(clap::Args)]
#[command(after_help = "Example:
  ge export resnet50.onnx --format triton --precision fp16 -o resnet50
  python resnet50/verify.py --device npu")]
pub struct Arguments {
    /// An .onnx, .pb, .mlir or .mlirbc file, with fixed shapes or gears
    model: PathBuf,
    /// What to write
    #[arg(long, value_enum, ignore_case = true)]
    format: Format,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// An .npz or .npy that fixes open shapes, and that verify.py runs on. The default is random data
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    #[command(flatten)]
    options: CompileOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Triton,
}

impl Arguments {
    pub fn execute(mut self, compiler: &Compiler) -> Result<()> {
        let (Format::Triton, source) = (self.format, self.model.display().to_string());
        let named = resolve(&mut self.options)?;
        ensure_distinct(named.iter().chain(&self.inputs).chain([&self.model]), [&self.output])?;
        ensure!(
            ge_files::extension(&self.model) != "gom",
            Usage(format!(
                "{source} holds only GE's own code\n  help: export the model that it was compiled from"
            ))
        );
        ensure!(
            self.options.streams.is_none_or(|streams| streams == 1),
            Usage("an export launches on one stream\n  help: leave out --streams".into())
        );
        ensure!(
            !self.options.super_kernel,
            Usage("an export launches each kernel by itself\n  help: leave out --super-kernel".into())
        );
        if !self.options.kernel_config.is_empty() {
            tracing::warn!("of --kernel-config, only the tile sizes reach Triton, as powers of two that fit");
        }
        // The modelled times should be those of the launches that the export makes.
        (self.options.streams, self.options.no_prefetch) = (Some(1), true);
        self.options.target.get_or_insert_with(|| USUAL_TARGET.into());

        let ports = || compiler.inputs_of(&self.model, &self.options);
        let given = self.inputs.as_deref().map(|path| Given::open(path, ports)).transpose()?;
        let arrays = given.as_ref().map(|given| &given.arrays);
        let (model, regions) = compiler.compile_with_regions(&self.model, &self.options, arrays)?;
        console::progress("generating Triton");
        let export = Export::new(&model, &regions).context(source.clone())?;
        if let Some(warning) = export.warning() {
            tracing::warn!("{source}: {warning}");
        }
        let given = given.map(|given| given.read_for(&self.model, &model)).transpose()?;
        let run = |gear| run_gear(compiler, &model, gear, given.as_ref());
        let expected = model.executables().iter().map(run).collect::<Result<Vec<_>>>().context(source)?;
        let tolerance = ge_compiler::default_tolerance(&model, self.options.precision);

        console::progress("writing");
        let mut outputs = Outputs::new();
        outputs.folder(&self.output)?;
        let is_earlier_export = self.output.join(Export::SIGNATURES).exists();
        for (name, contents) in export.files(&expected, tolerance)? {
            let path = self.output.join(name);
            ensure!(
                is_earlier_export || !path.exists(),
                "{} exists, and is not from an export\n  help: give -o a new folder",
                path.display()
            );
            outputs.write(&path, contents)?;
        }
        outputs.commit()?;
        console::print(&format!(
            "{}  wrote   {}, with {}\n",
            summary(&self.model, &model, &Report::of_model(&model)),
            self.output.display(),
            console::counted(export.kernel_count(), "distinct Triton kernel"),
        ))
    }
}

/// Runs one gear on the emulator: on the `given` arrays if they are for it, and else on random ones.
fn run_gear(
    compiler: &Compiler,
    model: &Model,
    gear: &Executable,
    given: Option<&Arrays>,
) -> Result<Expected> {
    console::progress("running it for verify.py");
    let model = Model { body: Body::Gears(vec![gear.clone()]), ..model.clone() };
    let arrays = match given.filter(|given| ge_runtime::check_inputs(&model, given).is_ok()) {
        Some(given) => given.clone(),
        None => ge_runtime::random_inputs(&model)?,
    };
    let names = model.inputs.iter().map(|port| port.name.clone());
    let inputs = names.zip(ge_runtime::conform_inputs(&model.inputs, &arrays)?).collect();
    let run =
        compiler.session(Arc::new(model), RunOptions::default(), None)?.run(&arrays).map_err(|error| {
            anyhow::anyhow!(
                "running it for verify.py: {error:#}\n  help: give data that suits the model with --inputs"
            )
        })?;
    let launches = run.tasks.iter().filter(|ran| ran.task.launch().is_some());
    Ok(Expected {
        inputs,
        launches: launches.map(|ran| (ran.task.name.clone(), ran.duration_us())).collect(),
        outputs: run.outputs.into_iter().collect(),
        time_us: run.time_us,
    })
}
