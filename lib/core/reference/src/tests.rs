use ge_ops::{BinaryOp, ComputationBuilder, Op, ReduceOp, UnaryOp, Window};
use ge_tensor::{DType, Dim, Scalar, Tensor, TensorType, dims};

use crate::*;

fn run(op: Op, inputs: &[Tensor]) -> anyhow::Result<Tensor> {
    let types: Vec<_> = inputs.iter().map(Tensor::ty).collect();
    evaluate_op(&op, inputs, &op.infer(&types.iter().collect::<Vec<_>>())?)
}

fn ints(shape: &[usize], values: &[i32]) -> Tensor {
    Tensor::from_vec(shape, values.to_vec())
}

fn floats(values: &[f32]) -> Tensor {
    Tensor::from_vec(&[values.len()], values.to_vec())
}

#[test]
fn integers_truncate_and_wrap() {
    let binary =
        |op| run(Op::Binary(op), &[ints(&[4], &[11, -11, 7, -1]), ints(&[4], &[-4, 4, 0, 33])]).unwrap();
    assert_eq!(binary(BinaryOp::Div).to_i64(), [-2, -2, 0, 0]);
    assert_eq!(binary(BinaryOp::Rem).to_i64(), [3, -3, 0, -1]);
    assert_eq!(binary(BinaryOp::Pow).to_i64(), [0, 14641, 1, -1]);
    assert_eq!(binary(BinaryOp::ShiftRight).to_i64(), [0, -1, 7, -1]);
    let bytes = Tensor::from_vec(&[2], vec![200_u8, 3]);
    assert_eq!(run(Op::Binary(BinaryOp::Add), &[bytes.clone(), bytes]).unwrap().to_i64(), [144, 6]);
}

#[test]
fn floats_saturate_into_integers_and_round_to_even() {
    let x = [floats(&[2.5, -1.5, 300.0, f32::NAN])];
    assert_eq!(run(Op::Cast(DType::I8), &x).unwrap().to_i64(), [2, -1, 127, 0]);
    assert_eq!(run(Op::Unary(UnaryOp::Round), &x).unwrap().to_f32()[..2], [2.0, -2.0]);
    assert!(run(Op::Reduce { op: ReduceOp::Max, axes: vec![0] }, &x).unwrap().to_f32()[0].is_nan());
}

#[test]
fn a_vast_splat_stays_a_splat() {
    let vast = [Tensor::splat(DType::F32, &[1 << 20, 1 << 20], 4.0)];
    assert_eq!(run(Op::Unary(UnaryOp::Sqrt), &vast).unwrap().as_splat(), Some(Scalar::Float(2.0)));
}

#[test]
fn matmul_broadcasts_its_batch() {
    let (a, b) = (ints(&[1, 1, 5], &[1, 2, 3, 4, 5]), ints(&[2, 1, 5], &[1, 1, 1, 1, 1, 0, 0, 0, 1, -1]));
    let product = run(Op::MatMul { transpose_b: true, result: DType::I32 }, &[a, b]).unwrap();
    assert_eq!(product, ints(&[2, 1, 1], &[15, -1]));
}

#[test]
fn conv_pads_with_its_value_and_reads_zeros_past_the_channels() {
    let window = Window { before: vec![1], strides: vec![2], ..Window::new(&[2]) };
    let conv = Op::Conv { window, group_width: Some(1), pad_value: 10.into(), result: DType::I32 };
    let x = ints(&[1, 3, 3], &[1, 2, 3, 4, 5, 6, 7, 8, 9]);
    let weights = ints(&[2, 2, 2], &[1, 0, 0, 1, 1, 1, 5, 5]);
    assert_eq!(run(conv, &[x, weights]).unwrap(), ints(&[1, 2, 2], &[14, 8, 17, 17]));
}

#[test]
fn pooling_ignores_its_padding() {
    let window = Window { before: vec![1, 0], after: vec![0, 1], ..Window::new(&[2, 2]) };
    let pooled = run(Op::Pool { op: ReduceOp::Max, window }, &[ints(&[1, 1, 2, 2], &[-4, -3, -2, -1])]);
    assert_eq!(pooled.unwrap().to_i64(), [-3, -3, -1, -1]);
}

#[test]
fn movement_and_indexing() {
    let x = ints(&[2, 3], &[1, 2, 3, 4, 5, 6]);
    let one = |op| run(op, std::slice::from_ref(&x)).unwrap().to_i64();
    assert_eq!(one(Op::Slice { starts: dims([1, 2]), steps: vec![1, -2], sizes: dims([1, 2]) }), [6, 4]);
    assert_eq!(
        one(Op::Pad { before: dims([0, 1]), after: dims([0, 0]), value: 9.into() }),
        [9, 1, 2, 3, 9, 4, 5, 6]
    );
    assert_eq!(one(Op::Cumulative { op: ReduceOp::Sum, axis: 0 }), [1, 2, 3, 5, 7, 9]);
    assert_eq!(one(Op::ArgSort { axis: 1, descending: true }), [2, 1, 0, 2, 1, 0]);
    let gather = |index| run(Op::Gather { axis: 1 }, &[x.clone(), ints(&[], &[index])]);
    assert_eq!(gather(-3).unwrap().to_i64(), [1, 4]);
    assert_eq!(gather(3).unwrap_err().to_string(), "index 3 is outside a table of 3 entries");
    let scattered =
        run(Op::Scatter { combine: Some(ReduceOp::Sum) }, &[x.clone(), ints(&[2], &[1, -1]), x.clone()]);
    assert_eq!(scattered.unwrap().to_i64(), [1, 2, 3, 9, 12, 15]);
}

#[test]
fn named_ops_have_their_textbook_values() {
    let close = |op, x: &[f32], expected: &[f32]| {
        let actual = run(op, &[floats(x)]).unwrap();
        assert!(Difference::between(&actual, &floats(expected)).max_error < 1e-5, "{actual:?}");
    };
    close(Op::Softmax { axes: vec![0] }, &[100.0, 100.0 + 3_f32.ln()], &[0.25, 0.75]);
    close(Op::LayerNorm { axes: vec![0], epsilon: 5.0.into() }, &[1.0, 5.0], &[-2.0 / 3.0, 2.0 / 3.0]);
    close(Op::RmsNorm { axes: vec![0], epsilon: 0.0.into() }, &[1.0, 7.0], &[0.2, 1.4]);
    close(Op::Gelu { tanh: false }, &[1.0, -60.0], &[0.841345, 0.0]);
    close(Op::Gelu { tanh: true }, &[1.0, -60.0], &[0.841192, 0.0]);
    let zero_point = Tensor::from_vec(&[1], vec![3_i8]);
    let levels = run(Op::Quantize, &[floats(&[1.25, 1000.0]), floats(&[0.5]), zero_point]).unwrap();
    assert_eq!(levels.to_i64(), [5, 127]);
}

#[test]
fn a_size_that_depends_on_data_reaches_later_ops() {
    let mut b = ComputationBuilder::new();
    let x = b.input(TensorType::new(DType::F32, [Dim::symbol("n")]));
    let found = b.push(Op::NonZero { count: Dim::symbol("k") }, &[x]).unwrap();
    let flat = b.push(Op::Reshape { shape: vec![Dim::symbol("k")] }, &[found]).unwrap();
    let zeros = b.push(Op::DimValue(Dim::symbol("n") - Dim::symbol("k")), &[]).unwrap();
    let outputs = evaluate(&b.finish(&[flat, zeros]), &[floats(&[0.0, 2.0, 0.0, 0.0, 1.0])]).unwrap();
    assert_eq!((outputs[0].to_i64(), outputs[1].to_i64()), (vec![1, 4], vec![3]));
}

#[test]
fn overlapping_boxes_are_suppressed() {
    let boxes = floats(&[0.0, 0.0, 1.0, 1.0, 0.0, 0.1, 1.0, 1.1, 5.0, 5.0, 6.0, 6.0]).reshape(&[1, 3, 4]);
    let scores = floats(&[0.7, 0.9, 0.8]).reshape(&[1, 1, 3]);
    let limits =
        [Tensor::scalar(DType::I64, 3), Tensor::scalar(DType::F32, 0.5), Tensor::scalar(DType::F32, 0.0)];
    let op = Op::NonMaxSuppression { centered: false, count: Dim::symbol("k") };
    assert_eq!(run(op, &[&[boxes, scores], &limits[..]].concat()).unwrap().to_i64(), [0, 0, 1, 0, 0, 2]);
}

#[test]
fn a_vast_window_costs_only_what_it_covers() {
    let reach = 1 << 30;
    let window = Window {
        before: vec![reach; 2],
        after: vec![reach; 2],
        dilations: vec![1, 2],
        ..Window::new(&[2 * reach + 1, reach + 1])
    };
    let pooled = run(Op::Pool { op: ReduceOp::Sum, window }, &[ints(&[1, 1, 2, 3], &[1, 2, 3, 4, 5, 6])]);
    assert_eq!(pooled.unwrap().to_i64(), [14, 7, 14, 14, 7, 14]);
}

#[test]
fn a_convolution_that_is_unfolded_in_parts_equals_a_sum_over_its_window() {
    let window =
        Window { before: vec![3, 0], after: vec![0, 5], strides: vec![1, 2], ..Window::new(&[32, 32]) };
    let x = Tensor::random(DType::I8, &[2, 1, 90, 90], 0).cast(DType::I32);
    let sums = run(Op::Pool { op: ReduceOp::Sum, window: window.clone() }, std::slice::from_ref(&x)).unwrap();
    let conv = Op::Conv { window, group_width: None, pad_value: Scalar::ZERO, result: DType::I32 };
    let maps = run(conv, &[x, Tensor::splat(DType::I32, &[2, 1, 32, 32], 1)]).unwrap();
    assert_eq!(maps, sums.broadcast(maps.shape()));
}

#[test]
fn an_empty_iota_may_have_a_vast_axis() {
    let ty = TensorType::new(DType::I64, [0, 1_usize << 46]);
    assert_eq!(evaluate_op(&Op::Iota { axis: 1 }, &[], &ty).unwrap().ty(), ty);
}
