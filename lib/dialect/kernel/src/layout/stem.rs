//! Moves the stride of a convolution with few input channels into those channels.
//!
//! Three channels fill a fifth of a block. With stride 2, the four pixels that a step skips become
//! channels too, and the window shrinks to a quarter.

use anyhow::Result;
use ge_graph::{GraphBuilder, GraphValue};
use ge_ir::{Builder, Location, Value};
use ge_ops::{Op, Window};
use ge_tensor::{Dim, Scalar, dims};

use super::convolution::Convolution;

/// One spatial axis of a tensor that is padded to a whole number of strides.
#[derive(Clone, Copy)]
struct Split {
    before: usize,
    after: usize,
    stride: usize,
    /// Its size once the stride has moved into the channels.
    size: usize,
}

impl Split {
    fn new(size: usize, before: usize, stride: usize) -> Self {
        let strides = (before + size).div_ceil(stride);
        Self { before, after: strides * stride - before - size, stride, size: strides }
    }
}

/// One spatial axis of the convolution.
struct Side {
    input: Split,
    /// Zero taps in front make the convolution's padding a whole number of strides.
    weights: Split,
    /// The padding of the new convolution.
    before: usize,
    after: usize,
}

impl Side {
    fn new(window: &Window, axis: usize, input: &Dim) -> Option<Self> {
        let (stride, outputs) = (window.strides[axis], window.output_size(axis, input).as_fixed()?);
        let before = window.before[axis].div_ceil(stride);
        let input = Split::new(input.as_fixed()?, 0, stride);
        let weights = Split::new(window.size[axis], before * stride - window.before[axis], stride);
        let after = (outputs + weights.size - 1).checked_sub(input.size + before)?;
        (window.dilations[axis] == 1).then_some(Self { input, weights, before, after })
    }
}

/// `None` unless it spares the Cube a quarter of its work.
pub fn space_to_depth<'ir>(b: &Builder<'ir>, conv: &Convolution<'ir>) -> Result<Option<Value<'ir>>> {
    let (shape, block) = (conv.input.shape(), conv.block_channels());
    let &[_, channels, rows, columns] = conv.weight_shape.as_slice() else { return Ok(None) };
    let old_depth = block * rows * columns;
    let pixels = conv.window.strides[0].saturating_mul(conv.window.strides[1]);
    if 2 * channels > block || shape[1] != channels.into() || pixels > old_depth {
        return Ok(None);
    }
    let (Some(y), Some(x)) = (Side::new(&conv.window, 0, &shape[2]), Side::new(&conv.window, 1, &shape[3]))
    else {
        return Ok(None);
    };
    let padded = (channels..block).find(|padded| (padded * pixels).is_multiple_of(block)).unwrap_or(block);
    let new_depth = padded * pixels * y.weights.size * x.weights.size;
    if 4 * new_depth > 3 * old_depth {
        return Ok(None);
    }

    // Rearranging the input is our choice, and does the work of no source node.
    let unnamed = b.located(Location::unknown(b.context()));
    let input = rearrange(&unnamed, conv.input, conv.pad_value, padded, [y.input, x.input])?;
    let weights = rearrange(b, conv.weights, Scalar::ZERO, padded, [y.weights, x.weights])?;
    let window = Window {
        before: vec![y.before, x.before],
        after: vec![y.after, x.after],
        ..Window::new(&[y.weights.size, x.weights.size])
    };
    b.push(conv.op(window, None), &[input, weights]).map(Some)
}

/// Pads `value` with `fill`, up to `channels` channels, and moves both strides into those.
fn rearrange<'ir>(
    b: &Builder<'ir>,
    value: Value<'ir>,
    fill: Scalar,
    channels: usize,
    [y, x]: [Split; 2],
) -> Result<Value<'ir>> {
    let shape = value.shape();
    let before = dims([0, 0, y.before, x.before]);
    let after = vec![Dim::ZERO, Dim::from(channels) - shape[1].clone(), y.after.into(), x.after.into()];
    let whole = b.fold(Op::Pad { before, after, value: fill }, &[value])?;
    let with_first = |sizes: &[usize]| [vec![shape[0].clone()], dims(sizes.iter().copied())].concat();
    let split = b.reshape(whole, &with_first(&[channels, y.size, y.stride, x.size, x.stride]))?;
    let moved = b.transpose(split, &[0, 1, 3, 5, 2, 4])?;
    b.reshape(moved, &with_first(&[channels * y.stride * x.stride, y.size, x.size]))
}
