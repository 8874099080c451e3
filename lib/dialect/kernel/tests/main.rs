//! Fusing must keep a model's numbers, and leave no op outside a kernel.

use anyhow::{Result, ensure};
use ge_graph::{Primitive, SIMPLIFY, evaluate, model_of};
use ge_ir::{Module, Options, Registry, Weights};
use ge_kernel::FUSE;
use ge_ops::Op;
use ge_reference::{Difference, RandomGraph};

fn module_of(graph: &RandomGraph) -> Result<Module> {
    let registry = Registry::new().with(ge_graph::DIALECT, &[]).with(ge_kernel::DIALECT, &[]);
    let constant =
        |index: usize| graph.operands[index].is_constant.then(|| graph.operands[index].tensor.clone());
    model_of(&registry, &graph.computation, constant)
}

fn check(graph: &RandomGraph, options: &Options) -> Result<()> {
    let mut module = module_of(graph)?;
    module.run(&SIMPLIFY, options)?;
    module.run(&FUSE, options)?;
    let main = module.main()?;
    for loose in main.entry().ops().into_iter().filter_map(Primitive::of) {
        ensure!(matches!(loose.op, Op::Reshape { .. }), "{} is in no kernel", loose.op.name());
    }
    for (actual, expected) in evaluate(main, &graph.inputs())?.iter().zip(graph.expected()?) {
        let error = Difference::between(actual, &expected).max_error;
        ensure!(error <= 1e-4, "an output is off by {error}");
    }
    Ok(())
}

#[test]
fn fusing_keeps_the_results_of_random_graphs() -> Result<()> {
    for seed in 0..40 {
        let options = Options::new().with("no-fuse", seed % 4 == 0);
        let graph = RandomGraph::new(seed);
        if let Err(error) = check(&graph, &options) {
            let small = graph.shrink(|graph| check(graph, &options).is_err());
            panic!("seed {seed}: {error:#}\n{}", module_of(&small)?.to_text(Weights::Omitted));
        }
    }
    Ok(())
}
