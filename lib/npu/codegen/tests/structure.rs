//! The scalar schedule on ops that move, combine and index elements.

use ge_ops::{BinaryOp, Op, ReduceOp, Window};
use ge_tensor::DType::{F16, F32, I8, I32, I64};
use ge_tensor::{Layout, Scalar, Tensor, TensorType, dims};

use crate::harness::{assert_agrees, each_of, region, run_scalar};

fn random(shape: &[usize]) -> Tensor {
    Tensor::random(F32, shape, shape.iter().sum::<usize>() as u64)
}

#[track_caller]
fn check(ops: impl IntoIterator<Item = Op>, inputs: &[Tensor]) {
    assert_agrees(&each_of(ops, inputs), inputs, 1e-5, 1e-5);
}

#[test]
fn movement_composes() {
    let inputs = [random(&[2, 3, 4]), random(&[4, 1, 3])];
    let moved = region(&inputs, |b, x| {
        let turned = b.push(Op::Transpose { perm: vec![2, 0, 1] }, &[x[0]])?;
        let wide = b.push(Op::Broadcast { shape: dims([4, 2, 3]) }, &[x[1]])?;
        let count = b.push_typed(Op::Iota { axis: 2 }, &[], TensorType::new(F32, [4, 1, 3]))?;
        let joined = b.push(Op::Concat { axis: 1 }, &[turned, count, wide, turned])?;
        let pad = Op::Pad { before: dims([1, 0, 2]), after: dims([0, 1, 1]), value: Scalar::Float(7.0) };
        let padded = b.push(pad, &[joined])?;
        let slice = Op::Slice { starts: dims([4, 1, 0]), steps: vec![-2, 1, 1], sizes: dims([3, 7, 6]) };
        let sliced = b.push(slice, &[padded])?;
        Ok(vec![b.push(Op::Reshape { shape: dims([9, 14]) }, &[sliced])?, x[1], sliced, sliced])
    });
    assert_agrees(&moved, &inputs, 0.0, 0.0);
}

#[test]
fn layouts_are_read_and_written_with_their_padding() {
    for (layout, shape) in [
        (Layout::Nc1hwc0, &[2, 19, 3, 2][..]),
        (Layout::FractalZ, &[18, 5, 2, 1]),
        (Layout::FractalZn, &[21, 5]),
    ] {
        let plain = [random(shape).cast(F16)];
        let packed = run_scalar(&each_of([Op::Relayout { layout }], &plain), &plain).unwrap();
        assert_eq!(*packed[0].bytes(), *plain[0].to_layout(layout).bytes());
        check([Op::Relayout { layout: Layout::RowMajor }], &packed);
    }
}

#[test]
fn reductions_and_norms_work_along_any_axes() {
    let inputs = [random(&[3, 5, 4])];
    let epsilon = Scalar::Float(1e-5);
    for axes in [vec![1], vec![0, 2], vec![0, 1, 2]] {
        check(ReduceOp::ALL.iter().map(|&op| Op::Reduce { op, axes: axes.clone() }), &inputs);
        check([Op::Softmax { axes: axes.clone() }, Op::LayerNorm { axes, epsilon }], &inputs);
    }
    check([Op::Reduce { op: ReduceOp::Sum, axes: vec![1] }], &[random(&[3, 0])]);
}

#[test]
fn cores_read_only_what_they_wrote() {
    let inputs = [random(&[4, 4])];
    let crossed = region(&inputs, |b, x| {
        let soft = b.push(Op::Softmax { axes: vec![1] }, x)?;
        let turned = b.push(Op::Transpose { perm: vec![1, 0] }, &[soft])?;
        Ok(vec![b.push(Op::Binary(BinaryOp::Add), &[soft, turned])?])
    });
    assert_agrees(&crossed, &inputs, 1e-5, 1e-6);
}

#[test]
fn matmuls_broadcast_and_transpose() {
    let product = |transpose_b, result| [Op::MatMul { transpose_b, result }];
    check(product(false, F32), &[random(&[2, 1, 3, 5]), random(&[1, 3, 5, 4])]);
    check(product(true, F32), &[random(&[2, 3, 5]).cast(F16), random(&[4, 5]).cast(F16)]);
    check(product(false, I32), &[Tensor::random(I8, &[3, 40], 1), Tensor::random(I8, &[40, 1], 2)]);
}

#[test]
fn windows_stride_dilate_and_pad() {
    let window = Window {
        strides: vec![2, 1],
        dilations: vec![1, 2],
        before: vec![1, 2],
        after: vec![0, 1],
        ..Window::new(&[3, 2])
    };
    let x = random(&[2, 5, 6, 5]);
    check(
        [ReduceOp::Max, ReduceOp::Sum].map(|op| Op::Pool { op, window: window.clone() }),
        std::slice::from_ref(&x),
    );
    let conv = |group_width| {
        [Op::Conv { window: window.clone(), group_width, pad_value: Scalar::Float(0.5), result: F32 }]
    };
    check(conv(None), &[x.clone(), random(&[3, 5, 3, 2])]);
    check(conv(Some(2)), &[x, random(&[5, 2, 3, 2])]);
}

#[test]
fn sorts_are_stable_and_put_nan_last() {
    let values = (0..74).map(|at| if at % 11 == 3 { f32::NAN } else { ((at * 7) % 10) as f32 });
    let inputs = [Tensor::from_vec(&[37, 2], values.collect())];
    for axis in [0, 1] {
        check([false, true].map(|descending| Op::ArgSort { axis, descending }), &inputs);
        check([ReduceOp::Sum, ReduceOp::Max].map(|op| Op::Cumulative { op, axis }), &inputs);
    }
}

#[test]
fn indices_wrap_and_repeat() {
    let indices = Tensor::from_vec(&[4], vec![2i64, -1, 0, 2]);
    check([Op::Gather { axis: 1 }], &[random(&[2, 5, 3]), indices.reshape(&[2, 2]).cast(I32)]);
    let scatters = [None, Some(ReduceOp::Sum)].map(|combine| Op::Scatter { combine });
    check(scatters, &[random(&[5, 3]), indices, random(&[4, 3])]);
}

#[test]
fn an_index_out_of_range_is_the_users_error() {
    for index in [5, -6, i64::MIN] {
        let inputs = [random(&[5]), Tensor::splat(I64, &[1], index)];
        let error = run_scalar(&each_of([Op::Gather { axis: 0 }], &inputs), &inputs).unwrap_err().to_string();
        assert!(error.contains(&index.to_string()) && !error.contains("trap"), "{error}");
    }
}
