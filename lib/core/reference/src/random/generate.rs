//! Grows a graph one step at a time.
//!
//! Each step is continuous in the floats that it reads, and keeps them near 1, so that results at
//! another precision stay comparable. Whatever is discrete comes straight from an input.

use fastrand::Rng;
use ge_ops::BinaryOp::{Add, Div, Max, Min, Mul, Sub};
use ge_ops::UnaryOp::{Abs, Erf, Exp, Neg, Relu, Rsqrt, Sigmoid, Sin, Tanh};
use ge_ops::{Op, Predicate, ReduceOp, ValueId, Window};
use ge_tensor::{DType, Dim, Scalar, Tensor, dims};

use super::{RandomGraph, Sketch};

/// Sizes on both sides of the hardware's blocks.
const SIZES: [usize; 10] = [1, 2, 3, 5, 7, 8, 16, 17, 24, 33];
const LARGEST_SQUARE: usize = 128;
/// A larger tensor is sliced next.
const MOST_ELEMENTS: usize = 20_000;

type Step = fn(&mut Generator, ValueId) -> ValueId;

const STEPS: &[Step] = &[
    Generator::unary,
    Generator::unary,
    Generator::join,
    Generator::join,
    Generator::with_constant,
    Generator::with_constant,
    Generator::quotient,
    Generator::select,
    Generator::transpose,
    Generator::reshape,
    Generator::slice,
    Generator::concat,
    Generator::pad,
    Generator::reduce,
    Generator::normalize,
    Generator::gather,
    Generator::linear,
    Generator::attend,
    Generator::conv,
    Generator::conv,
    Generator::pool,
];

impl RandomGraph {
    /// An f32 graph of a few dozen nodes over awkward shapes, with shared values and several outputs.
    pub fn new(seed: u64) -> Self {
        let mut generator =
            Generator { sketch: Sketch::default(), rng: Rng::with_seed(seed), values: Vec::new() };
        let outputs = generator.grow();
        let whole = generator.sketch.finish(&outputs);
        whole.part(&whole.computation.outputs, None)
    }
}

struct Generator {
    sketch: Sketch,
    rng: Rng,
    /// The result of each step.
    values: Vec<ValueId>,
}

impl Generator {
    fn grow(&mut self) -> Vec<ValueId> {
        let rank = self.pick(&[1, 2, 3, 3, 4, 4, 4, 4, 5]);
        let shape: Vec<_> =
            (0..rank).map(|axis| self.pick(if axis + 3 < rank { &SIZES[..3] } else { &SIZES })).collect();
        let first = self.operand(DType::F32, &shape, false);
        self.values.push(first);
        for _ in 0..self.rng.usize(3..16) {
            let back = (self.rng.u32(..).trailing_zeros() as usize / 2).min(self.values.len() - 1);
            let x = self.values[self.values.len() - 1 - back];
            let is_large = self.shape(x).iter().product::<usize>() > MOST_ELEMENTS;
            let step = if is_large { Self::slice } else { self.pick(STEPS) };
            let y = step(self, x);
            self.values.push(y);
        }
        let mut outputs = vec![self.values[self.values.len() - 1]];
        outputs.extend((0..self.rng.usize(..3)).map(|_| self.values[self.rng.usize(1..self.values.len())]));
        outputs.sort();
        outputs.dedup();
        outputs
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn shape(&self, x: ValueId) -> Vec<usize> {
        self.sketch.builder.ty(x).fixed_shape().expect("the generator makes no symbols")
    }

    fn axis(&mut self, x: ValueId) -> usize {
        self.rng.usize(..self.sketch.builder.ty(x).rank())
    }

    fn operand(&mut self, dtype: DType, shape: &[usize], is_constant: bool) -> ValueId {
        let tensor = Tensor::random(dtype, shape, self.rng.u64(..));
        self.sketch.operand(tensor, is_constant)
    }

    fn weights(&mut self, shape: &[usize], summed: usize) -> ValueId {
        let scale = (3.0 / summed as f32).sqrt();
        let values = Tensor::random(DType::F32, shape, self.rng.u64(..)).to_f32();
        self.sketch.operand(Tensor::from_vec(shape, values.iter().map(|value| value * scale).collect()), true)
    }

    /// A shape that broadcasts against `x`.
    fn smaller_shape(&mut self, x: ValueId) -> Vec<usize> {
        self.shape(x).into_iter().map(|size| self.pick(&[1, 1, size])).collect()
    }

    fn with_number(&mut self, op: ge_ops::BinaryOp, x: ValueId, number: f64) -> ValueId {
        let number = self.sketch.number(number, x);
        self.sketch.push(Op::Binary(op), &[x, number])
    }

    fn unary(&mut self, x: ValueId) -> ValueId {
        let op = match self.rng.usize(..8) {
            0 => Op::Gelu { tanh: self.rng.bool() },
            _ => Op::Unary(self.pick(&[Relu, Relu, Tanh, Sigmoid, Erf, Neg, Abs, Sin])),
        };
        self.sketch.push(op, &[x])
    }

    /// Joins it with an earlier value, as a residual connection does.
    fn join(&mut self, x: ValueId) -> ValueId {
        let shape = self.shape(x);
        let fits = |other: &ValueId| {
            let other = self.shape(*other);
            other.len() == shape.len() && other.iter().zip(&shape).all(|(a, b)| *a == 1 || a == b)
        };
        let earlier: Vec<_> = self.values.iter().copied().filter(fits).collect();
        let other = self.pick(&earlier);
        let bounded = self.sketch.push(Op::Unary(Sigmoid), &[other]);
        let op = self.pick(&[Add, Sub, Mul, Max, Min]);
        self.sketch.push(Op::Binary(op), &[x, bounded])
    }

    fn with_constant(&mut self, x: ValueId) -> ValueId {
        let shape = self.smaller_shape(x);
        let constant = self.operand(DType::F32, &shape, true);
        let op = self.pick(&[Add, Sub, Mul, Mul]);
        let operands = self.pick(&[[x, constant], [constant, x]]);
        self.sketch.push(Op::Binary(op), &operands)
    }

    fn quotient(&mut self, x: ValueId) -> ValueId {
        let bounded = self.sketch.push(Op::Unary(Tanh), &[x]);
        let positive = self.with_number(Add, bounded, 1.5);
        let op = self.pick(&[Exp, Rsqrt]);
        let divisor = self.sketch.push(Op::Unary(op), &[positive]);
        self.sketch.push(Op::Binary(Div), &[x, divisor])
    }

    fn select(&mut self, x: ValueId) -> ValueId {
        let shape = self.smaller_shape(x);
        let dtype = self.pick(&[DType::Bool, DType::I32, DType::I64, DType::F32]);
        let mut mask = self.operand(dtype, &shape, false);
        if dtype != DType::Bool {
            let zero = self.sketch.number(0, mask);
            mask = self.sketch.push(Op::Compare(Predicate::Gt), &[mask, zero]);
        }
        let other = self.with_number(Mul, x, -0.5);
        self.sketch.push(Op::Select, &[mask, x, other])
    }

    fn transpose(&mut self, x: ValueId) -> ValueId {
        let mut perm: Vec<_> = (0..self.shape(x).len()).collect();
        self.rng.shuffle(&mut perm);
        self.sketch.push(Op::Transpose { perm }, &[x])
    }

    fn reshape(&mut self, x: ValueId) -> ValueId {
        let (mut shape, axis) = (self.shape(x), self.axis(x));
        match self.rng.usize(..3) {
            0 if axis > 0 => shape[axis - 1] *= shape.remove(axis),
            1 if shape.len() < 5 => {
                let factor = [4, 3, 2].into_iter().find(|factor| shape[axis] % factor == 0).unwrap_or(1);
                shape[axis] /= factor;
                shape.insert(axis, factor);
            }
            _ => self.rng.shuffle(&mut shape),
        }
        self.sketch.push(Op::Reshape { shape: dims(shape) }, &[x])
    }

    /// Cuts the longest axis, forwards or backwards.
    fn slice(&mut self, x: ValueId) -> ValueId {
        let mut sizes = self.shape(x);
        let axis = (0..sizes.len()).max_by_key(|&axis| sizes[axis]).unwrap_or(0);
        let (mut starts, mut steps) = (vec![0; sizes.len()], vec![1; sizes.len()]);
        let (step, skipped) = (self.pick(&[1_i64, 1, 2, 3, -1]), self.rng.usize(..sizes[axis].div_ceil(2)));
        starts[axis] = if step > 0 { skipped } else { sizes[axis] - 1 - skipped };
        (steps[axis], sizes[axis]) = (step, (sizes[axis] - skipped).div_ceil(step.unsigned_abs() as usize));
        self.sketch.push(Op::Slice { starts: dims(starts), steps, sizes: dims(sizes) }, &[x])
    }

    fn concat(&mut self, x: ValueId) -> ValueId {
        let (other, axis) = (self.unary(x), self.axis(x));
        self.sketch.push(Op::Concat { axis }, &[other, x])
    }

    fn pad(&mut self, x: ValueId) -> ValueId {
        let rank = self.shape(x).len();
        let mut amounts =
            || -> Vec<Dim> { (0..rank).map(|axis| self.rng.usize(..=axis.min(2)).into()).collect() };
        let (before, after) = (amounts(), amounts());
        let value = self.pick(&[0.0, 0.0, 0.5]).into();
        self.sketch.push(Op::Pad { before, after, value }, &[x])
    }

    fn axes(&mut self, x: ValueId) -> Vec<usize> {
        let mut axes = vec![self.axis(x), self.shape(x).len() - 1];
        axes.truncate(self.rng.usize(1..=2));
        axes.dedup();
        axes
    }

    /// Adds the result back, since a mean alone may be so small that rounding swamps it.
    fn reduce(&mut self, x: ValueId) -> ValueId {
        let (op, axes) = (self.pick(&[ReduceOp::Mean, ReduceOp::Max, ReduceOp::Min]), self.axes(x));
        let reduced = self.sketch.push(Op::Reduce { op, axes }, &[x]);
        if self.rng.bool() {
            self.with_number(Add, reduced, 1.0)
        } else {
            self.sketch.push(Op::Binary(Add), &[x, reduced])
        }
    }

    /// Half of these are spelled out.
    fn normalize(&mut self, x: ValueId) -> ValueId {
        let (axes, epsilon) = (self.axes(x), Scalar::Float(0.25));
        let op = match self.rng.usize(..3) {
            0 => Op::Softmax { axes },
            1 => Op::LayerNorm { axes, epsilon },
            _ => Op::RmsNorm { axes, epsilon },
        };
        let normal = if self.rng.bool() {
            op.expand(&mut self.sketch.builder, &[x]).expect("a named op expands")
        } else {
            self.sketch.push(op, &[x])
        };
        self.with_number(Add, normal, 0.125)
    }

    fn gather(&mut self, x: ValueId) -> ValueId {
        let (axis, count) = (self.axis(x), self.pick(&SIZES));
        let size = self.shape(x)[axis] as i64;
        let indices = Tensor::from_vec(&[count], (0..count).map(|_| self.rng.i64(-size..size)).collect());
        let (dtype, is_constant) = (self.pick(&[DType::I32, DType::I64]), self.rng.bool());
        let indices = self.sketch.operand(indices.cast(dtype), is_constant);
        self.sketch.push(Op::Gather { axis }, &[x, indices])
    }

    fn linear(&mut self, x: ValueId) -> ValueId {
        let &[.., _, depth] = &self.shape(x)[..] else { return self.unary(x) };
        let (any, transpose_b) = (self.pick(&SIZES), self.rng.bool());
        // Equal sizes tempt a schedule to take one axis for another.
        let columns = self.pick(&[any, any, depth.min(LARGEST_SQUARE)]);
        let weights = self.weights(&if transpose_b { [columns, depth] } else { [depth, columns] }, depth);
        let product = self.sketch.push(Op::MatMul { transpose_b, result: DType::F32 }, &[x, weights]);
        self.with_constant(product)
    }

    fn attend(&mut self, x: ValueId) -> ValueId {
        let shape = self.shape(x);
        let &[.., ..=64, depth] = &shape[..] else { return self.unary(x) };
        let keys = self.sketch.push(Op::Unary(Tanh), &[x]);
        let scores = self.sketch.push(Op::MatMul { transpose_b: true, result: DType::F32 }, &[x, keys]);
        let scores = self.with_number(Mul, scores, 1.0 / depth as f64);
        let weights = self.sketch.push(Op::Softmax { axes: vec![shape.len() - 1] }, &[scores]);
        self.sketch.push(Op::MatMul { transpose_b: false, result: DType::F32 }, &[weights, x])
    }

    /// Every place of the window covers an element of `x`.
    fn window(&mut self, x: ValueId) -> Window {
        let lengths = &self.shape(x)[2..];
        let mut window = Window::new(&vec![1; lengths.len()]);
        for (axis, &length) in lengths.iter().enumerate() {
            window.size[axis] = self.pick(&[1, 2, 3, 3]).min(length);
            window.strides[axis] = self.pick(&[1, 1, 2]);
            window.dilations[axis] = if length >= 5 { self.pick(&[1, 1, 1, 2]) } else { 1 };
            window.before[axis] = self.rng.usize(..window.size[axis]);
            window.after[axis] = self.rng.usize(..window.size[axis]);
        }
        window
    }

    fn conv(&mut self, x: ValueId) -> ValueId {
        let &[_, channels, _, ..] = &self.shape(x)[..] else { return self.linear(x) };
        let window = self.window(x);
        let groups =
            Some(self.pick(&[1, 1, 2, channels])).filter(|groups| channels % groups == 0).unwrap_or(1);
        let width = if groups > 2 { self.pick(&[1, 1, 2]) } else { self.pick(&SIZES) };
        let shape = [&[groups * width, channels / groups], &window.size[..]].concat();
        let weights = self.weights(&shape, shape[1..].iter().product());
        let op = Op::Conv {
            window,
            group_width: (groups > 1).then_some(width),
            pad_value: Scalar::ZERO,
            result: DType::F32,
        };
        let maps = self.sketch.push(op, &[x, weights]);
        let mut per_channel = vec![1; shape.len()];
        per_channel[1] = shape[0];
        let (op, constant) = (self.pick(&[Add, Mul]), self.operand(DType::F32, &per_channel, true));
        self.sketch.push(Op::Binary(op), &[maps, constant])
    }

    fn pool(&mut self, x: ValueId) -> ValueId {
        if self.shape(x).len() < 3 {
            return self.reduce(x);
        }
        let (op, window) = (self.pick(&[ReduceOp::Max, ReduceOp::Sum]), self.window(x));
        let count: usize = window.size.iter().product();
        let pooled = self.sketch.push(Op::Pool { op, window }, &[x]);
        if op == ReduceOp::Sum { self.with_number(Mul, pooled, 1.0 / count as f64) } else { pooled }
    }
}
