//! Seeded random graphs over all targets and precisions. `GE_RANDOM_SEEDS=0..5000` tries more.

use std::ops::Range;

use anyhow::Result;
use ge_ir::Weights;
use ge_reference::RandomGraph;
use ge_target::Target;
use itertools::Itertools;

use super::{compile, ensure_close, module_of, run, start};
use crate::{CompileOptions, Precision};

const USUAL_SEEDS: Range<u64> = 0..60;
const PRECISIONS: [(Precision, f64); 4] =
    [(Precision::Origin, 1e-3), (Precision::Fp16, 2e-2), (Precision::Origin, 1e-3), (Precision::Bf16, 0.12)];

/// The counts of targets, precisions and fusion settings share no factor, so every mix occurs.
pub(super) fn settings(seed: u64) -> (CompileOptions, f64) {
    let (targets, seed) = (Target::built_in_names().collect_vec(), seed as usize);
    let (precision, tolerance) = PRECISIONS[seed % PRECISIONS.len()];
    let target = Some(targets[seed % targets.len()].into());
    (
        CompileOptions {
            target,
            precision: Some(precision),
            no_fuse: seed % 7 == 4,
            super_kernel: seed % 3 == 1,
            ..Default::default()
        },
        tolerance,
    )
}

fn check(graph: &RandomGraph, options: &CompileOptions, tolerance: f64) -> Result<()> {
    let run = run(&mut start(compile(module_of(graph)?, options)?)?, &graph.inputs())?;
    // Rounding may flip a comparison, so mixed precision may also equal the reference of its own casts.
    ensure_close(&run, &graph.expected()?, tolerance).or_else(|wrong| {
        if options.precision == Some(Precision::Origin) {
            return Err(wrong);
        }
        let mut narrowed = module_of(graph)?;
        narrowed.run(&ge_graph::SIMPLIFY, &options.for_passes()?)?;
        ensure_close(&run, &ge_graph::evaluate(narrowed.main()?, &graph.inputs())?, tolerance)
    })
}

pub(super) fn seeds(usual: Range<u64>) -> Range<u64> {
    std::env::var("GE_RANDOM_SEEDS").map_or(usual, |text| {
        let (start, end) = text.split_once("..").expect("GE_RANDOM_SEEDS is a range");
        start.parse().unwrap()..end.parse().unwrap()
    })
}

#[test]
fn random_graphs_agree_with_the_reference() -> Result<()> {
    let mut failures = Vec::new();
    for seed in seeds(USUAL_SEEDS) {
        let (graph, (options, tolerance)) = (RandomGraph::new(seed), settings(seed));
        let fault = |graph: &RandomGraph| ge_ir::catch_panic(|| check(graph, &options, tolerance)).err();
        if fault(&graph).is_some() {
            let small = graph.shrink(|graph| fault(graph).is_some());
            let fault = format!("{:#}", fault(&small).expect("it still fails")).replace('\n', "\n// ");
            println!("// RUN: ge compare %s {}", options.to_flags()?.join(" "));
            println!("// Seed {seed}: {fault}\n{}", module_of(&small)?.to_text(Weights::Included));
            failures.push(seed);
        }
    }
    assert!(failures.is_empty(), "these seeds fail, and each is printed above as a test file: {failures:?}");
    Ok(())
}
