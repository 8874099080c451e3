//! What a named op's decomposition is written with.

use anyhow::Result;
use ge_tensor::{DType, Dim, TensorType};

use crate::{BinaryOp, Op, ReduceOp, UnaryOp};

/// Somewhere to put ops: a `Computation`, the IR, or an evaluator.
pub trait Emit {
    type Value: Copy;
    fn type_of(&self, value: Self::Value) -> TensorType;
    /// Emits an op whose type follows from its inputs.
    fn emit(&mut self, op: Op, inputs: &[Self::Value]) -> Result<Self::Value>;
    /// Emits a splat or an iota, whose type is given.
    fn emit_source(&mut self, op: Op, ty: TensorType) -> Result<Self::Value>;
}

pub(crate) struct Expander<'a, E>(pub &'a mut E);

impl<E: Emit> Expander<'_, E> {
    pub fn dtype(&self, x: E::Value) -> DType {
        self.0.type_of(x).dtype
    }

    pub fn unary(&mut self, op: UnaryOp, x: E::Value) -> Result<E::Value> {
        self.0.emit(Op::Unary(op), &[x])
    }

    pub fn binary(&mut self, op: BinaryOp, a: E::Value, b: E::Value) -> Result<E::Value> {
        self.0.emit(Op::Binary(op), &[a, b])
    }

    pub fn with_number(&mut self, op: BinaryOp, x: E::Value, number: f64) -> Result<E::Value> {
        let ty = self.0.type_of(x);
        let number =
            self.0.emit_source(Op::Splat(number.into()), TensorType::new(ty.dtype, vec![1; ty.rank()]))?;
        self.binary(op, x, number)
    }

    /// A size as an i64 that broadcasts against tensors of this `rank`.
    pub fn size(&mut self, size: &Dim, rank: usize) -> Result<E::Value> {
        let ty = TensorType::new(DType::I64, vec![1; rank]);
        if let Some(size) = size.as_int() {
            return self.0.emit_source(Op::Splat(size.into()), ty);
        }
        let value = self.0.emit(Op::DimValue(size.clone()), &[])?;
        self.0.emit(Op::Reshape { shape: ty.shape }, &[value])
    }

    pub fn reduce(&mut self, op: ReduceOp, x: E::Value, axes: &[usize]) -> Result<E::Value> {
        self.0.emit(Op::Reduce { op, axes: axes.to_vec() }, &[x])
    }

    pub fn cast(&mut self, x: E::Value, dtype: DType) -> Result<E::Value> {
        if self.dtype(x) == dtype { Ok(x) } else { self.0.emit(Op::Cast(dtype), &[x]) }
    }

    /// Runs `body` in f32 if `x` is narrower.
    pub fn widened(
        &mut self,
        x: E::Value,
        body: impl FnOnce(&mut Self, E::Value) -> Result<E::Value>,
    ) -> Result<E::Value> {
        let dtype = self.dtype(x);
        let wide = self.cast(x, dtype.accumulator())?;
        let result = body(self, wide)?;
        self.cast(result, dtype)
    }
}
