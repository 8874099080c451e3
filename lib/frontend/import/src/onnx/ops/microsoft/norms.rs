//! Norms with the sums and look-ups around them.

use anyhow::{Context, Result, bail, ensure};
use ge_tensor::DType;

use super::plus;
use crate::draft::{Expr, Quantization};
use crate::onnx::node::Node;
use crate::onnx::ops::quantized::per_tensor_as_scalar;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::many("EmbedLayerNormalization", 1, |n| embed(n, n.optional(8), |value, _| Ok(value))),
    Importer::new("GatedRMSNorm", 1, gated_rms_norm),
    Importer::new("GroupNorm", 1, |n| group_norm(n, n.input(0)?)),
    Importer::many("QEmbedLayerNormalization", 1, quantized_embed),
    Importer::many("SkipGroupNorm", 1, skip_group_norm),
    Importer::many("SkipLayerNormalization", 1, skip_layer_norm),
    Importer::many("SkipSimplifiedLayerNormalization", 1, skip_rms_norm),
];

fn epsilon(node: Node) -> Result<f64> {
    node.attribute_or("epsilon", 1e-12)
}

/// The bias comes first, so that it stays beside the product that it belongs to.
fn skip_sum(node: Node, bias: usize) -> Result<Expr> {
    Ok(plus(node.input(0)?, node.optional(bias)) + node.input(1)?)
}

fn skip_layer_norm(node: Node) -> Result<Vec<Expr>> {
    let (sum, epsilon) = (skip_sum(node, 4)?, epsilon(node)?);
    let axes = [sum.axis(-1)?];
    let y = plus(sum.layer_norm(&axes, epsilon)? * node.input(2)?, node.optional(3));
    let [mean, variance] = sum.moments(&axes)?;
    Ok(vec![y, mean.cast(DType::F32), (variance + epsilon).rsqrt().cast(DType::F32), sum])
}

fn skip_rms_norm(node: Node) -> Result<Vec<Expr>> {
    let (sum, epsilon) = (skip_sum(node, 3)?, epsilon(node)?);
    let axes = [sum.axis(-1)?];
    let inverse = (sum.widen().square().mean(&axes)? + epsilon).rsqrt().cast(DType::F32);
    let mean = node.draft().full(DType::F32, &inverse.shape(), 0.0)?;
    Ok(vec![sum.rms_norm(&axes, epsilon)? * node.input(2)?, mean, inverse, sum])
}

/// Normalises each group of as many values as there are gains.
fn gated_rms_norm(node: Node) -> Result<Expr> {
    let (x, gain, gate) = (node.input(0)?, node.input(1)?.widen(), node.input(2)?.widen());
    let last = x.axis(-1)?;
    let groups = x.widen().replace_axis(last, &[x.dim(last).div_floor(gain.size(0)?.max(1)), gain.dim(0)])?;
    let normal = groups.rms_norm(&[last + 1], node.attribute_or("epsilon", 1e-5)?)? * gain;
    let is_silu = node.choice("activation", &[("silu", true), ("swish", true), ("sigmoid", false)])?;
    Ok((normal.reshape(&x.shape())? * if is_silu { gate.silu() } else { gate.sigmoid() }).cast(x.dtype()))
}

/// `real` gives the values of an input, or of rows from it, given that input's number.
fn embed<'d>(
    node: Node<'d>,
    positions: Option<Expr<'d>>,
    real: impl Fn(Expr<'d>, usize) -> Result<Expr<'d>>,
) -> Result<Vec<Expr<'d>>> {
    // This only tells shape inference whether there is a second result.
    node.without_effect(&["mask_index_type"]);
    let words = node.input(0)?;
    let [batch, length] = words.dims()?;
    let rows = |table: usize, at: Expr<'d>| real(node.input(table)?.gather(0, at)?, table);
    let placed = positions.map_or_else(|| real(node.input(3)?.narrow(0, 0, length)?, 3), |at| rows(3, at))?;
    ensure!(
        node.optional(1).is_some() == node.optional(4).is_some(),
        "segment_ids and their table must come together"
    );
    let sum = plus(rows(2, words)? + placed, node.optional(1).map(|segments| rows(4, segments)).transpose()?);
    let y = sum.layer_norm(&[2], epsilon(node)?)? * real(node.input(5)?, 5)? + real(node.input(6)?, 6)?;
    let lengths = match node.optional(7) {
        Some(mask) => mask.eq(1).cast(DType::I32).sum(&[1])?.flatten()?,
        None => node.draft().full(DType::I32, &[batch], 0)?,
    };
    Ok(vec![y, lengths, sum])
}

fn quantized_embed(node: Node) -> Result<Vec<Expr>> {
    embed(node, None, |levels, index| {
        let [scale, zero_point] = [6, 11].map(|distance| per_tensor_as_scalar(node.input(index + distance)?));
        Ok(levels.dequantize(Quantization { scale: scale?, zero_point: zero_point? }))
    })
}

fn has_channels_last(node: Node) -> Result<bool> {
    node.attribute_or("channels_last", true)
}

fn group_norm<'d>(node: Node<'d>, x: Expr<'d>) -> Result<Expr<'d>> {
    let normalise = |x: Expr<'d>| {
        let per_channel = |index| node.input(index)?.cast(x.dtype()).along(1, x);
        let normal = x.group_norm(node.required("groups")?, node.attribute_or("epsilon", 1e-5)?)?;
        let y = normal * per_channel(1)? + per_channel(2)?;
        match node.required::<i64>("activation")? {
            0 => Ok(y),
            1 => Ok(y.silu()),
            other => bail!("activation must be 0 or 1, not {other}"),
        }
    };
    if has_channels_last(node)? { x.with_channels_first(normalise) } else { normalise(x) }
}

fn skip_group_norm(node: Node) -> Result<Vec<Expr>> {
    let (x, skip) = (node.input(0)?, node.input(3)?);
    x.dims::<4>().context("the input")?;
    let (channels, pixels) = if has_channels_last(node)? { (3, [1, 2]) } else { (1, [2, 3]) };
    let bias = node.optional(4).map(|bias| bias.along(channels, x)).transpose()?;
    let sum = plus(x, bias) + if skip.rank() == 2 { skip.unsqueeze_all(&pixels)? } else { skip };
    Ok(vec![group_norm(node, sum)?, sum])
}
