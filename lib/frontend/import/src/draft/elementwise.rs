//! The element-wise primitives, as methods and operators.

use anyhow::Result;
use ge_ops::{BinaryOp, Op, Predicate, UnaryOp};
use ge_tensor::DType;

use super::{Expr, Operand};

macro_rules! unary_methods {
    ($($method:ident: $op:ident),*) => {$(
        pub fn $method(self) -> Self {
            self.elementwise(Op::Unary(UnaryOp::$op), &[self])
        }
    )*};
}

macro_rules! binary_methods {
    ($($method:ident: $op:expr),*) => {$(
        pub fn $method(self, other: impl Operand<'d>) -> Self {
            self.elementwise($op, &[self, self.alike(other)])
        }
    )*};
}

impl<'d> Expr<'d> {
    /// Applies `op` to operands of any ranks. This value stands in for the result if that fails.
    pub fn elementwise(self, op: Op, operands: &[Self]) -> Self {
        let rank = operands.iter().map(|operand| operand.rank()).max().unwrap_or(0);
        let operands: Result<Vec<_>> = operands.iter().map(|operand| operand.with_rank(rank)).collect();
        self.deferring(operands.and_then(|operands| self.draft().op(op, &operands)))
    }

    /// A number as a value of this one's element type.
    pub fn alike(self, operand: impl Operand<'d>) -> Self {
        operand.into_expr(self.draft(), self.dtype())
    }

    unary_methods! {
        abs: Abs, relu: Relu, reciprocal: Reciprocal, sqrt: Sqrt, rsqrt: Rsqrt, exp: Exp, log: Log, sin: Sin,
        cos: Cos, atan: Atan, tanh: Tanh, sigmoid: Sigmoid, erf: Erf, floor: Floor, ceil: Ceil, round: Round
    }

    binary_methods! {
        pow: Op::Binary(BinaryOp::Pow), min: Op::Binary(BinaryOp::Min), max: Op::Binary(BinaryOp::Max),
        eq: Op::Compare(Predicate::Eq), ne: Op::Compare(Predicate::Ne), lt: Op::Compare(Predicate::Lt),
        le: Op::Compare(Predicate::Le), gt: Op::Compare(Predicate::Gt), ge: Op::Compare(Predicate::Ge)
    }

    pub fn binary(self, op: BinaryOp, other: impl Operand<'d>) -> Self {
        self.elementwise(Op::Binary(op), &[self, self.alike(other)])
    }

    /// Picks by this condition. If both sides are numbers, the result is f32.
    pub fn select(self, if_true: impl Operand<'d>, if_false: impl Operand<'d>) -> Self {
        let dtype = if_true.own_dtype().or(if_false.own_dtype()).unwrap_or(DType::F32);
        let (if_true, if_false) =
            (if_true.into_expr(self.draft(), dtype), if_false.into_expr(self.draft(), dtype));
        if_true.elementwise(Op::Select, &[self, if_true, if_false])
    }

    pub fn cast(self, dtype: DType) -> Self {
        if dtype == self.dtype() { self } else { self.elementwise(Op::Cast(dtype), &[self]) }
    }

    pub fn bitcast(self, dtype: DType) -> Result<Self> {
        match dtype {
            DType::Bool => Ok(self.bitcast(DType::U8)?.ne(0)),
            _ if dtype == self.dtype() => Ok(self),
            _ => self.apply(Op::Bitcast(dtype)),
        }
    }

    /// A 16-bit float as f32, and any other type as it is.
    pub fn widen(self) -> Self {
        if self.dtype().is_half() { self.cast(DType::F32) } else { self }
    }

    /// Evaluates a formula of several steps in at least f32, so that it is rounded only once.
    pub fn widened(self, formula: impl FnOnce(Self) -> Self) -> Self {
        formula(self.widen()).cast(self.dtype())
    }
}

macro_rules! operators {
    ($($name:ident $method:ident: $op:ident),*) => {$(
        impl<'d, T: Operand<'d>> std::ops::$name<T> for Expr<'d> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }

        impl<'d> std::ops::$name<Expr<'d>> for f64 {
            type Output = Expr<'d>;
            fn $method(self, other: Expr<'d>) -> Expr<'d> {
                other.alike(self).binary(BinaryOp::$op, other)
            }
        }
    )*};
}

operators!(
    Add add: Add, Sub sub: Sub, Mul mul: Mul, Div div: Div, Rem rem: Rem,
    BitAnd bitand: And, BitOr bitor: Or, BitXor bitxor: Xor
);

impl std::ops::Neg for Expr<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.elementwise(Op::Unary(UnaryOp::Neg), &[self])
    }
}

impl std::ops::Not for Expr<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.elementwise(Op::Unary(UnaryOp::Not), &[self])
    }
}
