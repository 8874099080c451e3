//! Every mix of signedness, zero points and padding must reach the Cube, and keep its numbers.

use ge_ops::{BinaryOp, Op, UnaryOp, ValueId, Window};
use ge_reference::{Difference, RandomGraph, Sketch};
use ge_tensor::{DType, Scalar, Tensor};

use super::simplified;
use crate::{GraphValue, Primitive, evaluate};

#[derive(Clone, Copy, Debug)]
struct Form {
    levels: DType,
    is_constant: bool,
    /// `dequantize` and a float product, or else an i32 one.
    is_float: bool,
}

fn centred(net: &mut Sketch, levels: ValueId, parameters: &[usize], form: Form) -> ValueId {
    let zero = net.random(form.levels, parameters, form.is_constant);
    if form.is_float {
        let scale = net.random(DType::F32, parameters, form.is_constant);
        return net.push(Op::Dequantize, &[levels, scale, zero]);
    }
    let operands = [levels, zero].map(|value| net.push(Op::Cast(DType::I32), &[value]));
    net.push(Op::Binary(BinaryOp::Sub), &operands)
}

fn conv(group_width: Option<usize>, result: DType) -> Op {
    let window = Window { before: vec![1, 2], after: vec![1, 0], ..Window::new(&[3, 3]) };
    Op::Conv { window, group_width, pad_value: Scalar::ZERO, result }
}

fn check(graph: &RandomGraph, tolerance: f64) {
    let module = simplified(graph, "origin").unwrap();
    let main = module.main().unwrap();
    let products: Vec<_> = main
        .entry()
        .ops()
        .into_iter()
        .filter_map(Primitive::of)
        .filter(|node| node.op.is_contraction())
        .collect();
    assert!(
        !products.is_empty() && products.iter().all(|node| node.inputs[0].dtype() == DType::I8),
        "{module}"
    );
    let error =
        Difference::between(&evaluate(main, &graph.inputs()).unwrap()[0], &graph.expected().unwrap()[0])
            .max_error;
    assert!(error <= tolerance, "the error is {error} in {module}");
}

#[test]
fn products_take_out_their_zero_points() {
    for bits in 0..8 {
        let form = Form {
            levels: [DType::I8, DType::U8][bits & 1],
            is_constant: bits & 2 != 0,
            is_float: bits & 4 != 0,
        };
        let result = if form.is_float { DType::F32 } else { DType::I32 };
        let cases: [(Op, [&[usize]; 4]); 4] = [
            (conv(None, result), [&[2, 4, 5, 5], &[1; 4], &[6, 4, 3, 3], &[6, 1, 1, 1]]),
            (conv(Some(3), result), [&[2, 4, 5, 5], &[1; 4], &[6, 2, 3, 3], &[6, 1, 1, 1]]),
            (Op::MatMul { transpose_b: false, result }, [&[2, 3, 40], &[2, 3, 1], &[40, 5], &[1, 5]]),
            (Op::MatMul { transpose_b: true, result }, [&[3, 40], &[1, 1], &[5, 40], &[5, 1]]),
        ];
        for (op, [x_shape, x_parameters, w_shape, w_parameters]) in cases {
            let mut net = Sketch::default();
            let (x, w) = (net.random(form.levels, x_shape, false), net.random(form.levels, w_shape, true));
            let operands =
                [centred(&mut net, x, x_parameters, form), centred(&mut net, w, w_parameters, form)];
            let product = net.push(op, &operands);
            check(&net.finish(&[product]), if form.is_float { 1e-5 } else { 0.0 });
        }
    }
}

#[test]
fn a_requantised_residual_block_is_off_by_at_most_one_level() {
    for (levels, zero) in [(DType::I8, -128), (DType::I8, -7), (DType::U8, 0), (DType::U8, 100)] {
        let mut net = Sketch::default();
        let mut number = |dtype, value: f64| net.operand(Tensor::splat(dtype, &[1; 4], value), true);
        let (scale, zero, step, origin) = (
            number(DType::F32, 0.02),
            number(levels, zero.into()),
            number(DType::F32, 0.002),
            number(DType::I8, 0.0),
        );
        let (x, w) =
            (net.random(DType::F32, &[1, 4, 5, 5], false), net.random(DType::I8, &[4, 4, 3, 3], true));
        let x = net.push(Op::Quantize, &[x, scale, zero]);
        let (x, w) =
            (net.push(Op::Dequantize, &[x, scale, zero]), net.push(Op::Dequantize, &[w, step, origin]));
        let mut y = net.push(conv(None, DType::F32), &[x, w]);
        for addend in [net.random(DType::F32, &[1, 4, 1, 1], true), x] {
            y = net.push(Op::Binary(BinaryOp::Add), &[y, addend]);
        }
        y = net.push(Op::Unary(UnaryOp::Relu), &[y]);
        y = net.push(Op::Quantize, &[y, scale, zero]);
        let graph = net.finish(&[y]);
        check(&graph, 1.0 / graph.expected().unwrap()[0].magnitude());
    }
}
