//! Ops on images. Those with the channels last are wrapped in transposes, which cancel between layers.

use anyhow::{Result, bail, ensure};
use ge_ops::ReduceOp;
use itertools::Itertools;

use crate::draft::{BlockOrder, Expr, Padding, Sliding};
use crate::tensorflow::node::Node;
use crate::tensorflow::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("AvgPool", |n| on_image(n, 0, |x| x.average_pool(&pooling(n)?, false))),
    Importer::new("AvgPool3D", |n| on_image(n, 0, |x| x.average_pool(&pooling(n)?, false))),
    Importer::new("BiasAdd", |n| Ok(n.input(0)? + per_channel(n, 1)?)),
    Importer::new("Conv2D", conv),
    Importer::new("Conv2DBackpropInput", conv_transpose),
    Importer::new("Conv3D", conv),
    Importer::new("Conv3DBackpropInputV2", conv_transpose),
    Importer::new("DepthToSpace", |n| {
        on_image(n, 0, |x| x.depth_to_space(n.required("block_size")?, BlockOrder::BlockFirst))
    }),
    Importer::new("DepthwiseConv2dNative", depthwise_conv),
    Importer::new("FusedBatchNorm", batch_norm).note("first output only"),
    Importer::new("FusedBatchNormV2", batch_norm).note("first output only"),
    Importer::new("FusedBatchNormV3", batch_norm).note("first output only"),
    Importer::new("LRN", local_response_norm),
    Importer::new("MaxPool", |n| on_image(n, 0, |x| x.pool(ReduceOp::Max, &pooling(n)?))),
    Importer::new("MaxPool3D", |n| on_image(n, 0, |x| x.pool(ReduceOp::Max, &pooling(n)?))),
    Importer::new("SpaceToDepth", |n| {
        on_image(n, 0, |x| x.space_to_depth(n.required("block_size")?, BlockOrder::BlockFirst))
    }),
];

fn has_channels_last(node: Node) -> Result<bool> {
    match node.attribute_or("data_format", "NHWC")? {
        "NHWC" | "NDHWC" => Ok(true),
        "NCHW" | "NCDHW" => Ok(false),
        other => bail!("data_format {other:?} is not supported"),
    }
}

fn channel_axis(node: Node, x: Expr) -> Result<usize> {
    x.axis(if has_channels_last(node)? { -1 } else { 1 })
}

/// Applies `op` to an input with its channels on axis 1.
fn on_image<'d>(
    node: Node<'d>,
    index: usize,
    op: impl FnOnce(Expr<'d>) -> Result<Expr<'d>>,
) -> Result<Expr<'d>> {
    let x = node.input(index)?;
    let channels = channel_axis(node, x)?;
    op(x.move_axis(channels, 1)?)?.move_axis(1, channels)
}

fn per_channel(node: Node, index: usize) -> Result<Expr> {
    let x = node.input(0)?;
    node.input(index)?.along(channel_axis(node, x)?, x)
}

/// The entries for the spatial axes, of a list that covers all axes and is `neutral` on the others.
fn spatial<T: PartialEq>(node: Node, name: &str, mut values: Vec<T>, neutral: Option<T>) -> Result<Vec<T>> {
    ensure!(values.len() > 2, "{name} must cover every axis");
    let channels = values.remove(if has_channels_last(node)? { values.len() - 1 } else { 1 });
    let batch = values.remove(0);
    let is_neutral = neutral.is_none_or(|neutral| batch == neutral && channels == neutral);
    ensure!(is_neutral, "{name} on the batch or the channels is not supported");
    Ok(values)
}

fn sliding(node: Node, size: Vec<usize>) -> Result<Sliding> {
    let rank = size.len();
    let list = |name| spatial(node, name, node.attribute_or(name, vec![1; rank + 2])?, Some(1));
    let padding = match node.required("padding")? {
        "VALID" => Padding::Explicit(vec![(0, 0); rank]),
        "SAME" => Padding::Same { extra_first: false },
        "EXPLICIT" => {
            let pads = node.required::<Vec<usize>>("explicit_paddings")?.into_iter().tuples().collect();
            Padding::Explicit(spatial(node, "padding", pads, Some((0, 0)))?)
        }
        other => bail!("padding {other:?} is not supported"),
    };
    Sliding::new(size, list("strides")?, list("dilations")?, padding)
}

fn pooling(node: Node) -> Result<Sliding> {
    sliding(node, spatial(node, "ksize", node.required("ksize")?, Some(1))?)
}

/// The filter, from `[..., inputs, outputs]` to `[outputs, inputs, ...]`.
fn filter(weights: Expr) -> Result<Expr> {
    let last = weights.axis(-1)?;
    weights.move_axis(last, 0)?.move_axis(last, 1)
}

fn conv(node: Node) -> Result<Expr> {
    let weights = filter(node.input(1)?)?;
    let window = sliding(node, weights.kernel_size()?)?;
    on_image(node, 0, |x| {
        let groups = x.dim(1).div_floor(weights.dim(1)).as_fixed().filter(|&groups| groups > 0);
        x.conv(weights, &window, groups.unwrap_or(1))
    })
}

fn depthwise_conv(node: Node) -> Result<Expr> {
    let weights = node.input(1)?;
    let channels = weights.size(2)?;
    let weights = filter(weights.merge_axes(2..4)?.unsqueeze(2)?)?;
    on_image(node, 0, |x| x.conv(weights, &sliding(node, weights.kernel_size()?)?, channels))
}

fn conv_transpose(node: Node) -> Result<Expr> {
    let weights = filter(node.input(1)?)?;
    let window = sliding(node, weights.kernel_size()?)?;
    let shape = node.input(0)?.to_sizes("input_sizes")?;
    let sizes = if shape.len() == window.rank() { shape } else { spatial(node, "input_sizes", shape, None)? };
    on_image(node, 2, |x| x.conv_transpose(weights, &window, 1, &window.crops_for_sizes(&sizes)?))
}

fn batch_norm(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    // This only concerns the running statistics, which are not supported as outputs.
    node.without_effect("exponential_avg_factor");
    let [mean, variance] = match node.attribute_or("is_training", true)? {
        true => x.moments(&x.axes_except(channel_axis(node, x)?))?,
        false => [per_channel(node, 3)?, per_channel(node, 4)?],
    };
    x.batch_norm(
        [per_channel(node, 1)?, per_channel(node, 2)?, mean, variance],
        node.attribute_or("epsilon", 1e-4)?,
    )
}

fn local_response_norm(node: Node) -> Result<Expr> {
    let (x, radius) = (node.input(0)?, node.attribute_or("depth_radius", 5)?);
    let (alpha, beta) = (node.attribute_or("alpha", 1.0)?, node.attribute_or("beta", 0.5)?);
    x.local_response_norm(x.axis(-1)?, [radius; 2], alpha, beta, node.attribute_or("bias", 1.0)?)
}
