//! Convolution and pooling, and their gradients.

use anyhow::{Context, Result};
use ge_ops::ReduceOp;
use ge_tensor::Dim;
use itertools::Itertools;

use crate::aten::node::Node;
use crate::aten::table::Importer;
use crate::draft::{Expr, Padding, Sliding};

pub const IMPORTERS: &[Importer] = &[
    Importer::new("_adaptive_avg_pool2d", |n| adaptive_pool(n, 2)),
    Importer::new("_adaptive_avg_pool2d_backward", |n| adaptive_pool_backward(n, 2)),
    Importer::new("_adaptive_avg_pool3d", |n| adaptive_pool(n, 3)),
    Importer::new("_adaptive_avg_pool3d_backward", |n| adaptive_pool_backward(n, 3)),
    Importer::new("avg_pool2d", |n| average_pool(n, 2)),
    Importer::new("avg_pool2d_backward", |n| average_pool_backward(n, 2)),
    Importer::new("avg_pool3d", |n| average_pool(n, 3)),
    Importer::new("avg_pool3d_backward", |n| average_pool_backward(n, 3)),
    Importer::new("convolution", convolution),
    Importer::many("convolution_backward", convolution_backward),
    Importer::many("max_pool2d_with_indices", |n| max_pool(n, 2)),
    Importer::new("max_pool2d_with_indices_backward", |n| max_pool_backward(n, 2)),
    Importer::many("max_pool3d_with_indices", |n| max_pool(n, 3)),
    Importer::new("max_pool3d_with_indices_backward", |n| max_pool_backward(n, 3)),
];

fn sliding(node: Node, size: Vec<usize>) -> Result<Sliding> {
    let rank = size.len();
    let strides = node.per_axis("stride", rank)?.unwrap_or_else(|| size.clone());
    let pads = node.per_axis("padding", rank)?.unwrap_or(vec![0; rank]).into_iter().map(|pad| (pad, pad));
    let dilations = node.per_axis("dilation", rank)?.unwrap_or(vec![1; rank]);
    Ok(Sliding::new(size, strides, dilations, Padding::Explicit(pads.collect()))?
        .rounding_up(node.flag("ceil_mode")?))
}

fn pooling(node: Node, rank: usize) -> Result<Sliding> {
    sliding(node, node.per_axis("kernel_size", rank)?.unwrap_or_default())
}

/// A tensor with a batch axis, which pooling lets the user leave out.
fn batched<'d>(node: Node<'d>, name: &'static str, rank: usize) -> Result<Expr<'d>> {
    node.tensor(name)?.with_rank(rank + 2)
}

fn spatial(shape: Vec<Dim>) -> Vec<Dim> {
    shape.into_iter().skip(2).collect()
}

fn convolution(node: Node) -> Result<Expr> {
    let (x, weights) = (node.implied(&["output_padding"]).tensor("input")?, node.tensor("weight")?);
    let (window, groups) = (sliding(node, weights.kernel_size()?)?, node.get("groups")?);
    let y = match node.flag("transposed")? {
        true => {
            x.conv_transpose(weights, &window, groups, &window.crops_for_sizes(&spatial(node.shape()?))?)?
        }
        false => x.conv(weights, &window, groups)?,
    };
    y.add_per_channel(node.optional("bias")?)
}

fn convolution_backward<'d>(node: Node<'d>) -> Result<Vec<Expr<'d>>> {
    node.implied(&["bias_sizes", "output_padding", "output_mask"]);
    let (gradient, x, weights) = (node.tensor("grad_output")?, node.tensor("input")?, node.tensor("weight")?);
    let (window, groups) = (sliding(node, weights.kernel_size()?)?, node.get("groups")?);
    let (of_input, image, windows) = match node.flag("transposed")? {
        true => (gradient.conv(weights, &window, groups)?, gradient, x),
        false => (
            gradient.conv_transpose(
                weights,
                &window,
                groups,
                &window.crops_for_sizes(&spatial(x.shape()))?,
            )?,
            x,
            gradient,
        ),
    };
    // Both become [group, channel or kernel entry, image and window].
    let matrices = |value: Expr<'d>| value.swap_axes(0, 1)?.to_matrix(1)?.split_axis(0, groups);
    let patches = image.patches(&window, 0)?.merge_axes(1..3)?;
    let of_weights = matrices(windows)?.matmul_transposed(matrices(patches)?)?;
    Ok(vec![of_input, of_weights, gradient.sum(&gradient.axes_except(1))?])
}

fn window_divisors<'d>(node: Node<'d>, x: Expr<'d>, window: &Sliding) -> Result<Expr<'d>> {
    let counts = x.window_counts(window, node.flag("count_include_pad")?)?;
    Ok(node.optional::<f64>("divisor_override")?.map_or(counts, |divisor| x.alike(divisor)))
}

fn average_pool(node: Node, rank: usize) -> Result<Expr> {
    let (x, window) = (batched(node, "self", rank)?.widen(), pooling(node, rank)?);
    Ok(x.pool(ReduceOp::Sum, &window)? / window_divisors(node, x, &window)?)
}

fn average_pool_backward(node: Node, rank: usize) -> Result<Expr> {
    let (x, window) = (batched(node, "self", rank)?, pooling(node, rank)?);
    let shares = batched(node, "grad_output", rank)?.widen() / window_divisors(node, x.widen(), &window)?;
    let ones = [x.dim(1), Dim::ONE].into_iter().chain(window.size().iter().map(Dim::from)).collect_vec();
    let ones = node.draft().full(x.dtype(), &ones, 1)?;
    shares.cast(x.dtype()).conv_transpose(
        ones,
        &window,
        x.size(1)?,
        &window.crops_for_sizes(&spatial(x.shape()))?,
    )
}

fn max_pool(node: Node, rank: usize) -> Result<Vec<Expr>> {
    let (x, window) = (batched(node, "self", rank)?, pooling(node, rank)?);
    Ok(vec![
        x.pool(ReduceOp::Max, &window)?,
        x.label_of_maximum(&window, x.numbering(&x.spatial_axes()?)?.0)?,
    ])
}

fn max_pool_backward(node: Node, rank: usize) -> Result<Expr> {
    node.implied(&["kernel_size", "stride", "padding", "dilation", "ceil_mode"]);
    let planes = |name| batched(node, name, rank)?.to_matrix(2);
    let zeros = node.draft().full(node.dtype(), &planes("self")?.shape(), 0)?;
    zeros.scatter_elements(1, planes("indices")?, planes("grad_output")?, Some(ReduceOp::Sum))
}

fn last_sizes(shape: &[Dim], rank: usize) -> Result<&[Dim]> {
    Ok(&shape[shape.len().checked_sub(rank).context("it has too few axes")?..])
}

fn adaptive_pool(node: Node, rank: usize) -> Result<Expr> {
    node.implied(&["output_size"]).input()?.adaptive_average_pool(last_sizes(&node.shape()?, rank)?)
}

fn adaptive_pool_backward(node: Node, rank: usize) -> Result<Expr> {
    node.tensor("grad_output")?.adaptive_average_pool_gradient(last_sizes(&node.input()?.shape(), rank)?)
}
