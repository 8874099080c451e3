//! Normalisation layers and losses.

use anyhow::{Result, bail, ensure};
use ge_tensor::DType;

use crate::draft::{Expr, LossReduction};
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::many("BatchNormalization", 7, batch_norm),
    Importer::new("GroupNormalization", 18, group_norm),
    Importer::new("InstanceNormalization", 6, instance_norm),
    Importer::new("LRN", 1, local_response_norm),
    Importer::many("LayerNormalization", 1, layer_norm).note("Below opset 17, as ONNX Runtime writes it"),
    Importer::new("LpNormalization", 1, lp_norm),
    Importer::new("MeanVarianceNormalization", 9, mean_variance_norm),
    Importer::new("NegativeLogLikelihoodLoss", 12, |n| likelihood_loss(n, n.input(0)?)),
    Importer::new("RMSNormalization", 23, rms_norm),
    Importer::many("SimplifiedLayerNormalization", 1, simplified_layer_norm).note("ONNX Runtime's"),
    Importer::many("SoftmaxCrossEntropyLoss", 12, cross_entropy_loss),
];

fn epsilon(node: Node) -> Result<f64> {
    node.attribute_or("epsilon", 1e-5)
}

/// The input, in a type at least as wide as `stash_type`. The norms keep statistics in f32 anyway.
fn stashed(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    Ok(if node.attribute("stash_type")? == Some(DType::F64) { x.cast(DType::F64) } else { x })
}

fn trailing_axes(node: Node) -> Result<Vec<usize>> {
    let x = node.input(0)?;
    Ok((x.axis(node.attribute_or("axis", -1)?)?..x.rank()).collect())
}

fn batch_norm(node: Node) -> Result<Vec<Expr>> {
    let x = node.input(0)?;
    let (epsilon, momentum) = (epsilon(node)?, node.attribute_or("momentum", 0.9)?);
    // Without `spatial`, the parameters cover the other axes too, and broadcast as they are.
    let spatial = node.attribute_or("spatial", true)?;
    let channel_axis = x.rank().min(2).saturating_sub(1);
    let parameter = |index| {
        let value = node.input(index)?.cast(x.widen().dtype());
        if spatial { value.along(channel_axis, x) } else { Ok(value) }
    };
    let (gain, bias, mean, variance) = (parameter(1)?, parameter(2)?, parameter(3)?, parameter(4)?);
    if !node.flag("training_mode")? {
        return Ok(vec![x.batch_norm([gain, bias, mean, variance], epsilon)?]);
    }
    let [batch_mean, batch_variance] = x.moments(&x.axes_except(channel_axis))?;
    let mut results = vec![x.batch_norm([gain, bias, batch_mean, batch_variance], epsilon)?];
    for (index, old, new) in [(3, mean, batch_mean), (4, variance, batch_variance)] {
        let running = old * momentum + new * (1.0 - momentum);
        results.push(running.flatten()?.cast(node.input(index)?.dtype()));
    }
    Ok(results)
}

fn group_norm(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let groups = node.required("num_groups")?;
    let normal = stashed(node)?.group_norm(groups, epsilon(node)?)?.cast(x.dtype());
    let per_channel = |index| {
        let parameter = node.input(index)?;
        // Opset 18 has one value for each group.
        let copies = if node.opset() < 21 { x.size(1)? / groups } else { 1 };
        parameter.repeat_each(0, copies)?.along(1, x)
    };
    Ok(normal * per_channel(1)? + per_channel(2)?)
}

fn instance_norm(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let normal = x.layer_norm(&x.spatial_axes()?, epsilon(node)?)?;
    Ok(normal * node.input(1)?.along(1, x)? + node.input(2)?.along(1, x)?)
}

fn layer_norm(node: Node) -> Result<Vec<Expr>> {
    let x = node.input(0)?;
    let (axes, epsilon) = (trailing_axes(node)?, epsilon(node)?);
    let scaled = stashed(node)?.layer_norm(&axes, epsilon)?.cast(x.dtype()) * node.input(1)?;
    let y = node.optional(2).map_or(scaled, |bias| scaled + bias);
    if node.output_count() == 1 {
        return Ok(vec![y]);
    }
    let stash_type = node.attribute_or("stash_type", DType::F32)?;
    let [mean, variance] = stashed(node)?.moments(&axes)?;
    Ok(vec![y, mean.cast(stash_type), (variance + epsilon).rsqrt().cast(stash_type)])
}

fn rms_norm(node: Node) -> Result<Expr> {
    let gain = node.input(1)?;
    Ok(stashed(node)?.rms_norm(&trailing_axes(node)?, epsilon(node)?)?.cast(gain.dtype()) * gain)
}

fn simplified_layer_norm(node: Node) -> Result<Vec<Expr>> {
    let mean_square = stashed(node)?.widen().square().mean(&trailing_axes(node)?)?;
    let inverse = (mean_square + epsilon(node)?).rsqrt().cast(node.attribute_or("stash_type", DType::F32)?);
    Ok(vec![rms_norm(node)?, inverse])
}

fn local_response_norm(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let size: usize = node.required("size")?;
    ensure!(size > 0, "size must be positive");
    let (alpha, beta) = (node.attribute_or("alpha", 1e-4)?, node.attribute_or("beta", 0.75)?);
    let bias = node.attribute_or("bias", 1.0)?;
    x.local_response_norm(x.axis(1)?, [(size - 1) / 2, size / 2], alpha / size as f64, beta, bias)
}

fn lp_norm(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let axes = [x.axis(node.attribute_or("axis", -1)?)?];
    let norm = match node.attribute_or::<i64>("p", 2)? {
        1 => x.widen().abs().sum(&axes)?,
        2 => x.widen().square().sum(&axes)?.sqrt(),
        other => bail!("p must be 1 or 2, not {other}"),
    };
    Ok(norm.eq(0.0).select(0.0, x.widen() / norm).cast(x.dtype()))
}

fn mean_variance_norm(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let axes = x.axes(&node.attribute_or("axes", vec![0, 2, 3])?)?;
    let [mean, variance] = x.moments(&if axes.is_empty() { x.all_axes() } else { axes })?;
    Ok(((x.widen() - mean) / (variance.sqrt() + node.attribute_or("epsilon", 1e-9)?)).cast(x.dtype()))
}

fn likelihood_loss<'d>(node: Node<'d>, log_probabilities: Expr<'d>) -> Result<Expr<'d>> {
    let reductions =
        [("mean", LossReduction::Mean), ("sum", LossReduction::Sum), ("none", LossReduction::None)];
    let reduction = node.choice("reduction", &reductions)?;
    let ignored = node.attribute("ignore_index")?;
    log_probabilities.likelihood_loss(node.input(1)?, node.optional(2), ignored, reduction)
}

fn cross_entropy_loss(node: Node) -> Result<Vec<Expr>> {
    let scores = node.input(0)?;
    let log_probabilities = scores.widen().log_softmax(&[scores.axis(1)?])?;
    let loss = likelihood_loss(node, log_probabilities)?;
    Ok(vec![loss.cast(scores.dtype()), log_probabilities.cast(scores.dtype())])
}
