//! Seeded random regions on the Vector, Cube and attention schedules, against the reference evaluator.
//!
//! `GE_SEEDS=100..5000` tries other seeds.

use std::ops::Range;

use ge_ops::{Computation, Op, ReduceOp, UnaryOp, ValueId, Window};
use ge_schedule::Config;
use ge_target::Target;
use ge_tensor::{DType, Layout, Tensor, dims};
use itertools::Itertools;

use crate::harness::{each_of, region, run_tiled};
use crate::regions::Regions;

pub fn seeds() -> Range<u64> {
    let given = std::env::var("GE_SEEDS").ok();
    let bounds = given.as_deref().and_then(|range| range.split_once(".."));
    bounds.map_or(0..60, |(start, end)| start.parse().unwrap()..end.parse().unwrap())
}

/// A chip so small that modest shapes need many tiles, chunks and slices.
fn cramped(base: &str) -> Target {
    let sizes = "cores = 3\nflags = 4\nub_kib = 40\nl1_kib = 64\nl0a_kib = 16\nl0b_kib = 16\nl0c_kib = 32";
    Target::from_toml(&format!("base = '{base}'\n{sizes}")).unwrap()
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
        let repacked = actual.to_layout(Layout::RowMajor).to_layout(actual.layout());
        (repacked.bytes()[..] != actual.bytes()[..])
            .then(|| format!("the padding of output {output} is not zero"))
    })
}

/// Runs one of the plans for each region, and requires that most regions have one.
fn check(generate: impl Fn(&mut Regions) -> ValueId) {
    let planned = check_with(generate, |_| Config::default());
    assert!(2 * planned > seeds().count(), "only {planned} regions have a plan");
}

/// Returns how many regions have a plan with the settings that are `fixed` for their seed.
fn check_with(generate: impl Fn(&mut Regions) -> ValueId, fixed: impl Fn(u64) -> Config) -> usize {
    let (mut planned, mut failures) = (0, Vec::new());
    for seed in seeds() {
        let mut regions = Regions::new(seed);
        let last = generate(&mut regions);
        let (region, inputs) = regions.finish(last);
        let target = match seed % 5 {
            0 => cramped("ascend310p"),
            1 => Target::default(),
            2 | 3 => cramped("ascend910b4"),
            _ => Target::from_toml("base = 'ascend910b1'").unwrap(),
        };
        let Ok(plans) = ge_schedule::alternatives(&region, &target, target.vector_cores(), &fixed(seed), 6)
        else {
            continue;
        };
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
    planned
}

#[test]
fn vector_regions_agree_with_the_reference() {
    check(Regions::web);
}

#[test]
fn sorts_scans_scatters_and_lookups_agree_with_the_reference() {
    check(Regions::indexing);
}

#[test]
fn a_sort_keeps_ties_in_order_and_puts_nan_last() {
    let values = [0.0, f32::NAN, -0.0, f32::INFINITY, 1.0, -f32::NAN, f32::NEG_INFINITY, 1.0, 0.0];
    let integers = [0, i32::MIN, -1, i32::MAX, 1, i32::MIN, -2, 1, 0];
    for input in [Tensor::from_vec(&[9], values.to_vec()), Tensor::from_vec(&[9], integers.to_vec())] {
        for descending in [false, true] {
            let inputs = [input.clone()];
            assert!(
                assert_plans_agree(&each_of([Op::ArgSort { axis: 0, descending }], &inputs), &inputs) > 0
            );
        }
    }
}

#[test]
fn sines_are_right_at_every_exponent() {
    let sized = (0..4096_u32).map(|index| f32::from_bits(index.wrapping_mul(0x9e37_79b9)));
    let angles = sized.chain([0.0, 1.0, f32::MAX, f32::INFINITY, std::f32::consts::PI]).collect_vec();
    let (inputs, target) = ([Tensor::from_vec(&[angles.len()], angles)], Target::default());
    for (dtype, tolerance) in [(DType::F32, 3e-7), (DType::F16, 1e-3)] {
        for op in [UnaryOp::Sin, UnaryOp::Cos, UnaryOp::Atan] {
            let inputs = [inputs[0].cast(dtype)];
            let region = each_of([Op::Unary(op)], &inputs);
            let plan = ge_schedule::plan(&region, &target, target.cores).unwrap();
            let actual = run_tiled(&region, &inputs, &target, &plan).unwrap().0[0].to_f64();
            let expected = ge_reference::evaluate(&region, &inputs).unwrap()[0].to_f64();
            for (x, got, wanted) in itertools::izip!(inputs[0].to_f64(), actual, expected) {
                assert!(
                    (got - wanted).abs() <= tolerance || (got.is_nan() && wanted.is_nan()),
                    "{op}({x}) = {got}"
                );
            }
        }
    }
}

#[test]
fn an_index_out_of_range_fails_wherever_it_is_looked_up() {
    for (dtype, index) in [(DType::I32, 40), (DType::I32, -41), (DType::I64, 1 << 32)] {
        let indices = (0..300).map(|place| ge_ops::Scalar::Int(if place == 299 { index } else { -40 }));
        let inputs = [
            Tensor::random(DType::F32, &[6, 40], 0),
            Tensor::from_scalars(dtype, &[6, 50], indices.collect_vec()),
        ];
        let region = region(&inputs, |builder, values| {
            Ok(vec![builder.push(Op::GatherElements { axis: 1 }, values)?])
        });
        for way in ["rows", "on_chip"] {
            let (target, fixed) = (Target::default(), Config::default().with("lookup", way));
            let plan = ge_schedule::configure(&region, &target, target.cores, &fixed).unwrap();
            let error = run_tiled(&region, &inputs, &target, &plan).map(drop).unwrap_err();
            assert!(format!("{error:#}").contains(&index.to_string()), "{error:#}");
        }
    }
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
    let (region, target) = (each_of([Op::Concat { axis: 1 }], &inputs), cramped("ascend310p"));
    let plan = ge_schedule::plan(&region, &target, target.cores).unwrap();
    let (actual, _) = run_tiled(&region, &inputs, &target, &plan).unwrap();
    assert_eq!(mismatch(&region, &actual, &ge_reference::evaluate(&region, &inputs).unwrap()), None);
}

#[test]
fn split_reductions_and_products_agree_with_the_reference() {
    let split = |seed: u64| Config::default().with(Config::SPLIT_K, 2 + seed as usize / 2 % 2);
    for generate in [Regions::web, Regions::feature_map, Regions::product, Regions::convolution] {
        assert!(check_with(generate, split) > 0, "no region could be split");
    }
}

/// One core has more tiles to loop over. Without such a loop, more than two stages are refused.
#[test]
fn every_schedule_agrees_in_any_number_of_stages() {
    let staged = |seed: u64| {
        Config::default()
            .with(Config::STAGES, [1, 3, 4, 5, 6, 7, 8][seed as usize % 7])
            .with(Config::CORES, 1)
    };
    for generate in [
        Regions::web,
        Regions::indexing,
        Regions::feature_map,
        Regions::product,
        Regions::convolution,
        Regions::attention,
    ] {
        let planned = check_with(generate, staged);
        assert!(4 * planned > seeds().count(), "only {planned} regions have a plan");
    }
}

/// Every plan that the schedules offer, if they offer any.
fn assert_plans_agree(region: &Computation, inputs: &[Tensor]) -> usize {
    let (target, expected) = (Target::default(), ge_reference::evaluate(region, inputs).unwrap());
    let plans = ge_schedule::candidates(region, &target, target.cores, 4).unwrap_or_default();
    for plan in &plans {
        let (actual, _) = run_tiled(region, inputs, &target, plan).unwrap();
        assert_eq!(mismatch(region, &actual, &expected), None, "{plan:?}");
    }
    plans.len()
}

/// The windows overlap in the tile that holds the bytes as f16, so no step may write over it.
#[test]
fn a_dilated_pool_of_bytes_agrees_with_the_reference() {
    let inputs = [Tensor::random(DType::U8, &[2, 70, 15, 26], 0).to_layout(Layout::Nc1hwc0)];
    let window =
        Window { dilations: vec![2, 4], before: vec![0, 5], after: vec![2, 3], ..Window::new(&[3, 9]) };
    assert!(assert_plans_agree(&each_of([Op::Pool { op: ReduceOp::Max, window }], &inputs), &inputs) > 0);
}

/// The softmax's value does not vary along the axis, and the product takes one entry of it at a time.
#[test]
fn a_softmax_over_a_broadcast_axis_counts_every_copy_or_is_not_fused() {
    let inputs =
        [Tensor::random(DType::F32, &[2, 1, 31, 30], 0), Tensor::random(DType::F32, &[2, 6, 30, 33], 1)];
    let weighed = |is_multiplied: bool| {
        region(&inputs, |builder, values| {
            let copies = builder.push(Op::Broadcast { shape: dims([2, 6, 31, 30]) }, &values[..1])?;
            let weights = builder.push(Op::Softmax { axes: vec![1] }, &[copies])?;
            let matmul = Op::MatMul { transpose_b: false, result: DType::F32 };
            Ok(vec![if is_multiplied { builder.push(matmul, &[weights, values[1]])? } else { weights }])
        })
    };
    assert!(assert_plans_agree(&weighed(false), &inputs) > 0);
    assert_plans_agree(&weighed(true), &inputs);
}
