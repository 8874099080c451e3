//! The bits of integers, and their signs.

use ge_ops::{BinaryOp, Op};
use ge_tensor::DType;

use super::{Expr, Operand};

/// The integer type of this width. A bool stays one.
pub fn integer_like(dtype: DType, is_signed: bool) -> DType {
    let fits = |other: &DType| {
        other.is_integer() && other.is_signed() == is_signed && other.bytes() == dtype.bytes()
    };
    DType::ALL.iter().copied().find(fits).filter(|_| dtype != DType::Bool).unwrap_or(dtype)
}

impl<'d> Expr<'d> {
    /// The same bits in a type of the same width. It undoes an earlier change of that kind.
    pub fn reinterpret(self, dtype: DType) -> Self {
        let x = self.operands_of(&Op::Bitcast(self.dtype())).pop().unwrap_or(self);
        if x.dtype() == dtype { x } else { self.deferring(x.bitcast(dtype)) }
    }

    pub fn as_unsigned(self) -> Self {
        self.reinterpret(integer_like(self.dtype(), false))
    }

    pub fn as_signed(self) -> Self {
        self.reinterpret(integer_like(self.dtype(), true))
    }

    pub fn shift_left(self, by: impl Operand<'d>) -> Self {
        self.binary(BinaryOp::ShiftLeft, by)
    }

    /// Keeps the sign of a signed type.
    pub fn shift_right(self, by: impl Operand<'d>) -> Self {
        self.binary(BinaryOp::ShiftRight, by)
    }

    /// Adds up neighbouring fields of bits, which double in width until one is left.
    pub fn count_ones(self) -> Self {
        let add_pairs = |x: Self, width: u32| {
            let lower = (u64::MAX / ((1 << width) + 1)).cast_signed();
            (x & lower) + (x.shift_right(i64::from(width)) & lower)
        };
        self.doubling_widths().fold(self.as_unsigned(), add_pairs).reinterpret(self.dtype())
    }

    pub fn leading_zeros(self) -> Self {
        let smear = |x: Self, width: u32| x | x.shift_right(i64::from(width));
        (!self.doubling_widths().fold(self, smear)).count_ones()
    }

    fn doubling_widths(self) -> impl Iterator<Item = u32> {
        (0..self.dtype().bits().ilog2()).map(|power| 1 << power)
    }
}
