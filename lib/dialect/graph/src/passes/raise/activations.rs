//! The sigmoid, and both forms of GELU.

use std::collections::BTreeMap;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use ge_ir::{Builder, Value};
use ge_ops::BinaryOp::{Add, Div, Mul};
use ge_ops::Op;
use ge_ops::UnaryOp::{Erf, Exp, Neg, Reciprocal, Sigmoid, Tanh};
use ge_tensor::DType;

use crate::passes::rules::{Replacement, Rule, binary_operands, splat_number, unary_operand};
use crate::{GraphBuilder, GraphValue, Primitive};

pub const RULES: &[Rule] = &[sigmoid, gelu];

/// The longest path through any spelling of GELU's polynomials.
const FORMULA_DEPTH: usize = 6;
/// How far below GELU's last product its `erf` or `tanh` may lie, and how far its input.
const GATE_DEPTH: usize = 4;
const INPUT_DEPTH: usize = 3;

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
