//! A number in a register of the scalar unit.

use ge_ir::arith::{FloatPredicate, IntPredicate};
use ge_ir::{Attribute, Value, arith, math};
use ge_ops::Predicate;

use super::{Emitter, Expression, Kind};

#[derive(Clone, Copy)]
enum Source<'e> {
    /// An integer constant. It gets an op only if an op needs it.
    Known(i64),
    Computed(Value<'e>),
}

#[derive(Clone, Copy)]
pub struct Num<'e> {
    emitter: &'e Emitter<'e>,
    source: Source<'e>,
    kind: Kind,
}

/// A `Num`, or a Rust number that takes the kind of the `Num` beside it.
pub trait Operand<'e> {
    fn beside(self, other: Num<'e>) -> Num<'e>;
}

impl<'e> Operand<'e> for Num<'e> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'e> Operand<'e> for f64 {
    fn beside(self, other: Num<'e>) -> Num<'e> {
        other.emitter.float(self, other.kind)
    }
}

macro_rules! integer_operands {
    ($($integer:ty),*) => {$(
        impl<'e> Operand<'e> for $integer {
            fn beside(self, other: Num<'e>) -> Num<'e> {
                match other.kind.is_float() {
                    true => (self as f64).beside(other),
                    false => Num { source: Source::Known(self as i64), ..other },
                }
            }
        }
    )*};
}
integer_operands!(i32, i64, usize);

macro_rules! comparisons {
    ($($method:ident $predicate:ident),*) => {$(
        pub fn $method(self, other: impl Operand<'e>) -> Self {
            self.compare(Predicate::$predicate, other.beside(self))
        }
    )*};
}

impl<'e> Num<'e> {
    pub fn new(emitter: &'e Emitter<'e>, value: Value<'e>, kind: Kind) -> Self {
        Self { emitter, source: Source::Computed(value), kind }
    }

    pub(super) fn known(emitter: &'e Emitter<'e>, value: i64) -> Self {
        Self { emitter, source: Source::Known(value), kind: Kind::Int }
    }

    pub fn emitter(self) -> &'e Emitter<'e> {
        self.emitter
    }

    pub(super) fn kind(self) -> Kind {
        self.kind
    }

    pub fn as_known(self) -> Option<i64> {
        match self.source {
            Source::Known(value) => Some(value),
            Source::Computed(_) => None,
        }
    }

    pub fn value(self) -> Value<'e> {
        let Self { emitter, kind, .. } = self;
        match self.source {
            Source::Known(value) => {
                emitter.constant(kind, value, || Attribute::integer(emitter.ty(kind), value))
            }
            Source::Computed(value) => value,
        }
    }

    /// A constant of the same kind.
    pub fn like(self, value: impl Operand<'e>) -> Self {
        value.beside(self)
    }

    pub(super) fn op(self, name: &'static str, others: &[Self], kind: Kind) -> Self {
        let operands = std::iter::once(&self).chain(others).map(|num| num.value()).collect();
        self.emitter.compute(Expression { name, operands, predicate: None, kind })
    }

    /// An integer op, folded if both sides are known and `fold` has an answer.
    pub(super) fn integer_op(
        self,
        name: &'static str,
        other: Self,
        fold: fn(i64, i64) -> Option<i64>,
    ) -> Self {
        match self.as_known().zip(other.as_known()).and_then(|(a, b)| fold(a, b)) {
            Some(value) => self.like(value),
            None => self.op(name, &[other], self.kind),
        }
    }

    /// Propagates NaN.
    pub fn min(self, other: impl Operand<'e>) -> Self {
        match self.kind.is_float() {
            true => self.op(arith::MinimumF::NAME, &[other.beside(self)], self.kind),
            false => self.integer_op(arith::MinSI::NAME, other.beside(self), |a, b| Some(a.min(b))),
        }
    }

    /// Propagates NaN.
    pub fn max(self, other: impl Operand<'e>) -> Self {
        match self.kind.is_float() {
            true => self.op(arith::MaximumF::NAME, &[other.beside(self)], self.kind),
            false => self.integer_op(arith::MaxSI::NAME, other.beside(self), |a, b| Some(a.max(b))),
        }
    }

    comparisons!(eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge);

    /// Integers are signed, and only `Ne` holds for a NaN.
    pub fn compare(self, predicate: Predicate, other: Self) -> Self {
        let (integer, float) = match predicate {
            Predicate::Eq => (IntPredicate::Eq, FloatPredicate::Oeq),
            Predicate::Ne => (IntPredicate::Ne, FloatPredicate::Une),
            Predicate::Lt => (IntPredicate::Slt, FloatPredicate::Olt),
            Predicate::Le => (IntPredicate::Sle, FloatPredicate::Ole),
            Predicate::Gt => (IntPredicate::Sgt, FloatPredicate::Ogt),
            Predicate::Ge => (IntPredicate::Sge, FloatPredicate::Oge),
        };
        match self.kind.is_float() {
            true => self.comparison(arith::CmpF::NAME, float as i64, other),
            false => self.comparison(arith::CmpI::NAME, integer as i64, other),
        }
    }

    /// Whether it lies in `0..limit`.
    pub fn is_index_below(self, limit: impl Operand<'e>) -> Self {
        self.comparison(arith::CmpI::NAME, IntPredicate::Ult as i64, self.like(limit))
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    fn comparison(self, name: &'static str, predicate: i64, other: Self) -> Self {
        let operands = vec![self.value(), other.value()];
        self.emitter.compute(Expression { name, operands, predicate: Some(predicate), kind: Kind::Bool })
    }

    /// Both sides are computed. [`Self::choose`] computes only one.
    pub fn select(self, if_true: Self, if_false: impl Operand<'e>) -> Self {
        self.op(arith::Select::NAME, &[if_true, if_false.beside(if_true)], if_true.kind)
    }

    /// The same number as another kind. Integers are signed, and a float must fit the integer.
    pub fn to(self, kind: Kind) -> Self {
        let widens = kind.dtype().bytes() > self.kind.dtype().bytes();
        let name = match (self.kind.is_float(), kind.is_float()) {
            _ if kind == self.kind => return self,
            _ if self.kind == Kind::Bool => arith::ExtUI::NAME,
            (false, false) if widens => arith::ExtSI::NAME,
            (false, false) => arith::TruncI::NAME,
            (false, true) => arith::SIToFP::NAME,
            (true, false) => arith::FPToSI::NAME,
            (true, true) if widens => arith::ExtF::NAME,
            (true, true) => arith::TruncF::NAME,
        };
        self.op(name, &[], kind)
    }
}

/// Unsigned integers.
impl<'e> Num<'e> {
    pub fn div_unsigned(self, other: impl Operand<'e>) -> Self {
        match other.beside(self) {
            one if one.as_known() == Some(1) => self,
            other => self
                .integer_op(arith::DivUI::NAME, other, |a, b| Some((a as u64).checked_div(b as u64)? as i64)),
        }
    }

    pub fn rem_unsigned(self, other: impl Operand<'e>) -> Self {
        match other.beside(self) {
            one if one.as_known() == Some(1) => self.like(0),
            other => self
                .integer_op(arith::RemUI::NAME, other, |a, b| Some((a as u64).checked_rem(b as u64)? as i64)),
        }
    }

    pub fn shift_right_unsigned(self, other: impl Operand<'e>) -> Self {
        self.op(arith::ShRUI::NAME, &[other.beside(self)], self.kind)
    }

    pub fn unsigned_to(self, float: Kind) -> Self {
        self.op(arith::UIToFP::NAME, &[], float)
    }

    pub fn to_unsigned(self) -> Self {
        self.op(arith::FPToUI::NAME, &[], Kind::Int)
    }
}

/// Floats.
impl<'e> Num<'e> {
    /// The float's bits, in the low end of an integer.
    pub fn bits(self) -> Self {
        self.op(arith::Bitcast::NAME, &[], Kind::integer(self.kind.dtype().bytes())).to(Kind::Int)
    }

    /// The float that has these bits.
    pub fn bits_as(self, float: Kind) -> Self {
        self.to(Kind::integer(float.dtype().bytes())).op(arith::Bitcast::NAME, &[], float)
    }

    pub fn abs(self) -> Self {
        self.op(math::AbsF::NAME, &[], self.kind)
    }

    pub fn sqrt(self) -> Self {
        self.op(math::Sqrt::NAME, &[], self.kind)
    }

    pub fn floor(self) -> Self {
        self.op(math::Floor::NAME, &[], self.kind)
    }

    /// Ties go to the even number.
    pub fn round(self) -> Self {
        self.op(math::RoundEven::NAME, &[], self.kind)
    }

    pub fn copy_sign(self, sign: Self) -> Self {
        self.op(math::CopySign::NAME, &[sign], self.kind)
    }

    /// `self * factor + addend`, rounded once.
    pub fn mul_add(self, factor: impl Operand<'e>, addend: impl Operand<'e>) -> Self {
        self.op(math::Fma::NAME, &[factor.beside(self), addend.beside(self)], self.kind)
    }

    /// NaN becomes `low`.
    pub fn clamp_ignoring_nan(self, low: f64, high: f64) -> Self {
        let raised = self.op(arith::MaxNumF::NAME, &[self.like(low)], self.kind);
        raised.op(arith::MinNumF::NAME, &[self.like(high)], self.kind)
    }
}
