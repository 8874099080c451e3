//! The ops that decompose into primitives.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use anyhow::{Result, ensure};
use ge_tensor::{DType, Scalar, TensorType};

use crate::BinaryOp::{Add, Div, Mul, Sub};
use crate::decompose::Expander;
use crate::definition::Named;
use crate::op::{Dequantize, Gelu, LayerNorm, Quantize, RmsNorm, Softmax};
use crate::requirement::Checks;
use crate::shape::{broadcast_type, check_accepts, check_axes, common_dtype, same_type};
use crate::{Emit, Op, ReduceOp, UnaryOp};

impl Named for Softmax<'_> {
    fn infer(&self, _: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        normalised_type("softmax", inputs[0], self.axes)
    }

    fn expand<E: Emit>(&self, e: &mut Expander<E>, inputs: &[E::Value]) -> Result<E::Value> {
        e.widened(inputs[0], |e, x| {
            let largest = e.reduce(ReduceOp::Max, x, self.axes)?;
            let shifted = e.binary(Sub, x, largest)?;
            let weights = e.unary(UnaryOp::Exp, shifted)?;
            let total = e.reduce(ReduceOp::Sum, weights, self.axes)?;
            let scale = e.unary(UnaryOp::Reciprocal, total)?;
            e.binary(Mul, weights, scale)
        })
    }
}

impl Named for LayerNorm<'_> {
    fn infer(&self, _: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        normalised_type("layer_norm", inputs[0], self.axes)
    }

    fn expand<E: Emit>(&self, e: &mut Expander<E>, inputs: &[E::Value]) -> Result<E::Value> {
        e.widened(inputs[0], |e, x| {
            let mean = e.reduce(ReduceOp::Mean, x, self.axes)?;
            let centred = e.binary(Sub, x, mean)?;
            rms_norm(e, centred, self.axes, *self.epsilon)
        })
    }
}

impl Named for RmsNorm<'_> {
    fn infer(&self, _: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        normalised_type("rms_norm", inputs[0], self.axes)
    }

    fn expand<E: Emit>(&self, e: &mut Expander<E>, inputs: &[E::Value]) -> Result<E::Value> {
        e.widened(inputs[0], |e, x| rms_norm(e, x, self.axes, *self.epsilon))
    }
}

fn normalised_type(op_name: &str, x: &TensorType, axes: &[usize]) -> Result<TensorType> {
    check_accepts(op_name, x.dtype.is_float(), x.dtype)?;
    check_axes(axes, x)?;
    Ok(same_type(x))
}

fn rms_norm<E: Emit>(e: &mut Expander<E>, x: E::Value, axes: &[usize], epsilon: Scalar) -> Result<E::Value> {
    let squares = e.binary(Mul, x, x)?;
    let mean = e.reduce(ReduceOp::Mean, squares, axes)?;
    let guarded = e.with_number(Add, mean, epsilon.as_f64())?;
    let scale = e.unary(UnaryOp::Rsqrt, guarded)?;
    e.binary(Mul, x, scale)
}

impl Op {
    /// The factor of `x³` in the tanh form of GELU.
    pub const GELU_CUBIC: f64 = 0.044715;
}

impl Named for Gelu<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let dtype = inputs[0].dtype;
        check_accepts("gelu", dtype.is_float(), dtype)?;
        broadcast_type(c, dtype, inputs)
    }

    fn expand<E: Emit>(&self, e: &mut Expander<E>, inputs: &[E::Value]) -> Result<E::Value> {
        let tanh = *self.tanh;
        // bf16 would lose too much in rounding each step, and `1 + erf` cancels in f16 too.
        if !tanh || e.dtype(inputs[0]) == DType::Bf16 {
            return e.widened(inputs[0], |e, x| gelu(e, x, tanh));
        }
        gelu(e, inputs[0], tanh)
    }
}

fn gelu<E: Emit>(e: &mut Expander<E>, x: E::Value, tanh: bool) -> Result<E::Value> {
    let gate = if tanh {
        // (1 + tanh(u)) / 2 is sigmoid(2u), which takes fewer steps.
        let linear = 2.0 * FRAC_2_PI.sqrt();
        let square = e.binary(Mul, x, x)?;
        let curve = e.with_number(Mul, square, linear * Op::GELU_CUBIC)?;
        let slope = e.with_number(Add, curve, linear)?;
        let argument = e.binary(Mul, x, slope)?;
        e.unary(UnaryOp::Sigmoid, argument)?
    } else {
        let scaled = e.with_number(Mul, x, FRAC_1_SQRT_2)?;
        let erf = e.unary(UnaryOp::Erf, scaled)?;
        let half = e.with_number(Mul, erf, 0.5)?;
        e.with_number(Add, half, 0.5)?
    };
    e.binary(Mul, x, gate)
}

impl Named for Quantize {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (_, levels) = scale_and_levels(inputs)?;
        common_dtype(&inputs[..2])?;
        broadcast_type(c, levels, inputs)
    }

    fn expand<E: Emit>(&self, e: &mut Expander<E>, inputs: &[E::Value]) -> Result<E::Value> {
        let (x, scale, zero_point) = (inputs[0], inputs[1], inputs[2]);
        let wide = e.dtype(x).accumulator();
        let (x, scale, offset) = (e.cast(x, wide)?, e.cast(scale, wide)?, e.cast(zero_point, wide)?);
        let steps = e.binary(Div, x, scale)?;
        let rounded = e.unary(UnaryOp::Round, steps)?;
        let level = e.binary(Add, rounded, offset)?;
        e.cast(level, e.dtype(zero_point))
    }
}

impl Named for Dequantize {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (scale, _) = scale_and_levels(inputs)?;
        common_dtype(&[inputs[0], inputs[2]])?;
        broadcast_type(c, scale, inputs)
    }

    fn expand<E: Emit>(&self, e: &mut Expander<E>, inputs: &[E::Value]) -> Result<E::Value> {
        let (level, scale, zero_point) = (inputs[0], inputs[1], inputs[2]);
        let dtype = e.dtype(scale);
        let wide = dtype.accumulator();
        // Levels that the float type would round lose their offset first, as integers.
        let exact = match e.dtype(level) {
            levels if wide.holds_all(levels) => wide,
            DType::U32 | DType::U64 => DType::I64,
            levels => levels,
        };
        let (level, scale, offset) =
            (e.cast(level, exact)?, e.cast(scale, wide)?, e.cast(zero_point, exact)?);
        let steps = e.binary(Sub, level, offset)?;
        let steps = e.cast(steps, wide)?;
        let real = e.binary(Mul, steps, scale)?;
        e.cast(real, dtype)
    }
}

/// The types of the scale and of the zero point.
fn scale_and_levels(inputs: &[&TensorType]) -> Result<(DType, DType)> {
    let (scale, levels) = (inputs[1].dtype, inputs[2].dtype);
    ensure!(scale.is_float(), "the scale is {scale}, not a float");
    ensure!(levels.is_integer(), "the zero point is {levels}, not an integer");
    Ok((scale, levels))
}
