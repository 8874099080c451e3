use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use ge_compiler::{Cause, Comparison, CompileOptions, Compiler, Culprit, Fault};
use ge_files::Outputs;
use itertools::Itertools;

use super::{ensure_distinct, resolve};
use crate::arrays;
use crate::console::{self, table};
use crate::summary::summary;

/// Hold each kernel's results against the reference evaluator
#[derive(clap::Args)]
#[command(after_help = "Example:
  ge compare net.onnx --inputs sample.npz --precision fp16 --write-keep-dtype keep.txt")]
pub struct Arguments {
    /// An .onnx or .pb file, or IR that is not yet planned
    model: PathBuf,
    /// An .npz keyed by the inputs' names, or an .npy for one input. The default is random data
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// The largest difference allowed, over the tensor's largest value [default: 1e-4; fp16 2e-2; bf16 0.12]
    #[arg(long, value_name = "T", value_parser = parse_tolerance)]
    tolerance: Option<f64>,
    /// Write the report, with each layer's error, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Search for the shortest --keep-dtype list that mends the model, and write it
    #[arg(long, value_name = "FILE")]
    write_keep_dtype: Option<PathBuf>,
    #[command(flatten)]
    options: CompileOptions,
}

fn parse_tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("give a number of 0 or more")
}

impl Arguments {
    pub fn execute(mut self, compiler: &Compiler) -> Result<()> {
        let named = resolve(&mut self.options)?;
        let read = named.iter().chain(&self.inputs).chain([&self.model]);
        ensure_distinct(read, self.write_keep_dtype.iter().chain(&self.report))?;
        let (model, given) =
            arrays::compile_for(self.inputs.as_deref(), compiler, &self.model, &self.options)?;
        let (inputs, model) = (arrays::or_random(given, &self.model, &model)?, Arc::new(model));
        let comparison = compiler.compare(&self.model, &self.options, model, inputs, self.tolerance)?;
        console::print(
            &(summary(&self.model, &comparison.model, &comparison.report) + &describe(&comparison)),
        )?;

        let cause = (!comparison.passed()).then(|| comparison.cause()).transpose()?;
        let mut outputs = Outputs::new();
        let mut advice = cause.map(|cause| explain(cause, &comparison)).transpose()?.unwrap_or_default();
        if let Some(path) = &self.write_keep_dtype {
            advice = match comparison.mend()? {
                Some(list) => {
                    outputs.write(path, &list)?;
                    let lines = console::counted(list.lines().count(), "line");
                    let is_right = comparison.passed() || comparison.passes_at_origin()?;
                    let result =
                        if is_right { "within tolerance" } else { "about as near as in those types" };
                    format!(
                        "{advice}\n  help: it is {result} with --keep-dtype {}, of {lines}",
                        path.display()
                    )
                }
                None => format!("{advice}\n  help: no keep-dtype list mends it, so none was written"),
            };
        } else if cause == Some(Cause::Precision) {
            advice += "\n  help: --write-keep-dtype FILE finds the nodes that need the model's precision";
        }
        if let Some(path) = &self.report {
            outputs.write(path, comparison.report.to_json())?;
        }
        outputs.commit()?;

        let tolerance = comparison.tolerance;
        let wrong =
            comparison.outputs.iter().filter(|(_, difference)| !comparison.allows(difference.max_error));
        match (wrong.map(|(name, _)| format!("\"{name}\"")).join(", "), &comparison.report.first_mismatch) {
            (names, _) if names.is_empty() => {
                console::print(&format!("\nEvery output is within {tolerance:e}.\n"))
            }
            (names, Some(node)) => {
                bail!("output {names} is not within {tolerance:e}, from node \"{node}\" on\n  {advice}")
            }
            (names, None) => bail!("output {names} is not within {tolerance:e}\n  {advice}"),
        }
    }
}

fn explain(cause: Cause, comparison: &Comparison) -> Result<String> {
    let culprit = comparison.culprit.as_ref();
    let (verdict, help) = match (cause, culprit.map(|culprit| culprit.fault)) {
        (Cause::Fusion, _) => {
            ("fusion is the cause: it is right with --no-fuse", "--no-fuse-nodes leaves single nodes unfused")
        }
        (Cause::Precision, _) if comparison.passes_at_origin()? => {
            ("precision is the cause: it is right in the model's own types", "")
        }
        (Cause::Precision, _) => (
            "precision is the cause: it is much nearer in the model's own types, if not within tolerance",
            "",
        ),
        (Cause::Neither, Some(Fault::Amplification)) => (
            "the model amplifies rounding",
            "if the outputs are good enough for their use, raise --tolerance",
        ),
        (Cause::Neither, Some(Fault::Kernel)) => (
            "neither fusion nor precision is the cause",
            "the node may be ill-conditioned. If not, --host-ops with its type works around the kernel",
        ),
        (Cause::Neither, _) => (
            "neither fusion nor precision is the cause",
            "the model may amplify rounding. If not, --disable-pass can find the pass at fault",
        ),
    };
    let help = (!help.is_empty()).then(|| format!("help: {help}"));
    Ok([Some(verdict.into()), culprit.map(finding), help].into_iter().flatten().join("\n  "))
}

fn finding(Culprit { node, fault, .. }: &Culprit) -> String {
    match fault {
        Fault::Narrowing => format!("16 bits are too few for \"{node}\""),
        Fault::Kernel => format!("the kernel of \"{node}\" differs from the reference on the same operands"),
        Fault::Rewriting => {
            format!("the graph, as the passes left it, computes another value for \"{node}\"")
        }
        Fault::Amplification => {
            format!(
                "each kernel is right for its operands, whose small errors outgrow the tolerance at \"{node}\""
            )
        }
    }
}

fn describe(comparison: &Comparison) -> String {
    let row = |name: String, cosine: f64, error: f64, overflows: usize| {
        let verdict = if comparison.allows(error) { "" } else { "out of tolerance" };
        [name, format!("{cosine:.6}"), format!("{error:.1e}"), overflows.to_string(), verdict.into()]
    };
    let layers = comparison.report.layers.iter();
    let layers = layers.map(|layer| row(layer.node.clone(), layer.cosine, layer.max_error, layer.overflows));
    let outputs = comparison.outputs.iter();
    let outputs =
        outputs.map(|(name, it)| row(format!("output {name}"), it.cosine, it.max_error, it.overflows));
    format!("\n{}", table(["node", ">cosine", ">error", ">overflows", ""], layers.chain(outputs)))
}
