//! The importers of the dialects that come with linalg.

pub mod arith;
pub mod control;
pub mod math;
pub mod tensor;
pub mod torch;
pub mod tosa;

/// The function of an importer that is a formula of its operands: `formula!(|a, b| a + b)`.
macro_rules! formula {
    (|$($operand:ident),+| $formula:expr) => {
        |node| node.operands().map(|[$($operand),+]| $formula)
    };
}

pub(super) use formula;
