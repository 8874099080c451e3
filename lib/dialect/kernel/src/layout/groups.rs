//! Puts grouped convolutions on the Cube, by giving neighbouring groups one block-diagonal weight.

use anyhow::Result;
use ge_graph::GraphBuilder;
use ge_ir::{Builder, Value};
use ge_ops::Op;
use ge_tensor::{FRACTAL_ROWS, Tensor, dims};
use itertools::Itertools;

use super::convolution::Convolution;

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
    // Of the merged groups' input channels, an output channel reads only those of its own group.
    let pairs = (0..outputs).cartesian_product(0..merged);
    let is_own = pairs.map(|(output, group)| output / width % merged == group);
    let is_own = b.constant(&Tensor::from_bools(&[outputs, merged, 1], is_own));
    let weights = b.reshape(conv.weights, &dims([outputs, 1, inputs * taps]))?;
    let weights = b.fold(Op::Select, &[is_own, weights, b.number(0, weights)])?;
    let weights =
        b.reshape(weights, &dims([&[outputs, merged * inputs], conv.window.size.as_slice()].concat()))?;
    let group_width = (merged < groups).then_some(merged * width);
    b.push(conv.op(conv.window.clone(), group_width), &[conv.input, weights]).map(Some)
}
