//! Integers that a kernel computes on its scalar unit.

use std::ops::{Add, Div, Mul, Rem, Sub};
use std::sync::Arc;

/// A loop counter, a loaded index, a size, or the core's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var(pub usize);

impl Var {
    pub const CORE: Self = Self(0);

    /// Number `index` of the kernel's [`Sizes`](crate::Sizes).
    pub fn size(index: usize) -> Self {
        Self(1 + index)
    }
}

/// Arithmetic on signed 64-bit integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    /// Neither operand is ever negative.
    Div,
    /// Neither operand is ever negative.
    Rem,
    Min,
    Max,
}

impl Arithmetic {
    fn apply(self, a: i64, b: i64) -> i64 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Div => a / b,
            Self::Rem => a % b,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
        }
    }
}

/// The operators fold constants as they build.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Const(i64),
    Var(Var),
    Binary(Arithmetic, Arc<(Expr, Expr)>),
}

impl Expr {
    pub fn as_const(&self) -> Option<i64> {
        match self {
            Self::Const(value) => Some(*value),
            _ => None,
        }
    }

    /// The value, given that of each variable.
    pub(crate) fn evaluate(&self, vars: &[i64]) -> i64 {
        match self {
            Self::Const(value) => *value,
            Self::Var(var) => vars[var.0],
            Self::Binary(op, operands) => op.apply(operands.0.evaluate(vars), operands.1.evaluate(vars)),
        }
    }

    /// The least and the greatest value that it can have, given those of each variable.
    pub fn range(&self, vars: &[[i64; 2]]) -> [i64; 2] {
        let (op, a, b) = match self {
            Self::Const(value) => return [*value; 2],
            Self::Var(var) => return vars[var.0],
            Self::Binary(op, operands) => (op, operands.0.range(vars), operands.1.range(vars)),
        };
        let corner = |a: i64, b: i64| match op {
            Arithmetic::Add => a.saturating_add(b),
            Arithmetic::Sub => a.saturating_sub(b),
            Arithmetic::Mul => a.saturating_mul(b),
            Arithmetic::Div => a.max(0) / b.max(1),
            Arithmetic::Rem => a.min(b - 1).max(0),
            Arithmetic::Min | Arithmetic::Max => op.apply(a, b),
        };
        let corners = [corner(a[0], b[0]), corner(a[0], b[1]), corner(a[1], b[0]), corner(a[1], b[1])];
        let low = if *op == Arithmetic::Rem { 0 } else { corners.into_iter().fold(i64::MAX, i64::min) };
        [low, corners.into_iter().fold(i64::MIN, i64::max)]
    }

    pub fn depends_on(&self, var: Var) -> bool {
        match self {
            Self::Const(_) => false,
            Self::Var(own) => *own == var,
            Self::Binary(_, operands) => operands.0.depends_on(var) || operands.1.depends_on(var),
        }
    }

    /// With `value` in the place of `var`.
    #[must_use]
    pub fn substitute(&self, var: Var, value: &Self) -> Self {
        match self {
            Self::Var(own) if *own == var => value.clone(),
            Self::Const(_) | Self::Var(_) => self.clone(),
            Self::Binary(op, operands) => {
                Self::binary(*op, operands.0.substitute(var, value), operands.1.substitute(var, value))
            }
        }
    }

    pub fn min(self, other: impl Into<Self>) -> Self {
        Self::binary(Arithmetic::Min, self, other.into())
    }

    pub fn max(self, other: impl Into<Self>) -> Self {
        Self::binary(Arithmetic::Max, self, other.into())
    }

    pub fn div_ceil(self, divisor: usize) -> Self {
        (self + (divisor - 1)) / divisor
    }

    fn binary(op: Arithmetic, a: Self, b: Self) -> Self {
        use Arithmetic::{Add, Div, Mul, Rem, Sub};
        match (op, a.as_const(), b.as_const()) {
            (_, Some(a), Some(b)) => Self::Const(op.apply(a, b)),
            (Add | Sub, _, Some(0)) | (Mul | Div, _, Some(1)) => a,
            (Sub, ..) if a == b => Self::Const(0),
            (Add, Some(0), _) | (Mul, Some(1), _) => b,
            (Mul | Div | Rem, Some(0), _) | (Mul, _, Some(0)) | (Rem, _, Some(1)) => Self::Const(0),
            _ => Self::Binary(op, Arc::new((a, b))),
        }
    }
}

impl From<Var> for Expr {
    fn from(var: Var) -> Self {
        Self::Var(var)
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

macro_rules! constants {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Expr {
            fn from(value: $integer) -> Self {
                Self::Const(value as i64)
            }
        }
    )*};
}
constants!(i32, u32, i64, usize);

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Into<Expr>> $name<T> for Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                Expr::binary(Arithmetic::$name, self, other.into())
            }
        }
        impl<T: Into<Expr>> $name<T> for &Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                Expr::binary(Arithmetic::$name, self.clone(), other.into())
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div, Rem rem);
