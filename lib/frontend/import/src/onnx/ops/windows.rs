//! Convolutions and pooling.

use anyhow::{Result, ensure};
use ge_ops::ReduceOp;
use ge_tensor::Dim;
use itertools::izip;

use super::ascend;
use crate::draft::{Expr, Padding, Sliding};
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("AveragePool", 7, average_pool)
        .note("Not dilated with both ceil_mode and count_include_pad"),
    Importer::many("CausalConvWithState", 27, causal_conv),
    Importer::new("Col2Im", 18, col2im),
    Importer::new("Conv", 1, conv),
    Importer::new("ConvTranspose", 1, conv_transpose),
    Importer::new("GlobalAveragePool", 1, |n| n.input(0)?.mean(&n.input(0)?.spatial_axes()?)),
    Importer::new("GlobalLpPool", 2, |n| lp_pool(n, |_, x| x.sum(&x.spatial_axes()?))),
    Importer::new("GlobalMaxPool", 1, |n| n.input(0)?.reduce(ReduceOp::Max, &n.input(0)?.spatial_axes()?)),
    Importer::new("LpPool", 2, |n| lp_pool(n, |n, x| x.pool(ReduceOp::Sum, &pooling(n)?))),
    Importer::many("MaxPool", 1, max_pool),
    Importer::new("MaxUnpool", 9, max_unpool),
];

/// The window that a node's attributes describe, for a kernel of this size.
pub fn sliding(node: Node, size: Vec<usize>) -> Result<Sliding> {
    let rank = size.len();
    let declared = node.attribute_or("kernel_shape", size.clone())?;
    ensure!(declared == size, "kernel_shape {declared:?} differs from the weights' {size:?}");
    let pads = node.attribute_or("pads", vec![0_usize; 2 * rank])?;
    ensure!(pads.len() == 2 * rank, "there are {} pads for {rank} axes", pads.len());
    let modes = [
        ("NOTSET", None),
        ("", None),
        ("VALID", None),
        ("SAME_UPPER", Some(false)),
        ("SAME_LOWER", Some(true)),
    ];
    let is_valid = node.attribute("auto_pad")? == Some("VALID");
    let padding = match node.choice("auto_pad", &modes)? {
        Some(extra_first) => Padding::Same { extra_first },
        None if is_valid => Padding::Explicit(vec![(0, 0); rank]),
        None => {
            Padding::Explicit(izip!(&pads, &pads[rank..]).map(|(&before, &after)| (before, after)).collect())
        }
    };
    let strides = node.attribute_or("strides", vec![1; rank])?;
    Sliding::new(size, strides, node.attribute_or("dilations", vec![1; rank])?, padding)
}

pub fn pooling(node: Node) -> Result<Sliding> {
    Ok(sliding(node, node.required("kernel_shape")?)?.rounding_up(node.flag("ceil_mode")?))
}

/// As in ONNX Runtime and PyTorch, what a last window hangs over the padding by is never counted.
/// ONNX's own reference counts it, and only that says what a dilated window should do.
fn average_pool(node: Node) -> Result<Expr> {
    let (window, counts_padding) = (pooling(node)?, node.flag("count_include_pad")?);
    ensure!(
        !(counts_padding
            && node.flag("ceil_mode")?
            && window.dilations().iter().any(|&dilation| dilation > 1)),
        "runtimes disagree on the divisor of a dilated window with both ceil_mode and count_include_pad\n  \
         help: turn ceil_mode off, and add the padding that the last window needs"
    );
    node.input(0)?.average_pool(&window, counts_padding)
}

pub fn conv(node: Node) -> Result<Expr> {
    let (x, weights) = (node.input(0)?, node.input(1)?);
    let (window, groups) = (sliding(node, weights.kernel_size()?)?, node.attribute_or("group", 1)?);
    let [x, weights] = ascend::operands(x, weights)?;
    x.conv(weights, &window, groups)?.add_per_channel(node.optional(2))
}

fn conv_transpose(node: Node) -> Result<Expr> {
    let (x, weights) = (node.input(0)?, node.input(1)?);
    let window = sliding(node, weights.kernel_size()?)?;
    let extra = node.attribute_or("output_padding", vec![0; window.rank()])?;
    let full = window.spread_sizes(x, &extra)?;
    let same = match window.padding() {
        Padding::Same { extra_first } => Some(*extra_first),
        Padding::Explicit(_) => None,
    };
    let sizes: Option<Vec<Dim>> = match (node.attribute::<Vec<usize>>("output_shape")?, same) {
        // Some exporters list the batch and the channels too.
        (Some(shape), _) => Some(
            shape.iter().skip(shape.len().saturating_sub(window.rank())).map(|&size| size.into()).collect(),
        ),
        (None, Some(_)) => {
            Some(izip!(&x.shape()[2..], window.strides()).map(|(size, &stride)| size * stride).collect())
        }
        (None, None) => None,
    };
    let crops: Vec<(Dim, Dim)> = match sizes {
        None => window.crops_for_padding(&full),
        Some(sizes) => {
            ensure!(sizes.len() == full.len(), "output_shape must have {} sizes", full.len());
            let round_up = usize::from(same != Some(false));
            let crop = |(full, size): (Dim, Dim)| (((full - &size).max(0) + round_up).div_floor(2), size);
            izip!(full, sizes).map(crop).collect()
        }
    };
    x.conv_transpose(weights, &window, node.attribute_or("group", 1)?, &crops)?
        .add_per_channel(node.optional(2))
}

pub fn causal_conv(node: Node) -> Result<Vec<Expr>> {
    let (x, weights) = (node.input(0)?, node.input(1)?);
    let [_, _, length] = x.dims()?;
    let dilations = vec![node.attribute_or("dilation", 1)?];
    let window = Sliding::new(weights.kernel_size()?, vec![1], dilations, Padding::Explicit(vec![(0, 0)]))?;
    let history = window.reach(0) - 1;
    let padded = match node.optional(3) {
        Some(past) => Expr::concat(&[past, x], 2)?,
        None => x.pad_axis(2, history, 0, 0.0)?,
    };
    let is_gated = node.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    let bias = node.optional(2);
    let state = padded.narrow(2, length.clone(), history)?;
    if length == Dim::ZERO {
        return Ok(vec![x, state]);
    }
    let y = padded.conv(weights, &window, x.size(1)?)?.add_per_channel(bias)?;
    Ok(vec![if is_gated { y.silu() } else { y }, state])
}

fn col2im(node: Node) -> Result<Expr> {
    let sizes = node.input(1)?.to_sizes("image_shape")?;
    let block = node.input(2)?.to_ints("block_shape")?.into_iter().map(crate::model_file::checked_size);
    let window = sliding(node, block.collect::<Result<_>>()?)?;
    let x = node.input(0)?;
    let [batch, rows, places] = x.dims()?;
    x.reshape(&[batch, rows.div_floor(window.volume()), window.volume(), places])?
        .overlap_add(&window, &sizes)
}

fn lp_pool(node: Node, sum: for<'d> fn(Node<'d>, Expr<'d>) -> Result<Expr<'d>>) -> Result<Expr> {
    let x = node.input(0)?;
    let p = node.attribute_or::<i64>("p", 2)? as f64;
    Ok(sum(node, x.widen().abs().pow(p))?.pow(1.0 / p).cast(x.dtype()))
}

fn max_pool(node: Node) -> Result<Vec<Expr>> {
    let (x, window) = (node.input(0)?, pooling(node)?);
    let is_column_major = node.flag("storage_order")?;
    let y = x.pool(ReduceOp::Max, &window)?;
    if !node.wants(1) {
        return Ok(vec![y]);
    }
    let mut axes = x.spatial_axes()?;
    if is_column_major {
        axes.reverse();
    }
    let (numbers, area) = x.numbering(&axes)?;
    let planes = y.numbering(&[0, 1])?.0;
    Ok(vec![y, x.label_of_maximum(&window, numbers)? + planes * area])
}

fn max_unpool(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let window = sliding(node, node.required("kernel_shape")?)?;
    let full = window.spread_sizes(x, &vec![0; window.rank()])?;
    let shape = match node.optional(2) {
        Some(shape) => shape.to_sizes("output_shape")?,
        None => {
            let sizes = window.crops_for_padding(&full).into_iter().map(|(_, size)| size);
            x.shape().into_iter().take(2).chain(sizes).collect()
        }
    };
    let zeros = node.draft().full(x.dtype(), &shape, 0.0)?;
    zeros.flatten()?.scatter(node.input(1)?.flatten()?, x.flatten()?, None)?.reshape(&shape)
}
