//! Which upstream op stands for which step of a map. The reader and the writer share these tables.

use ge_ir::arith::{self, FloatPredicate, IntPredicate};
use ge_ir::math;
use ge_isa::{Comparison, Rounding, VBinaryOp, VScalarOp, VUnaryOp};
use ge_ops::{BinaryOp, UnaryOp};
use ge_schedule::tile::Function;

/// An op of two operands.
pub struct Binary {
    /// For floats and for signed integers. Empty where there is none.
    pub names: [&'static str; 2],
    /// What the Vector unit has for it, with a tile and with a number on the right.
    pub vector: Option<VBinaryOp>,
    pub with_scalar: Option<VScalarOp>,
    /// What the scalar unit does otherwise.
    pub element: BinaryOp,
}

const fn row(
    names: [&'static str; 2],
    vector: Option<VBinaryOp>,
    with_scalar: Option<VScalarOp>,
    element: BinaryOp,
) -> Binary {
    Binary { names, vector, with_scalar, element }
}

pub const BINARY: &[Binary] = &[
    row([arith::AddF::NAME, arith::AddI::NAME], Some(VBinaryOp::Add), Some(VScalarOp::Add), BinaryOp::Add),
    row([arith::SubF::NAME, arith::SubI::NAME], Some(VBinaryOp::Sub), None, BinaryOp::Sub),
    row([arith::MulF::NAME, arith::MulI::NAME], Some(VBinaryOp::Mul), Some(VScalarOp::Mul), BinaryOp::Mul),
    row([arith::DivF::NAME, arith::DivSI::NAME], Some(VBinaryOp::Div), None, BinaryOp::Div),
    row(
        [arith::MinimumF::NAME, arith::MinSI::NAME],
        Some(VBinaryOp::Min),
        Some(VScalarOp::Min),
        BinaryOp::Min,
    ),
    row(
        [arith::MaximumF::NAME, arith::MaxSI::NAME],
        Some(VBinaryOp::Max),
        Some(VScalarOp::Max),
        BinaryOp::Max,
    ),
    row(["", arith::AndI::NAME], Some(VBinaryOp::And), Some(VScalarOp::And), BinaryOp::And),
    row(["", arith::OrI::NAME], Some(VBinaryOp::Or), Some(VScalarOp::Or), BinaryOp::Or),
    row(["", arith::ShLI::NAME], None, Some(VScalarOp::ShiftLeft), BinaryOp::ShiftLeft),
    row(["", arith::ShRSI::NAME], None, Some(VScalarOp::ShiftRight), BinaryOp::ShiftRight),
    row(["", arith::XOrI::NAME], None, None, BinaryOp::Xor),
    row([arith::RemF::NAME, arith::RemSI::NAME], None, None, BinaryOp::Rem),
    row([math::PowF::NAME, math::IPowI::NAME], None, None, BinaryOp::Pow),
];

/// How the Vector unit computes an op of one operand.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Instruction(VUnaryOp),
    Rounded(Rounding),
    Composed(Function),
    Negated,
}

/// Each op's names for floats and for integers, and what the Vector and the scalar unit do for it.
pub const UNARY: &[([&str; 2], Way, UnaryOp)] = &[
    ([arith::NegF::NAME, ""], Way::Negated, UnaryOp::Neg),
    ([math::AbsF::NAME, math::AbsI::NAME], Way::Instruction(VUnaryOp::Abs), UnaryOp::Abs),
    ([math::Exp::NAME, ""], Way::Instruction(VUnaryOp::Exp), UnaryOp::Exp),
    ([math::Log::NAME, ""], Way::Instruction(VUnaryOp::Ln), UnaryOp::Log),
    ([math::Sqrt::NAME, ""], Way::Instruction(VUnaryOp::Sqrt), UnaryOp::Sqrt),
    ([math::Rsqrt::NAME, ""], Way::Instruction(VUnaryOp::Rsqrt), UnaryOp::Rsqrt),
    ([math::Floor::NAME, ""], Way::Rounded(Rounding::Floor), UnaryOp::Floor),
    ([math::Ceil::NAME, ""], Way::Rounded(Rounding::Ceil), UnaryOp::Ceil),
    ([math::RoundEven::NAME, ""], Way::Rounded(Rounding::Nearest), UnaryOp::Round),
    ([math::Tanh::NAME, ""], Way::Composed(Function::Tanh), UnaryOp::Tanh),
    ([math::Erf::NAME, ""], Way::Composed(Function::Erf), UnaryOp::Erf),
    ([math::Sin::NAME, ""], Way::Composed(Function::Sin), UnaryOp::Sin),
    ([math::Cos::NAME, ""], Way::Composed(Function::Cos), UnaryOp::Cos),
    ([math::Atan::NAME, ""], Way::Composed(Function::Atan), UnaryOp::Atan),
];

/// Each comparison, with its predicate on floats, that predicate's negation, and its predicate on integers.
pub const COMPARISONS: &[(Comparison, FloatPredicate, FloatPredicate, IntPredicate)] = &[
    (Comparison::Eq, FloatPredicate::Oeq, FloatPredicate::Une, IntPredicate::Eq),
    (Comparison::Ne, FloatPredicate::Une, FloatPredicate::Oeq, IntPredicate::Ne),
    (Comparison::Lt, FloatPredicate::Olt, FloatPredicate::Uge, IntPredicate::Slt),
    (Comparison::Le, FloatPredicate::Ole, FloatPredicate::Ugt, IntPredicate::Sle),
    (Comparison::Gt, FloatPredicate::Ogt, FloatPredicate::Ule, IntPredicate::Sgt),
    (Comparison::Ge, FloatPredicate::Oge, FloatPredicate::Ult, IntPredicate::Sge),
];
