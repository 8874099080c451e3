//! Moves the stride of a convolution with few input channels into those channels.
//!
//! Three channels fill a fifth of a block. With stride 2, the four pixels that a step skips become
//! channels too, and the window shrinks to a quarter.

use anyhow::Result;
use ge_graph::{GraphBuilder, GraphValue};
use ge_ir::{Builder, Location, Value};
use ge_ops::{Op, Window};
use ge_tensor::{Dim, Scalar};

use super::groups::{Convolution, dims};

/// One spatial axis, after the move.
struct Side {
    stride: usize,
    size: usize,
    /// The input's padding up to a whole number of strides.
    rounding: usize,
    window: usize,
    /// The zero taps before the weights, which make the padding a whole number of strides.
    shift: usize,
    before: usize,
    after: usize,
}

impl Side {
    fn new(window: &Window, axis: usize, input: &Dim) -> Option<Self> {
        let (stride, outputs) = (window.strides[axis], window.output_size(axis, input).as_fixed()?);
        let (input, before) = (input.as_fixed()?, window.before[axis].div_ceil(stride));
        let (size, shift) = (input.div_ceil(stride), before * stride - window.before[axis]);
        let taps = (window.size[axis] + shift).div_ceil(stride);
        let after = (outputs + taps - 1).checked_sub(size + before)?;
        (window.dilations[axis] == 1).then_some(Self {
            stride,
            size,
            rounding: size * stride - input,
            window: taps,
            shift,
            before,
            after,
        })
    }
}

pub fn space_to_depth<'ir>(b: &Builder<'ir>, conv: &Convolution<'ir>) -> Result<Option<Value<'ir>>> {
    let (shape, block) = (conv.input.shape(), conv.block_channels());
    let &[_, channels, rows, columns] = conv.weight_shape.as_slice() else { return Ok(None) };
    let (Some(y), Some(x)) = (Side::new(&conv.window, 0, &shape[2]), Side::new(&conv.window, 1, &shape[3]))
    else {
        return Ok(None);
    };
    let padded =
        (channels..).find(|padded| (padded * y.stride * x.stride).is_multiple_of(block)).unwrap_or(channels);
    let depth = padded * y.stride * x.stride * y.window * x.window;
    if 2 * channels > block || shape[1] != channels.into() || 4 * depth > 3 * block * rows * columns {
        return Ok(None);
    }

    let rearrange =
        |b: &Builder<'ir>, value: Value<'ir>, fill: Scalar, padding: [[usize; 2]; 2], sizes: [usize; 2]| {
            let (before, after) = (
                dims(&[0, 0, padding[0][0], padding[1][0]]),
                dims(&[0, padded - channels, padding[0][1], padding[1][1]]),
            );
            let whole = b.fold(Op::Pad { before, after, value: fill }, &[value])?;
            let with_first = |sizes: &[usize]| [vec![value.shape()[0].clone()], dims(sizes)].concat();
            let split = b.reshape(whole, &with_first(&[padded, sizes[0], y.stride, sizes[1], x.stride]))?;
            let moved = b.transpose(split, &[0, 1, 3, 5, 2, 4])?;
            b.reshape(moved, &with_first(&[padded * y.stride * x.stride, sizes[0], sizes[1]]))
        };
    // Rearranging the input is our choice, and does the work of no source node.
    let unnamed = b.located(Location::unknown(b.context()));
    let input = rearrange(
        &unnamed,
        conv.input,
        conv.pad_value,
        [[0, y.rounding], [0, x.rounding]],
        [y.size, x.size],
    )?;
    let zero_taps = |side: &Side, taps: usize| [side.shift, side.window * side.stride - taps - side.shift];
    let weights = rearrange(
        b,
        conv.weights,
        Scalar::ZERO,
        [zero_taps(&y, rows), zero_taps(&x, columns)],
        [y.window, x.window],
    )?;
    let window = Window {
        before: vec![y.before, x.before],
        after: vec![y.after, x.after],
        ..Window::new(&[y.window, x.window])
    };
    b.push(conv.op(window, None), &[input, weights]).map(Some)
}
