//! Rust's operators on [`Num`]. Integers are signed and wrap.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

use ge_ir::arith;

use super::Kind;
use super::num::{Num, Operand};

impl<'e, T: Operand<'e>> Add<T> for Num<'e> {
    type Output = Self;

    fn add(self, other: T) -> Self {
        let other = other.beside(self);
        match (self.as_known(), other.as_known()) {
            _ if self.kind().is_float() => self.op(arith::AddF::NAME, &[other], self.kind()),
            (Some(0), _) => other,
            (_, Some(0)) => self,
            _ => self.integer_op(arith::AddI::NAME, other, i64::checked_add),
        }
    }
}

impl<'e, T: Operand<'e>> Sub<T> for Num<'e> {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        let other = other.beside(self);
        match other.as_known() {
            _ if self.kind().is_float() => self.op(arith::SubF::NAME, &[other], self.kind()),
            Some(0) => self,
            _ => self.integer_op(arith::SubI::NAME, other, i64::checked_sub),
        }
    }
}

impl<'e, T: Operand<'e>> Mul<T> for Num<'e> {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        let other = other.beside(self);
        match (self.as_known(), other.as_known()) {
            _ if self.kind().is_float() => self.op(arith::MulF::NAME, &[other], self.kind()),
            (Some(0), _) | (_, Some(1)) => self,
            (_, Some(0)) | (Some(1), _) => other,
            _ => self.integer_op(arith::MulI::NAME, other, i64::checked_mul),
        }
    }
}

impl<'e, T: Operand<'e>> Div<T> for Num<'e> {
    type Output = Self;

    fn div(self, other: T) -> Self {
        match self.kind().is_float() {
            true => self.op(arith::DivF::NAME, &[other.beside(self)], self.kind()),
            false => self.integer_op(arith::DivSI::NAME, other.beside(self), i64::checked_div),
        }
    }
}

macro_rules! bitwise {
    ($($trait:ident $method:ident $op:ident $fold:expr;)*) => {$(
        impl<'e, T: Operand<'e>> $trait<T> for Num<'e> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.integer_op(arith::$op::NAME, other.beside(self), $fold)
            }
        }
    )*};
}

bitwise! {
    BitAnd bitand AndI |a, b| Some(a & b);
    BitOr bitor OrI |a, b| Some(a | b);
    BitXor bitxor XOrI |a, b| Some(a ^ b);
    Shl shl ShLI |a, b| a.checked_shl(b.try_into().ok()?);
    Shr shr ShRSI |a, b| a.checked_shr(b.try_into().ok()?);
}

impl Neg for Num<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.kind().is_float() {
            self.op(arith::NegF::NAME, &[], self.kind())
        } else {
            self.like(0) - self
        }
    }
}

impl Not for Num<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ if self.kind() == Kind::Bool { 1 } else { -1 }
    }
}
