//! Ops without operands.

use anyhow::{Context, Result};
use ge_tensor::{DType, Tensor, TensorType};

use crate::definition::Definition;
use crate::evaluate::{check_memory, fixed_shape};
use crate::op::{DimValue, Iota, Splat};
use crate::requirement::Checks;
use crate::shape::check_axes;

impl Definition for Splat<'_> {
    fn infer(&self, _: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        Ok(inputs[0].clone())
    }

    fn evaluate(&self, _: &[Tensor], result: &TensorType) -> Result<Tensor> {
        Ok(Tensor::splat(result.dtype, &fixed_shape(result)?, *self.value))
    }
}

impl Definition for Iota<'_> {
    fn infer(&self, _: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        check_axes(&[*self.axis], inputs[0])?;
        Ok(inputs[0].clone())
    }

    fn evaluate(&self, _: &[Tensor], result: &TensorType) -> Result<Tensor> {
        check_memory(result)?;
        let (dtype, shape, axis) = (result.dtype, &fixed_shape(result)?, *self.axis);
        if shape.contains(&0) {
            return Ok(Tensor::from_scalars(dtype, shape, []));
        }
        let mut line = vec![1; shape.len()];
        line[axis] = shape[axis];
        Ok(Tensor::from_vec(&line, (0..shape[axis] as i64).collect()).cast(dtype).broadcast(shape))
    }
}

impl Definition for DimValue<'_> {
    fn infer(&self, _: &mut Checks, _: &[&TensorType]) -> Result<TensorType> {
        Ok(TensorType::scalar(DType::I64))
    }

    fn evaluate(&self, _: &[Tensor], _: &TensorType) -> Result<Tensor> {
        let value = self.size.as_int().with_context(|| format!("the size {} is not known", self.size))?;
        Ok(Tensor::scalar(DType::I64, value))
    }
}
