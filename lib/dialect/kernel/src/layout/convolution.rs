//! What the rewrites for the Cube need to know of a convolution.

use anyhow::Result;
use ge_graph::Primitive;
use ge_ir::Value;
use ge_ops::{Op, Window};
use ge_tensor::{BLOCK_BYTES, DType, Scalar, TensorType};

/// A convolution whose weights have a fixed shape.
pub struct Convolution<'ir> {
    pub input: Value<'ir>,
    pub weights: Value<'ir>,
    pub weight_type: TensorType,
    pub weight_shape: Vec<usize>,
    pub window: Window,
    pub group_width: Option<usize>,
    pub pad_value: Scalar,
    result: DType,
}

impl<'ir> Convolution<'ir> {
    pub fn of(primitive: &Primitive<'ir>) -> Result<Option<Self>> {
        let (Op::Conv { window, group_width, pad_value, result }, &[input, weights]) =
            (primitive.op.clone(), primitive.inputs.as_slice())
        else {
            return Ok(None);
        };
        let weight_type = weights.tensor_type()?;
        let weight_shape = weight_type.fixed_shape().filter(|shape| !shape.contains(&0));
        Ok(weight_shape.map(|weight_shape| Self {
            input,
            weights,
            weight_type,
            weight_shape,
            window,
            group_width,
            pad_value,
            result,
        }))
    }

    /// The channels in one block of the operands.
    pub fn block_channels(&self) -> usize {
        BLOCK_BYTES / self.weight_type.dtype.bytes()
    }

    /// The same kind of convolution, with another window and other groups.
    pub fn op(&self, window: Window, group_width: Option<usize>) -> Op {
        Op::Conv { window, group_width, pad_value: self.pad_value, result: self.result }
    }
}
