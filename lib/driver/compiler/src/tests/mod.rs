//! Whole compilations, run on the emulator with the checker on, against the reference evaluator.

mod additions;
mod blame;
mod cache;
mod configs;
mod loops;
mod overflow;
mod parallel;
mod pitfalls;
mod plans;
mod random;
mod ranged;
mod ranged_graph;
mod shapes;
mod state;
mod tiles;

use anyhow::{Result, ensure};
use ge_ir::Module;
use ge_model::Model;
use ge_reference::{Difference, RandomGraph};
use ge_runtime::{Arrays, Run, RunOptions, Session};
use ge_tensor::Tensor;

use crate::{CompileOptions, Compiler};

fn parse(text: &str) -> Module {
    Module::parse(Compiler::new().registry(), text, "the test's model").unwrap()
}

fn module_of(graph: &RandomGraph) -> Result<Module> {
    ge_graph::model_of(Compiler::new().registry(), &graph.computation, |index| graph.constant(index))
}

/// Goes through the `.gom` format, as a deployed model does.
fn compile(module: Module, options: &CompileOptions) -> Result<Model> {
    let mut file = Vec::new();
    Compiler::new().compile_module(module, options)?.write_to(&mut file)?;
    Model::from_bytes(&file.into())
}

fn start(model: Model) -> Result<Session> {
    Compiler::new().session(model.into(), RunOptions { check: true, ..RunOptions::default() }, None)
}

fn run(session: &mut Session, inputs: &[Tensor]) -> Result<Run> {
    let names = session.model().inputs.iter().map(|port| port.name.clone());
    session.run(&names.zip(inputs.iter().cloned()).collect::<Arrays>())
}

fn ensure_close(run: &Run, expected: &[Tensor], tolerance: f64) -> Result<()> {
    for ((name, actual), expected) in run.outputs.iter().zip(expected) {
        let error = Difference::between(actual, expected).max_error;
        ensure!(error <= tolerance, "output {name} is off by {error}: {actual:?}, and not {expected:?}");
    }
    Ok(())
}

/// Runs `inputs`, and requires what the reference gives for the model in `text`.
#[track_caller]
fn agrees(session: &mut Session, text: &str, inputs: &[Tensor]) -> Run {
    let run = run(session, inputs).unwrap();
    ensure_close(&run, &ge_graph::evaluate(parse(text).main().unwrap(), inputs).unwrap(), 1e-4).unwrap();
    run
}
