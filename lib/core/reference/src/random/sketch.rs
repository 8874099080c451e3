//! Builds a test graph together with the values of its inputs.

use ge_ops::{ComputationBuilder, Op, ValueId};
use ge_tensor::{DType, Scalar, Tensor, TensorType};

use super::{Operand, RandomGraph};

/// Panics at an invalid op, as suits a test.
#[derive(Default)]
pub struct Sketch {
    pub builder: ComputationBuilder,
    operands: Vec<Operand>,
}

impl Sketch {
    pub fn operand(&mut self, tensor: Tensor, is_constant: bool) -> ValueId {
        let id = self.builder.input(tensor.ty());
        self.operands.push(Operand { tensor, is_constant });
        id
    }

    /// An operand with the values of [`Tensor::random`].
    pub fn random(&mut self, dtype: DType, shape: &[usize], is_constant: bool) -> ValueId {
        self.operand(Tensor::random(dtype, shape, self.operands.len() as u64), is_constant)
    }

    /// One number that broadcasts against `like`, and has its element type.
    pub fn number(&mut self, value: impl Into<Scalar>, like: ValueId) -> ValueId {
        let like = self.builder.ty(like);
        self.builder.splat(value, TensorType::new(like.dtype, vec![1; like.rank()]))
    }

    #[track_caller]
    pub fn push(&mut self, op: Op, inputs: &[ValueId]) -> ValueId {
        self.builder.push(op, inputs).expect("the op is valid")
    }

    pub fn finish(self, outputs: &[ValueId]) -> RandomGraph {
        RandomGraph { computation: self.builder.finish(outputs), operands: self.operands }
    }
}
