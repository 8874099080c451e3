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

#[test]
fn the_requirements_of_open_sizes_refuse_what_fixed_sizes_would() {
    let dim = |text: &str| text.parse::<Dim>().unwrap();
    let slice =
        |start, step, size| Op::Slice { starts: vec![dim(start)], steps: vec![step], sizes: vec![dim(size)] };
    let cases = [
        (Op::Reshape { shape: vec![2.into(), dim("m")] }, vec![f32s("n")]),
        (Op::Broadcast { shape: vec![dim("m")] }, vec![f32s("n")]),
        (Op::Binary(BinaryOp::Add), vec![f32s("n 3"), f32s("4 m")]),
        (Op::Concat { axis: 0 }, vec![f32s("2 n"), f32s("2 m")]),
        (slice("2", 1, "m"), vec![f32s("n")]),
        (slice("m", -2, "2"), vec![f32s("n")]),
        (Op::Pad { before: vec![dim("m-2")], after: vec![0.into()], value: Scalar::ZERO }, vec![f32s("n")]),
        (MATMUL, vec![f32s("2 n"), f32s("m 2")]),
        (Op::Pool { op: ReduceOp::Max, window: Window::new(&[3]) }, vec![f32s("1 m n")]),
    ];
    for (op, inputs) in cases {
        let open: Vec<_> = inputs.iter().collect();
        let requirements = op.requirements(&open, &op.infer(&open).unwrap()).unwrap();
        for (n, m) in (0..7).flat_map(|n| (0..7).map(move |m| (n, m))) {
            let sizes = [("n", n), ("m", m)].into_iter().collect();
            let fixed: Vec<_> = inputs.iter().map(|input| input.substitute(&sizes)).collect();
            let is_valid = op.substitute(&sizes).infer(&fixed.iter().collect::<Vec<_>>()).is_ok();
            let is_met = requirements.iter().all(|requirement| requirement.substitute(&sizes).may_hold());
            assert_eq!(is_met, is_valid, "{op:?} with n = {n} and m = {m}");
        }
    }
}
