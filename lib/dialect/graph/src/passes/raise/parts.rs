//! The parts that the formulas of softmax and the norms have in common.

use ge_ir::Value;
use ge_ops::BinaryOp::{Div, Max, Mul, Sub};
use ge_ops::UnaryOp::{Reciprocal, Rsqrt, Sqrt};
use ge_ops::{Op, ReduceOp};
use ge_tensor::{DType, Scalar};

use crate::passes::rules::{binary_operands, splat_number, unary_operand};
use crate::{GraphValue, Primitive};

/// Each way to read the node as `dividend / divisor`, or with `root` as `dividend / sqrt(divisor)`.
pub fn quotients<'ir>(node: &Primitive<'ir>, root: bool) -> Vec<(Value<'ir>, Value<'ir>)> {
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
pub fn reduction(value: Value<'_>, kind: ReduceOp) -> Option<(Value<'_>, Vec<usize>)> {
    match value.primitive()? {
        Primitive { op: Op::Reduce { op, axes }, inputs, .. } if op == kind => Some((inputs[0], axes)),
        _ => None,
    }
}

/// `x`, if `value` is `x` minus its own reduction along `axes`.
pub fn shifted<'ir>(value: Value<'ir>, kind: ReduceOp, axes: &[usize]) -> Option<Value<'ir>> {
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
