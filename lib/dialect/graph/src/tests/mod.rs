//! The graph passes must keep a model's numbers.

mod extremes;
mod int8;
mod linalg;

use std::collections::HashSet;

use ge_ir::{Module, Operation, Options, Registry, Weights};
use ge_reference::{Difference, RandomGraph};

use crate::{DIALECT, PASSES, SIMPLIFY, evaluate, model_of};

fn module_of(graph: &RandomGraph) -> Module {
    model_of(&Registry::new().with(DIALECT, PASSES), &graph.computation, |index| graph.constant(index))
        .unwrap()
}

fn simplified(graph: &RandomGraph, precision: &str) -> anyhow::Result<Module> {
    let mut module = module_of(graph);
    module.run(&SIMPLIFY, &Options::new().with("precision", precision))?;
    Ok(module)
}

fn largest_error(graph: &RandomGraph, precision: &str) -> anyhow::Result<f64> {
    let actual = evaluate(simplified(graph, precision)?.main()?, &graph.inputs())?;
    let errors = actual
        .iter()
        .zip(graph.expected()?)
        .map(|(actual, expected)| Difference::between(actual, &expected).max_error);
    Ok(errors.fold(0.0, f64::max))
}

#[test]
fn simplifying_keeps_the_results_of_random_graphs() {
    for seed in 0..150 {
        let (precision, tolerance) =
            [("origin", 1e-4), ("origin", 1e-4), ("fp16", 2e-2), ("bf16", 0.12)][seed as usize % 4];
        let fails =
            |graph: &RandomGraph| !largest_error(graph, precision).is_ok_and(|error| error <= tolerance);
        let graph = RandomGraph::new(seed);
        if fails(&graph) {
            let small = graph.shrink(fails);
            let (outcome, text) =
                (largest_error(&small, precision), module_of(&small).to_text(Weights::Omitted));
            panic!("seed {seed} at precision {precision} gives {outcome:?}:\n{text}");
        }
    }
}

#[test]
fn simplifying_keeps_the_name_of_every_product() {
    let names = |module: &Module| -> HashSet<String> {
        let sources =
            module.operation().descendants::<Operation>().into_iter().flat_map(|op| op.location().sources());
        sources
            .filter(|source| ["conv", "matmul"].contains(&source.op_type))
            .map(|source| source.name.to_owned())
            .collect()
    };
    for graph in (0..40).map(RandomGraph::new) {
        assert_eq!(names(&simplified(&graph, "fp16").unwrap()), names(&module_of(&graph)));
    }
}

#[test]
fn a_failure_shrinks_to_its_cause() {
    let has_conv = |graph: &RandomGraph| graph.computation.nodes.iter().any(|node| node.op.name() == "conv");
    let graph = (0..)
        .map(RandomGraph::new)
        .find(|graph| has_conv(graph) && graph.computation.nodes.len() > 10)
        .unwrap();
    assert_eq!(graph.shrink(has_conv).computation.nodes.len(), 1);
}
