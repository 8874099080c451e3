//! Gears, open dimensions, and sizes that depend on data.

use ge_model::Body;
use ge_tensor::{DType, Tensor};

use super::{agrees, compile, parse, run, start};
use crate::CompileOptions;

/// Appends a projected row to a cache, as a decode step does.
const STEP: &str = r#"
!past = tensor<?x16xf32, {symbols = ["n{0~40}"]}>
!next = tensor<?x16xf32, {symbols = ["n{0~40} + 1"]}>
func.func @main(%past: !past {ge.name = "past"}, %x: tensor<1x16xf32>) -> (!next, tensor<1x16xf32>) {
  %steps = graph.iota axis 1 : tensor<16x16xf32>
  %w = graph.sin %steps : tensor<16x16xf32> -> tensor<16x16xf32>
  %row = graph.matmul %x, %w : tensor<1x16xf32>, tensor<16x16xf32> -> tensor<1x16xf32>
  %next = graph.concat %past, %row axis 0 : !past, tensor<1x16xf32> -> !next
  %mixed = graph.matmul %next, %w : !next, tensor<16x16xf32> -> !next
  %mean = graph.reduce mean %mixed [0] : !next -> tensor<1x16xf32>
  return %next, %mean : !next, tensor<1x16xf32>
}"#;

/// Each round lowers all values by the least that is not zero, until little is left.
const PEELING: &str = r#"
!at = tensor<1x?xi64, {symbols = ["found"]}>
!picked = tensor<1x?xf32, {symbols = ["found"]}>
func.func @main(%x: tensor<8xf32>, %go: tensor<1xi1>) -> tensor<8xf32> {
  %done:2 = graph.while %go, %x : (tensor<1xi1>, tensor<8xf32>) -> (tensor<1xi1>, tensor<8xf32>) {
  ^round(%going: tensor<1xi1>, %left: tensor<8xf32>):
    %at = graph.non_zero %left : tensor<8xf32> -> !at
    %picked = graph.gather %left, %at axis 0 : tensor<8xf32>, !at -> !picked
    %least = graph.reduce min %picked [1] : !picked -> tensor<1x1xf32>
    %step = graph.reshape %least : tensor<1x1xf32> -> tensor<1xf32>
    %lower = graph.sub %left, %step : tensor<8xf32>, tensor<1xf32> -> tensor<8xf32>
    %next = graph.relu %lower : tensor<8xf32> -> tensor<8xf32>
    %total = graph.reduce sum %next [0] : tensor<8xf32> -> tensor<1xf32>
    %few = graph.constant dense<[4.0]> : tensor<1xf32>
    %again = graph.compare gt %total, %few : tensor<1xf32>, tensor<1xf32> -> tensor<1xi1>
    graph.yield %again, %next : tensor<1xi1>, tensor<8xf32>
  }
  return %done#1 : tensor<8xf32>
}"#;

fn step_inputs(length: usize) -> [Tensor; 2] {
    [Tensor::random(DType::F32, &[length, 16], 1), Tensor::random(DType::F32, &[1, 16], 2)]
}

#[test]
fn each_new_length_is_compiled_once_from_zero_on() {
    let open = STEP.replace("{0~40}", "");
    let mut session = start(compile(parse(&open), &CompileOptions::default()).unwrap()).unwrap();
    let compiled =
        [0, 1, 33, 1, 0].map(|length| agrees(&mut session, &open, &step_inputs(length)).specialised);
    assert_eq!(compiled, [1, 1, 1, 0, 0]);
}

#[test]
fn no_length_within_a_range_is_compiled_by_a_run() {
    let mut session = start(compile(parse(STEP), &CompileOptions::default()).unwrap()).unwrap();
    for length in [0, 1, 2, 33, 40] {
        assert_eq!(agrees(&mut session, STEP, &step_inputs(length)).specialised, 0);
    }
    let error = run(&mut session, &step_inputs(41)).err().unwrap().to_string();
    assert!(error.contains("\"past\"") && error.contains("0~40"), "{error}");
}

#[test]
fn a_run_must_match_a_gear() {
    let options = CompileOptions { dynamic_batch_size: Some("2,20".into()), ..Default::default() };
    let model = compile(parse(STEP), &options).unwrap();
    assert!(matches!(&model.body, Body::Gears(gears) if gears.len() == 2));
    assert_eq!(model.weights_bytes(), 16 * 16 * 4, "the gears share their one weight");

    let mut session = start(model).unwrap();
    for length in [20, 2] {
        assert_eq!(agrees(&mut session, STEP, &step_inputs(length)).specialised, 0);
    }
    insta::assert_snapshot!(run(&mut session, &step_inputs(3)).err().unwrap());
}

#[test]
fn a_loop_may_find_a_new_size_in_each_round() {
    let mut session = start(compile(parse(PEELING), &CompileOptions::default()).unwrap()).unwrap();
    let x = Tensor::from_vec(&[8], vec![0.0f32, 1.0, 5.0, 2.0, 0.0, 3.0, 4.0, 2.0]);
    let run = agrees(&mut session, PEELING, &[x.clone(), Tensor::from_bools(&[1], [true])]);
    assert_eq!(run.outputs[0].to_f32(), [0.0, 0.0, 2.0, 0.0, 0.0, 0.0, 1.0, 0.0]);
    assert_eq!(run.tasks.iter().filter(|ran| ran.task.engine() == ge_model::Engine::Host).count(), 3);
    assert!(run.tasks.last().unwrap().task.launch().is_some(), "what follows a size runs on the NPU");

    let skipped = agrees(&mut session, PEELING, &[x, Tensor::from_bools(&[1], [false])]);
    assert!(skipped.tasks.is_empty());
}

/// Only 8 elements suit the first branch, whose reshapes cancel.
const CHECKED_BRANCH: &str = r#"
!n = tensor<?xf32, {symbols = ["n"]}>
func.func @main(%x: !n, %flag: tensor<i1>) -> !n {
  %y = graph.if %flag : tensor<i1> -> (!n) {
    %rows = graph.reshape %x : !n -> tensor<2x4xf32> loc("fold"("Reshape"))
    %flat = graph.reshape %rows : tensor<2x4xf32> -> !n
    graph.yield %flat : !n
  } else {
    %negated = graph.neg %x : !n -> !n
    graph.yield %negated : !n
  }
  return %y : !n
}"#;

#[test]
fn an_op_that_was_merged_away_still_refuses_a_size_where_it_would_have_run() {
    let mut session = start(compile(parse(CHECKED_BRANCH), &CompileOptions::default()).unwrap()).unwrap();
    let inputs = |length, flag| [Tensor::random(DType::F32, &[length], 1), Tensor::from_bools(&[], [flag])];
    agrees(&mut session, CHECKED_BRANCH, &inputs(8, true));
    agrees(&mut session, CHECKED_BRANCH, &inputs(6, false));
    let refusal = run(&mut session, &inputs(6, true)).err().unwrap();

    let gears = CompileOptions { dynamic_batch_size: Some("8,6".into()), ..Default::default() };
    let gear_refusal = compile(parse(CHECKED_BRANCH), &gears).err().unwrap();
    insta::assert_snapshot!(format!("{refusal:#}\n{gear_refusal:#}"));
}

#[test]
fn a_size_that_data_decides_is_checked_even_by_an_unused_op() {
    let text = r#"
    !at = tensor<1x?xi64, {symbols = ["found"]}>
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %at = graph.non_zero %x : tensor<4xf32> -> !at
      %pair = graph.reshape %at : !at -> tensor<2xi64>
      %y = graph.neg %x : tensor<4xf32> -> tensor<4xf32>
      return %y : tensor<4xf32>
    }"#;
    let mut session = start(compile(parse(text), &CompileOptions::default()).unwrap()).unwrap();
    agrees(&mut session, text, &[Tensor::from_vec(&[4], vec![0.0f32, 1.0, 2.0, 0.0])]);
    let error = run(&mut session, &[Tensor::from_vec(&[4], vec![1.0f32; 4])]).err().unwrap();
    assert!(format!("{error:#}").contains("when found is 4"), "{error:#}");
}

#[test]
fn a_kernel_that_uses_only_a_count_waits_for_it() {
    let text = r#"
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %positive = graph.relu %x : tensor<4xf32> -> tensor<4xf32>
      %at = graph.non_zero %positive : tensor<4xf32> -> tensor<1x?xi64, {symbols = ["found"]}>
      %count = graph.dim_value("found") : tensor<i64>
      %listed = graph.reshape %count : tensor<i64> -> tensor<1xi64>
      %divisor = graph.cast %listed : tensor<1xi64> -> tensor<1xf32>
      %y = graph.div %positive, %divisor : tensor<4xf32>, tensor<1xf32> -> tensor<4xf32>
      return %y : tensor<4xf32>
    }"#;
    let mut session = start(compile(parse(text), &CompileOptions::default()).unwrap()).unwrap();
    let run = agrees(&mut session, text, &[Tensor::from_vec(&[4], vec![-1.0f32, 1.0, 3.0, 0.0])]);
    assert_eq!(run.outputs[0].to_f32(), [0.0, 0.5, 1.5, 0.0]);
}

/// Doubles a tensor until its sum reaches 10. A branch then gives that, or one number of rank 0.
const DOUBLING: &str = r#"
!now = tensor<?xf32, {symbols = ["now"]}>
!next = tensor<?xf32, {symbols = ["2*now"]}>
!either = tensor<?xf32, {symbols = ["either"]}>
!rank = tensor<?xi1, {symbols = ["rank"]}>
!flag = tensor<1xi1>
func.func @main(%x: tensor<1xf32>, %go: !flag) -> !either attributes {ge.ranks = ["rank"]} {
  %r:2 = graph.while %go, %x : (!flag, tensor<1xf32>) -> (!flag, !now) {
  ^round(%going: !flag, %state: !now):
    %twice = graph.concat %state, %state axis 0 : !now, !now -> !next
    %sum = graph.reduce sum %twice [0] : !next -> tensor<1xf32>
    %ten = graph.splat(10.0) : tensor<1xf32>
    %again = graph.compare lt %sum, %ten : tensor<1xf32>, tensor<1xf32> -> !flag
    graph.yield %again, %twice : !flag, !next
  }
  %y:2 = graph.if %go : !flag -> (!either, !rank) {
    %one = graph.splat(0) : tensor<1xi1>
    graph.yield %r#1, %one : !now, tensor<1xi1>
  } else {
    %none = graph.splat(0) : tensor<0xi1>
    graph.yield %x, %none : tensor<1xf32>, tensor<0xi1>
  }
  return %y#0 : !either
}"#;

#[test]
fn loops_and_branches_define_sizes_without_a_copy() {
    let mut session = start(compile(parse(DOUBLING), &CompileOptions::default()).unwrap()).unwrap();
    for (go, shape) in [(true, &[8][..]), (false, &[])] {
        let run = agrees(
            &mut session,
            DOUBLING,
            &[Tensor::splat(DType::F32, &[1], 2), Tensor::from_bools(&[1], [go])],
        );
        assert_eq!(run.outputs[0].shape(), shape);
        assert!(run.tasks.iter().all(|ran| ran.task.launch().is_some()));
    }
}
