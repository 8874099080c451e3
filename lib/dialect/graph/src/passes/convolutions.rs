//! Expresses every convolution as a 2-D one, which is what the Cube's img2col load takes.

use anyhow::Result;
use ge_ir::{Builder, Pass, Value};
use ge_ops::{Op, Window};
use ge_tensor::Dim;

use super::rules::{self, Replacement, as_node};
use crate::{GraphBuilder, GraphValue, Primitive};

pub const PASS: Pass =
    Pass::new("convolve-in-2d", "Turns 1-D and 3-D convolutions into 2-D ones", |module, _| {
        rules::apply(module, &[&[add_height, keep_height, unfold_depth]])
    });

const HEIGHT: usize = 2;
/// Unfolding builds two ops for each plane of a 3-D window.
const DEEPEST_WINDOW: usize = 4096;

fn add_height<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let mut op = node.op.clone();
    let Op::Conv { window, .. } = &mut op else { return Ok(None) };
    if window.rank() != 1 {
        return Ok(None);
    }
    let Window { size, strides, dilations, before, after } = window;
    for (list, value) in [(size, 1), (strides, 1), (dilations, 1), (before, 0), (after, 0)] {
        list.insert(0, value);
    }
    b.reshape(b.fold(op, &with_height(b, &node.inputs)?)?, &node.ty.shape).map(Some)
}

fn with_height<'ir>(b: &Builder<'ir>, values: &[Value<'ir>]) -> Result<Vec<Value<'ir>>> {
    let reshape = |&value: &Value<'ir>| {
        let mut shape = value.shape();
        shape.insert(HEIGHT, Dim::ONE);
        let taller =
            value.primitive().filter(|node| matches!(node.op, Op::Reshape { .. })).map(|node| node.inputs[0]);
        taller.filter(|taller| taller.shape() == shape).map_or_else(|| b.reshape(value, &shape), Ok)
    };
    values.iter().map(reshape).collect()
}

/// Element-wise ops after a 1-D convolution keep its height of 1, so no reshape splits the epilogue.
fn keep_height<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    if !node.op.is_elementwise() || node.ty.rank() != 3 {
        return Ok(None);
    }
    let drops_height = |reshape: &Primitive| {
        let Op::Reshape { shape } = &reshape.op else { return false };
        let taller = [&shape[..HEIGHT], &[Dim::ONE], &shape[HEIGHT..]].concat();
        reshape.inputs[0].shape() == taller && follows_convolution(reshape.inputs[0])
    };
    let Some(reshape) = node.inputs.iter().filter_map(|input| input.primitive()).find(drops_height) else {
        return Ok(None);
    };
    let result = b.fold(node.op.clone(), &with_height(b, &node.inputs)?)?;
    as_node(b, &reshape).reshape(result, &node.ty.shape).map(Some)
}

fn follows_convolution(value: Value) -> bool {
    const LONGEST_EPILOGUE: usize = 16;
    let chain = std::iter::successors(value.primitive(), |node| {
        node.op.is_elementwise().then(|| node.inputs[0].primitive())?
    });
    chain.take(LONGEST_EPILOGUE).any(|node| matches!(node.op, Op::Conv { .. }))
}

/// Each output depth becomes an image of the batch, and the planes that its window covers become channels.
fn unfold_depth<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let Op::Conv { window, group_width, pad_value, result } = &node.op else { return Ok(None) };
    if window.rank() != 3 || window.size[0] > DEEPEST_WINDOW {
        return Ok(None);
    }
    let along_depth = |amount: usize| [0, 0, amount, 0, 0].map(Dim::from).to_vec();
    let pad = Op::Pad {
        before: along_depth(window.before[0]),
        after: along_depth(window.after[0]),
        value: *pad_value,
    };
    let x = b.fold(pad, &node.inputs[..1])?;
    let [batch, channels, _, height, width] = &sizes(x.shape());
    let [_, outputs, depth, new_height, new_width] = &sizes(node.ty.shape.clone());
    let shape = |sizes: &[&Dim]| ge_tensor::dims(sizes.iter().copied());

    let plane = |tap: usize| {
        let (starts, steps) =
            (along_depth(tap * window.dilations[0]), vec![1, 1, window.strides[0] as i64, 1, 1]);
        let planes = b.fold(
            Op::Slice { starts, steps, sizes: shape(&[batch, channels, depth, height, width]) },
            &[x],
        )?;
        b.reshape(planes, &shape(&[batch, channels, &Dim::ONE, depth, height, width]))
    };
    let stacked = b.concat(&(0..window.size[0]).map(plane).collect::<Result<Vec<_>>>()?, 2)?;
    let images = b.transpose(stacked, &[0, 3, 1, 2, 4, 5])?;
    let images =
        b.reshape(images, &shape(&[&(batch * depth), &(channels * window.size[0]), height, width]))?;
    let [_, inputs, taps, rows, columns] = &sizes(node.inputs[1].shape());
    let weights = b.reshape(node.inputs[1], &shape(&[outputs, &(inputs * taps), rows, columns]))?;

    let Window { size, strides, dilations, before, after } = window;
    let [size, strides, dilations, before, after] =
        [size, strides, dilations, before, after].map(|list| list[1..].to_vec());
    let window = Window { size, strides, dilations, before, after };
    let flat = Op::Conv { window, group_width: *group_width, pad_value: *pad_value, result: *result };
    let maps = b.reshape(
        b.fold(flat, &[images, weights])?,
        &shape(&[batch, depth, outputs, new_height, new_width]),
    )?;
    b.transpose(maps, &[0, 2, 1, 3, 4]).map(Some)
}

fn sizes(shape: Vec<Dim>) -> [Dim; 5] {
    shape.try_into().expect("a 3-D convolution has rank 5")
}
