//! Seeded random regions on the Vector, Cube and attention schedules, against the reference evaluator.
//!
//! `GE_SEEDS=100..5000` tries other seeds.

use std::ops::Range;

use ge_ops::{Computation, Op, ValueId};
use ge_target::Target;
use ge_tensor::{DType, Tensor};
use itertools::Itertools;

use crate::harness::{each_of, run_tiled};
use crate::regions::Regions;

pub fn seeds() -> Range<u64> {
    let given = std::env::var("GE_SEEDS").ok();
    let bounds = given.as_deref().and_then(|range| range.split_once(".."));
    bounds.map_or(0..60, |(start, end)| start.parse().unwrap()..end.parse().unwrap())
}

/// A chip so small that modest shapes need many tiles, chunks and slices.
fn cramped() -> Target {
    let sizes = "cores = 3\nub_kib = 40\nl1_kib = 64\nl0a_kib = 16\nl0b_kib = 16\nl0c_kib = 32";
    Target::from_toml(&format!("base = 'ascend310p'\n{sizes}")).unwrap()
}

fn mismatch(region: &Computation, actual: &[Tensor], expected: &[Tensor]) -> Option<String> {
    let has = |dtype| (0..region.value_count()).any(|id| region.ty(ValueId(id)).dtype == dtype);
    let tolerance = if has(DType::Bf16) {
        8e-2
    } else if has(DType::F16) {
        1.5e-2
    } else {
        1e-4
    };
    actual.iter().zip(expected).enumerate().find_map(|(output, (actual, expected))| {
        let wanted = expected.to_f64();
        let largest = wanted
            .iter()
            .filter(|value| value.is_finite())
            .fold(1.0_f64, |largest, value| largest.max(value.abs()));
        let allowed = if expected.dtype().is_float() { tolerance * largest } else { 0.0 };
        let is_wrong = |(got, wanted): &(f64, f64)| {
            !(got == wanted || (got - wanted).abs() <= allowed || got.is_nan() && wanted.is_nan())
        };
        if let Some((at, (got, wanted))) = actual.to_f64().into_iter().zip(wanted).find_position(is_wrong) {
            return Some(format!("output {output} has {got} for {wanted} at {at}"));
        }
        let repacked = actual.to_layout(ge_tensor::Layout::RowMajor).to_layout(actual.layout());
        (repacked.bytes()[..] != actual.bytes()[..])
            .then(|| format!("the padding of output {output} is not zero"))
    })
}

/// Runs one of the plans for each region, and requires that most regions have one.
fn check(generate: impl Fn(&mut Regions) -> ValueId) {
    let (mut planned, mut failures) = (0, Vec::new());
    for seed in seeds() {
        let mut regions = Regions::new(seed);
        let last = generate(&mut regions);
        let (region, inputs) = regions.finish(last);
        let target = if seed % 2 == 0 { cramped() } else { Target::default() };
        let Ok(plans) = ge_schedule::candidates(&region, &target, target.cores, 6) else { continue };
        planned += 1;
        let plan = &plans[seed as usize / 2 % plans.len()];
        let expected = ge_reference::evaluate(&region, &inputs).unwrap();
        let failure = match run_tiled(&region, &inputs, &target, plan) {
            Ok((actual, _)) => mismatch(&region, &actual, &expected),
            Err(error) => Some(format!("{error:#}")),
        };
        failures.extend(failure.map(|failure| format!("seed {seed}: {failure}\n{plan:?}\n{region}\n")));
    }
    assert!(
        failures.is_empty(),
        "{} failed\n{}",
        failures.len(),
        failures.iter().sorted_by_key(|text| text.len()).take(4).join("\n")
    );
    assert!(2 * planned > seeds().count(), "only {planned} regions have a plan");
}

#[test]
fn vector_regions_agree_with_the_reference() {
    check(Regions::web);
}

#[test]
fn feature_maps_agree_with_the_reference() {
    check(Regions::feature_map);
}

#[test]
fn products_agree_with_the_reference() {
    check(Regions::product);
}

#[test]
fn convolutions_agree_with_the_reference() {
    check(Regions::convolution);
}

#[test]
fn attention_agrees_with_the_reference() {
    check(Regions::attention);
}

/// Its kernel is long enough to be cut into several blocks, and its parts share their buffers.
#[test]
fn a_concat_of_hundreds_of_parts_agrees_with_the_reference() {
    let inputs =
        (0..400).map(|seed| Tensor::random(DType::F32, &[5, 1 + seed as usize % 19], seed)).collect_vec();
    let (region, target) = (each_of([Op::Concat { axis: 1 }], &inputs), cramped());
    let plan = ge_schedule::plan(&region, &target, target.cores).unwrap();
    let (actual, _) = run_tiled(&region, &inputs, &target, &plan).unwrap();
    assert_eq!(mismatch(&region, &actual, &ge_reference::evaluate(&region, &inputs).unwrap()), None);
}
