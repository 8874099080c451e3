//! Models whose kernels take their sizes at run time. `GE_RANDOM_SEEDS=0..5000` tries more.

use anyhow::{Context, Result, ensure};
use ge_ir::Weights;
use ge_model::Body;
use ge_tensor::{DType, Tensor};

use super::random::{seeds, settings};
use super::ranged_graph::RangedGraph;
use super::{agrees, compile, ensure_close, parse, run, start};
use crate::{CompileOptions, Compiler};

fn module_of(graph: &RangedGraph) -> Result<ge_ir::Module> {
    ge_graph::model_of(Compiler::new().registry(), &graph.computation, |index| graph.constants[index].clone())
}

fn check(graph: &mut RangedGraph, seed: u64) -> Result<()> {
    let (options, tolerance) = settings(seed);
    let model = compile(module_of(graph)?, &options)?;
    ensure!(matches!(model.body, Body::Ranged(_)), "it was left open");
    let (mut session, reference) = (start(model)?, module_of(graph)?);
    for _ in 0..3 {
        let inputs = [graph.input()];
        let expected = match ge_graph::evaluate(reference.main()?, &inputs) {
            Err(_) if inputs[0].is_empty() => continue,
            expected => expected?,
        };
        let outcome =
            run(&mut session, &inputs).and_then(|run| ensure_close(&run, &expected, 2.0 * tolerance));
        outcome.with_context(|| format!("on {}", inputs[0].ty()))?;
    }
    Ok(())
}

#[test]
fn random_graphs_take_any_size_within_their_ranges() -> Result<()> {
    let mut failures = Vec::new();
    for seed in seeds(0..40) {
        let mut graph = RangedGraph::new(seed);
        if let Err(fault) = ge_ir::catch_panic(|| check(&mut graph, seed)) {
            println!("// RUN: ge run %s {}", settings(seed).0.to_flags()?.join(" "));
            let fault = format!("{fault:#}").replace('\n', "\n// ");
            println!("// Seed {seed}: {fault:.400}\n{}", module_of(&graph)?.to_text(Weights::Included));
            failures.push(seed);
        }
    }
    assert!(failures.is_empty(), "these seeds fail, and each is printed above as a test file: {failures:?}");
    Ok(())
}

#[test]
fn a_ranged_batch_runs_in_slices_and_skips_the_empty_ones() -> Result<()> {
    let text = r#"
        !x = tensor<?x1024x512xf32, {symbols = ["n{3~5}"]}>
        !y = tensor<?x1024x1xf32, {symbols = ["n{3~5}"]}>
        func.func @main(%x: !x) -> !y {
          %a = graph.abs %x : !x -> !x
          %b = graph.sqrt %a : !x -> !x
          %c = graph.neg %b : !x -> !x
          %y = graph.reduce min %c [2] : !x -> !y
          return %y : !y
        }"#;
    let options = CompileOptions { target: Some("ascend310".into()), no_fuse: true, ..Default::default() };
    let mut session = start(compile(parse(text), &options)?)?;
    for batch in [3, 5] {
        let run = agrees(&mut session, text, &[Tensor::random(DType::F32, &[batch, 1024, 512], 1)]);
        assert_eq!((run.tasks.len(), run.specialised), (4 * batch, 0));
    }
    Ok(())
}

#[test]
fn a_size_that_comes_to_one_is_broadcast() -> Result<()> {
    let text = r#"
        !x = tensor<?x16x16xf32, {symbols = ["n{5~7}"]}>
        !rest = tensor<?x16x16xf32, {symbols = ["n{5~7} - 4"]}>
        !three = tensor<3x16x16xf32>
        func.func @main(%x: !x, %w: !three) -> (!three, !three, !three) {
          %rest = graph.slice %x starts [4, 0, 0] steps [1, 1, 1] : !x -> !rest
          %sum = graph.add %rest, %w : !rest, !three -> !three
          %product = graph.matmul %w, %rest : !three, !rest -> !three
          %repeated = graph.broadcast %rest : !rest -> !three
          return %sum, %product, %repeated : !three, !three, !three
        }"#;
    let mut session = start(compile(parse(text), &CompileOptions::default())?)?;
    for rows in [5, 7] {
        let inputs = [rows, 3].map(|rows| Tensor::random(DType::F32, &[rows, 16, 16], rows as u64));
        assert_eq!(agrees(&mut session, text, &inputs).specialised, 0);
    }
    Ok(())
}
