//! Single elements in the scalar unit's registers, and the element-wise ops on them.
//!
//! An integer or a bool is held in 64 bits, extended as its type says. An f16 or a bf16 is held as
//! the f32 of the same value.

use ge_ops::{BinaryOp, Op, Predicate, UnaryOp};
use ge_tensor::{DType, Scalar};

use super::math;
use crate::emit::{Address, Emitter, Kind, Num, Operand};

#[derive(Clone, Copy)]
pub struct Element<'e> {
    pub num: Num<'e>,
    pub dtype: DType,
}

fn kind_of(dtype: DType) -> Kind {
    match dtype {
        DType::F64 => Kind::F64,
        _ if dtype.is_float() => Kind::F32,
        _ => Kind::Int,
    }
}

impl<'e> Element<'e> {
    pub fn constant(emitter: &'e Emitter<'e>, value: Scalar, dtype: DType) -> Self {
        let num = match value.cast(dtype) {
            Scalar::Int(value) => emitter.int(value),
            Scalar::Float(value) => emitter.float(value, kind_of(dtype)),
        };
        Self { num, dtype }
    }

    pub fn load(address: Address<'e>, dtype: DType) -> Self {
        match dtype {
            DType::F32 | DType::F64 => Self { num: address.load(kind_of(dtype)), dtype },
            _ => Self::from_bits(address.load(Kind::integer(dtype.bytes())).to(Kind::Int), dtype),
        }
    }

    pub fn store(self, address: Address<'e>) {
        match self.dtype {
            DType::F32 | DType::F64 => address.store(self.num),
            _ => address.store(self.bits().to(Kind::integer(self.dtype.bytes()))),
        }
    }

    /// The element's bits, in the low end of an integer.
    fn bits(self) -> Num<'e> {
        match self.dtype {
            DType::F16 => self.num.to(Kind::F16).bits(),
            DType::Bf16 => self.num.bits() >> 16,
            DType::F32 | DType::F64 => self.num.bits(),
            _ => self.num,
        }
    }

    fn from_bits(bits: Num<'e>, dtype: DType) -> Self {
        let num = match dtype {
            DType::F16 => bits.bits_as(Kind::F16).to(Kind::F32),
            DType::Bf16 => (bits << 16).bits_as(Kind::F32),
            DType::F32 | DType::F64 => bits.bits_as(kind_of(dtype)),
            DType::Bool => (bits & 0xff).ne(0).to(Kind::Int),
            DType::I64 | DType::U64 => bits,
            _ if dtype.is_signed() => bits.to(Kind::integer(dtype.bytes())).to(Kind::Int),
            _ => bits & ((1_i64 << dtype.bits()) - 1),
        };
        Self { num, dtype }
    }

    /// Rounds or wraps a result to `dtype`.
    fn narrowed(num: Num<'e>, dtype: DType) -> Self {
        let num = match dtype {
            DType::F16 => num.to(Kind::F16).to(Kind::F32),
            DType::Bf16 => round_to_bf16(num.to(Kind::F32)),
            DType::F32 | DType::F64 => num.to(kind_of(dtype)),
            _ => return Self::from_bits(num, dtype),
        };
        Self { num, dtype }
    }

    fn from_condition(condition: Num<'e>) -> Self {
        Self { num: condition.to(Kind::Int), dtype: DType::Bool }
    }

    /// The same type, holding `num`.
    pub fn with(self, num: Num<'e>) -> Self {
        Self { num, ..self }
    }

    /// `None` unless `op` is an element-wise primitive.
    pub fn apply(op: &Op, operands: &[Self]) -> Option<Self> {
        Some(match (op, operands) {
            (Op::Unary(op), [x]) => x.unary(*op),
            (Op::Binary(op), [a, b]) => a.binary(*op, *b),
            (Op::Compare(predicate), [a, b]) => Self::from_condition(a.compare(*predicate, *b)),
            (Op::Select, [condition, a, b]) => a.with(condition.num.ne(0).select(a.num, b.num)),
            (Op::Cast(dtype), [x]) => x.cast(*dtype),
            (Op::Bitcast(dtype), [x]) => Self::from_bits(x.bits(), *dtype),
            _ => return None,
        })
    }

    pub fn cast(self, to: DType) -> Self {
        let Self { num, dtype: from } = self;
        match (from.is_float(), to.is_float()) {
            _ if from == to => self,
            _ if to == DType::Bool => Self::from_condition(num.ne(0)),
            (true, false) => Self { num: saturate(num.to(Kind::F64), to), dtype: to },
            (false, true) if from == DType::U64 => Self::narrowed(num.unsigned_to(kind_of(to)), to),
            (false, true) => Self::narrowed(num.to(kind_of(to)), to),
            _ => Self::narrowed(num, to),
        }
    }

    pub fn compare(self, predicate: Predicate, other: Self) -> Num<'e> {
        // Flipping the top bit turns the order of a u64 into that of an i64.
        let ordered = |x: Self| if x.dtype == DType::U64 { x.num ^ i64::MIN } else { x.num };
        ordered(self).compare(predicate, ordered(other))
    }

    fn unary(self, op: UnaryOp) -> Self {
        let Self { num: x, dtype } = self;
        let precisely = |function: fn(Num<'e>) -> Num<'e>| function(x.to(Kind::F64));
        let result = match op {
            UnaryOp::Abs | UnaryOp::Relu if !dtype.is_signed() => return self,
            UnaryOp::Abs if dtype.is_float() => return self.with(x.abs()),
            UnaryOp::Abs => x.max(-x),
            UnaryOp::Relu => return self.with(x.max(0)),
            UnaryOp::Neg => -x,
            UnaryOp::Not if dtype == DType::Bool => x ^ 1,
            UnaryOp::Not => !x,
            UnaryOp::Reciprocal => x.like(1) / x,
            UnaryOp::Sqrt => x.sqrt(),
            UnaryOp::Rsqrt => precisely(|x| x.like(1) / x.sqrt()),
            UnaryOp::Exp => precisely(math::exp),
            UnaryOp::Log => precisely(math::log),
            UnaryOp::Sin => precisely(math::sin),
            UnaryOp::Cos => precisely(math::cos),
            UnaryOp::Atan => precisely(math::atan),
            UnaryOp::Tanh => precisely(math::tanh),
            UnaryOp::Sigmoid => precisely(math::sigmoid),
            UnaryOp::Erf => precisely(math::erf),
            UnaryOp::Floor => x.floor(),
            UnaryOp::Ceil => -(-x).floor(),
            UnaryOp::Round => x.round(),
        };
        Self::narrowed(result, dtype)
    }

    pub fn binary(self, op: BinaryOp, other: Self) -> Self {
        let (a, b, dtype) = (self.num, other.num, self.dtype);
        let result = match op {
            BinaryOp::Add => a + b,
            BinaryOp::Sub => a - b,
            BinaryOp::Mul => a * b,
            BinaryOp::Div if dtype.is_float() => a / b,
            BinaryOp::Div => self.quotient(other),
            BinaryOp::Rem if dtype.is_float() => math::remainder(a.to(Kind::F64), b.to(Kind::F64)),
            BinaryOp::Rem => b.eq(0).select(b, a - self.quotient(other) * b),
            BinaryOp::Pow if dtype.is_float() => math::pow(a.to(Kind::F64), b.to(Kind::F64)),
            BinaryOp::Pow => self.integer_power(other),
            BinaryOp::Min if dtype == DType::U64 => self.compare(Predicate::Lt, other).select(a, b),
            BinaryOp::Max if dtype == DType::U64 => self.compare(Predicate::Gt, other).select(a, b),
            BinaryOp::Min => return self.with(a.min(b)),
            BinaryOp::Max => return self.with(a.max(b)),
            BinaryOp::And => a & b,
            BinaryOp::Or => a | b,
            BinaryOp::Xor => a ^ b,
            BinaryOp::ShiftLeft => b.is_index_below(64).select(a << b, 0),
            BinaryOp::ShiftRight if dtype.is_signed() => a >> b.is_index_below(64).select(b, 63),
            BinaryOp::ShiftRight => b.is_index_below(64).select(a.shift_right_unsigned(b), 0),
        };
        Self::narrowed(result, dtype)
    }

    /// Never divides by 0 or by -1, for which LLVM promises nothing.
    fn quotient(self, other: Self) -> Num<'e> {
        let (a, b) = (self.num, other.num);
        let quotient = if self.dtype.is_signed() {
            b.eq(-1).select(-a, a / (b.eq(0) | b.eq(-1)).select(b.like(1), b))
        } else {
            a.div_unsigned(b.eq(0).select(b.like(1), b))
        };
        b.eq(0).select(b, quotient)
    }

    /// A negative power truncates, so it is 0 unless the base is 1 or -1.
    fn integer_power(self, exponent: Self) -> Num<'e> {
        let base = self.num;
        let power = math::whole_power(base, exponent.num, self.dtype.bits().into());
        if !self.dtype.is_signed() {
            return power;
        }
        (exponent.num.ge(0) | base.eq(1) | base.eq(-1)).select(power, 0)
    }
}

/// To the nearest, ties to even.
fn round_to_bf16(x: Num) -> Num {
    let bits = x.bits();
    let rounded = (bits + 0x7fff + ((bits >> 16) & 1)) & !0xffff;
    x.is_nan().select(x.like(f64::NAN), rounded.bits_as(Kind::F32))
}

/// Truncates an f64 into an integer type. NaN becomes 0.
fn saturate(x: Num, to: DType) -> Num {
    let (lowest, highest) = to.integer_range().expect("only integers saturate");
    let whole = if to == DType::U64 { x.to_unsigned() } else { x.to(Kind::Int) };
    let inside = x.le(lowest as f64).select(whole.like(lowest as i64), whole);
    x.is_nan().select(whole.like(0), x.ge(highest as f64).select(whole.like(highest as i64), inside))
}

/// Turns an index that may count from the end into one that does not. One out of range fails the run.
pub fn checked_index<'e>(index: Num<'e>, limit: impl Operand<'e>) -> Num<'e> {
    let limit = index.like(limit);
    let position = index.lt(0).select(index + limit, index);
    (!position.is_index_below(limit)).when(|| index.emitter().fail_index(index, limit));
    position
}
