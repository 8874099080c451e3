//! Arithmetic on the few types that all others are computed in.

use ge_tensor::Element;

use crate::{BinaryOp, UnaryOp};

/// The shape rules have already refused an op that a type does not take.
pub trait Number: Element {
    fn unary(op: UnaryOp, x: Self) -> Self;
    fn binary(op: BinaryOp, a: Self, b: Self) -> Self;
}

/// Evaluates the body with `$T` naming a [`Number`] that holds every value of `$dtype`.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {{
        use ge_tensor::DType::*;
        match $dtype {
            F16 | Bf16 | F32 => {
                type $T = f32;
                $body
            }
            F64 => {
                type $T = f64;
                $body
            }
            Bool | I8 | U8 | I16 | U16 | I32 => {
                type $T = i32;
                $body
            }
            U32 | I64 => {
                type $T = i64;
                $body
            }
            U64 => {
                type $T = u64;
                $body
            }
        }
    }};
}
pub(crate) use with_number;

macro_rules! float_numbers {
    ($($float:ty),*) => {$(
        impl Number for $float {
            #[inline]
            fn unary(op: UnaryOp, x: Self) -> Self {
                match op {
                    UnaryOp::Neg => -x,
                    UnaryOp::Abs => x.abs(),
                    UnaryOp::Relu => Self::binary(BinaryOp::Max, x, 0.0),
                    UnaryOp::Reciprocal => 1.0 / x,
                    UnaryOp::Sqrt => x.sqrt(),
                    UnaryOp::Rsqrt => 1.0 / x.sqrt(),
                    UnaryOp::Exp => x.exp(),
                    UnaryOp::Log => x.ln(),
                    UnaryOp::Sin => x.sin(),
                    UnaryOp::Cos => x.cos(),
                    UnaryOp::Atan => x.atan(),
                    UnaryOp::Tanh => x.tanh(),
                    UnaryOp::Sigmoid => 1.0 / (1.0 + (-x).exp()),
                    UnaryOp::Erf => libm::Libm::<Self>::erf(x),
                    UnaryOp::Floor => x.floor(),
                    UnaryOp::Ceil => x.ceil(),
                    UnaryOp::Round => x.round_ties_even(),
                    UnaryOp::Not => unreachable!("{op} does not take floats"),
                }
            }

            #[inline]
            fn binary(op: BinaryOp, a: Self, b: Self) -> Self {
                match op {
                    BinaryOp::Add => a + b,
                    BinaryOp::Sub => a - b,
                    BinaryOp::Mul => a * b,
                    BinaryOp::Div => a / b,
                    BinaryOp::Rem => a % b,
                    BinaryOp::Pow => a.powf(b),
                    BinaryOp::Min => if a < b || a.is_nan() { a } else { b },
                    BinaryOp::Max => if a > b || a.is_nan() { a } else { b },
                    _ => unreachable!("{op} does not take floats"),
                }
            }
        }
    )*};
}

macro_rules! integer_numbers {
    ($($integer:ty),*) => {$(
        impl Number for $integer {
            #[inline]
            fn unary(op: UnaryOp, x: Self) -> Self {
                match op {
                    UnaryOp::Neg => x.wrapping_neg(),
                    UnaryOp::Abs => x.abs_diff(0) as Self,
                    UnaryOp::Relu => Self::binary(BinaryOp::Max, x, 0),
                    UnaryOp::Not => !x,
                    _ => unreachable!("{op} does not take integers"),
                }
            }

            #[inline]
            fn binary(op: BinaryOp, a: Self, b: Self) -> Self {
                let shift = || u32::try_from(b).unwrap_or(u32::MAX);
                match op {
                    BinaryOp::Add => a.wrapping_add(b),
                    BinaryOp::Sub => a.wrapping_sub(b),
                    BinaryOp::Mul => a.wrapping_mul(b),
                    BinaryOp::Div | BinaryOp::Rem if b == 0 => 0,
                    BinaryOp::Div => a.wrapping_div(b),
                    BinaryOp::Rem => a.wrapping_rem(b),
                    BinaryOp::Pow => integer_power(a.into(), b.into()) as Self,
                    BinaryOp::Min => a.min(b),
                    BinaryOp::Max => a.max(b),
                    BinaryOp::And => a & b,
                    BinaryOp::Or => a | b,
                    BinaryOp::Xor => a ^ b,
                    BinaryOp::ShiftLeft => a.unbounded_shl(shift()),
                    BinaryOp::ShiftRight => a.unbounded_shr(shift()),
                }
            }
        }
    )*};
}

float_numbers!(f32, f64);
integer_numbers!(i32, i64, u64);

/// Wraps. A negative exponent gives the true result, truncated.
fn integer_power(mut base: i128, exponent: i128) -> i128 {
    if exponent < 0 && base.abs() != 1 {
        return 0;
    }
    let (mut result, mut bits) = (1_i128, exponent.unsigned_abs());
    while bits > 0 {
        if bits & 1 == 1 {
            result = result.wrapping_mul(base);
        }
        base = base.wrapping_mul(base);
        bits >>= 1;
    }
    result
}
