//! Identities of element-wise ops.

use std::cmp::Ordering;

use ge_ir::{Builder, Value};
use ge_ops::BinaryOp::{self, Add, And, Div, Max, Min, Mul, Or, Pow, Rem, ShiftLeft, ShiftRight, Sub, Xor};
use ge_ops::UnaryOp::{self, Abs, Ceil, Cos, Floor, Neg, Not, Reciprocal, Relu, Round, Rsqrt, Sin, Sqrt};
use ge_ops::{Op, Predicate, ReduceOp};
use ge_tensor::{DType, Dim, Scalar};

use crate::passes::rules::{Replacement, Rule, as_node, private_producer, reaches, splat_number};
use crate::{Broadcast, Cast, GraphBuilder, GraphValue, Primitive};

pub const RULES: &[Rule] = &[
    broadcast_last,
    constant_to_the_right,
    with_number,
    with_constant,
    nested_unary,
    known_choice,
    nested_cast,
    narrow_comparison,
    narrow_sum,
];

/// Computes on the small operands, and broadcasts the result if it is still too small.
fn broadcast_last<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    if !node.op.is_elementwise() {
        return Ok(None);
    }
    let shrink = |&input: &Value<'ir>| match (input.producer::<Broadcast>(), input.splat()) {
        (Some(broadcast), _) => broadcast.input(),
        (_, Some(value)) if !input.shape().iter().all(Dim::is_one) => b.number(value, input),
        _ => input,
    };
    let small: Vec<_> = node.inputs.iter().map(shrink).collect();
    if small == node.inputs {
        return Ok(None);
    }
    b.broadcast(b.fold(node.op.clone(), &small)?, &node.ty.shape).map(Some)
}

fn constant_to_the_right<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    match (&node.op, &node.inputs[..]) {
        (&Op::Binary(op), &[left, right])
            if op.is_commutative() && left.is_constant() && !right.is_constant() =>
        {
            b.binary(op, right, left).map(Some)
        }
        (Op::Binary(Div), &[left, right]) if node.ty.dtype.is_float() && splat_number(left) == Some(1.0) => {
            b.unary(Reciprocal, right).map(Some)
        }
        _ => Ok(None),
    }
}

fn with_number<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let (&Op::Binary(op), &[x, right]) = (&node.op, &node.inputs[..]) else { return Ok(None) };
    let Some(number) = right.splat() else { return Ok(None) };
    let dtype = node.ty.dtype;
    let simpler = match (op, number.as_f64()) {
        _ if is_neutral(op, number, dtype) => x,
        (Mul | And, 0.0) if !dtype.is_float() => right,
        (Or, 1.0) if dtype == DType::Bool => right,
        (Max, 0.0) => b.unary(Relu, x)?,
        (Pow, 2.0) => b.mul(x, x)?,
        (Pow, 3.0) => b.mul(b.mul(x, x)?, x)?,
        (Pow, 4.0) => b.mul(x, x).and_then(|square| b.mul(square, square))?,
        (Pow, 0.5) => b.unary(Sqrt, x)?,
        (Pow, -0.5) => b.unary(Rsqrt, x)?,
        (Pow, -1.0) if dtype.is_float() => b.unary(Reciprocal, x)?,
        _ => return Ok(None),
    };
    b.broadcast(simpler, &node.ty.shape).map(Some)
}

fn is_neutral(op: BinaryOp, right: Scalar, dtype: DType) -> bool {
    match op {
        Add | Sub | Or | Xor | ShiftLeft | ShiftRight => right.as_f64() == 0.0,
        Mul | Div | Pow => right.as_f64() == 1.0,
        And => right == Scalar::Int(-1).cast(dtype),
        Max => right == Scalar::lowest(dtype),
        Min => right == Scalar::highest(dtype),
        Rem => false,
    }
}

/// Subtracts a constant by adding, and divides by multiplying, which is cheaper on the vector unit.
fn with_constant<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let (&Op::Binary(op @ (Sub | Div)), &[x, right]) = (&node.op, &node.inputs[..]) else { return Ok(None) };
    let Some(constant) = right.constant().filter(|_| node.ty.dtype.is_float()) else { return Ok(None) };
    if op == Sub {
        return b.add(x, b.unary(Neg, right)?).map(Some);
    }
    let dtype = node.ty.dtype;
    let divisors = constant.to_f64();
    let is_exact =
        divisors.iter().all(|&d| is_power_of_two(d) && Scalar::from(1.0 / d).cast(dtype).as_f64() == 1.0 / d);
    // 41 * (1 / 41) is just under 1, which matters only to an op that rounds, compares or takes an angle.
    let is_close = || {
        let in_range = divisors.iter().all(|d| (1e-30..1e30).contains(&d.abs()));
        dtype == DType::F32 && in_range && !reaches(node.result(), feels_last_digit)
    };
    (is_exact || is_close()).then(|| b.mul(x, b.unary(Reciprocal, right)?)).transpose()
}

fn is_power_of_two(value: f64) -> bool {
    value.is_normal() && value.to_bits().trailing_zeros() >= f64::MANTISSA_DIGITS - 1
}

fn feels_last_digit(node: &Primitive) -> bool {
    !node.ty.dtype.is_float()
        || matches!(node.op, Op::Unary(Floor | Ceil | Round | Sin | Cos) | Op::Binary(Rem))
}

fn nested_unary<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let Op::Unary(outer) = node.op else { return Ok(None) };
    let Some(Primitive { op: Op::Unary(inner), inputs, .. }) = node.inputs[0].primitive() else {
        return Ok(None);
    };
    let rounds = |op: UnaryOp| matches!(op, Floor | Ceil | Round);
    Ok(match (outer, inner) {
        (Neg, Neg) | (Not, Not) => Some(inputs[0]),
        (Relu, Relu) | (Abs, Abs) => Some(node.inputs[0]),
        _ if rounds(outer) && rounds(inner) => Some(node.inputs[0]),
        (Reciprocal, Sqrt) if node.inputs[0].has_one_use() => Some(b.unary(Rsqrt, inputs[0])?),
        _ => None,
    })
}

fn known_choice<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let (Op::Select, &[condition, if_true, if_false]) = (&node.op, &node.inputs[..]) else { return Ok(None) };
    let chosen = match splat_number(condition) {
        Some(0.0) => if_false,
        Some(_) => if_true,
        None if if_true == if_false => if_true,
        None => return Ok(None),
    };
    b.broadcast(chosen, &node.ty.shape).map(Some)
}

/// Skips a first cast that loses nothing.
fn nested_cast<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let Op::Cast(to) = node.op else { return Ok(None) };
    let Some(Primitive { op: Op::Cast(middle), inputs, .. }) = node.inputs[0].primitive() else {
        return Ok(None);
    };
    let from = inputs[0].dtype();
    // A float saturates where an integer would wrap.
    let changes_rule = middle.is_float() && !from.is_float() && to.is_integer() && !to.holds_all(from);
    (middle.holds_all(from) && !changes_rule).then(|| b.cast(inputs[0], to)).transpose()
}

/// torch-mlir widens a float to f64, which the Vector unit lacks, to compare it with a number.
fn narrow_comparison<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let (&Op::Compare(predicate), &[wide, bound]) = (&node.op, &node.inputs[..]) else { return Ok(None) };
    let narrow = wide.producer::<Cast>().map(Cast::input).filter(|x| x.dtype().is_float());
    let Some((x, bound)) = narrow.filter(|_| wide.dtype() == DType::F64).zip(splat_number(bound)) else {
        return Ok(None);
    };
    // No narrow value lies between the bound and what it rounds to.
    let rounded = Scalar::from(bound).cast(x.dtype()).as_f64();
    let predicate = match (predicate, rounded.partial_cmp(&bound)) {
        (_, Some(Ordering::Equal) | None) => predicate,
        (Predicate::Eq | Predicate::Ne, _) => return Ok(None),
        (Predicate::Gt | Predicate::Ge, Some(Ordering::Greater)) => Predicate::Ge,
        (Predicate::Gt | Predicate::Ge, Some(Ordering::Less)) => Predicate::Gt,
        (Predicate::Lt | Predicate::Le, Some(Ordering::Greater)) => Predicate::Lt,
        (Predicate::Lt | Predicate::Le, Some(Ordering::Less)) => Predicate::Le,
    };
    b.broadcast(b.fold(Op::Compare(predicate), &[x, b.number(rounded, x)])?, &node.ty.shape).map(Some)
}

/// An i64 sum that is only wanted as i32 is taken in i32, which wraps alike and suits the Vector unit.
/// Language models count the tokens of their masks so.
fn narrow_sum<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    const LONGEST_CHAIN: usize = 4;
    if node.op != Op::Cast(DType::I32) || node.inputs[0].dtype() != DType::I64 {
        return Ok(None);
    }
    let earlier = |step: &Primitive<'ir>| {
        matches!(step.op, Op::Binary(Add | Sub | Mul) | Op::Reshape { .. })
            .then(|| private_producer(step.inputs[0]))?
    };
    let chain: Vec<_> =
        std::iter::successors(private_producer(node.inputs[0]), earlier).take(LONGEST_CHAIN).collect();
    let (Some(last), Some(Op::Reduce { op: ReduceOp::Sum, .. })) =
        (chain.first(), chain.last().map(|sum| &sum.op))
    else {
        return Ok(None);
    };
    let narrowed: Vec<_> =
        last.inputs.iter().map(|&input| b.cast(input, DType::I32)).collect::<anyhow::Result<_>>()?;
    as_node(b, last).fold(last.op.clone(), &narrowed).map(Some)
}
