//! Holds a compiled model against the reference evaluator, layer by layer.

mod layers;
mod mend;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ge_graph::Interpreter;
use ge_model::Model;
use ge_reference::Difference;
use ge_runtime::{Arrays, Report, Run, RunOptions, conform_inputs};
use ge_tensor::{DType, Tensor};

use crate::compilation::Compilation;
use crate::{CompileOptions, Compiler, Precision, ports, source};

/// The result of [`Compiler::compare`].
pub struct Comparison {
    pub model: Arc<Model>,
    /// With `layers` and `first_mismatch`.
    pub report: Report,
    pub tolerance: f64,
    pub outputs: Vec<(String, Difference)>,
    trial: Trial,
}

/// What makes an output wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It is right without fusion, at the same precision.
    Fusion,
    /// It is right at the model's own precision.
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
        let options = CompileOptions { dump_ir: None, ..options.resolved()? };
        let tolerance = tolerance.unwrap_or_else(|| default_tolerance(&model, options.precision));
        let keeping = RunOptions { keep_results: true, ..RunOptions::default() };
        let run = self.session(model.clone(), keeping, None)?.run(&inputs)?;

        let mut module = source::read(self, path, &options, Some(&inputs))?;
        Compilation::new(self, options.clone())?.complete_meaning(&mut module)?;
        (self.progress)("evaluating the reference");
        let main = module.main()?;
        let mut matcher = layers::Matcher::new(&run, tolerance);
        let interpreter = Interpreter::new().observing(|op, results| matcher.offer(op, results));
        let expected = interpreter.run(main, &conform_inputs(&ports::inputs(main)?, &inputs)?);
        let expected = expected.context("evaluating the reference")?;

        let layers = matcher.finish();
        let first_mismatch = layers.iter().find(|layer| !is_within(layer.max_error, tolerance));
        let first_mismatch = first_mismatch.map(|layer| layer.node.clone());
        let report = Report { layers, first_mismatch, ..Report::of_run(&model, &run) };
        let trial = Trial { compiler: self.clone(), path: path.into(), options, inputs, expected, tolerance };
        Ok(Comparison { outputs: trial.differences(&run), model, report, tolerance, trial })
    }
}

/// A NaN is within no tolerance.
pub fn is_within(error: f64, tolerance: f64) -> bool {
    error <= tolerance
}

pub fn default_tolerance(model: &Model, precision: Option<Precision>) -> f64 {
    let has = |dtype| model.inputs.iter().chain(&model.outputs).any(|port| port.ty.dtype == dtype);
    if precision == Some(Precision::Bf16) || has(DType::Bf16) {
        0.12
    } else if precision == Some(Precision::Fp16) || has(DType::F16) {
        2e-2
    } else {
        1e-4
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
        // Settings that suit the user's kernels may not suit the ones that these trials make.
        let (trial, options) =
            (&self.trial, &CompileOptions { kernel_config: Vec::new(), ..self.trial.options.clone() });
        let is_mixed = options.precision.is_some_and(|precision| precision != Precision::Origin);
        Ok(if !options.no_fuse && trial.passes(&CompileOptions { no_fuse: true, ..options.clone() })? {
            Cause::Fusion
        } else if is_mixed
            && trial.passes(&CompileOptions { precision: Some(Precision::Origin), ..options.clone() })?
        {
            Cause::Precision
        } else {
            Cause::Neither
        })
    }
}

impl Trial {
    fn differences(&self, run: &Run) -> Vec<(String, Difference)> {
        let pairs = run.outputs.iter().zip(&self.expected);
        pairs
            .map(|((name, actual), expected)| (name.clone(), Difference::between(actual, expected)))
            .collect()
    }

    fn passes(&self, options: &CompileOptions) -> Result<bool> {
        let model = self.compiler.compile_for(&self.path, options, Some(&self.inputs))?;
        let run = self.compiler.session(model.into(), RunOptions::default(), None)?.run(&self.inputs)?;
        Ok(self
            .differences(&run)
            .iter()
            .all(|(_, difference)| is_within(difference.max_error, self.tolerance)))
    }
}
