//! The rewrites must keep the numbers of values far from 1, in every type.
//!
//! A float graph rounds even as it is written. So both it and its rewritten form are held against the
//! same graph in f64, and the rewritten one may be only a little further off.

use fastrand::Rng;
use ge_ops::BinaryOp::{self, Add, Div, Max, Min, Mul, Pow, Sub};
use ge_ops::{Op, ReduceOp, UnaryOp, ValueId, Window};
use ge_reference::{RandomGraph, Sketch};
use ge_tensor::{DType, Scalar, Tensor};

use super::{module_of, simplified};
use crate::evaluate;
use crate::passes::digits::epsilon;

const ROWS: usize = 16;
const DEPTH: usize = 24;
const COLUMNS: usize = 4;

/// Draws values of `dtype`, and computes with them in `computed`.
struct Net {
    sketch: Sketch,
    rng: Rng,
    dtype: DType,
    computed: DType,
}

impl Net {
    fn new(seed: u64, dtype: DType, computed: DType) -> Self {
        Self { sketch: Sketch::default(), rng: Rng::with_seed(seed), dtype, computed }
    }

    /// Anywhere in the type's range, and now and then near 1.
    fn magnitude(&mut self) -> f64 {
        let exponents = match self.dtype {
            _ if self.rng.u8(..4) == 0 => -2..3,
            DType::F16 => -17..15,
            DType::Bf16 | DType::F32 => -110..110,
            DType::F64 => -900..900,
            integer => 0..integer.bits() as i32,
        };
        (1.0 + self.rng.f64()) * 2_f64.powi(self.rng.i32(exponents))
    }

    fn values(&mut self, shape: &[usize], centre: f64, spread: f64, is_constant: bool) -> ValueId {
        let draw = |_| centre + spread * (2.0 * self.rng.f64() - 1.0);
        let values = Tensor::from_vec(shape, (0..shape.iter().product()).map(draw).collect());
        self.sketch.operand(values.cast(self.dtype).cast(self.computed), is_constant)
    }

    fn operand(&mut self, shape: &[usize], is_constant: bool) -> ValueId {
        let spread = self.magnitude();
        self.values(shape, 0.0, spread, is_constant)
    }

    fn with_number(&mut self, op: BinaryOp, x: ValueId, number: f64) -> ValueId {
        let number = self.sketch.number(Scalar::from(number).cast(self.dtype), x);
        self.sketch.push(Op::Binary(op), &[x, number])
    }

    /// By one number, or by one for each column, each of another size.
    fn with_constant(&mut self, op: BinaryOp, x: ValueId) -> ValueId {
        if self.rng.bool() {
            let number = self.magnitude();
            return self.with_number(op, x, number);
        }
        let mut shape = vec![1; self.sketch.builder.ty(x).rank()];
        shape[1] = COLUMNS;
        let values = Tensor::from_vec(&shape, (0..COLUMNS).map(|_| self.magnitude()).collect());
        let constant = self.sketch.operand(values.cast(self.dtype).cast(self.computed), true);
        self.sketch.push(Op::Binary(op), &[x, constant])
    }

    fn matmul(&mut self, x: ValueId, weights: ValueId) -> ValueId {
        self.sketch.push(Op::MatMul { transpose_b: false, result: self.computed }, &[x, weights])
    }

    fn product(&mut self) -> ValueId {
        if self.rng.bool() {
            let (x, weights) = (self.operand(&[ROWS, DEPTH], false), self.operand(&[DEPTH, COLUMNS], true));
            return self.matmul(x, weights);
        }
        let (x, weights) =
            (self.operand(&[ROWS, DEPTH / 3, 3], false), self.operand(&[COLUMNS, DEPTH / 3, 3], true));
        let conv = Op::Conv {
            window: Window::new(&[3]),
            group_width: None,
            pad_value: Scalar::ZERO,
            result: self.computed,
        };
        self.sketch.push(conv, &[x, weights])
    }

    fn any_of(&mut self, ops: &[BinaryOp], count: usize, x: ValueId) -> ValueId {
        (0..count).fold(x, |x, _| {
            let op = ops[self.rng.usize(..ops.len())];
            self.with_constant(op, x)
        })
    }
}

/// Each gives a result whose axis 1 has `COLUMNS` entries.
const PATTERNS: &[fn(&mut Net) -> ValueId] = &[
    |net| {
        let product = net.product();
        net.any_of(&[Mul, Div], 1, product)
    },
    |net| {
        let product = net.product();
        net.any_of(&[Add, Sub, Mul, Div], 3, product)
    },
    // The product picks values exactly, and the first bias then cancels most of each.
    |net| {
        let centre = epsilon(net.dtype).recip();
        let x = net.values(&[ROWS, COLUMNS], 0.7 * centre, 8.0, false);
        let ones = (0..COLUMNS * COLUMNS).map(|place| f64::from(place % (COLUMNS + 1) == 0));
        let identity = Tensor::from_vec(&[COLUMNS, COLUMNS], ones.collect()).cast(net.computed);
        let identity = net.sketch.operand(identity, true);
        let product = net.matmul(x, identity);
        let centred = net.with_number(Sub, product, 0.7 * centre);
        let (op, number) = (if net.rng.bool() { Add } else { Mul }, 0.1 + net.rng.f64());
        net.with_number(op, centred, number)
    },
    |net| {
        let x = net.operand(&[ROWS, COLUMNS], false);
        net.any_of(&[Add, Sub, Mul, Div, Min, Max], 2, x)
    },
    |net| {
        let x = net.operand(&[ROWS, COLUMNS], false);
        let size = net.sketch.push(Op::Unary(UnaryOp::Abs), &[x]);
        let exponent = [2.0, 3.0, 4.0, 0.5, -0.5, -1.0][net.rng.usize(..6)];
        net.with_number(Pow, size, exponent)
    },
    |net| {
        let x = net.operand(&[ROWS, COLUMNS, DEPTH], false);
        let sum = net.sketch.push(Op::Reduce { op: ReduceOp::Sum, axes: vec![2] }, &[x]);
        net.with_number(Div, sum, DEPTH as f64)
    },
];

#[track_caller]
fn rewritten_result(graph: &RandomGraph) -> Tensor {
    evaluate(simplified(graph, "origin").unwrap().main().unwrap(), &graph.inputs()).unwrap().remove(0)
}

fn column(tensor: &Tensor, index: usize) -> Vec<f64> {
    tensor.to_f64().into_iter().skip(index).step_by(COLUMNS).collect()
}

/// A NaN counts as infinitely far.
fn distance(a: &[f64], b: &[f64]) -> f64 {
    let apart = |(a, b): (&f64, &f64)| if (a - b).is_nan() { f64::INFINITY } else { (a - b).abs() };
    a.iter().zip(b).map(apart).fold(0.0, f64::max)
}

#[test]
fn floats_far_from_one_keep_their_digits() {
    for seed in 0..288 {
        let dtype = [DType::F16, DType::Bf16, DType::F32, DType::F64][seed % 4];
        let [graph, in_f64] = [dtype, DType::F64].map(|computed| {
            let mut net = Net::new(seed as u64, dtype, computed);
            let result = PATTERNS[seed / 4 % PATTERNS.len()](&mut net);
            net.sketch.finish(&[result])
        });
        let results = [
            in_f64.expected().unwrap().remove(0),
            graph.expected().unwrap().remove(0),
            rewritten_result(&graph),
        ];
        // A channel this far below the others counts as dead, and may underflow.
        let dead = results[0].finite_magnitude() * epsilon(dtype).powi(2);
        for index in 0..COLUMNS {
            let [exact, written, rewritten] = results.each_ref().map(|result| column(result, index));
            let last_digit =
                distance(&exact, &[0.0; ROWS]) * epsilon(dtype) + Scalar::from_bits(dtype, 1).as_f64();
            let (before, after) = (distance(&written, &exact), distance(&rewritten, &exact));
            assert!(
                after <= 8.0 * (before + last_digit)
                    || after.max(distance(&exact, &[0.0; ROWS])) <= dead
                    || !before.is_finite(),
                "seed {seed}: column {index} was off by {before:e}, and is by {after:e}\n{}",
                module_of(&graph)
            );
        }
    }
}

#[test]
fn large_integers_stay_exact_through_arithmetic_and_casts() {
    let integers: Vec<_> = DType::ALL.iter().copied().filter(|dtype| dtype.is_integer()).collect();
    for seed in 0..240 {
        let dtype = integers[seed % integers.len()];
        let mut net = Net::new(seed as u64, dtype, dtype);
        let x = net.operand(&[ROWS, COLUMNS], false);
        let (op, number) = ([Add, Sub, Mul, Div, Min, Max, Pow][net.rng.usize(..7)], net.rng.i8(-1..5));
        let x = net.with_number(op, x, number.into());
        let mut y = net.any_of(&[Add, Sub, Mul, Div, Min, Max], seed / integers.len() % 2, x);
        for _ in 0..2 {
            y = net.sketch.push(Op::Cast(DType::ALL[net.rng.usize(..DType::ALL.len())]), &[y]);
        }
        let graph = net.sketch.finish(&[y]);
        assert_eq!(
            rewritten_result(&graph),
            graph.expected().unwrap()[0],
            "seed {seed}\n{}",
            module_of(&graph)
        );
    }
}

/// Levels that lie close around a large number, which is then taken off in one of several ways.
fn centred_levels(net: &mut Net, way: usize, step: f64) -> ValueId {
    let (_, highest) = net.dtype.integer_range().unwrap();
    let centre = (highest as f64 * net.rng.f64().powi(4)).floor();
    let levels = net.values(&[ROWS, COLUMNS], centre, 50.0, false);
    let sketch = &mut net.sketch;
    let real = |sketch: &mut Sketch, levels| sketch.push(Op::Cast(DType::F32), &[levels]);
    let with_number = |sketch: &mut Sketch, op, x, number: f64| {
        let number = sketch.number(number, x);
        sketch.push(Op::Binary(op), &[x, number])
    };
    let scale = sketch.operand(Tensor::splat(DType::F32, &[1, 1], step), true);
    let steps = match way {
        0 => {
            let zero = sketch.number(centre, levels);
            return sketch.push(Op::Dequantize, &[levels, scale, zero]);
        }
        1 => {
            let centred = with_number(sketch, Add, levels, -centre);
            real(sketch, centred)
        }
        2 => {
            let raw = real(sketch, levels);
            with_number(sketch, Sub, raw, centre)
        }
        _ => {
            let opposite = net.values(&[ROWS, COLUMNS], -centre, 50.0, false);
            let terms = [levels, opposite].map(|levels| real(&mut net.sketch, levels));
            net.sketch.push(Op::Binary(Add), &terms)
        }
    };
    net.sketch.push(Op::Binary(Mul), &[steps, scale])
}

#[test]
fn requantising_large_levels_is_off_by_at_most_one() {
    for seed in 0..240 {
        let dtype = [DType::I32, DType::I32, DType::I16, DType::U16, DType::I8][seed % 5];
        let mut net = Net::new(seed as u64, dtype, dtype);
        let step = 2_f64.powf(net.rng.f64() * 120.0 - 60.0);
        let real = centred_levels(&mut net, seed / 5 % 4, step);
        let scale = net.sketch.number(step * (0.5 + net.rng.f64()), real);
        let zero = net.sketch.operand(Tensor::splat(DType::I8, &[1, 1], net.rng.i64(-9..9)), true);
        let levels = net.sketch.push(Op::Quantize, &[real, scale, zero]);
        let graph = net.sketch.finish(&[levels]);
        let error = distance(&rewritten_result(&graph).to_f64(), &graph.expected().unwrap()[0].to_f64());
        assert!(error <= 1.0, "seed {seed}: off by {error} levels\n{}", module_of(&graph));
    }
}

#[test]
fn a_quantised_product_too_deep_for_i32_does_not_wrap() {
    const TERMS: usize = 40_000;
    let mut sketch = Sketch::default();
    let operands = [[1, TERMS], [TERMS, 1]].map(|shape| {
        let levels = sketch.operand(Tensor::splat(DType::U8, &shape, 255), false);
        let scale = sketch.operand(Tensor::splat(DType::F32, &[1, 1], 1.0 / 255.0), true);
        let zero = sketch.number(0, levels);
        sketch.push(Op::Dequantize, &[levels, scale, zero])
    });
    let product = sketch.push(Op::MatMul { transpose_b: false, result: DType::F32 }, &operands);
    assert_eq!(rewritten_result(&sketch.finish(&[product])).to_f32(), [TERMS as f32]);
}
