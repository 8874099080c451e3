//! Random ops.

use anyhow::{Result, ensure};
use ge_tensor::{DType, Dim, dims};

use crate::draft::{Expr, Noise};
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("Bernoulli", 15, bernoulli),
    Importer::many("Dropout", 7, dropout),
    Importer::new("Multinomial", 7, multinomial),
    Importer::new("RandomNormal", 1, |n| normal(n, DType::F32, &listed_shape(n)?)),
    Importer::new("RandomNormalLike", 1, |n| normal(n, n.input(0)?.dtype(), &n.input(0)?.shape())),
    Importer::new("RandomUniform", 1, |n| uniform(n, DType::F32, &listed_shape(n)?)),
    Importer::new("RandomUniformLike", 1, |n| uniform(n, n.input(0)?.dtype(), &n.input(0)?.shape())),
];

fn noise_by(node: Node, seed: Option<f64>) -> Result<Noise> {
    match seed {
        Some(seed) => node.draft().seeded_noise(&seed.to_le_bytes()),
        None => node.draft().noise(node.first_output()),
    }
}

fn noise(node: Node) -> Result<Noise> {
    noise_by(node, node.attribute("seed")?)
}

fn listed_shape(node: Node) -> Result<Vec<Dim>> {
    Ok(dims(node.required::<Vec<usize>>("shape")?))
}

fn float_type(node: Node, default: DType) -> Result<DType> {
    let dtype = node.attribute_or("dtype", default)?;
    ensure!(dtype.is_float(), "the result must be a float, not {dtype}\n  help: set the attribute dtype");
    Ok(dtype)
}

fn normal<'d>(node: Node<'d>, default: DType, shape: &[Dim]) -> Result<Expr<'d>> {
    let dtype = float_type(node, default)?;
    let standard = noise(node)?.normal(shape)?.cast(dtype.accumulator());
    Ok((standard.scale(node.attribute_or("scale", 1.0)?) + node.attribute_or("mean", 0.0)?).cast(dtype))
}

fn uniform<'d>(node: Node<'d>, default: DType, shape: &[Dim]) -> Result<Expr<'d>> {
    let (low, high) = (node.attribute_or("low", 0.0)?, node.attribute_or("high", 1.0)?);
    Ok(noise(node)?.uniform(float_type(node, default)?, shape)?.widened(|unit| unit.scale(high - low) + low))
}

fn bernoulli(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    Ok(noise(node)?.bernoulli(&x.shape(), x)?.cast(node.attribute_or("dtype", x.dtype())?))
}

fn multinomial(node: Node) -> Result<Expr> {
    let count: usize = node.attribute_or("sample_size", 1)?;
    Ok(noise(node)?.categorical(node.input(0)?, count.into())?.cast(node.attribute_or("dtype", DType::I32)?))
}

fn dropout(node: Node) -> Result<Vec<Expr>> {
    let (draft, x) = (node.draft(), node.input(0)?);
    // Up to opset 11, where this is an attribute, a model cannot say that it trains.
    node.without_effect(&["ratio"]);
    let (ratio, seed) = (node.optional(1), node.attribute::<i64>("seed")?);
    let training = node.optional(2).unwrap_or_else(|| draft.scalar(DType::Bool, false));
    let ratio = ratio.unwrap_or_else(|| draft.scalar(DType::F32, 0.5)).reshape(&[])?;
    let share = training.reshape(&[])?.select(ratio, 0.0);
    let is_zero =
        |value: Expr| anyhow::Ok(value.constant_value()?.is_some_and(|value| value.as_f64() == 0.0));
    if is_zero(training)? || is_zero(ratio)? {
        let mask_type = if node.opset() < 10 { x.dtype() } else { DType::Bool };
        return Ok(vec![x, draft.full(mask_type, &x.shape(), 1.0)?]);
    }
    let is_valid = ratio.constant_value()?.is_none_or(|ratio| (0.0..1.0).contains(&ratio.as_f64()));
    ensure!(is_valid, "ratio must be at least 0 and below 1");
    Ok(noise_by(node, seed.map(|seed| seed as f64))?.dropout(x, share)?.into())
}
