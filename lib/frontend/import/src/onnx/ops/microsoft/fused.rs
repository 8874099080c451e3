//! Products, convolutions and activations with their neighbours, and early copies of standard ops.

use anyhow::{Context, Result, bail, ensure};

use super::plus;
use crate::draft::{Expr, Interpolation, Rounding};
use crate::onnx::node::Node;
use crate::onnx::ops::images::grid_sample;
use crate::onnx::ops::linear::gemm;
use crate::onnx::ops::shapes::trilu;
use crate::onnx::ops::windows::{causal_conv, conv, sliding};
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("BiasAdd", 1, |n| Ok(n.input(0)? + n.input(1)? + n.input(2)?)),
    Importer::new("BiasGelu", 1, |n| Ok((n.input(0)? + n.input(1)?).gelu(false))),
    Importer::new("BiasSplitGelu", 1, split_gelu),
    Importer::many("CausalConvWithState", 1, causal_conv).note("One spatial axis, with the channels first"),
    Importer::new("CropAndResize", 1, crop_and_resize),
    Importer::new("ExpandDims", 1, |n| n.input(0)?.unsqueeze_all(&n.input(1)?.to_ints("axis")?)),
    Importer::new("FastGelu", 1, |n| Ok(plus(n.input(0)?, n.optional(1)).gelu(true))),
    Importer::new("FusedConv", 1, fused_conv),
    Importer::new("FusedGemm", 1, fused_gemm),
    Importer::new("FusedMatMul", 1, fused_matmul),
    Importer::new("GatedAdd", 1, gated_add),
    Importer::new("GatherND", 1, |n| n.input(0)?.gather_nd(0, n.input(1)?)),
    Importer::new("Gelu", 1, |n| Ok(n.input(0)?.gelu(false))),
    Importer::new(
        "GemmFastGelu",
        1,
        |n| Ok(plus(n.input(0)?.matmul(n.input(1)?)?, n.optional(2)).gelu(true)),
    ),
    Importer::new("GridSample", 1, grid_sample),
    Importer::many("LinearAttentionGate", 1, linear_attention_gate),
    Importer::new("NhwcConv", 1, channels_last_conv),
    Importer::new("QuickGelu", 1, |n| {
        Ok(n.input(0)? * n.input(0)?.scale(n.attribute_or("alpha", 1.702)?).sigmoid())
    }),
    Importer::new("Range", 1, range),
    Importer::new("TransposeMatMul", 1, fused_matmul),
    Importer::new("Trilu", 1, trilu),
];

/// Applies the op that the attribute `activation` names. `parameters` are its attributes, in ONNX's order.
fn activate<'d>(node: Node<'d>, x: Expr<'d>, parameters: &[f64]) -> Result<Expr<'d>> {
    Ok(match (node.attribute_or("activation", "")?, parameters) {
        ("", _) => x,
        ("Relu", _) => x.relu(),
        ("Sigmoid", _) => x.sigmoid(),
        ("Tanh", _) => x.tanh(),
        ("Softplus", _) => x.softplus(),
        ("Softsign", _) => x.softsign(),
        ("HardSwish", _) => x.hard_swish(),
        ("LeakyRelu", &[slope]) => x.leaky_relu(slope),
        ("Elu", &[alpha]) => x.elu(alpha),
        ("ThresholdedRelu", &[least]) => x.threshold(least),
        ("Clip", &[low, high]) => x.clamp(low, high),
        ("HardSigmoid", &[slope, offset]) => x.hard_sigmoid(slope, offset),
        ("Selu", &[alpha, scale]) => x.selu(alpha, scale),
        ("ScaledTanh", &[alpha, beta]) => x.scale(beta).tanh().scale(alpha),
        ("ParametricSoftplus", &[alpha, beta]) => x.scale(beta).softplus().scale(alpha),
        (name, _) => bail!(
            "the activation {name:?} with {} parameters is not supported\n  \
             help: use the model from before ONNX Runtime optimised it",
            parameters.len()
        ),
    })
}

fn fused_conv(node: Node) -> Result<Expr> {
    activate(node, plus(conv(node)?, node.optional(3)), &node.attribute_or("activation_params", Vec::new())?)
}

fn fused_gemm(node: Node) -> Result<Expr> {
    let mut parameters = Vec::new();
    for name in ["activation_alpha", "activation_beta", "activation_gamma"] {
        parameters.extend(node.attribute::<f64>(name)?);
    }
    activate(node, gemm(node)?, &parameters)
}

fn fused_matmul(node: Node) -> Result<Expr> {
    let operand = |index, batch_flag, flag| {
        let x = node.input(index)?;
        let x = if node.flag(batch_flag)? { x.move_axis(0, x.axis(-2)?)? } else { x };
        anyhow::Ok((x, node.flag(flag)? && x.rank() > 1))
    };
    let ((a, transposes_a), (b, transposes_b)) =
        (operand(0, "transBatchA", "transA")?, operand(1, "transBatchB", "transB")?);
    let a = if transposes_a { a.transpose_matrices()? } else { a };
    let product = if transposes_b { a.matmul_transposed(b)? } else { a.matmul(b)? };
    Ok(match node.attribute_or("alpha", 1.0)? {
        1.0 => product,
        // It may be what brings the sums into the range of a 16-bit float.
        alpha => product.unrounded()?.scale(alpha).cast(product.dtype()),
    })
}

fn channels_last_conv(node: Node) -> Result<Expr> {
    let weights = node.input(1)?;
    let weights = weights.move_axis(weights.axis(-1)?, 1)?;
    let (window, groups) = (sliding(node, weights.kernel_size()?)?, node.attribute_or("group", 1)?);
    node.input(0)?
        .with_channels_first(|x| x.conv(weights, &window, groups)?.add_per_channel(node.optional(2)))
}

fn split_gelu(node: Node) -> Result<Expr> {
    let sum = node.input(0)? + node.input(1)?;
    let [value, gate] = sum.split_into(sum.axis(-1)?)?;
    Ok(value * gate.gelu(false))
}

fn gated_add(node: Node) -> Result<Expr> {
    let gate = node.input(2)?;
    let projected = node.optional(3).map(|weights| gate.matmul(weights)).transpose()?;
    Ok(node.input(0)? + node.input(1)? * projected.map_or(gate, Expr::sigmoid))
}

fn linear_attention_gate(node: Node) -> Result<Vec<Expr>> {
    let (x, bias) = (node.input(0)?, node.input(1)?);
    let decay = ((x.cast(bias.dtype()) + bias).softplus() * node.input(2)?).cast(x.dtype());
    Ok([decay].into_iter().chain(node.optional(3).map(Expr::sigmoid)).collect())
}

fn range(node: Node) -> Result<Expr> {
    let start = node.input(0)?.reshape(&[])?;
    let step = node.optional(2).unwrap_or_else(|| start.alike(1));
    Expr::range(start, node.input(1)?.reshape(&[])?, step.reshape(&[])?)
}

fn crop_and_resize(node: Node) -> Result<Expr> {
    let modes = [
        ("bilinear", Interpolation::Linear),
        ("nearest", Interpolation::Nearest(Rounding::HalfUp { slack: 0.0 })),
    ];
    let (x, sizes) = (node.input(0)?, node.input(3)?.to_sizes("crop_size")?);
    ensure!(x.dtype().is_float(), "the image must hold floats");
    let sizes = sizes.try_into().ok().context("crop_size must have two values")?;
    let fill = node.attribute_or("extrapolation_value", 0.0)?;
    let crops =
        x.crop_and_resize(node.input(1)?, node.input(2)?, sizes, node.choice("mode", &modes)?, fill)?;
    Ok(crops.move_axis(3, 1)?.cast(x.dtype()))
}
