//! Which combinations of modifiers the machine has. The others have an opcode, but trap.

use ge_tensor::DType::{self, Bf16, F16, F32, I8, I32, U32};

use crate::opcode::Opcode;
use crate::operand::{Space, VBinaryOp, VScalarOp, VUnaryOp};
use crate::table::Instr;

/// Whether the Cube multiplies `dtype`.
pub fn is_cube_type(dtype: DType) -> bool {
    matches!(dtype, F16 | Bf16 | F32 | I8)
}

/// Whether the Vector unit does arithmetic in `dtype`.
pub fn is_vector_type(dtype: DType) -> bool {
    matches!(dtype, F16 | F32 | I32)
}

/// Whether the Vector unit converts between `dtype` and the types that it does arithmetic in.
pub fn is_convertible(dtype: DType) -> bool {
    dtype.bytes() <= 4 && dtype != U32
}

impl<A, I> Instr<A, I> {
    /// Whether the machine has an instruction with these modifiers.
    pub fn exists(&self) -> bool {
        match *self {
            Self::SetFlag { from, to, .. } | Self::WaitFlag { from, to, .. } => from != to,
            Self::CopyIn { to, .. } => matches!(to, Space::Ub | Space::L1),
            Self::LoadA { dtype, .. }
            | Self::LoadB { dtype, .. }
            | Self::Img2Col { dtype, .. }
            | Self::Mmad { dtype, .. }
            | Self::MmadBias { dtype, .. } => is_cube_type(dtype),
            Self::FixPipe { space, to, atomic, .. } | Self::FixPipeScaled { space, to, atomic, .. } => {
                !atomic || (space == Space::Gm && matches!(to, F32 | F16 | Bf16 | I32))
            }
            Self::Drain { from, to, .. } => matches!(from, F32 | I32) && is_convertible(to),
            Self::VUnary { op: VUnaryOp::Copy | VUnaryOp::Not, dtype, .. }
            | Self::VBinary { op: VBinaryOp::And | VBinaryOp::Or, dtype, .. }
            | Self::VScalar {
                op: VScalarOp::And | VScalarOp::Or | VScalarOp::ShiftLeft | VScalarOp::ShiftRight,
                dtype,
                ..
            }
            | Self::VFill { dtype, .. }
            | Self::VSelect { dtype, .. }
            | Self::VSelectScalar { dtype, .. }
            | Self::VGather { dtype, .. }
            | Self::VCompress { dtype, .. }
            | Self::VCompressStride { dtype, .. }
            | Self::VBroadcast { dtype, .. } => matches!(dtype.bytes(), 2 | 4),
            Self::VUnary { op: VUnaryOp::Abs | VUnaryOp::Relu, dtype, .. }
            | Self::VBinary { dtype, .. }
            | Self::VScalar { dtype, .. }
            | Self::VCompare { dtype, .. }
            | Self::VCompareScalar { dtype, .. }
            | Self::VBlockReduce { dtype, .. }
            | Self::VReduce { dtype, .. } => is_vector_type(dtype),
            Self::VUnary { dtype, .. } => matches!(dtype, F16 | F32),
            Self::VConvert { from, to, .. } => {
                (is_vector_type(from) || is_vector_type(to)) && is_convertible(from) && is_convertible(to)
            }
            Self::Fail { .. }
            | Self::SyncAll {}
            | Self::Mark { .. }
            | Self::VSort { .. }
            | Self::VMerge { .. }
            | Self::Barrier { .. }
            | Self::CrossSet { .. }
            | Self::CrossWait { .. }
            | Self::LoadBias { .. }
            | Self::MmadI4 { .. }
            | Self::VConvertI4 { .. }
            | Self::LoadNz { .. }
            | Self::FillL1 { .. }
            | Self::LoadImage { .. }
            | Self::CopyOut { .. }
            | Self::CopyToL1 { .. }
            | Self::CopyToUb { .. }
            | Self::VTranspose { .. } => true,
        }
    }

    /// The type in which it adds to global memory, if it does.
    pub fn atomic_type(&self) -> Option<DType> {
        match *self {
            Self::CopyOut { atomic, .. } => atomic,
            Self::FixPipe { to, atomic, .. } | Self::FixPipeScaled { to, atomic, .. } => atomic.then_some(to),
            _ => None,
        }
    }

    /// The instructions that exist, compute the same op, and differ from this in one modifier.
    pub fn nearest_forms(&self) -> Vec<Instr> {
        let definition = self.definition();
        let own = self.statics().unwrap_or_default().modifiers;
        let is_near = |form: &Instr| {
            let theirs = form.statics().unwrap_or_default().modifiers;
            let differing: Vec<_> = (0..own.len()).filter(|&index| own[index] != theirs[index]).collect();
            matches!(differing[..], [only] if definition.modifiers[only].0 != "op")
        };
        let opcodes = definition.opcodes.all().map(Opcode);
        opcodes.filter_map(Instr::from_opcode).filter(Instr::exists).filter(is_near).collect()
    }
}
