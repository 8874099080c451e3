//! Kinds of mistake that graph compilers have shipped, each with inputs that make it show.

use ge_ops::BinaryOp::{self, Add, Div, Mul, Rem, Sub};
use ge_ops::UnaryOp::{self, Relu, Rsqrt, Sigmoid, Tanh};
use ge_ops::{Op, ReduceOp, ValueId, Window};
use ge_reference::Sketch;
use ge_tensor::{DType, Scalar, Tensor, dims};

use super::{agrees, compile, ensure_close, module_of, parse, run, start};
use crate::{CompileOptions, Precision};

#[derive(Default)]
struct Net(Sketch);

impl Net {
    fn input(&mut self, shape: &[usize]) -> ValueId {
        self.0.random(DType::F32, shape, false)
    }

    /// Values from `mean - spread` to `mean + spread`.
    fn input_around(&mut self, shape: &[usize], mean: f32, spread: f32) -> ValueId {
        let values = Tensor::random(DType::F32, shape, 7).to_f32();
        self.0.operand(
            Tensor::from_vec(shape, values.iter().map(|value| mean + spread * value).collect()),
            false,
        )
    }

    fn weights(&mut self, shape: &[usize]) -> ValueId {
        self.0.random(DType::F32, shape, true)
    }

    fn unary(&mut self, op: UnaryOp, x: ValueId) -> ValueId {
        self.0.push(Op::Unary(op), &[x])
    }

    fn binary(&mut self, op: BinaryOp, left: ValueId, right: ValueId) -> ValueId {
        self.0.push(Op::Binary(op), &[left, right])
    }

    fn with_number(&mut self, op: BinaryOp, x: ValueId, number: f64) -> ValueId {
        let number = self.0.number(number, x);
        self.binary(op, x, number)
    }

    fn with_weights(&mut self, op: BinaryOp, x: ValueId, shape: &[usize]) -> ValueId {
        let weights = self.weights(shape);
        self.binary(op, x, weights)
    }

    fn matmul(&mut self, left: ValueId, right: ValueId, transpose_b: bool) -> ValueId {
        self.0.push(Op::MatMul { transpose_b, result: DType::F32 }, &[left, right])
    }

    fn linear(&mut self, x: ValueId, rows: usize, columns: usize) -> ValueId {
        let weights = self.weights(&[rows, columns]);
        self.matmul(x, weights, false)
    }

    fn conv_with(&mut self, x: ValueId, weights: ValueId) -> ValueId {
        let window = Window { before: vec![1, 1], after: vec![1, 1], ..Window::new(&[3, 3]) };
        self.0.push(
            Op::Conv { window, group_width: None, pad_value: Scalar::ZERO, result: DType::F32 },
            &[x, weights],
        )
    }

    fn conv(&mut self, x: ValueId) -> ValueId {
        let weights = self.weights(&[8, 8, 3, 3]);
        self.conv_with(x, weights)
    }

    fn batch_norm(&mut self, x: ValueId) -> ValueId {
        let scaled = self.with_weights(Mul, x, &[1, 8, 1, 1]);
        self.with_weights(Add, scaled, &[1, 8, 1, 1])
    }

    fn attention(&mut self, queries: usize, keys: usize, mask: ValueId) -> ValueId {
        let [q, k, v] = [queries, keys, keys].map(|length| self.input(&[2, length, 16]));
        let scores = self.matmul(q, k, true);
        let masked = self.binary(Add, scores, mask);
        let weights = self.0.push(Op::Softmax { axes: vec![2] }, &[masked]);
        self.matmul(weights, v, false)
    }

    #[track_caller]
    fn check_at(self, outputs: &[ValueId], precision: Precision, tolerance: f64) {
        let options = CompileOptions {
            precision: Some(precision),
            no_host_fallback: true,
            ..CompileOptions::default()
        };
        let graph = self.0.finish(outputs);
        let mut session = start(compile(module_of(&graph).unwrap(), &options).unwrap()).unwrap();
        // A run that damages its own weights shows in the next one.
        for _ in 0..2 {
            ensure_close(&run(&mut session, &graph.inputs()).unwrap(), &graph.expected().unwrap(), tolerance)
                .unwrap();
        }
    }

    #[track_caller]
    fn check(self, outputs: &[ValueId]) {
        self.check_at(outputs, Precision::Origin, 1e-4);
    }
}

const MAP: &[usize] = &[1, 8, 6, 6];

#[test]
fn a_scale_does_not_leak_into_shared_weights_or_an_exposed_value() {
    let mut net = Net::default();
    let weights = net.weights(&[8, 8, 3, 3]);
    let [a, b, c] = [(); 3].map(|()| net.input(MAP)).map(|x| net.conv_with(x, weights));
    let outputs = [net.batch_norm(a), net.batch_norm(b), net.batch_norm(c), c];
    net.check(&outputs);
}

#[test]
fn a_batch_norm_folds_neither_across_a_relu_nor_into_padding() {
    let mut net = Net::default();
    let x = net.input(MAP);
    let y = net.conv(x);
    let y = net.unary(Relu, y);
    let y = net.batch_norm(y);
    let y = net.conv(y);
    net.check(&[y]);
}

#[test]
fn a_norm_before_a_square_product_runs_over_the_depth_and_not_the_columns() {
    for (rows, width) in [(1, 48), (20, 257), (49, 100)] {
        let norms = [Op::Softmax { axes: vec![1] }, Op::RmsNorm { axes: vec![1], epsilon: 1e-5.into() }];
        for norm in norms {
            let mut net = Net::default();
            let x = net.input(&[rows, width]);
            let normal = net.0.push(norm, &[x]);
            let y = net.linear(normal, width, width);
            net.check(&[y]);
        }
    }
}

#[test]
fn explicit_zeros_take_part_in_a_max_pool() {
    let mut net = Net::default();
    let x = net.input_around(MAP, -5.0, 1.0);
    let padded =
        net.0.push(Op::Pad { before: dims([0, 0, 1, 1]), after: dims([0, 0, 1, 1]), value: 0.into() }, &[x]);
    let y = net.0.push(Op::Pool { op: ReduceOp::Max, window: Window::new(&[3, 3]) }, &[padded]);
    net.check(&[y]);
}

#[test]
fn a_spelled_out_norm_keeps_its_axes() {
    for axes in [vec![1], vec![1, 2], vec![0, 1, 2]] {
        let mut net = Net::default();
        let x = net.input(&[2, 16, 16]);
        let y = Op::LayerNorm { axes, epsilon: 1e-5.into() }.expand(&mut net.0.builder, &[x]).unwrap();
        let y = net.with_weights(Mul, y, &[1, 1, 16]);
        net.check(&[y]);
    }
}

#[test]
fn two_slices_of_one_biased_product_are_different_values() {
    let mut net = Net::default();
    let x = net.input(&[6, 24]);
    let y = net.linear(x, 24, 32);
    let y = net.with_weights(Add, y, &[1, 32]);
    let half = |start| Op::Slice { starts: dims([1, start]), steps: vec![1, 1], sizes: dims([5, 16]) };
    let [value, gate] = [0, 16].map(|start| net.0.push(half(start), &[y]));
    let gate = net.unary(Sigmoid, gate);
    let y = net.binary(Mul, value, gate);
    net.check(&[y]);
}

#[test]
fn integers_truncate_whether_they_are_folded_or_not() {
    for is_constant in [false, true] {
        let mut net = Net::default();
        let x = net.0.operand(Tensor::from_vec(&[4], vec![11.9_f32, -11.9, 11.2, -1.5]), is_constant);
        let divisors = net.0.operand(Tensor::from_vec(&[4], vec![4, 4, -4, 2]), true);
        let whole = net.0.push(Op::Cast(DType::I32), &[x]);
        let outputs = [
            net.0.push(Op::Cast(DType::F32), &[whole]),
            net.binary(Div, whole, divisors),
            net.binary(Rem, whole, divisors),
        ];
        net.check_at(&outputs, Precision::Origin, 0.0);
    }
}

#[test]
fn a_residual_sum_leaves_an_addend_that_is_read_later() {
    let mut net = Net::default();
    let x = net.input(MAP);
    let skip = net.conv(x);
    let mut y = skip;
    for _ in 0..2 {
        y = net.unary(Tanh, y);
        y = net.conv(y);
        y = net.binary(Add, y, skip);
    }
    net.check(&[y]);
}

#[test]
fn a_scatter_into_a_constant_starts_afresh_on_every_run() {
    let mut net = Net::default();
    let rows = net.0.operand(Tensor::from_vec(&[3], vec![4_i64, 0, 2]), false);
    let operands = [net.weights(&[6, 16]), rows, net.input(&[3, 16])];
    let y = net.0.push(Op::Scatter { combine: Some(ReduceOp::Sum) }, &operands);
    net.check(&[y]);
}

#[test]
fn branches_that_may_run_together_do_not_share_memory() {
    let mut net = Net::default();
    let mut sum = net.input(&[16, 8]);
    let stem = net.linear(sum, 8, 8);
    for depth in [5, 2, 3] {
        let mut y = stem;
        for _ in 0..depth {
            y = net.unary(Tanh, y);
            y = net.linear(y, 8, 8);
        }
        sum = net.binary(Add, sum, y);
    }
    net.check(&[sum]);
}

#[test]
fn padded_lanes_stay_out_of_a_softmax() {
    let mut net = Net::default();
    let x = net.input(&[5, 24]);
    let y = net.linear(x, 24, 21);
    let far_below_zero = net.with_number(Sub, y, 20.0);
    let y = net.0.push(Op::Softmax { axes: vec![1] }, &[far_below_zero]);
    net.check(&[y]);
}

#[test]
fn a_quantised_convolution_pads_with_its_zero_point() {
    let mut net = Net::default();
    let [x, weights] =
        [([1, 5, 7, 7], -90, false), ([8, 5, 3, 3], 0, true)].map(|(shape, zero, is_constant)| {
            let levels = net.0.random(DType::I8, &shape, is_constant);
            let operands = [levels, net.weights(&[1; 4]), net.0.number(zero, levels)];
            net.0.push(Op::Dequantize, &operands)
        });
    let y = net.conv_with(x, weights);
    net.check(&[y]);
}

#[test]
fn fp16_survives_squares_and_sums_beyond_its_range() {
    let mut net = Net::default();
    let x = net.input_around(&[4, 64], 0.0, 200.0);
    let x = net.linear(x, 64, 256);
    let squares = net.binary(Mul, x, x);
    let total = net.0.push(Op::Reduce { op: ReduceOp::Sum, axes: vec![1] }, &[squares]);
    let scale = net.unary(Rsqrt, total);
    let normal = net.binary(Mul, x, scale);
    let y = net.linear(normal, 256, 32);
    let large = net.input_around(&[1, 8, 96, 96], 10.0, 4.0);
    let large = net.conv(large);
    let mean = net.0.push(Op::Reduce { op: ReduceOp::Mean, axes: vec![2, 3] }, &[large]);
    net.check_at(&[y, mean], Precision::Fp16, 2e-2);
}

#[test]
fn a_mask_constant_beyond_the_narrow_range_does_not_become_infinite() {
    for (precision, tolerance) in [(Precision::Fp16, 2e-2), (Precision::Bf16, 0.12)] {
        let mut net = Net::default();
        let hidden = net.0.operand(Tensor::from_bools(&[2, 1, 24], (0..48).map(|at| at > 32)), false);
        let hidden = net.0.push(Op::Cast(DType::F32), &[hidden]);
        let mask = net.with_number(Mul, hidden, f32::MIN.into());
        let y = net.attention(24, 24, mask);
        net.check_at(&[y], precision, tolerance);
    }
}

#[test]
fn attention_survives_a_long_masked_prefix() {
    let mut net = Net::default();
    let penalties = (0..2100).map(|key| if key < 2060 { f32::NEG_INFINITY } else { 0.0 });
    let mask = net.0.operand(Tensor::from_vec(&[1, 1, 2100], penalties.collect()), false);
    let y = net.attention(16, 2100, mask);
    net.check(&[y]);
}

#[test]
fn gelu_is_finite_for_large_activations() {
    let mut net = Net::default();
    let x = net.input_around(&[241], 0.0, 60.0);
    let outputs = [false, true].map(|tanh| net.0.push(Op::Gelu { tanh }, &[x]));
    net.check(&outputs);
}

#[test]
fn a_layer_norm_is_accurate_when_the_mean_dwarfs_the_spread() {
    let mut net = Net::default();
    let x = net.input_around(&[8, 64], 2000.0, 2.0);
    let y = net.0.push(Op::LayerNorm { axes: vec![1], epsilon: 1e-5.into() }, &[x]);
    net.check_at(&[y], Precision::Origin, 2e-3);
}

#[test]
fn an_empty_cache_can_be_concatenated() {
    let mut net = Net::default();
    let parts = [net.input(&[2, 0, 16]), net.input(&[2, 3, 16])];
    let present = net.0.push(Op::Concat { axis: 1 }, &parts);
    let totals =
        [present, parts[0]].map(|x| net.0.push(Op::Reduce { op: ReduceOp::Sum, axes: vec![1] }, &[x]));
    net.check(&[present, totals[0], totals[1]]);
}

#[test]
fn rotary_angles_stay_exact_at_late_positions() {
    let mut net = Net::default();
    let positions = net.0.operand(Tensor::from_vec(&[3, 1], vec![0_i64, 2049, 4001]), false);
    let (positions, frequencies) = (net.0.push(Op::Cast(DType::F32), &[positions]), net.weights(&[1, 32]));
    let angles = net.matmul(positions, frequencies, false);
    let y = net.unary(UnaryOp::Cos, angles);
    net.check_at(&[y], Precision::Fp16, 2e-3);
}

#[test]
fn a_table_of_bytes_is_padded_to_whole_blocks() {
    let text = "func.func @main(%table: tensor<20x6xi1>) -> tensor<1x6xf32> {
        %at = graph.constant dense<[[19, 0, 7, 7, 2, 11]]> : tensor<1x6xi32>
        %bits = graph.gather_elements %table, %at axis 0 : tensor<20x6xi1>, tensor<1x6xi32> -> tensor<1x6xi1> loc(\"pick\")
        %y = graph.cast %bits : tensor<1x6xi1> -> tensor<1x6xf32>
        return %y : tensor<1x6xf32>
    }";
    let options = CompileOptions { kernel_config: vec!["pick:lookup=on_chip".into()], ..Default::default() };
    let table = Tensor::random(DType::Bool, &[20, 6], 1);
    agrees(&mut start(compile(parse(text), &options).unwrap()).unwrap(), text, &[table]);
}
