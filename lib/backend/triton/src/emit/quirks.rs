//! Patterns that triton-ascend 3.2 and AscendNPU-IR 1.2 optimise, and then get wrong.
//!
//! Each is hidden behind a number that the compiler does not know: the grid's second axis has one program.

use ge_ops::{Op, UnaryOp};
use ge_tensor::DType;

use super::Emitter;
use super::value::Value;
use crate::loops::{Access, Axis, Bound, Kind, NodeId};

/// A store whose mask is known to be false aborts the compiler.
pub const ZERO: &str = "tl.program_id(1)";
pub const ONE: &str = "tl.num_programs(1)";

/// An innermost stride of 2 is taken for one half of a pair, whose constant offset must be 0 or 1.
pub fn looks_interleaved(access: &Access, dims: &[Axis]) -> bool {
    dims.last().is_some_and(|&axis| access.offset.coefficient(axis) == 2)
}

impl Emitter<'_> {
    /// Whether a load is a matrix of contiguous rows, with no padding but at its ends. Any other operand of
    /// `tl.dot` is accepted too, but reaches L1 with its blocks out of order and its padding unwritten.
    pub(super) fn is_plain_matrix(&self, access: &Access, dims: &[Axis]) -> bool {
        let always_holds = |bound: &Bound| {
            let (lowest, highest) = bound.index.range(|axis| self.loops.size(axis));
            lowest >= 0 && highest < bound.size as i64
        };
        matches!(dims, [_, column] if access.offset.coefficient(*column) == 1)
            && access.lookup.is_none()
            && access.bounds.iter().all(always_holds)
    }

    /// Such sums are stored straight from the Cube, which fails if they have more than two axes.
    pub(super) fn is_stored_plainly(&self, product: NodeId) -> bool {
        self.loops.stores.iter().any(|&(mut id, _)| {
            while let Kind::Map(Op::Cast(_) | Op::Unary(UnaryOp::Relu)) = self.loops.node(id).kind {
                id = self.loops.node(id).inputs[0];
            }
            id == product
        })
    }

    /// The same value, which the Cube now exchanges with the Vector unit, and not straight with GM.
    pub(super) fn through_vector_unit(&mut self, value: &Value) -> Value {
        let wide = if value.dtype == DType::F16 {
            value.clone()
        } else {
            self.convert(value, value.dtype.accumulator())
        };
        let same = self.combine([&wide], wide.dtype, |[x]| format!("{x} * {ONE}"));
        self.convert(&same, value.dtype)
    }
}
