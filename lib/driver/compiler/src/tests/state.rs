//! State that stays on the device from run to run.

use anyhow::Result;
use ge_model::Engine;
use ge_runtime::Session;
use ge_tensor::{DType, Tensor};

use super::{compile, ensure_close, parse, run, start};
use crate::CompileOptions;

/// Attention over a cache that grows by a concat, and a total that is replaced as a whole.
const STEP: &str = r#"
    !past = tensor<2x?x16xf32, {symbols = ["past"]}>
    !new = tensor<2x?x16xf32, {symbols = ["new"]}>
    !all = tensor<2x?x16xf32, {symbols = ["past + new"]}>
    !scores = tensor<2x?x?xf32, {symbols = ["new", "past + new"]}>
    !total = tensor<2x1x16xf32>
    func.func @main(%cache: !past {ge.name = "past.0"}, %x: !new {ge.name = "x"}, %total: !total {ge.name = "total"})
        -> (!all {ge.name = "present.0"}, !new {ge.name = "y"}, !total {ge.name = "next"}) {
      %all = graph.concat %cache, %x axis 1 : !past, !new -> !all
      %scores = graph.matmul %x, %all transposed : !new, !all -> !scores
      %weights = graph.softmax %scores [2] : !scores -> !scores
      %mixed = graph.matmul %weights, %all : !scores, !all -> !new
      %y = graph.add %mixed, %total : !new, !total -> !new
      %sum = graph.reduce sum %x [1] : !new -> !total
      %next = graph.add %total, %sum : !total, !total -> !total
      return %all, %y, %next : !all, !new, !total
    }"#;

fn options(state: &str, state_length: Option<u32>) -> CompileOptions {
    CompileOptions { state: Some(state.into()), state_length, no_host_fallback: true, ..Default::default() }
}

fn session(target: &str, length: u32) -> Result<Session> {
    start(compile(
        parse(STEP),
        &CompileOptions {
            target: Some(target.into()),
            ..options("past.*=present.*; total=next", Some(length))
        },
    )?)
}

fn tokens(count: usize) -> Tensor {
    Tensor::random(DType::F32, &[2, count, 16], count as u64)
}

#[test]
fn each_step_sees_what_the_earlier_ones_left() -> Result<()> {
    for target in ["ascend310p", "ascend910b4"] {
        let (mut session, reference) = (session(target, 40)?, parse(STEP));
        let mut state =
            [Tensor::splat(DType::F32, &[2, 0, 16], 0), Tensor::splat(DType::F32, &[2, 1, 16], 0)];
        for count in [5, 1, 17, 1, 16] {
            let expected =
                ge_graph::evaluate(reference.main()?, &[state[0].clone(), tokens(count), state[1].clone()])?;
            let ran = run(&mut session, &[tokens(count)])?;
            assert_eq!((ran.outputs.len(), ran.specialised), (1, 0));
            assert!(ran.tasks.iter().all(|ran| ran.task.engine() == Engine::Npu), "nothing is copied");
            ensure_close(&ran, &expected[1..], 1e-4)?;
            state = [expected[0].clone(), expected[2].clone()];
        }
    }
    Ok(())
}

#[test]
fn a_full_state_refuses_and_stays_as_it_was() -> Result<()> {
    let [mut refused, mut other] = [session("ascend310p", 8)?, session("ascend310p", 8)?];
    for session in [&mut refused, &mut other] {
        run(session, &[tokens(6)])?;
    }
    insta::assert_snapshot!(run(&mut refused, &[tokens(3)]).err().unwrap());
    assert_eq!(run(&mut refused, &[tokens(2)])?.outputs, run(&mut other, &[tokens(2)])?.outputs);
    refused.reset();
    assert_eq!(
        run(&mut refused, &[tokens(8)])?.outputs,
        run(&mut session("ascend310p", 8)?, &[tokens(8)])?.outputs
    );
    Ok(())
}

#[test]
fn mistakes_are_named() {
    let mistakes = [
        ("past.0", Some(8)),
        ("cache=present.0", Some(8)),
        ("past.*=next.*", Some(8)),
        ("past.*=present.*", None),
        ("total=next;total=y", Some(8)),
    ];
    let errors = mistakes
        .map(|(state, length)| format!("{:#}", compile(parse(STEP), &options(state, length)).unwrap_err()));
    insta::assert_snapshot!(errors.join("\n"));
}
