//! Matrix products and normalisation layers.

use anyhow::{Context, Result};
use ge_tensor::Dim;

use crate::aten::node::Node;
use crate::aten::table::Importer;
use crate::draft::Expr;

pub const IMPORTERS: &[Importer] = &[
    Importer::many("_native_batch_norm_legit", batch_norm),
    Importer::many("_native_batch_norm_legit_functional", batch_norm),
    Importer::many("_native_batch_norm_legit_no_training", batch_norm),
    Importer::new("addmm", addmm),
    Importer::new("bmm", |n| n.x()?.matmul(n.promoted("mat2")?)),
    Importer::new("mm", |n| n.x()?.matmul(n.promoted("mat2")?)),
    Importer::many("native_group_norm", group_norm),
    Importer::many("native_layer_norm", layer_norm),
];

fn addmm(node: Node) -> Result<Expr> {
    let product = node.promoted("mat1")?.matmul(node.promoted("mat2")?)?;
    // Alpha may be what brings the sums into the range of a 16-bit float.
    let product = match node.get("alpha")? {
        1.0 => product,
        alpha => product.unrounded()?.scale(alpha),
    };
    let (bias, beta) = (node.x()?.cast(product.dtype()), node.get("beta")?);
    Ok(if beta == 0.0 { product } else { product + bias.scale(beta) })
}

/// Applies the optional `weight` and `bias`, which `align` shapes.
fn affine<'d>(node: Node<'d>, x: Expr<'d>, align: impl Fn(Expr<'d>) -> Result<Expr<'d>>) -> Result<Expr<'d>> {
    let parameter = |name| node.optional::<Expr>(name)?.map(|value| align(value.cast(x.dtype()))).transpose();
    let scaled = parameter("weight")?.map_or(x, |weight| x * weight);
    Ok(parameter("bias")?.map_or(scaled, |bias| scaled + bias))
}

/// The result, and the mean and reciprocal deviation that the gradient needs.
fn layer_norm(node: Node) -> Result<Vec<Expr>> {
    let (x, epsilon) = (node.tensor("input")?, node.get("eps")?);
    let first = x
        .rank()
        .checked_sub(node.get::<Vec<Dim>>("normalized_shape")?.len())
        .context("it has too few axes")?;
    let axes: Vec<_> = (first..x.rank()).collect();
    let [mean, variance] = x.moments(&axes)?;
    Ok(vec![affine(node, x.layer_norm(&axes, epsilon)?, Ok)?, mean, (variance + epsilon).rsqrt()])
}

fn group_norm(node: Node) -> Result<Vec<Expr>> {
    let x = node.implied(&["N", "C", "HxW"]).tensor("input")?;
    let (groups, epsilon) = (node.get("group")?, node.get("eps")?);
    let [mean, variance] = x.split_axis(1, groups)?.to_matrix(2)?.moments(&[1])?;
    let y = affine(node, x.group_norm(groups, epsilon)?, |parameter| parameter.along(1, x))?;
    Ok(vec![y, mean, (variance + epsilon).rsqrt()])
}

/// The result, the batch's mean and reciprocal deviation, and the new running statistics.
fn batch_norm<'d>(node: Node<'d>) -> Result<Vec<Expr<'d>>> {
    let x = node.tensor("input")?;
    let (epsilon, momentum): (f64, f64) = (node.get("eps")?, node.get("momentum")?);
    let wide = x.widen();
    let parameter = |name, default: f64| match node.optional::<Expr>(name)? {
        Some(value) => value.cast(wide.dtype()).along(1, x),
        None => Ok(wide.alike(default)),
    };
    let (gain, bias) = (parameter("weight", 1.0)?, parameter("bias", 0.0)?);
    let (old_mean, old_variance) = (parameter("running_mean", 0.0)?, parameter("running_var", 1.0)?);
    if !node.flag("training")? {
        let nothing = node.draft().full(wide.dtype(), &[Dim::ZERO], 0)?;
        return Ok(vec![
            x.batch_norm([gain, bias, old_mean, old_variance], epsilon)?,
            nothing,
            nothing,
            old_mean,
            old_variance,
        ]);
    }
    let [mean, variance] = x.moments(&x.axes_except(1))?;
    let count = wide.alike(x.element_count().div_floor(x.dim(1)));
    let running = |old: Expr<'d>, new: Expr<'d>| old * (1.0 - momentum) + new * momentum;
    Ok(vec![
        x.batch_norm([gain, bias, mean, variance], epsilon)?,
        mean,
        (variance + epsilon).rsqrt(),
        running(old_mean, mean),
        running(old_variance, variance * count / (count - 1.0)),
    ])
}
