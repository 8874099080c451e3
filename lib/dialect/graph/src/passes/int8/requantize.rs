//! Between quantised tensors, a chain of scales, biases and zero points becomes one factor for each
//! integer input and one offset. It stays as it is if large parts of it cancel, since f32 would then
//! round whole levels away.

use anyhow::Result;
use ge_ir::{Builder, Value};
use ge_ops::{BinaryOp, Op, UnaryOp};
use ge_tensor::{DType, Scalar};

use crate::passes::rules::{Replacement, Rule, binary_operands, unary_operand};
use crate::{GraphBuilder, GraphValue, Primitive};

pub const RULES: &[Rule] = &[requantize];

/// A residual sum of two convolutions, each with a bias, is this deep.
const DEPTH: usize = 5;
/// Up to this many levels, f32 rounds the parts of the sum to a small fraction of one.
const LARGEST_PART: f64 = (1 << 18) as f64;
/// What the sums of an i8 product are taken to reach. Their factor brings them down to 8 bits.
const TYPICAL_SUM: f64 = (1 << 16) as f64;

/// `offset + sum(factor * levels)`, where the offset and the factors are f32 constants.
struct Affine<'ir> {
    terms: Vec<(Value<'ir>, Value<'ir>)>,
    offset: Value<'ir>,
    /// The sum of the sizes of the constants that went into the offset.
    offset_parts: Value<'ir>,
}

impl<'ir> Affine<'ir> {
    fn new(b: &Builder<'ir>, terms: Vec<(Value<'ir>, Value<'ir>)>, offset: Value<'ir>) -> Result<Self> {
        Ok(Self { terms, offset, offset_parts: b.unary(UnaryOp::Abs, offset)? })
    }

    fn scaled(self, b: &Builder<'ir>, op: BinaryOp, scale: Value<'ir>) -> Result<Self> {
        let terms = self.terms.into_iter().map(|(levels, factor)| Ok((levels, b.binary(op, factor, scale)?)));
        Ok(Self {
            terms: terms.collect::<Result<_>>()?,
            offset: b.binary(op, self.offset, scale)?,
            offset_parts: b.unary(UnaryOp::Abs, b.binary(op, self.offset_parts, scale)?)?,
        })
    }

    /// Whether no part is large enough to blur the result. A lone term may be, since it then saturates.
    fn is_precise(&self) -> bool {
        let size = |constant: Value| constant.constant().map_or(f64::NAN, |tensor| tensor.magnitude());
        let fits = |&(levels, factor): &(Value, Value)| match self.terms.len() {
            1 => size(factor).is_finite(),
            _ => size(factor) * reach(levels) <= LARGEST_PART,
        };
        size(self.offset_parts) <= LARGEST_PART && self.terms.iter().all(fits)
    }

    /// Whether it often lands exactly between two levels, as it does with a factor such as 0.75.
    fn has_ties(&self) -> bool {
        const FINEST_STEP: f64 = 1.0 / 4096.0;
        let mut factors =
            self.terms.iter().filter_map(|(_, factor)| factor.constant()).flat_map(|factor| factor.to_f64());
        factors.any(|factor| factor != 0.0 && factor % FINEST_STEP == 0.0)
    }

    fn build(self, b: &Builder<'ir>) -> Result<Option<Value<'ir>>> {
        let mut sum = None;
        for (levels, factor) in self.terms {
            let term = b.mul(b.cast(levels, DType::F32)?, factor)?;
            sum = Some(sum.map_or(Ok(term), |sum| b.add(sum, term))?);
        }
        sum.map(|sum| b.add(sum, self.offset)).transpose()
    }
}

/// Whether these are the sums of an i8 product, with its corrections for zero points and its bias.
fn is_product(sums: Value) -> bool {
    let corrected = |node: &Primitive| matches!(node.op, Op::Binary(BinaryOp::Add | BinaryOp::Sub));
    let chain = std::iter::successors(sums.primitive(), |node| {
        corrected(node).then(|| node.inputs[0].primitive())?
    });
    chain.take(DEPTH + 1).any(|node| node.op.is_contraction() && node.inputs[0].dtype().bytes() == 1)
}

/// How large these integers get.
fn reach(levels: Value) -> f64 {
    let (_, highest) = levels.dtype().integer_range().unwrap_or_default();
    if is_product(levels) { TYPICAL_SUM } else { highest as f64 }
}

fn requantize<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let (Op::Quantize, &[x, scale, zero_point]) = (&node.op, &node.inputs[..]) else { return Ok(None) };
    let is_positive = scale.constant().is_some_and(|scale| scale.to_f64().iter().all(|&step| step > 0.0));
    let Some(zero) = zero_point.splat().filter(|_| is_positive && x.dtype() == DType::F32) else {
        return Ok(None);
    };
    let rectified = unary_operand(x, UnaryOp::Relu);
    let Some(affine) = read(b, rectified.unwrap_or(x), DEPTH)? else { return Ok(None) };
    let mut steps = affine.scaled(b, BinaryOp::Div, scale)?;
    if !steps.is_precise() {
        return Ok(None);
    }

    // Ties round to even, so adding an odd zero point before rounding would move them.
    let early = if zero.as_i64() % 2 == 0 || !steps.has_ties() { zero.as_i64() } else { 0 };
    steps.offset = b.add(steps.offset, b.number(early, steps.offset))?;
    let Some(mut level) = steps.build(b)? else { return Ok(None) };
    if rectified.is_some() && zero != Scalar::lowest(node.ty.dtype) {
        level = b.binary(BinaryOp::Max, level, b.number(early, level))?;
    }
    level = b.unary(UnaryOp::Round, level)?;
    level = b.add(level, b.number(zero.as_i64() - early, level))?;
    b.broadcast(b.cast(level, node.ty.dtype)?, &node.ty.shape).map(Some)
}

fn read<'ir>(b: &Builder<'ir>, value: Value<'ir>, depth: usize) -> Result<Option<Affine<'ir>>> {
    if value.is_constant() {
        return Affine::new(b, Vec::new(), value).map(Some);
    }
    let Some(node) = value.primitive().filter(|_| depth > 0) else { return Ok(None) };
    let operand = |index: usize| read(b, node.inputs[index], depth - 1);
    let levels_plus =
        |levels, offset| Affine::new(b, vec![(levels, b.number(1, value))], b.cast(offset, DType::F32)?);
    match (&node.op, &node.inputs[..]) {
        (Op::Dequantize, &[levels, scale, zero]) if scale.is_constant() && zero.is_constant() => {
            let offset = b.unary(UnaryOp::Neg, b.cast(zero, DType::F32)?)?;
            levels_plus(levels, offset)?.scaled(b, BinaryOp::Mul, scale).map(Some)
        }
        (Op::Cast(_), &[sums]) if sums.dtype() == DType::I32 => {
            let (mut sums, mut offset) = (sums, b.number(0, sums));
            // Any other integer sum is exact where f32 is not, and may wrap.
            let most_biases = if is_product(sums) { DEPTH } else { 0 };
            for _ in 0..most_biases {
                let biased = binary_operands(sums, BinaryOp::Add).filter(|(_, bias)| bias.is_constant());
                let Some((inner, bias)) = biased else { break };
                (sums, offset) = (inner, b.add(offset, bias)?);
            }
            levels_plus(sums, offset).map(Some)
        }
        (Op::Binary(BinaryOp::Mul), &[_, scale]) if scale.is_constant() => {
            operand(0)?.map(|affine| affine.scaled(b, BinaryOp::Mul, scale)).transpose()
        }
        (Op::Binary(BinaryOp::Add), _) => {
            let Some((left, right)) = operand(0)?.zip(operand(1)?) else { return Ok(None) };
            Ok(Some(Affine {
                terms: [left.terms, right.terms].concat(),
                offset: b.add(left.offset, right.offset)?,
                offset_parts: b.add(left.offset_parts, right.offset_parts)?,
            }))
        }
        _ => Ok(None),
    }
}
