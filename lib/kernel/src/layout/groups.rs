//! Puts grouped convolutions on the Cube, by giving neighbouring groups one block-diagonal weight.

use anyhow::Result;
use ge_graph::{GraphBuilder, Primitive};
use ge_ir::{Builder, Value};
use ge_ops::{Op, Window};
use ge_tensor::{BLOCK_BYTES, DType, Dim, FRACTAL_ROWS, Scalar, Tensor, TensorType};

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

    pub fn op(&self, window: Window, group_width: Option<usize>) -> Op {
        Op::Conv { window, group_width, pad_value: self.pad_value, result: self.result }
    }
}

pub fn dims(sizes: &[usize]) -> Vec<Dim> {
    sizes.iter().map(|&size| size.into()).collect()
}

/// Merges as few groups as make whole blocks of input channels, and whole fractals of output channels.
pub fn merge<'ir>(b: &Builder<'ir>, conv: &Convolution<'ir>) -> Result<Option<Value<'ir>>> {
    let (outputs, inputs, block) = (conv.weight_shape[0], conv.weight_shape[1], conv.block_channels());
    let width = conv.group_width.unwrap_or(outputs);
    let groups = outputs.div_ceil(width);
    let fills_blocks = |count: &usize| {
        (count * inputs).is_multiple_of(block) && (count * width).is_multiple_of(block.max(FRACTAL_ROWS))
    };
    let merged = (1..groups).find(fills_blocks).unwrap_or(groups);
    if merged == 1 {
        return Ok(None);
    }

    let taps: usize = conv.window.size.iter().product();
    let is_own = (0..outputs * merged).map(|entry| entry / merged / width % merged == entry % merged);
    let is_own = b.constant(&Tensor::from_bools(&[outputs, merged, 1], is_own));
    let weights = b.reshape(conv.weights, &dims(&[outputs, 1, inputs * taps]))?;
    let weights = b.fold(Op::Select, &[is_own, weights, b.number(0, weights)])?;
    let weights =
        b.reshape(weights, &dims(&[&[outputs, merged * inputs], conv.window.size.as_slice()].concat()))?;
    let group_width = (merged < groups).then_some(merged * width);
    b.push(conv.op(conv.window.clone(), group_width), &[conv.input, weights]).map(Some)
}
