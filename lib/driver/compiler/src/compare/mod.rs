//! Holds a compiled model against the reference evaluator, layer by layer.

mod blame;
mod candidates;
mod flow;
mod layers;
mod mend;
mod record;
mod region;
mod tolerance;

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
pub use blame::{Culprit, Fault};
use ge_graph::Interpreter;
use ge_ir::Module;
use ge_model::{Body, Model};
use ge_reference::Difference;
use ge_runtime::{Arrays, LayerError, Report, Run, RunOptions, conform_inputs};
use ge_tensor::Tensor;
use itertools::{Itertools, izip};

use self::blame::Inquiry;
use self::candidates::Candidates;
use self::layers::Survey;
use self::record::Record;
use self::region::Floats;
pub use self::tolerance::{default_tolerance, is_within};
use crate::compilation::Compilation;
use crate::{CompileOptions, Compiler, Precision, gear_by_gear, ports, source, stages};

/// An error counts as no worse than another up to this many times that.
const LEEWAY: f64 = 2.0;

/// The result of [`Compiler::compare`].
pub struct Comparison {
    pub model: Arc<Model>,
    /// With `layers` and `first_mismatch`.
    pub report: Report,
    pub tolerance: f64,
    pub outputs: Vec<(String, Difference)>,
    /// If an output is out of tolerance, and its error can be traced.
    pub culprit: Option<Culprit>,
    /// The source nodes of the products and look-ups. Mixed precision begins only at those.
    products: Vec<String>,
    trial: Trial,
}

/// What makes an output wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It is right without fusion, at the same precision.
    Fusion,
    /// It is right at the model's own precision, or much nearer.
    Precision,
    /// It is wrong without either.
    Neither,
}

/// All that is needed to try the model again with other options.
struct Trial {
    compiler: Compiler,
    path: std::path::PathBuf,
    options: CompileOptions,
    inputs: Arrays,
    expected: Vec<Tensor>,
    tolerance: f64,
    /// How the outputs differ at the model's own precision, once that has been tried.
    at_origin: OnceLock<Vec<Difference>>,
}

impl Compiler {
    /// `model` is what `path` and `options` compile to. Without a tolerance, the precision chooses one.
    pub fn compare(
        &self,
        path: &Path,
        options: &CompileOptions,
        model: Arc<Model>,
        inputs: Arrays,
        tolerance: Option<f64>,
    ) -> Result<Comparison> {
        ensure!(
            model.parallel().is_none(),
            "the reference evaluates one device, so it cannot be compared with several\n  \
             help: leave out --data-parallel, --rank-table, --gradients and --shard, and give one rank's batch"
        );
        ensure!(
            model.state().is_empty(),
            "the reference takes a state as ordinary inputs\n  help: leave out --state, and give one step's inputs and state with --inputs"
        );
        let mut options = CompileOptions { dump_ir: None, ..options.resolved()? };
        // Each kernel's result is compared whole. Slicing changes no value.
        if options.passes.is_empty() {
            options.disable_pass.push(ge_kernel::SLICE_BATCHES.name().into());
        }
        let tolerance = tolerance.unwrap_or_else(|| default_tolerance(&model, options.precision));
        let compiler = self.sharing_kernels();
        let keeping = RunOptions { keep_results: true, ..RunOptions::default() };
        let run = compiler.session(model.clone(), keeping, None)?.run(&inputs)?;
        let (path, expected, at_origin) = (path.into(), Vec::new(), OnceLock::new());
        let mut trial = Trial { compiler, path, options, inputs, expected, tolerance, at_origin };

        let record = Record::new(&run);
        let mut candidates = Candidates::new(&record);
        trial.expected = trial.evaluate_source(&model, &mut candidates)?;
        let fused = trial.fuse_like(&model)?;
        let (layers, culprit) = trial.examine(&model, &fused, &run, &candidates)?;
        let first_mismatch = culprit.as_ref().map(|culprit| culprit.node.clone());
        let report = Report { layers, first_mismatch, ..Report::of_run(&model, &run) };
        let products = mend::products(&fused);
        Ok(Comparison {
            outputs: trial.differences(&run),
            model,
            report,
            tolerance,
            culprit,
            products,
            trial,
        })
    }
}

impl Comparison {
    /// Whether an error is within the tolerance.
    pub fn allows(&self, error: f64) -> bool {
        is_within(error, self.tolerance)
    }

    /// Whether every output is within the tolerance. Layers need not be.
    pub fn passed(&self) -> bool {
        self.outputs.iter().all(|(_, difference)| self.allows(difference.max_error))
    }

    /// For a comparison that did not pass. Compiles and runs the model up to twice more.
    pub fn cause(&self) -> Result<Cause> {
        let trial = &self.trial;
        // Other kernels would round otherwise, and might pass by luck.
        let is_rounding = self.culprit.as_ref().is_some_and(|culprit| culprit.fault == Fault::Amplification);
        let unfused = CompileOptions { no_fuse: true, ..trial.unpinned_options() };
        let passes = |outputs: Vec<Difference>| outputs.iter().all(|output| self.allows(output.max_error));
        Ok(if !trial.options.no_fuse && !is_rounding && passes(trial.run(&unfused)?) {
            Cause::Fusion
        } else if trial.is_mixed()
            && !self.is_as_good_as_origin(self.outputs.iter().map(|(_, output)| output))?
        {
            Cause::Precision
        } else {
            Cause::Neither
        })
    }

    /// Whether the outputs are within the tolerance at the model's own precision.
    pub fn passes_at_origin(&self) -> Result<bool> {
        Ok(self.trial.at_origin()?.iter().all(|output| self.allows(output.max_error)))
    }

    /// A model that amplifies rounding misses the tolerance in any precision. It is held against what it can reach.
    fn is_as_good_as_origin<'a>(&self, outputs: impl IntoIterator<Item = &'a Difference>) -> Result<bool> {
        Ok(izip!(outputs, self.trial.at_origin()?).all(|(output, origin)| {
            let is_as_near =
                output.overflows <= origin.overflows && output.max_error <= LEEWAY * origin.max_error;
            self.allows(output.max_error) || (!self.allows(origin.max_error) && is_as_near)
        }))
    }
}

impl Trial {
    /// The source model, for the gear that the inputs have.
    fn read(&self, model: &Model, given: Option<&Arrays>) -> Result<Module> {
        let open = source::read(&self.compiler, &self.path, &self.options, given);
        if !gear_by_gear::is_needed(&self.path, &self.options, &open) {
            return open;
        }
        let types = conform_inputs(&model.inputs, &self.inputs)?.iter().map(Tensor::ty).collect_vec();
        let gear = model.executables().iter().position(|gear| gear.tasks.inputs == types).unwrap_or(0);
        Ok(gear_by_gear::read(&self.compiler, &self.path, &self.options, gear)?.0)
    }

    fn evaluate_source(&self, model: &Model, candidates: &mut Candidates) -> Result<Vec<Tensor>> {
        let mut module = self.read(model, Some(&self.inputs))?;
        Compilation::new(&self.compiler, self.options.clone())?.complete_meaning(&mut module)?;
        (self.compiler.progress)("evaluating the reference");
        let main = module.main()?;
        let inputs = conform_inputs(&ports::inputs(main)?, &self.inputs)?;
        Interpreter::new()
            .observing(candidates.observer())
            .run(main, &inputs)
            .context("evaluating the reference")
    }

    /// The fused IR that `model` was made of. It may have been compiled for the given arrays, or without them.
    fn fuse_like(&self, model: &Model) -> Result<Module> {
        let fuse = |given| {
            let mut module = self.read(model, given)?;
            let mut compilation = Compilation::new(&self.compiler, self.options.clone())?;
            compilation.choose_target(&module)?;
            let inputs = compilation.fuse(&mut module)?.inputs;
            anyhow::Ok((module, inputs))
        };
        let (module, inputs) = fuse(Some(&self.inputs))?;
        let is_its = match &model.body {
            Body::Open(script) => inputs == model.inputs && stages::kernels(module.main()?) == script.kernels,
            Body::Fixed(_) | Body::Gears(_) | Body::Ranged(_) => true,
        };
        Ok(if is_its { module } else { fuse(None)?.0 })
    }

    /// A row for each layer, and the culprit for the worst output if that is out of tolerance.
    fn examine(
        &self,
        model: &Model,
        fused: &Module,
        run: &Run,
        candidates: &Candidates,
    ) -> Result<(Vec<LayerError>, Option<Culprit>)> {
        (self.compiler.progress)("evaluating the kernels");
        let (fused, inputs) = (fused.main()?, &conform_inputs(&model.inputs, &self.inputs)?);
        let (record, floats) =
            (Record::new(run), if model.narrowed { Floats::Widened } else { Floats::AsTyped });
        let closeness = default_tolerance(model, self.options.precision);
        let (layers, flawless) =
            Survey::new(record.clone(), candidates, floats, closeness).run(fused, inputs);
        let flawless = flawless.unwrap_or_else(|error| {
            tracing::warn!(
                "the later kernels have no rows, since the reference fails on the fused graph: {error:#}"
            );
            Vec::new()
        });

        let (layers, tolerance) = (&layers, self.tolerance);
        let errors =
            self.differences(run).into_iter().map(|(_, difference)| difference.max_error).enumerate();
        let worst =
            errors.filter(|&(_, error)| !is_within(error, tolerance)).min_by(|a, b| b.1.total_cmp(&a.1));
        let (mut culprit, mut spoilt) = (None, HashSet::new());
        if let Some((index, _)) = worst {
            let inquiry = Inquiry { fused, inputs, record, layers, floats, tolerance };
            let output = fused.returned()[index];
            culprit = inquiry.blame_kernels(output);
            let is_right = |flawless| {
                is_within(Difference::between(flawless, &self.expected[index]).max_error, tolerance)
            };
            if culprit.as_ref().is_none_or(|culprit| culprit.fault == Fault::Amplification)
                && !flawless.get(index).is_some_and(is_right)
                && let Some((first, strayed)) = inquiry.blame_passes(output)
            {
                (culprit, spoilt) = (Some(first), strayed);
            }
        }
        let rows = layers.iter().filter_map(|(value, layer)| {
            layer.row(layer.from_source.filter(|_| spoilt.contains(value)).unwrap_or(layer.untipped))
        });
        Ok((rows.collect(), culprit))
    }

    fn differences(&self, run: &Run) -> Vec<(String, Difference)> {
        let pairs = run.outputs.iter().zip(&self.expected);
        pairs
            .map(|((name, actual), expected)| (name.clone(), Difference::between(actual, expected)))
            .collect()
    }

    fn is_mixed(&self) -> bool {
        self.options.precision.is_some_and(|precision| precision != Precision::Origin)
    }

    /// Settings that suit the user's kernels may not suit the ones that other options make.
    fn unpinned_options(&self) -> CompileOptions {
        CompileOptions { kernel_config: Vec::new(), ..self.options.clone() }
    }

    fn at_origin(&self) -> Result<&[Difference]> {
        if let Some(outputs) = self.at_origin.get() {
            return Ok(outputs);
        }
        let outputs =
            self.run(&CompileOptions { precision: Some(Precision::Origin), ..self.unpinned_options() })?;
        Ok(self.at_origin.get_or_init(|| outputs))
    }

    /// How each output differs with these options.
    fn run(&self, options: &CompileOptions) -> Result<Vec<Difference>> {
        let model = self.compiler.compile_for(&self.path, options, Some(&self.inputs))?;
        let run = self.compiler.session(model.into(), RunOptions::default(), None)?.run(&self.inputs)?;
        Ok(self.differences(&run).into_iter().map(|(_, difference)| difference).collect())
    }
}
