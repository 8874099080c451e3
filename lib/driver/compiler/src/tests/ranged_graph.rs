//! Seeded graphs that are valid for all sizes within their ranges, but perhaps for 0.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use ge_ops::{
    BinaryOp, Computation, ComputationBuilder, NarrowLayout, Op, Predicate, ReduceOp, UnaryOp, ValueId,
    Window,
};
use ge_tensor::{Bindings, DType, Dim, Tensor, TensorType, dims};
use itertools::Itertools;

/// The reference evaluator and the emulator both take each graph several times.
const MOST_ELEMENTS: usize = 1 << 18;

pub struct RangedGraph {
    pub computation: Computation,
    /// For each of its inputs. The first is the model's own.
    pub constants: Vec<Option<Tensor>>,
    random: Rng,
}

impl RangedGraph {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut size = |name: &str, most: i64, is_ranged: bool| {
            let max = random.i64(2..=most);
            // A wider range would only add variants.
            if is_ranged {
                Dim::ranged(
                    name,
                    if max < 4 { i64::from(!seed.is_multiple_of(11)) } else { max / 2 + 1 },
                    max,
                )
            } else {
                max.into()
            }
        };
        let ranged = 1 + seed / 5 % 7;
        let [height, width] = [[40, 40], [400, 20], [8, 700], [100, 70]][(seed / 3 % 4) as usize];
        let shape = [
            size("n", 3, ranged & 1 > 0),
            size("c", if height == 40 { 40 } else { 3 }, false),
            size("h", height, ranged & 2 > 0),
            size("w", width, ranged & 4 > 0),
        ];
        let mut maker = Maker { b: ComputationBuilder::new(), constants: vec![None], random };
        let mut values = vec![maker.b.input(TensorType::new(DType::F32, shape))];
        let steps = maker.random.usize(2..7);
        while values.len() <= steps {
            let next = maker.step(values[values.len() - 1]).ok();
            values.extend(next.filter(|&next| {
                maker.b.ty(next).elements().most()
                    <= Some(MOST_ELEMENTS.max(maker.b.ty(values[0]).elements().bounds().1 as usize))
            }));
        }
        let outputs = [values[steps], values[maker.random.usize(1..=2 * steps).min(steps)]]
            .into_iter()
            .unique()
            .collect_vec();
        Self { computation: maker.b.finish(&outputs), constants: maker.constants, random: maker.random }
    }

    /// Each size is at one end of its range, or anywhere between.
    pub fn input(&mut self) -> Tensor {
        let (ty, random) = (&self.computation.inputs[0], &mut self.random);
        let sizes: Bindings = ty
            .symbols()
            .into_iter()
            .map(|own| {
                (own.name.to_string(), [own.min, own.max, random.i64(own.min..=own.max)][random.usize(0..3)])
            })
            .collect();
        Tensor::random(DType::F32, &ty.substitute(&sizes).fixed_shape().unwrap(), random.u64(..))
    }
}

struct Maker {
    b: ComputationBuilder,
    constants: Vec<Option<Tensor>>,
    random: Rng,
}

impl Maker {
    fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.constants.push(Some(tensor.clone()));
        self.b.input(tensor.ty())
    }

    fn weights(&mut self, shape: &[usize], fan_in: usize) -> ValueId {
        let values =
            (0..shape.iter().product()).map(|_| (self.random.f32() - 0.5) * 3.0 / (fan_in as f32).sqrt());
        let tensor = Tensor::from_vec(shape, values.collect());
        self.constant(tensor)
    }

    fn number(&mut self, value: f64, dtype: DType) -> ValueId {
        self.b.splat(value, TensorType::new(dtype, [1; 4]))
    }

    /// Fails where the op that it draws does not suit `x`.
    fn step(&mut self, x: ValueId) -> Result<ValueId> {
        let (shape, axis) = (self.b.ty(x).shape.clone(), self.random.usize(0..4));
        let fixed = |axis: usize| shape[axis].as_fixed().context("it is ranged");
        let on_axis = |size: Dim, others: &[Dim]| [&others[..axis], &[size], &others[axis + 1..]].concat();
        let zeros = dims([0; 4]);
        match self.random.usize(0..18) {
            0 => self.b.push(Op::Unary(UnaryOp::Sigmoid), &[x]),
            1 => self.b.push(Op::Softmax { axes: vec![axis] }, &[x]),
            2 => self.b.push(Op::LayerNorm { axes: (axis.max(1)..4).collect(), epsilon: 0.1.into() }, &[x]),
            3 | 4 => {
                let op = [ReduceOp::Mean, ReduceOp::Max, ReduceOp::Min][self.random.usize(0..3)];
                let reduced = self.b.push(
                    Op::Reduce {
                        op,
                        axes: [axis, self.random.usize(0..4)].into_iter().sorted().dedup().collect(),
                    },
                    &[x],
                )?;
                if self.random.bool() {
                    Ok(reduced)
                } else {
                    self.b.push(Op::Binary(BinaryOp::Sub), &[x, reduced])
                }
            }
            5 => {
                let mut perm = vec![0, 1, 2, 3];
                self.random.shuffle(&mut perm);
                self.b.push(Op::Transpose { perm }, &[x])
            }
            6 => {
                let (depth, columns) = (fixed(3)?, self.random.usize(1..70));
                let weights = self.weights(&[depth, columns], depth);
                self.b.push(Op::MatMul { transpose_b: false, result: DType::F32 }, &[x, weights])
            }
            7 | 8 => self.attention(x),
            9 | 10 => {
                let (channels, side, outputs) =
                    (fixed(1)?, [1, 3][self.random.usize(0..2)], self.random.usize(1..40));
                ensure!(channels <= 64);
                let (window, weights) = (
                    self.window(side),
                    self.weights(&[outputs, channels, side, side], channels * side * side),
                );
                self.b.push(
                    Op::Conv { window, group_width: None, pad_value: 0.0.into(), result: DType::F32 },
                    &[x, weights],
                )
            }
            11 => {
                let window = self.window(3);
                self.b.push(Op::Pool { op: ReduceOp::Max, window }, &[x])
            }
            12 => {
                let other = self.b.push(Op::Unary(UnaryOp::Neg), &[x])?;
                self.b.push(Op::Concat { axis }, &[x, other])
            }
            13 => {
                let size = shape[axis].div_ceil(2);
                let (start, step) = [(Dim::ZERO, 2), (&shape[axis] - &size, 1), (&shape[axis] - 1, -1)]
                    [self.random.usize(0..3)]
                .clone();
                let steps = (0..4).map(|other| if other == axis { step } else { 1 }).collect();
                self.b.push(
                    Op::Slice { starts: on_axis(start, &zeros), steps, sizes: on_axis(size, &shape) },
                    &[x],
                )
            }
            14 => {
                let [before, after] = [0, 1].map(|_| on_axis(self.random.usize(0..3).into(), &zeros));
                self.b.push(Op::Pad { before, after, value: 0.5.into() }, &[x])
            }
            15 => {
                let (mut shape, first) = (shape.clone(), axis.min(2));
                match self.random.bool() {
                    true => shape.swap(first, first + 1),
                    false => (shape[first], shape[first + 1]) = (Dim::ONE, &shape[first] * &shape[first + 1]),
                }
                self.b.push(Op::Reshape { shape }, &[x])
            }
            16 if self.random.bool() => self.b.push(Op::Cumulative { op: ReduceOp::Max, axis }, &[x]),
            16 => {
                let ends = self.constant(Tensor::from_vec(&[3], vec![-1, 0, -1]));
                self.b.push(Op::Gather { axis }, &[x, ends])
            }
            _ => self.narrow_matmul(x, fixed(3)?),
        }
    }

    fn window(&mut self, side: usize) -> Window {
        let padding = vec![side / 2; 2];
        Window {
            strides: vec![self.random.usize(1..3); 2],
            before: padding.clone(),
            after: padding,
            ..Window::new(&[side; 2])
        }
    }

    fn attention(&mut self, x: ValueId) -> Result<ValueId> {
        let shape = self.b.ty(x).shape.clone();
        ensure!((&shape[0] * &shape[1] * &shape[2] * &shape[2]).most() <= Some(4 * MOST_ELEMENTS));
        let is_one_query = self.random.usize(0..3) == 0;
        let sizes =
            [&shape[..2], &[if is_one_query { Dim::ONE } else { shape[2].clone() }], &shape[3..]].concat();
        let queries = self.b.push(Op::Slice { starts: dims([0; 4]), steps: vec![1; 4], sizes }, &[x])?;
        let scores = self.b.push(Op::MatMul { transpose_b: true, result: DType::F32 }, &[queries, x])?;
        let scale = self.number(1.0 / shape[3].bounds().1 as f64, DType::F32);
        let mut logits = self.b.push(Op::Binary(BinaryOp::Mul), &[scores, scale])?;
        if !is_one_query && self.random.bool() {
            let ty = self.b.ty(scores).with_dtype(DType::I32);
            let [query, key] = [2, 3].map(|axis| self.b.push_typed(Op::Iota { axis }, &[], ty.clone()));
            let (is_seen, hidden) = (
                self.b.push(Op::Compare(Predicate::Le), &[key?, query?])?,
                self.number(f64::NEG_INFINITY, DType::F32),
            );
            logits = self.b.push(Op::Select, &[is_seen, logits, hidden])?;
        }
        let weights = self.b.push(Op::Softmax { axes: vec![3] }, &[logits])?;
        self.b.push(Op::MatMul { transpose_b: false, result: DType::F32 }, &[weights, x])
    }

    fn narrow_matmul(&mut self, x: ValueId, depth: usize) -> Result<ValueId> {
        let (bits, block) =
            ([4, 8][self.random.usize(0..2)], [8, 32, 24, depth][self.random.usize(0..4)].min(depth));
        let layout = NarrowLayout { bits, block, depth, columns: self.random.usize(2..100) };
        let levels = (0..layout.levels_shape().iter().product()).map(|_| self.random.i8(..)).collect();
        let levels = self.constant(Tensor::from_vec::<i8>(&layout.levels_shape(), levels));
        let scales = self.weights(&layout.scales_shape(), depth << (2 * bits - 2));
        let zero_points = match self.random.usize(0..3) {
            0 => self.weights(&layout.scales_shape(), 1),
            number => self.b.splat(number as f64 - 1.0, TensorType::new(DType::F32, [1; 3])),
        };
        let op = Op::DequantizeBlocks { bits, block, shape: dims([depth, layout.columns]) };
        let weights = self.b.push(op, &[levels, scales, zero_points])?;
        self.b.push(Op::MatMul { transpose_b: false, result: DType::F32 }, &[x, weights])
    }
}
