//! Seeded random regions of the kinds that fusion forms, with awkward sizes.

use ge_ops::{BinaryOp, Computation, ComputationBuilder, Op, Predicate, ReduceOp, UnaryOp, ValueId, Window};
use ge_tensor::DType::{self, Bf16, F16, F32, I8, I32, I64};
use ge_tensor::{Layout, Scalar, Tensor, TensorType, dims};
use itertools::Itertools;

const SIZES: &[usize] = &[1, 1, 2, 3, 4, 5, 8, 16, 17, 24, 33, 64, 100];
const LONG_SIZES: &[usize] = &[1, 7, 16, 33, 64, 100, 197, 300];

pub struct Regions {
    random: fastrand::Rng,
    builder: ComputationBuilder,
    inputs: Vec<Tensor>,
    outputs: Vec<ValueId>,
}

impl Regions {
    pub fn new(seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            builder: ComputationBuilder::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
        }
    }

    pub fn finish(mut self, last: ValueId) -> (Computation, Vec<Tensor>) {
        self.outputs.push(last);
        (self.builder.finish(&self.outputs.into_iter().unique().collect_vec()), self.inputs)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.random.usize(..count) == 0
    }

    fn shape(&self, x: ValueId) -> Vec<usize> {
        self.builder.ty(x).fixed_shape().unwrap()
    }

    fn dtype(&self, x: ValueId) -> DType {
        self.builder.ty(x).dtype
    }

    fn add_input(&mut self, tensor: Tensor) -> ValueId {
        self.inputs.push(tensor.clone());
        self.builder.input(tensor.ty())
    }

    fn input(&mut self, dtype: DType, shape: &[usize], layout: Layout) -> ValueId {
        let seed = self.random.u64(..);
        self.add_input(Tensor::random(dtype, shape, seed).to_layout(layout))
    }

    fn push(&mut self, op: Op, inputs: &[ValueId]) -> ValueId {
        self.builder.push(op, inputs).unwrap()
    }

    fn number(&mut self, value: f64, like: ValueId) -> ValueId {
        let ty = TensorType::new(self.dtype(like), vec![1; self.shape(like).len()]);
        self.builder.splat(value, ty)
    }

    fn scaled(&mut self, x: ValueId, factor: f64) -> ValueId {
        let factor = self.number(factor, x);
        self.push(Op::Binary(BinaryOp::Mul), &[x, factor])
    }

    /// A new input that broadcasts against `x`.
    fn neighbour(&mut self, x: ValueId, dtype: DType) -> ValueId {
        let shape = self.shape(x).into_iter().map(|size| if self.one_in(3) { 1 } else { size }).collect_vec();
        self.input(dtype, &shape, Layout::RowMajor)
    }

    fn elementwise(&mut self, x: ValueId) -> ValueId {
        use UnaryOp::*;
        let dtype = self.dtype(x);
        match self.random.usize(..8) {
            0 | 1 => {
                let op = self.pick(&[Relu, Neg, Abs, Tanh, Sigmoid, Erf, Atan]);
                self.push(Op::Unary(op), &[x])
            }
            2 => {
                let tanh = self.one_in(2);
                self.push(Op::Gelu { tanh }, &[x])
            }
            3 => {
                // Only inputs are compared, so that rounding cannot change the outcome.
                let compared = self.pick(&[F32, F16, I32, I64, I8]);
                let (left, right) = (self.neighbour(x, compared), self.neighbour(x, compared));
                let condition = if self.one_in(2) {
                    self.neighbour(x, DType::Bool)
                } else {
                    self.push(Op::Compare(Predicate::Lt), &[left, right])
                };
                let other = if self.one_in(2) { self.number(0.5, x) } else { self.neighbour(x, dtype) };
                if self.one_in(3) && self.shape(condition) == self.shape(x) {
                    let negated = self.push(Op::Unary(Not), &[condition]);
                    self.outputs.push(negated);
                }
                let choices = if self.one_in(2) { [condition, x, other] } else { [condition, other, x] };
                self.push(Op::Select, &choices)
            }
            4 => {
                let to = self.pick(&[F32, F16]);
                if to == dtype { x } else { self.push(Op::Cast(to), &[x]) }
            }
            _ => {
                let (op, other) = (
                    self.pick(&[BinaryOp::Add, BinaryOp::Sub, BinaryOp::Mul, BinaryOp::Max]),
                    self.neighbour(x, dtype),
                );
                self.push(Op::Binary(op), &[x, other])
            }
        }
    }

    fn reduction(&mut self, x: ValueId, axes: Vec<usize>) -> ValueId {
        let op = match self.random.usize(..5) {
            0 => Op::Softmax { axes },
            1 => Op::LayerNorm { axes, epsilon: Scalar::Float(0.5) },
            2 => Op::RmsNorm { axes, epsilon: Scalar::Float(0.5) },
            _ => Op::Reduce { op: self.pick(&[ReduceOp::Mean, ReduceOp::Max, ReduceOp::Min]), axes },
        };
        self.push(op, &[x])
    }

    fn movement(&mut self, x: ValueId) -> ValueId {
        let mut shape = self.shape(x);
        let (rank, axis) = (shape.len(), self.random.usize(..shape.len()));
        let along = |amount: usize| dims((0..rank).map(|dim| if dim == axis { amount } else { 0 }));
        match self.random.usize(..6) {
            0 | 1 => {
                let mut perm = (0..rank).collect_vec();
                self.random.shuffle(&mut perm);
                self.push(Op::Transpose { perm }, &[x])
            }
            2 => {
                self.random.shuffle(&mut shape);
                self.push(Op::Reshape { shape: dims(shape) }, &[x])
            }
            3 => {
                let (start, step) = (self.random.usize(..shape[axis]), self.pick(&[1_i64, 1, 2, 3, -1, -2]));
                shape[axis] = if step > 0 { shape[axis] - start } else { start + 1 }
                    .div_ceil(step.unsigned_abs() as usize);
                let steps = (0..rank).map(|dim| if dim == axis { step } else { 1 }).collect();
                self.push(Op::Slice { starts: along(start), steps, sizes: dims(shape) }, &[x])
            }
            4 => {
                shape[axis] = self.pick(&[1, 3, 16]);
                let other = self.input(self.dtype(x), &shape, Layout::RowMajor);
                self.push(Op::Concat { axis }, &[other, x])
            }
            _ => self.push(Op::Pad { before: along(1), after: along(2), value: Scalar::Int(1) }, &[x]),
        }
    }

    fn epilogue(&mut self, mut x: ValueId) -> ValueId {
        for _ in 0..self.random.usize(..4) {
            x = self.elementwise(x);
        }
        x
    }

    /// Element-wise ops, movement and reductions, on floats or on whole numbers.
    pub fn web(&mut self) -> ValueId {
        let mut shape = (0..self.random.usize(1..5)).map(|_| self.pick(SIZES)).collect_vec();
        while shape.iter().product::<usize>() > 60_000 {
            shape.pop();
        }
        if shape.iter().product::<usize>() < 40 && self.one_in(2) {
            shape.push(self.pick(&[1000, 4099, 20_000]));
        }
        let dtype = self.pick(&[F32, F32, F32, F16, F16, Bf16, I8, I32, I64]);
        let mut x = self.input(dtype, &shape, Layout::RowMajor);
        if self.one_in(6) {
            let (axis, count, index_type) =
                (self.random.usize(..shape.len()), self.pick(&[1, 5, 19]), self.pick(&[I32, I64]));
            let limit = shape[axis] as i64;
            let indices = (0..count).map(|_| Scalar::Int(self.random.i64(-limit..limit))).collect_vec();
            let indices = self.add_input(Tensor::from_scalars(index_type, &[count], indices));
            x = self.push(Op::Gather { axis }, &[x, indices]);
        } else if self.one_in(8) {
            let ty = TensorType::new(dtype, shape.iter().map(|&size| if size < 128 { size } else { 1 }));
            let iota = self
                .builder
                .push_typed(Op::Iota { axis: self.random.usize(..shape.len()) }, &[], ty)
                .unwrap();
            x = self.push(Op::Binary(BinaryOp::Min), &[x, iota]);
        }
        for _ in 0..self.random.usize(1..5) {
            let rank = self.shape(x).len();
            x = match self.random.usize(..4) {
                0 | 1 if dtype.is_float() => self.elementwise(x),
                2 if dtype.is_float() => {
                    let axes = (0..2).map(|_| self.random.usize(..rank)).sorted().dedup().collect();
                    self.reduction(x, axes)
                }
                _ => self.movement(x),
            };
            if self.one_in(6) {
                self.outputs.push(x);
            }
        }
        x
    }

    fn indices(&mut self, shape: &[usize], limit: usize) -> ValueId {
        let (dtype, limit) = (self.pick(&[I32, I64]), limit as i64);
        let values =
            (0..shape.iter().product()).map(|_| Scalar::Int(self.random.i64(-limit..limit))).collect_vec();
        self.add_input(Tensor::from_scalars(dtype, shape, values))
    }

    /// Sorts, running totals, scatters and lookups, with ops around them.
    pub fn indexing(&mut self) -> ValueId {
        let mut shape = (0..self.random.usize(1..4)).map(|_| self.pick(SIZES)).collect_vec();
        let (rank, axis) = (shape.len(), self.random.usize(..shape.len()));
        if shape.iter().product::<usize>() < 40 * shape[axis] {
            shape[axis] = self.pick(&[31, 300, 1000, 4099]);
        }
        let dtype = self.pick(&[F32, F32, F16, F16, Bf16, I8, I32]);
        let (x, length) = (self.input(dtype, &shape, Layout::RowMajor), shape[axis]);
        let combiners: &[_] =
            if dtype == I8 { &[ReduceOp::Max] } else { &[ReduceOp::Sum, ReduceOp::Max, ReduceOp::Min] };
        let y = match self.random.usize(..5) {
            0 => {
                let descending = self.one_in(2);
                let order = self.push(Op::ArgSort { axis, descending }, &[x]);
                shape[axis] = self.pick(&[1, 3, 8, 50, 100]).min(length);
                let best =
                    Op::Slice { starts: dims(vec![0; rank]), steps: vec![1; rank], sizes: dims(shape) };
                let best = self.push(best, &[order]);
                let is_stored = self.one_in(2);
                self.outputs.extend(is_stored.then_some(best));
                self.push(Op::GatherElements { axis }, &[x, best])
            }
            1 => {
                let op = self.pick(combiners);
                self.push(Op::Cumulative { op, axis }, &[x])
            }
            2 => {
                let rows = std::mem::replace(&mut shape[0], self.pick(&[1, 2, 19, 300]));
                let (indices, updates) =
                    (self.indices(&shape[..1], rows), self.input(dtype, &shape, Layout::RowMajor));
                let combine = Some(self.pick(combiners)).filter(|_| self.one_in(2));
                self.push(Op::Scatter { combine }, &[x, indices, updates])
            }
            3 => {
                shape[axis] = self.pick(SIZES);
                let indices = self.indices(&shape, length);
                self.push(Op::GatherElements { axis }, &[x, indices])
            }
            _ => {
                let count = self.pick(LONG_SIZES);
                let indices = self.indices(&[count], length);
                self.push(Op::Gather { axis }, &[x, indices])
            }
        };
        match self.random.usize(..4) {
            0 if dtype.is_float() => self.elementwise(y),
            1 if dtype.is_float() => self.reduction(y, vec![axis]),
            2 => self.movement(y),
            _ => y,
        }
    }

    fn window(&mut self, input: &[usize]) -> Window {
        let mut window = Window::new(&[1, 1]);
        for (axis, size) in input.iter().enumerate() {
            (window.size[axis], window.strides[axis], window.dilations[axis]) =
                (self.pick(&[1, 1, 2, 3, 3, 5]), self.pick(&[1, 1, 2, 3]), self.pick(&[1, 1, 2]));
            window.before[axis] = self.random.usize(..window.size[axis]);
            window.after[axis] = self
                .random
                .usize(..window.size[axis])
                .max(window.extent(axis).saturating_sub(size + window.before[axis]));
        }
        if self.one_in(4) { Window::new(&[1, 1]) } else { window }
    }

    fn stored_as_either(&mut self, x: ValueId) -> ValueId {
        let layout = self.pick(&[Layout::Nc1hwc0, Layout::Nc1hwc0, Layout::RowMajor]);
        self.push(Op::Relayout { layout }, &[x])
    }

    /// Layout conversions, pooling and reductions on NC1HWC0.
    pub fn feature_map(&mut self) -> ValueId {
        let shape = [
            self.pick(&[1, 2]),
            self.pick(&[1, 3, 16, 24, 45, 64]),
            self.pick(&[1, 7, 20, 33]),
            self.pick(&[1, 7, 20, 33]),
        ];
        let (dtype, layout) = (
            self.pick(&[F32, F16, F16, I8]),
            self.pick(&[Layout::Nc1hwc0, Layout::Nc1hwc0, Layout::RowMajor]),
        );
        let mut x = self.input(dtype, &shape, layout);
        if layout == Layout::Nc1hwc0 && self.one_in(2) {
            let (op, window) = (
                if dtype == I8 { ReduceOp::Max } else { self.pick(&[ReduceOp::Max, ReduceOp::Sum]) },
                self.window(&shape[2..]),
            );
            x = self.push(Op::Pool { op, window }, &[x]);
        } else if self.one_in(4) {
            let (axis, count) = (self.pick(&[2, 3]), self.pick(&[1, 14, 40]));
            let indices = self.indices(&[count], shape[axis]);
            x = self.push(Op::Gather { axis }, &[x, indices]);
        } else if dtype != I8 && self.one_in(2) {
            let axes = self.pick::<&[usize]>(&[&[1], &[2, 3], &[1, 2, 3], &[3]]);
            x = self.reduction(x, axes.to_vec());
        } else if self.one_in(2) {
            x = self.movement(x);
        }
        if dtype != I8 {
            x = self.epilogue(x);
        }
        self.stored_as_either(x)
    }

    /// Brings sums over `depth` products back near 1, as floats.
    fn normalised(&mut self, sums: ValueId, depth: usize) -> ValueId {
        let is_integer = self.dtype(sums) == I32;
        let sums = if is_integer { self.push(Op::Cast(F32), &[sums]) } else { sums };
        self.scaled(sums, (depth as f64).powf(-0.5) * if is_integer { 1e-3 } else { 1.0 })
    }

    /// An operand that lies in GM as it is, or transposed.
    fn operand(&mut self, dtype: DType, shape: &[usize]) -> ValueId {
        let mut perm = (0..shape.len()).collect_vec();
        if self.one_in(2) {
            perm.swap(self.random.usize(..shape.len()), self.random.usize(..shape.len()));
        }
        let stored = self.input(dtype, &perm.iter().map(|&dim| shape[dim]).collect_vec(), Layout::RowMajor);
        self.push(Op::Transpose { perm }, &[stored])
    }

    pub fn product(&mut self) -> ValueId {
        let [m, k, n] = [(); 3].map(|()| self.pick(LONG_SIZES));
        // Equal sizes tempt a schedule to take one axis for another.
        let n = self.pick(&[n, n, k]);
        let (batch, dtype, transpose_b) =
            (self.pick(&[1, 1, 3]), self.pick(&[F32, F16, F16, Bf16, I8]), self.one_in(2));
        let mut lhs = self.operand(dtype, &[batch, m, k]);
        if dtype != I8 && self.one_in(3) {
            lhs = if self.one_in(2) {
                self.push(Op::Unary(UnaryOp::Tanh), &[lhs])
            } else {
                self.push(Op::RmsNorm { axes: vec![2], epsilon: Scalar::Float(0.5) }, &[lhs])
            };
        }
        let (sides, packed) =
            if transpose_b { ([n, k], Layout::FractalZ) } else { ([k, n], Layout::FractalZn) };
        let result = if dtype == I8 { I32 } else { dtype };
        let is_packed = self.one_in(2);
        let one_product = |this: &mut Self| {
            let rhs = if is_packed {
                this.input(dtype, &sides, packed)
            } else {
                this.operand(dtype, &[batch, sides[0], sides[1]])
            };
            let sums = this.push(Op::MatMul { transpose_b, result }, &[lhs, rhs]);
            this.normalised(sums, k)
        };
        let mut x = one_product(self);
        if self.one_in(5) {
            let gate = one_product(self);
            x = self.push(Op::Binary(BinaryOp::Mul), &[x, gate]);
        }
        x = self.epilogue(x);
        if self.one_in(4) {
            let (dtype, columns) = (self.dtype(x), self.pick(LONG_SIZES));
            let weights = self.input(dtype, &[n, columns], Layout::FractalZn);
            let sums = self.push(Op::MatMul { transpose_b: false, result: dtype }, &[x, weights]);
            x = self.normalised(sums, n);
        }
        match self.random.usize(..6) {
            0 => self.reduction(x, vec![2]),
            1 => self.reduction(x, vec![1]),
            2 => self.push(Op::Transpose { perm: vec![2, 0, 1] }, &[x]),
            _ => x,
        }
    }

    pub fn convolution(&mut self) -> ValueId {
        let shape = [
            self.pick(&[1, 1, 2, 4]),
            self.pick(&[1, 3, 16, 40, 72]),
            self.pick(&[1, 5, 7, 20]),
            self.pick(&[1, 7, 20, 70]),
        ];
        let (dtype, window) = (self.pick(&[F32, F16, F16, I8]), self.window(&shape[2..]));
        let group_width = (shape[1] > 32 && self.one_in(2)).then_some(32);
        let (outputs, inputs) =
            if group_width.is_some() { (shape[1], 32) } else { (self.pick(&[1, 10, 32, 70]), shape[1]) };
        let x = self.input(dtype, &shape, Layout::Nc1hwc0);
        let weights = self.input(dtype, &[outputs, inputs, window.size[0], window.size[1]], Layout::FractalZ);
        let depth = inputs * window.size[0] * window.size[1];
        let (pad_value, result) = if dtype == I8 {
            (Scalar::Int(if group_width.is_some() { 0 } else { -3 }), I32)
        } else {
            (Scalar::ZERO, dtype)
        };
        let sums = self.push(Op::Conv { window, group_width, pad_value, result }, &[x, weights]);
        let mut x = self.normalised(sums, depth);
        if self.dtype(x) == dtype && outputs > 1 && self.one_in(3) {
            let columns = self.pick(&[10, 32]);
            let mixing = self.input(dtype, &[columns, outputs, 1, 1], Layout::FractalZ);
            let pointwise = Op::Conv { window: Window::new(&[1, 1]), group_width: None, pad_value, result };
            let sums = self.push(pointwise, &[x, mixing]);
            x = self.normalised(sums, outputs);
        }
        if self.one_in(2) {
            let residual = self.input(self.dtype(x), &self.shape(x), Layout::Nc1hwc0);
            x = self.push(Op::Binary(BinaryOp::Add), &[x, residual]);
        }
        x = self.epilogue(x);
        if self.one_in(6) {
            x = self.reduction(x, vec![2, 3]);
        } else if self.one_in(4) && self.shape(x)[2..].iter().all(|&size| size > 1) {
            let window = Window { strides: vec![2, 2], ..Window::new(&[2, 2]) };
            x = self.push(Op::Pool { op: ReduceOp::Max, window }, &[x]);
        }
        self.stored_as_either(x)
    }

    pub fn attention(&mut self) -> ValueId {
        let [queries, keys] = [(); 2].map(|()| self.pick(LONG_SIZES));
        let (heads, sharing, dtype) = (self.pick(&[1, 2]), self.pick(&[1, 3]), self.pick(&[F32, F16, Bf16]));
        let [depth, features] = [(); 2].map(|()| self.pick(&[1, 16, 24, 64]));
        let q = self.operand(dtype, &[heads, sharing, queries, depth]);
        let (k, v) =
            (self.operand(dtype, &[heads, 1, depth, keys]), self.operand(dtype, &[heads, 1, keys, features]));
        let q = if self.one_in(3) { self.scaled(q, 0.5) } else { q };
        let product = Op::MatMul { transpose_b: false, result: dtype };
        let scores = self.push(product.clone(), &[q, k]);
        let mut logits = self.normalised(scores, depth);
        if self.one_in(2) {
            let (mask, hidden) =
                (self.neighbour(logits, DType::Bool), self.number(f64::NEG_INFINITY, logits));
            logits = self.push(Op::Select, &[mask, logits, hidden]);
        } else if self.one_in(2) {
            let bias = self.neighbour(logits, dtype);
            logits = self.push(Op::Binary(BinaryOp::Add), &[logits, bias]);
        }
        let mut weights = self.push(Op::Softmax { axes: vec![3] }, &[logits]);
        if self.one_in(2) {
            let (is_nan, zero) =
                (self.push(Op::Compare(Predicate::Ne), &[weights, weights]), self.number(0.0, weights));
            weights = self.push(Op::Select, &[is_nan, zero, weights]);
        }
        let mixed = self.push(product, &[weights, v]);
        self.push(Op::Transpose { perm: vec![2, 0, 1, 3] }, &[mixed])
    }
}
