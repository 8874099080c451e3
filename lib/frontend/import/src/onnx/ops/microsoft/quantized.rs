//! The ops of 8-bit quantisation.

use anyhow::{Result, ensure};
use ge_ops::ReduceOp;
use ge_tensor::DType;

use super::plus;
use crate::draft::{Expr, Quantization};
use crate::onnx::node::Node;
use crate::onnx::ops::linear::gemm_product;
use crate::onnx::ops::quantized::{
    add_integer_bias, dequantize, integer_product, per_tensor_as_scalar, qlinear_conv, quantize, real_input,
    requantized,
};
use crate::onnx::ops::recurrent::quantized_lstm;
use crate::onnx::ops::windows::pooling;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("DequantizeLinear", 1, dequantize),
    Importer::many("DynamicQuantizeLSTM", 1, quantized_lstm),
    Importer::new("DynamicQuantizeMatMul", 1, dynamic_matmul),
    Importer::new("MatMulInteger16", 1, integer_matmul_of_words),
    Importer::new("MatMulIntegerToFloat", 1, integer_matmul_to_float),
    Importer::new("NhwcMaxPool", 1, |n| {
        n.input(0)?.with_channels_first(|x| x.pool(ReduceOp::Max, &pooling(n)?))
    }),
    Importer::new("QGemm", 1, gemm),
    Importer::new("QLinearAdd", 1, |n| binary(n, real_input(n, 0, 0)? + real_input(n, 3, 0)?)),
    Importer::new("QLinearAveragePool", 1, |n| {
        pool(n, |n, x| x.average_pool(&pooling(n)?, n.flag("count_include_pad")?))
    }),
    Importer::new("QLinearConcat", 1, concat),
    Importer::new("QLinearConv", 1, conv),
    Importer::new("QLinearGlobalAveragePool", 1, |n| pool(n, |_, x| x.mean(&x.spatial_axes()?))),
    Importer::new("QLinearLeakyRelu", 1, |n| {
        unary(n, real_input(n, 0, 0)?.leaky_relu(n.attribute_or("alpha", 0.01)?))
    }),
    Importer::new("QLinearMul", 1, |n| binary(n, real_input(n, 0, 0)? * real_input(n, 3, 0)?)),
    Importer::new("QLinearReduceMean", 1, mean),
    Importer::new("QLinearSigmoid", 1, |n| unary(n, real_input(n, 0, 0)?.sigmoid())),
    Importer::new("QLinearSoftmax", 1, softmax),
    Importer::new("QLinearWhere", 1, select),
    Importer::new("QuantizeLinear", 1, quantize),
];

fn unary<'d>(node: Node<'d>, y: Expr<'d>) -> Result<Expr<'d>> {
    requantized(node, y, 3, node.input(0)?.dtype())
}

fn binary<'d>(node: Node<'d>, y: Expr<'d>) -> Result<Expr<'d>> {
    requantized(node, y, 6, node.input(0)?.dtype())
}

fn on_image<'d>(
    node: Node<'d>,
    x: Expr<'d>,
    op: impl FnOnce(Expr<'d>) -> Result<Expr<'d>>,
) -> Result<Expr<'d>> {
    if node.flag("channels_last")? { x.with_channels_first(op) } else { op(x) }
}

fn pool(node: Node, op: for<'d> fn(Node<'d>, Expr<'d>) -> Result<Expr<'d>>) -> Result<Expr> {
    unary(node, on_image(node, real_input(node, 0, 0)?, |x| op(node, x))?)
}

fn conv(node: Node) -> Result<Expr> {
    on_image(node, node.input(0)?, |x| qlinear_conv(node, x))
}

fn mean(node: Node) -> Result<Expr> {
    let x = real_input(node, 0, 0)?;
    let listed = x.axes(&node.attribute_or("axes", Vec::new())?)?;
    let axes = if listed.is_empty() { x.all_axes() } else { listed };
    let mean = x.mean(&axes)?;
    unary(node, if node.attribute_or("keepdims", true)? { mean } else { mean.squeeze(&axes)? })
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
    let weights = node.input(1)?;
    let zero_point = node.optional(3).unwrap_or_else(|| weights.alike(0));
    let product =
        node.input(0)?.quantized_matmul(weights, Quantization { scale: node.input(2)?, zero_point })?;
    Ok(plus(product, node.optional(4)))
}

fn integer_matmul_of_words(node: Node) -> Result<Expr> {
    let (left, right) = (node.input(0)?, node.input(1)?);
    let dtype = if left.dtype().is_signed() || right.dtype().is_signed() { DType::I32 } else { DType::U32 };
    Ok(left.centred(None).matmul(right.centred(None))?.cast(dtype))
}

fn integer_matmul_to_float(node: Node) -> Result<Expr> {
    let (sums, left_scale) = (integer_product(node, 4)?, node.input(2)?);
    let scale = per_tensor_as_scalar(left_scale.widen() * node.input(3)?.widen())?;
    Ok(plus((sums.cast(DType::F32) * scale).cast(left_scale.dtype()), node.optional(6)))
}
