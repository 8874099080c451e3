//! Takes scales and zero points out of matrix products and convolutions.
//!
//! Subtracting a zero point first would leave 8 bits. A product `f` is linear in each operand, so
//! `f(x - a, w - b)` is `f(x - a, w) - b f(x - a, 1)`, and `f(x - a, w)` is `f(x, w) - a f(1, w)`.

use anyhow::Result;
use ge_ir::{Builder, Value};
use ge_ops::{BinaryOp, Op, ReduceOp, UnaryOp};
use ge_tensor::{DType, Dim, Scalar, TensorType};

use super::levels::{UNSIGNED_OFFSET, to_signed};
use crate::passes::rules::{Replacement, Rule, splat_number};
use crate::{Cast, GraphBuilder, GraphValue, Primitive};

pub const RULES: &[Rule] = &[dequantized_product, integer_product];

/// i8 levels, and the i32 zero point that is to be subtracted from them.
#[derive(Clone, Copy)]
struct Centred<'ir> {
    levels: Value<'ir>,
    zero: Value<'ir>,
}

/// A product of two dequantised operands, unless it is so deep that its sums could pass i32.
fn dequantized_product<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let Some(product) = Product::of(node, b) else { return Ok(None) };
    let operand = |side: usize| {
        let source = node.inputs[side].primitive().filter(|source| source.op == Op::Dequantize)?;
        let is_usable = source.inputs[0].dtype().bytes() == 1
            && source.inputs[0].shape() == source.ty.shape
            && source.inputs[1..].iter().all(|&parameter| product.can_take_out(side, parameter));
        is_usable.then_some(source.inputs)
    };
    let (Some(left), Some(right)) = (operand(0), operand(1)) else { return Ok(None) };
    if product.least_depth().saturating_mul(largest_step(&left) * largest_step(&right)) > i32::MAX.into() {
        return Ok(None);
    }
    let centred = |inputs: &[Value<'ir>]| signed(b, inputs[0], b.cast(inputs[2], DType::I32)?);
    let sums = product.centred(centred(&left)?, centred(&right)?)?;
    let scale = |side, scale| product.against_result(side, b.cast(scale, node.ty.dtype.accumulator())?);
    let scale = b.mul(scale(0, left[1])?, scale(1, right[1])?)?;
    b.cast(b.mul(b.cast(sums, scale.dtype())?, scale)?, node.ty.dtype).map(Some)
}

/// How far the levels of a `dequantize` with these operands can lie from its zero point.
fn largest_step(operands: &[Value]) -> i64 {
    let (lowest, highest) = operands[0].dtype().integer_range().unwrap_or_default();
    let (lowest, highest) = (lowest as i64, highest as i64);
    let zeros = operands[2].constant().map_or(vec![lowest], |zeros| zeros.to_i64());
    zeros.into_iter().map(|zero| (zero - lowest).max(highest - zero)).max().unwrap_or(0)
}

/// A product in i32 whose operands are 8-bit levels minus their zero points.
fn integer_product<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let Some(product) = Product::of(node, b).filter(|_| node.inputs[0].dtype() == DType::I32) else {
        return Ok(None);
    };
    match (product.find_levels(0)?, product.find_levels(1)?) {
        (Some(left), Some(right)) => product.centred(left, right).map(Some),
        _ => Ok(None),
    }
}

fn signed<'ir>(b: &Builder<'ir>, levels: Value<'ir>, zero: Value<'ir>) -> Result<Centred<'ir>> {
    if levels.dtype() == DType::I8 {
        return Ok(Centred { levels, zero });
    }
    Ok(Centred { levels: to_signed(b, levels)?, zero: b.add(zero, b.number(-UNSIGNED_OFFSET, zero))? })
}

struct Product<'a, 'ir> {
    node: &'a Primitive<'ir>,
    b: &'a Builder<'ir>,
}

impl<'a, 'ir> Product<'a, 'ir> {
    fn of(node: &'a Primitive<'ir>, b: &'a Builder<'ir>) -> Option<Self> {
        let pads_with_zero = !matches!(node.op, Op::Conv { pad_value, .. } if pad_value.as_f64() != 0.0);
        (node.op.is_contraction() && pads_with_zero).then_some(Self { node, b })
    }

    /// The axes of an operand along which a factor could not be moved to the result.
    fn summed_axes(&self, side: usize) -> Vec<usize> {
        let rank = self.node.inputs[side].rank();
        match self.node.op {
            Op::MatMul { transpose_b: false, .. } if side == 1 => vec![rank - 2],
            Op::MatMul { .. } => vec![rank - 1],
            _ => (1..rank).collect(),
        }
    }

    /// How many terms each sum has, with open sizes at their least.
    fn least_depth(&self) -> i64 {
        let shape = self.node.inputs[1].shape();
        self.summed_axes(1).into_iter().map(|axis| &shape[axis]).product::<Dim>().bounds().0
    }

    fn can_take_out(&self, side: usize, parameter: Value) -> bool {
        let shape = parameter.shape();
        self.summed_axes(side).into_iter().all(|axis| shape[axis].is_one())
    }

    /// Rearranges a value that broadcasts against an operand, so that it does against the result.
    fn against_result(&self, side: usize, value: Value<'ir>) -> Result<Value<'ir>> {
        let mut shape = value.shape();
        let rank = shape.len();
        match self.node.op {
            _ if side == 0 => {}
            Op::MatMul { transpose_b: true, .. } => shape.swap(rank - 2, rank - 1),
            Op::MatMul { .. } => {}
            _ => shape.swap(0, 1),
        }
        self.b.reshape(value, &[vec![Dim::ONE; self.node.ty.rank() - rank], shape].concat())
    }

    fn find_levels(&self, side: usize) -> Result<Option<Centred<'ir>>> {
        let (b, operand) = (self.b, self.node.inputs[side]);
        let (wide, zero) = match operand.primitive() {
            Some(Primitive { op: Op::Binary(BinaryOp::Sub), inputs, .. }) => (inputs[0], inputs[1]),
            _ => (operand, b.number(0, operand)),
        };
        if wide.shape() != operand.shape() || !self.can_take_out(side, zero) {
            return Ok(None);
        }
        if wide.is_constant() {
            let with_zero = |found: Centred<'ir>| Ok(Centred { zero: b.add(found.zero, zero)?, ..found });
            return self.constant_levels(side, wide)?.map(with_zero).transpose();
        }
        let levels = wide
            .producer::<Cast>()
            .map(Cast::input)
            .filter(|levels| matches!(levels.dtype(), DType::I8 | DType::U8));
        levels.map(|levels| signed(b, levels, zero)).transpose()
    }

    /// Folding has widened the levels, and may have subtracted the zero point, so this finds one that fits.
    fn constant_levels(&self, side: usize, operand: Value<'ir>) -> Result<Option<Centred<'ir>>> {
        let b = self.b;
        let narrowed = |zero: Value<'ir>| {
            let wide = b.add(operand, zero)?;
            let levels = b.cast(wide, DType::I8)?;
            let restored = levels.constant().map(|levels| levels.cast(DType::I32));
            anyhow::Ok(
                (restored.is_some() && restored == wide.constant()).then_some(Centred { levels, zero }),
            )
        };
        if let Some(fitting) = narrowed(b.number(0, operand))? {
            return Ok(Some(fitting));
        }
        let lowest = b.fold(Op::Reduce { op: ReduceOp::Min, axes: self.summed_axes(side) }, &[operand])?;
        narrowed(b.add(b.unary(UnaryOp::Neg, lowest)?, b.number(i64::from(i8::MIN), lowest))?)
    }

    /// `f(x - a, w - b)`
    fn centred(&self, x: Centred<'ir>, w: Centred<'ir>) -> Result<Value<'ir>> {
        let b = self.b;
        let sums = self.centred_left(x, w.levels)?;
        if splat_number(w.zero) == Some(0.0) {
            return Ok(sums);
        }
        let totals = match self.node.op {
            Op::MatMul { .. } => self.total(0, b.sub(b.cast(x.levels, DType::I32)?, x.zero)?)?,
            _ => self.centred_left(x, b.splat(1, &self.one_filter_for_each_group(w.levels)))?,
        };
        b.sub(sums, b.mul(totals, self.against_result(1, w.zero)?)?)
    }

    /// Without groups all filters of ones give the same sums, so one is enough.
    fn one_filter_for_each_group(&self, weights: Value) -> TensorType {
        let mut ty = weights.tensor();
        if matches!(self.node.op, Op::Conv { group_width: None, .. }) {
            ty.shape[0] = Dim::ONE;
        }
        ty
    }

    /// `f(x - a, w)`
    fn centred_left(&self, x: Centred<'ir>, weights: Value<'ir>) -> Result<Value<'ir>> {
        let b = self.b;
        let pad_value = x.zero.splat().filter(|zero| zero.cast(DType::I8) == *zero);
        let sums = b.fold(self.integer_op(pad_value.unwrap_or(Scalar::ZERO)), &[x.levels, weights])?;
        if splat_number(x.zero) == Some(0.0) {
            return Ok(sums);
        }
        // Padding stands for zero. If it cannot hold the zero point, the border sums fewer weights.
        let totals = match &self.node.op {
            Op::Conv { window, .. } if window.is_padded() && pad_value.is_none() => {
                b.fold(self.integer_op(Scalar::ZERO), &[b.splat(1, &x.levels.tensor()), weights])?
            }
            _ => self.total(1, b.cast(weights, DType::I32)?)?,
        };
        b.add(sums, b.mul(totals, b.unary(UnaryOp::Neg, x.zero)?)?)
    }

    fn total(&self, side: usize, operand: Value<'ir>) -> Result<Value<'ir>> {
        let total =
            self.b.fold(Op::Reduce { op: ReduceOp::Sum, axes: self.summed_axes(side) }, &[operand])?;
        self.against_result(side, total)
    }

    fn integer_op(&self, padding: Scalar) -> Op {
        let mut op = self.node.op.clone();
        match &mut op {
            Op::Conv { pad_value, result, .. } => (*pad_value, *result) = (padding, DType::I32),
            Op::MatMul { result, .. } => *result = DType::I32,
            _ => {}
        }
        op
    }
}
