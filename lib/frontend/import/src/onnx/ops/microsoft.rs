//! The `com.microsoft` ops that ONNX Runtime's quantiser writes, and its fused activations.

use anyhow::{Result, ensure};
use ge_tensor::DType;

use super::linear::gemm_product;
use super::quantized::{
    add_integer_bias, dequantize, integer_product, per_tensor_as_scalar, quantize, real_input, requantized,
};
use super::windows::pooling;
use crate::draft::{Expr, Quantization};
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const DOMAIN: &str = "com.microsoft";

pub const IMPORTERS: &[Importer] = &[
    Importer::new("BiasGelu", 1, |n| Ok((n.input(0)? + n.input(1)?).gelu(false))),
    Importer::new("DequantizeLinear", 1, dequantize),
    Importer::new("DynamicQuantizeMatMul", 1, dynamic_matmul),
    Importer::new("FastGelu", 1, |n| Ok(plus(n.input(0)?, n.optional(1)).gelu(true))),
    Importer::new("Gelu", 1, |n| Ok(n.input(0)?.gelu(false))),
    Importer::new("MatMulIntegerToFloat", 1, integer_matmul_to_float),
    Importer::new("QGemm", 1, gemm),
    Importer::new("QLinearAdd", 1, |n| binary(n, real_input(n, 0, 0)? + real_input(n, 3, 0)?)),
    Importer::new("QLinearAveragePool", 1, |n| {
        pool(n, |n, x| x.average_pool(&pooling(n)?, n.flag("count_include_pad")?))
    }),
    Importer::new("QLinearConcat", 1, concat),
    Importer::new("QLinearGlobalAveragePool", 1, |n| pool(n, |_, x| x.mean(&x.spatial_axes()?))),
    Importer::new("QLinearLeakyRelu", 1, |n| {
        unary(n, real_input(n, 0, 0)?.leaky_relu(n.attribute_or("alpha", 0.01)?))
    }),
    Importer::new("QLinearMul", 1, |n| binary(n, real_input(n, 0, 0)? * real_input(n, 3, 0)?)),
    Importer::new("QLinearSigmoid", 1, |n| unary(n, real_input(n, 0, 0)?.sigmoid())),
    Importer::new("QLinearSoftmax", 1, softmax),
    Importer::new("QLinearWhere", 1, select),
    Importer::new("QuantizeLinear", 1, quantize),
    Importer::new("QuickGelu", 1, |n| {
        Ok(n.input(0)? * (n.input(0)? * n.attribute_or("alpha", 1.702)?).sigmoid())
    }),
];

fn plus<'d>(x: Expr<'d>, bias: Option<Expr<'d>>) -> Expr<'d> {
    bias.map_or(x, |bias| x + bias)
}

fn unary<'d>(node: Node<'d>, y: Expr<'d>) -> Result<Expr<'d>> {
    requantized(node, y, 3, node.input(0)?.dtype())
}

fn binary<'d>(node: Node<'d>, y: Expr<'d>) -> Result<Expr<'d>> {
    requantized(node, y, 6, node.input(0)?.dtype())
}

fn pool(node: Node, op: for<'d> fn(Node<'d>, Expr<'d>) -> Result<Expr<'d>>) -> Result<Expr> {
    let x = real_input(node, 0, 0)?;
    let channels = x.axis(if node.flag("channels_last")? { -1 } else { 1 })?;
    unary(node, op(node, x.move_axis(channels, 1)?)?.move_axis(1, channels)?)
}

fn concat(node: Node) -> Result<Expr> {
    let count = node.inputs()?.len();
    ensure!(count % 3 == 2, "each input needs a scale and a zero point");
    let parts: Vec<_> =
        (2..count).step_by(3).map(|first| real_input(node, first, 0)).collect::<Result<_>>()?;
    let first = node.input(2)?;
    requantized(node, Expr::concat(&parts, first.axis(node.required("axis")?)?)?, 0, first.dtype())
}

fn softmax(node: Node) -> Result<Expr> {
    let x = real_input(node, 0, 0)?;
    let axis = x.axis(node.attribute_or("axis", -1)?)?;
    let end = if node.required::<i64>("opset")? < 13 { x.rank() } else { axis + 1 };
    unary(node, x.softmax(&(axis..end).collect::<Vec<_>>())?)
}

fn select(node: Node) -> Result<Expr> {
    let y = node.input(0)?.select(real_input(node, 1, 0)?, real_input(node, 4, 0)?);
    requantized(node, y, 7, node.input(1)?.dtype())
}

fn gemm(node: Node) -> Result<Expr> {
    let columns = if node.flag("transB")? { 0 } else { 1 };
    let product = gemm_product(node, real_input(node, 0, 0)?, real_input(node, 3, columns)?)?;
    let y = add_integer_bias(node, product, node.optional(6))?.scale(node.attribute_or("alpha", 1.0)?);
    if node.optional(7).is_some() { requantized(node, y, 7, node.input(0)?.dtype()) } else { Ok(y) }
}

fn dynamic_matmul(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let fitted = Quantization::fitted_to(x)?;
    let sums = x
        .quantize(fitted)
        .centred(Some(fitted.zero_point))
        .matmul(node.input(1)?.centred(node.optional(3)))?;
    Ok(plus(sums.cast(DType::F32) * (fitted.scale * node.input(2)?), node.optional(4)))
}

fn integer_matmul_to_float(node: Node) -> Result<Expr> {
    let (sums, left_scale) = (integer_product(node, 4)?, node.input(2)?);
    let scale = per_tensor_as_scalar(left_scale.widen() * node.input(3)?.widen())?;
    Ok(plus((sums.cast(DType::F32) * scale).cast(left_scale.dtype()), node.optional(6)))
}
