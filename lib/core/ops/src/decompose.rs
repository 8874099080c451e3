//! What each named op means, in primitives.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use anyhow::Result;
use ge_tensor::{DType, Scalar, TensorType};

use crate::BinaryOp::{Add, Div, Mul, Sub};
use crate::{BinaryOp, Op, ReduceOp, UnaryOp};

/// Somewhere to put ops: a `Computation`, the IR, or an evaluator.
pub trait Emit {
    type Value: Copy;
    fn type_of(&self, value: Self::Value) -> TensorType;
    /// Emits an op whose type follows from its inputs.
    fn emit(&mut self, op: Op, inputs: &[Self::Value]) -> Result<Self::Value>;
    /// Emits a splat or an iota, whose type is given.
    fn emit_source(&mut self, op: Op, ty: TensorType) -> Result<Self::Value>;
}

impl Op {
    /// The factor of `x³` in the tanh form of GELU.
    pub const GELU_CUBIC: f64 = 0.044715;

    /// Emits a named op as primitives, and any other op as it is.
    pub fn expand<E: Emit>(&self, target: &mut E, inputs: &[E::Value]) -> Result<E::Value> {
        let mut e = Expander(target);
        match self {
            Self::Softmax { axes } => e.widened(inputs[0], |e, x| e.softmax(x, axes)),
            Self::LayerNorm { axes, epsilon } => e.widened(inputs[0], |e, x| {
                let mean = e.reduce(ReduceOp::Mean, x, axes)?;
                let centred = e.binary(Sub, x, mean)?;
                e.rms_norm(centred, axes, *epsilon)
            }),
            Self::RmsNorm { axes, epsilon } => e.widened(inputs[0], |e, x| e.rms_norm(x, axes, *epsilon)),
            // bf16 would lose too much in rounding each step.
            Self::Gelu { tanh } if e.dtype(inputs[0]) == DType::Bf16 => {
                e.widened(inputs[0], |e, x| e.gelu(x, *tanh))
            }
            Self::Gelu { tanh } => e.gelu(inputs[0], *tanh),
            Self::Quantize => e.quantize(inputs[0], inputs[1], inputs[2]),
            Self::Dequantize => e.dequantize(inputs[0], inputs[1], inputs[2]),
            Self::Aipp { shape } => crate::aipp::expand(e.0, inputs[0], inputs[1], shape),
            other => e.0.emit(other.clone(), inputs),
        }
    }
}

struct Expander<'a, E>(&'a mut E);

impl<E: Emit> Expander<'_, E> {
    fn dtype(&self, x: E::Value) -> DType {
        self.0.type_of(x).dtype
    }

    fn unary(&mut self, op: UnaryOp, x: E::Value) -> Result<E::Value> {
        self.0.emit(Op::Unary(op), &[x])
    }

    fn binary(&mut self, op: BinaryOp, a: E::Value, b: E::Value) -> Result<E::Value> {
        self.0.emit(Op::Binary(op), &[a, b])
    }

    fn with_number(&mut self, op: BinaryOp, x: E::Value, number: f64) -> Result<E::Value> {
        let ty = self.0.type_of(x);
        let number =
            self.0.emit_source(Op::Splat(number.into()), TensorType::new(ty.dtype, vec![1; ty.rank()]))?;
        self.binary(op, x, number)
    }

    fn reduce(&mut self, op: ReduceOp, x: E::Value, axes: &[usize]) -> Result<E::Value> {
        self.0.emit(Op::Reduce { op, axes: axes.to_vec() }, &[x])
    }

    fn cast(&mut self, x: E::Value, dtype: DType) -> Result<E::Value> {
        if self.dtype(x) == dtype { Ok(x) } else { self.0.emit(Op::Cast(dtype), &[x]) }
    }

    /// Runs `body` in f32 if `x` is narrower.
    fn widened(
        &mut self,
        x: E::Value,
        body: impl FnOnce(&mut Self, E::Value) -> Result<E::Value>,
    ) -> Result<E::Value> {
        let dtype = self.dtype(x);
        let wide = self.cast(x, dtype.accumulator())?;
        let result = body(self, wide)?;
        self.cast(result, dtype)
    }

    fn softmax(&mut self, x: E::Value, axes: &[usize]) -> Result<E::Value> {
        let largest = self.reduce(ReduceOp::Max, x, axes)?;
        let shifted = self.binary(Sub, x, largest)?;
        let weights = self.unary(UnaryOp::Exp, shifted)?;
        let total = self.reduce(ReduceOp::Sum, weights, axes)?;
        let scale = self.unary(UnaryOp::Reciprocal, total)?;
        self.binary(Mul, weights, scale)
    }

    fn rms_norm(&mut self, x: E::Value, axes: &[usize], epsilon: Scalar) -> Result<E::Value> {
        let squares = self.binary(Mul, x, x)?;
        let mean = self.reduce(ReduceOp::Mean, squares, axes)?;
        let guarded = self.with_number(Add, mean, epsilon.as_f64())?;
        let scale = self.unary(UnaryOp::Rsqrt, guarded)?;
        self.binary(Mul, x, scale)
    }

    fn gelu(&mut self, x: E::Value, tanh: bool) -> Result<E::Value> {
        let gate = if tanh {
            // (1 + tanh(u)) / 2 is sigmoid(2u), which takes fewer steps.
            let linear = 2.0 * FRAC_2_PI.sqrt();
            let square = self.binary(Mul, x, x)?;
            let curve = self.with_number(Mul, square, linear * Op::GELU_CUBIC)?;
            let slope = self.with_number(Add, curve, linear)?;
            let argument = self.binary(Mul, x, slope)?;
            self.unary(UnaryOp::Sigmoid, argument)?
        } else {
            let scaled = self.with_number(Mul, x, FRAC_1_SQRT_2)?;
            let erf = self.unary(UnaryOp::Erf, scaled)?;
            let half = self.with_number(Mul, erf, 0.5)?;
            self.with_number(Add, half, 0.5)?
        };
        self.binary(Mul, x, gate)
    }

    fn quantize(&mut self, x: E::Value, scale: E::Value, zero_point: E::Value) -> Result<E::Value> {
        let wide = self.dtype(x).accumulator();
        let (x, scale, offset) = (self.cast(x, wide)?, self.cast(scale, wide)?, self.cast(zero_point, wide)?);
        let steps = self.binary(Div, x, scale)?;
        let rounded = self.unary(UnaryOp::Round, steps)?;
        let level = self.binary(Add, rounded, offset)?;
        self.cast(level, self.dtype(zero_point))
    }

    fn dequantize(&mut self, level: E::Value, scale: E::Value, zero_point: E::Value) -> Result<E::Value> {
        let dtype = self.dtype(scale);
        let wide = dtype.accumulator();
        let (level, scale, offset) =
            (self.cast(level, wide)?, self.cast(scale, wide)?, self.cast(zero_point, wide)?);
        let steps = self.binary(Sub, level, offset)?;
        let real = self.binary(Mul, steps, scale)?;
        self.cast(real, dtype)
    }
}
