//! Recognises softmax, the norms, the sigmoid and GELU where an exporter spelled them out.
//!
//! The axes and the epsilon are read from the graph. Any other constant must be the formula's own,
//! to within the rounding of its type.

use std::collections::BTreeMap;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use ge_ir::{Builder, Pass, Value};
use ge_ops::BinaryOp::{Add, Div, Max, Mul, Sub};
use ge_ops::UnaryOp::{Erf, Exp, Neg, Reciprocal, Relu, Rsqrt, Sigmoid, Sqrt, Tanh};
use ge_ops::{Op, ReduceOp};
use ge_tensor::{DType, Scalar};

use super::rules::{self, Replacement, binary_operands, splat_number, unary_operand};
use crate::{Cast, GraphBuilder, GraphValue, Primitive};

pub const PASS: Pass =
    Pass::new("raise-named-ops", "Recognises spelled-out softmax, norms and GELU", |module, _| {
        rules::apply(module, &[&[softmax, unshifted_softmax, norm, scaled_norm, layer_norm, sigmoid, gelu]])
    });

/// The longest path through any spelling of GELU's polynomials.
const FORMULA_DEPTH: usize = 6;
/// How far below GELU's last product its `erf` or `tanh` may lie, and how far its input.
const GATE_DEPTH: usize = 4;
const INPUT_DEPTH: usize = 3;

/// Each way to read the node as `dividend / divisor`, or with `root` as `dividend / sqrt(divisor)`.
fn quotients<'ir>(node: &Primitive<'ir>, root: bool) -> Vec<(Value<'ir>, Value<'ir>)> {
    let (&Op::Binary(op), &[left, right]) = (&node.op, &node.inputs[..]) else { return Vec::new() };
    let inverse = if root { Rsqrt } else { Reciprocal };
    let readings = match op {
        Div if root => vec![(left, unary_operand(right, Sqrt))],
        Div => vec![(left, Some(right))],
        Mul => vec![(left, unary_operand(right, inverse)), (right, unary_operand(left, inverse))],
        _ => Vec::new(),
    };
    readings.into_iter().filter_map(|(dividend, divisor)| Some((dividend, divisor?))).collect()
}

/// The operand and the axes of a reduction.
fn reduction(value: Value<'_>, kind: ReduceOp) -> Option<(Value<'_>, Vec<usize>)> {
    match value.primitive()? {
        Primitive { op: Op::Reduce { op, axes }, inputs, .. } if op == kind => Some((inputs[0], axes)),
        _ => None,
    }
}

/// `x`, if `value` is `x` minus its own reduction along `axes`.
fn shifted<'ir>(value: Value<'ir>, kind: ReduceOp, axes: &[usize]) -> Option<Value<'ir>> {
    let (x, shift) = binary_operands(value, Sub)?;
    // TOSA starts a maximum at the lowest finite number.
    let is_floor = |floor| {
        splat_number(floor).is_some_and(|floor| kind == ReduceOp::Max && floor <= -largest(x.dtype()))
    };
    let shift =
        binary_operands(shift, Max).filter(|&(_, floor)| is_floor(floor)).map_or(shift, |(shift, _)| shift);
    (reduction(shift, kind)? == (x, axes.to_vec())).then_some(x)
}

/// The largest finite number of a float type.
fn largest(dtype: DType) -> f64 {
    Scalar::from_bits(dtype, Scalar::highest(dtype).to_bits(dtype) - 1).as_f64()
}

fn softmax<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let found = quotients(node, false).into_iter().find_map(|(weights, total)| {
        let (summed, axes) = reduction(total, ReduceOp::Sum)?;
        Some((unary_operand(weights, Exp).filter(|_| summed == weights)?, axes))
    });
    found.map(|(x, axes)| b.fold(Op::Softmax { axes }, &[x])).transpose()
}

/// A softmax subtracts the maximum itself.
fn unshifted_softmax<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let Op::Softmax { axes } = &node.op else { return Ok(None) };
    shifted(node.inputs[0], ReduceOp::Max, axes).map(|x| b.fold(node.op.clone(), &[x])).transpose()
}

fn norm<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let found = quotients(node, true).into_iter().find_map(|(x, guarded)| as_norm(x, guarded));
    found.map(|(x, norm)| b.fold(norm, &[x])).transpose()
}

/// Flax multiplies the reciprocal root by the gain first.
fn scaled_norm<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let both_ways = |value| binary_operands(value, Mul).into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
    let found = both_ways(node.result()).find_map(|(x, factor)| {
        both_ways(factor).find_map(|(root, gain)| Some((as_norm(x, unary_operand(root, Rsqrt)?)?, gain)))
    });
    found.map(|((x, norm), gain)| b.mul(b.fold(norm, &[x])?, gain)).transpose()
}

/// The norm that `dividend / sqrt(guarded)` is, with its operand.
fn as_norm<'ir>(dividend: Value<'ir>, guarded: Value<'ir>) -> Option<(Value<'ir>, Op)> {
    let (power, epsilon) = match binary_operands(guarded, Add) {
        Some((power, epsilon)) => (power, splat_number(epsilon)?.into()),
        None => (guarded, 0.0.into()),
    };
    if let Some((_, axes)) = mean_square(power).filter(|(x, _)| *x == dividend) {
        return Some((dividend, Op::RmsNorm { axes, epsilon }));
    }
    let (x, axes) = variance(power)?;
    (shifted(dividend, ReduceOp::Mean, &axes)? == x).then_some((x, Op::LayerNorm { axes, epsilon }))
}

/// `x`, if the value is `x * x`.
fn squared(square: Value<'_>) -> Option<Value<'_>> {
    binary_operands(square, Mul).filter(|(a, b)| a == b).map(|(x, _)| x)
}

fn mean_square(value: Value<'_>) -> Option<(Value<'_>, Vec<usize>)> {
    let (squares, axes) = reduction(value, ReduceOp::Mean)?;
    Some((squared(squares)?, axes))
}

/// The operand and the axes of a variance that is taken in a wider type, as torch-mlir does, or as the mean
/// square less the squared mean, as JAX does.
fn variance(value: Value<'_>) -> Option<(Value<'_>, Vec<usize>)> {
    if let Some(wide) = value.producer::<Cast>() {
        let (centred, axes) = mean_square(wide.input())?;
        let x = shifted(centred, ReduceOp::Mean, &axes)?.producer::<Cast>()?.input();
        return centred.dtype().holds_all(x.dtype()).then_some((x, axes));
    }
    let (power, offset) = binary_operands(unary_operand(value, Relu).unwrap_or(value), Sub)?;
    mean_square(power).filter(|found| {
        Some(found) == squared(offset).and_then(|mean| reduction(mean, ReduceOp::Mean)).as_ref()
    })
}

/// The RMS norm of centred values.
fn layer_norm<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let Op::RmsNorm { axes, epsilon } = &node.op else { return Ok(None) };
    let norm = |x| b.fold(Op::LayerNorm { axes: axes.clone(), epsilon: *epsilon }, &[x]);
    shifted(node.inputs[0], ReduceOp::Mean, axes).map(norm).transpose()
}

fn sigmoid<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let sum = unary_operand(node.result(), Reciprocal).and_then(|sum| binary_operands(sum, Add));
    let odds = sum.filter(|&(_, one)| splat_number(one) == Some(1.0)).map(|(odds, _)| odds);
    let x = odds.and_then(|odds| unary_operand(unary_operand(odds, Exp)?, Neg));
    x.filter(|x| x.tensor() == node.ty).map(|x| b.unary(Sigmoid, x)).transpose()
}

/// Expands the products on both sides of the `erf` or `tanh`, so that their grouping does not matter.
fn gelu<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    if node.op != Op::Binary(Mul) || !node.ty.dtype.is_float() {
        return Ok(None);
    }
    let slope = FRAC_2_PI.sqrt();
    for gate in terms_of(node.result(), GATE_DEPTH).into_iter().filter_map(GraphValue::primitive) {
        let (tanh, argument) = match gate.op {
            Op::Unary(Erf) => (false, Polynomial::from([([1, 0], FRAC_1_SQRT_2)])),
            Op::Unary(Tanh) => (true, Polynomial::from([([1, 0], slope), ([3, 0], slope * Op::GELU_CUBIC)])),
            _ => continue,
        };
        let whole = Polynomial::from([([1, 0], 0.5), ([1, 1], 0.5)]);
        let is_input = |&x: &Value<'ir>| {
            let is = |value, formula| {
                expand(value, [x, gate.result()], FORMULA_DEPTH)
                    .is_some_and(|found| agree(&found, formula, node.ty.dtype))
            };
            is(node.result(), &whole) && is(gate.inputs[0], &argument) && x.tensor() == node.ty
        };
        if let Some(x) = terms_of(node.result(), INPUT_DEPTH).into_iter().find(is_input) {
            return b.fold(Op::Gelu { tanh }, &[x]).map(Some);
        }
    }
    Ok(None)
}

/// The values that `value` is a sum or product of, down to `depth`.
fn terms_of(value: Value<'_>, depth: usize) -> Vec<Value<'_>> {
    match value.primitive() {
        Some(Primitive { op: Op::Binary(Add | Mul), inputs, .. }) if depth > 0 => inputs
            .into_iter()
            .flat_map(|input| std::iter::once(input).chain(terms_of(input, depth - 1)))
            .collect(),
        _ => Vec::new(),
    }
}

/// From the powers of two variables to their factor.
type Polynomial = BTreeMap<[u32; 2], f64>;

fn expand<'ir>(value: Value<'ir>, variables: [Value<'ir>; 2], depth: usize) -> Option<Polynomial> {
    if variables.contains(&value) {
        return Some([(variables.map(|variable| u32::from(variable == value)), 1.0)].into());
    }
    if let Some(number) = splat_number(value) {
        return Some([([0, 0], number)].into());
    }
    let node = value.primitive().filter(|node| matches!(node.op, Op::Binary(Add | Mul | Div)))?;
    let operand = |index: usize| expand(node.inputs[index], variables, depth.checked_sub(1)?);
    let left = operand(0)?;
    let terms: Vec<_> = match node.op {
        Op::Binary(Add) => left.into_iter().chain(operand(1)?).collect(),
        Op::Binary(Div) => {
            let divisor = splat_number(node.inputs[1])?;
            left.into_iter().map(|(powers, factor)| (powers, factor / divisor)).collect()
        }
        _ => {
            let right = operand(1)?;
            let times =
                |([i, j], a): ([u32; 2], f64)| right.iter().map(move |([k, l], b)| ([i + k, j + l], a * b));
            left.into_iter().flat_map(times).collect()
        }
    };
    let mut sum = Polynomial::new();
    for (powers, factor) in terms {
        *sum.entry(powers).or_default() += factor;
    }
    Some(sum)
}

fn agree(found: &Polynomial, formula: &Polynomial, dtype: DType) -> bool {
    // A factor may be the product of two or three rounded constants.
    let tolerance = match dtype {
        DType::Bf16 => 8e-3,
        DType::F16 => 1e-3,
        DType::F32 => 3e-7,
        _ => 1e-15,
    };
    let is_close = |(found, exact): (&f64, &f64)| (found / exact - 1.0).abs() <= tolerance;
    found.keys().eq(formula.keys()) && found.values().zip(formula.values()).all(is_close)
}
