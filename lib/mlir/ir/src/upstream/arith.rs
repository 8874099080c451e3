//! The `arith` dialect.

use crate::{Attribute, Builder, Type, Value};

include_views!("arith");

/// The `predicate` of [`CmpI`], in MLIR's numbering. `S` is signed, and `U` unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntPredicate {
    Eq,
    Ne,
    Slt,
    Sle,
    Sgt,
    Sge,
    Ult,
    Ule,
    Ugt,
    Uge,
}

impl IntPredicate {
    /// The inverse of `as i64`.
    pub fn of(number: i64) -> Option<Self> {
        use IntPredicate::*;
        [Eq, Ne, Slt, Sle, Sgt, Sge, Ult, Ule, Ugt, Uge].into_iter().find(|&known| known as i64 == number)
    }
}

/// The `predicate` of [`CmpF`], in MLIR's numbering. `O` is false for a NaN, and `U` true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatPredicate {
    Oeq = 1,
    Ogt,
    Oge,
    Olt,
    Ole,
    One,
    Ord,
    Ueq,
    Ugt,
    Uge,
    Ult,
    Ule,
    Une,
    Uno,
}

/// Builds a constant of an integer or index type.
pub fn integer<'ir>(builder: &Builder<'ir>, ty: Type<'ir>, value: i64) -> Value<'ir> {
    Constant::build(builder, Attribute::integer(ty, value)).result()
}

/// Builds a constant of a float type.
pub fn float<'ir>(builder: &Builder<'ir>, ty: Type<'ir>, value: f64) -> Value<'ir> {
    Constant::build(builder, Attribute::float(ty, value)).result()
}

/// The value of an integer constant, sign-extended.
pub fn constant_integer(value: Value<'_>) -> Option<i64> {
    let constant = value.producer::<Constant>()?.value();
    constant.is_integer().then(|| constant.get().ok())?
}
