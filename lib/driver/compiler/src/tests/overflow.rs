//! The warning about outputs that mixed precision made infinite.

use ge_runtime::Arrays;
use ge_tensor::{DType, Tensor};

use super::{compile, parse, start};
use crate::{CompileOptions, Precision};

const MODEL: &str = r#"
!t = tensor<16x16xf32>
func.func @main(%x: !t {ge.name = "x"}, %w: !t {ge.name = "w"}) -> (!t {ge.name = "y"}) {
  %first = graph.matmul %x, %w : !t, !t -> !t loc("first"("MatMul"))
  %grow = graph.matmul %first, %w : !t, !t -> !t loc("grow"("MatMul"))
  %last = graph.matmul %grow, %w : !t, !t -> !t loc("last"("MatMul"))
  return %last : !t
}"#;

fn warning(precision: Precision, x: f64, w: f64) -> Option<String> {
    let options = CompileOptions { precision: Some(precision), ..Default::default() };
    let mut session = start(compile(parse(MODEL), &options).unwrap()).unwrap();
    let filled = |value| Tensor::splat(DType::F32, &[16, 16], value);
    let inputs = Arrays::from([("x".into(), filled(x)), ("w".into(), filled(w))]);
    let run = session.run(&inputs).unwrap();
    session.overflow_warning(&inputs, &run)
}

#[test]
fn an_overflow_names_its_first_node() {
    insta::assert_snapshot!(warning(Precision::Fp16, 1.0, 100.0).unwrap());
}

#[test]
fn finite_outputs_wide_overflows_and_infinite_inputs_get_no_warning() {
    assert_eq!(warning(Precision::Fp16, 1.0, 0.1), None);
    assert_eq!(warning(Precision::Origin, 1.0, 1e20), None);
    assert_eq!(warning(Precision::Fp16, f64::INFINITY, 0.1), None);
}
