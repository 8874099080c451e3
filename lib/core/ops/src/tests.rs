use ge_tensor::{DType, Dim, Layout, TensorType};

use crate::*;

fn f32s(shape: &str) -> TensorType {
    TensorType::new(DType::F32, shape.split_whitespace().map(|dim| dim.parse::<Dim>().unwrap()))
}

const MATMUL: Op = Op::MatMul { transpose_b: false, result: DType::F32 };

#[test]
fn an_error_shows_the_operands() {
    let error = MATMUL.infer(&[&f32s("batch 128 512"), &f32s("768 768")]).unwrap_err();
    let expected =
        "inner dimensions 512 and 768 differ\n  left:  f32[batch, 128, 512]\n  right: f32[768, 768]";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn symbols_flow_through_the_rules() {
    assert_eq!(MATMUL.infer(&[&f32s("b 1 n 64"), &f32s("1 8 64 n")]).unwrap(), f32s("b 8 n n"));
    assert_eq!(Op::Concat { axis: 1 }.infer(&[&f32s("b past"), &f32s("2 1")]).unwrap(), f32s("2 past+1"));
    let window = Window { strides: vec![2], before: vec![1], after: vec![1], ..Window::new(&[3]) };
    let pool = Op::Pool { op: ReduceOp::Max, window };
    assert_eq!(pool.infer(&[&f32s("n 4 w")]).unwrap(), f32s("n 4 floordiv(w+1,2)"));
}

#[test]
fn only_sizes_that_can_never_agree_are_refused() {
    let add = |a, b| Op::Binary(BinaryOp::Add).infer(&[&f32s(a), &f32s(b)]).ok();
    assert_eq!(add("n 1", "4 m"), Some(f32s("4 m")));
    assert_eq!(add("min(n,512)", "n"), Some(f32s("n")));
    assert_eq!(add("n{2~3}", "4"), None);
    assert_eq!(add("3", "4"), None);
}

#[test]
fn a_slice_stays_inside_its_axis() {
    let slice = |start: i64, step, size: i64| {
        Op::Slice { starts: vec![start.into()], steps: vec![step], sizes: vec![size.into()] }
            .infer(&[&f32s("5")])
    };
    assert!(slice(4, -2, 3).is_ok() && slice(5, 1, 0).is_ok());
    assert!(slice(4, -2, 4).is_err() && slice(1, 2, 3).is_err());
}

#[test]
fn decomposing_keeps_the_types_and_the_result_layout() {
    let mut b = ComputationBuilder::new();
    let x = b.input(f32s("2 16 4").with_dtype(DType::F16));
    let y = b.push(Op::Softmax { axes: vec![1] }, &[x]).unwrap();
    b.set_layout(y, Layout::Nc1hwc0);
    let named = b.finish(&[y]);
    let plain = named.decompose(|_| false);
    plain.verify().unwrap();
    assert!(plain.nodes.iter().all(|node| !node.op.is_named()));
    assert!(plain.output_types().eq(named.output_types()));
    assert_eq!(named.decompose(|_| true), named);
}
