//! ONNX's quantised ops. Those with scales become dequantise, a float op and quantise, which is the one
//! form that the int8 rewrites take to the Cube.

use anyhow::{Result, ensure};
use ge_tensor::{DType, MAX_RANK};

use super::windows::sliding;
use crate::draft::{Expr, Narrow, Quantization};
use crate::onnx::narrow::Format;
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("ConvInteger", 10, conv_integer),
    Importer::new("DequantizeLinear", 10, dequantize),
    Importer::many("DynamicQuantizeLinear", 11, dynamic_quantize),
    Importer::new("MatMulInteger", 10, |n| integer_product(n, 2)),
    Importer::new("QLinearConv", 10, |n| qlinear_conv(n, n.input(0)?)),
    Importer::new("QLinearMatMul", 10, qlinear_matmul),
    Importer::new("QuantizeLinear", 10, quantize).note("To integers only"),
];

/// The scale at input `first` and the zero point after it, each shaped by `align` unless it is one value.
pub fn parameters<'d>(
    node: Node<'d>,
    first: usize,
    levels: DType,
    align: impl Fn(Expr<'d>) -> Result<Expr<'d>>,
) -> Result<Quantization<'d>> {
    let shaped =
        |value: Expr<'d>| if value.element_count().is_one() { value.reshape(&[]) } else { align(value) };
    let zero_point = node.optional(first + 1).unwrap_or_else(|| node.draft().scalar(levels, 0));
    Ok(Quantization { scale: shaped(node.input(first)?)?.widen(), zero_point: shaped(zero_point)? })
}

/// Input `first` as real numbers, with the scale and zero point that follow it. Those may vary along `axis`.
pub fn real_input(node: Node, first: usize, axis: i64) -> Result<Expr> {
    let levels = node.input(first)?;
    Ok(levels.dequantize(parameters(node, first + 1, levels.dtype(), |value| per_axis(value, axis, levels))?))
}

/// Quantises a result by the scale and zero point from input `first` on.
pub fn requantized<'d>(node: Node<'d>, y: Expr<'d>, first: usize, levels: DType) -> Result<Expr<'d>> {
    Ok(y.quantize(parameters(node, first, levels, Ok)?))
}

/// A vector lies along the axis. Anything else already has the operand's rank.
fn per_axis<'d>(value: Expr<'d>, axis: i64, operand: Expr<'d>) -> Result<Expr<'d>> {
    if value.rank() == 1 { value.along(operand.axis(axis)?, operand) } else { Ok(value) }
}

/// Input 0 with its parameters per tensor, per axis or per block, as QuantizeLinear's and DequantizeLinear's
/// attributes say. Whole blocks get an axis of their own, so that their scales need not be repeated.
fn with_parameters(node: Node, levels: DType) -> Result<(Expr, Quantization)> {
    let x = node.input(0)?;
    let (axis, block) = (node.attribute_or("axis", 1)?, node.attribute_or::<usize>("block_size", 0)?);
    if block == 0 {
        return Ok((x, parameters(node, 1, levels, |value| per_axis(value, axis, x))?));
    }
    let axis = x.axis(axis)?;
    if !x.dim(axis).rem_floor(block).is_zero() || x.rank() == MAX_RANK {
        return Ok((x, parameters(node, 1, levels, |value| value.spread_over_blocks(block, axis, x))?));
    }
    let blocks = x.replace_axis(axis, &[x.dim(axis).div_floor(block), block.into()])?;
    Ok((blocks, parameters(node, 1, levels, |value| value.unsqueeze(axis + 1))?))
}

fn output_dtype(node: Node, name: &str) -> Result<Option<DType>> {
    if node.attribute_or::<i64>(name, 0)? == 0 { Ok(None) } else { node.attribute(name) }
}

pub fn quantize(node: Node) -> Result<Expr> {
    // Only 8-bit floats can be told not to saturate.
    node.without_effect(&["saturate"]);
    let format = Format::of(node.attribute_or("output_dtype", 0)?);
    let declared = match format {
        Some(format) => Some(format.dtype()),
        None => output_dtype(node, "output_dtype")?,
    };
    let (x, mut parameters) = with_parameters(node, declared.unwrap_or(DType::U8))?;
    let levels = parameters.zero_point.dtype();
    ensure!(
        declared.is_none_or(|dtype| dtype == levels),
        "output_dtype differs from the zero point's {levels}"
    );
    let scale_type = Some(node.input(1)?.dtype()).filter(|dtype| dtype.is_float()).unwrap_or(DType::F32);
    parameters.scale = parameters.scale.cast(output_dtype(node, "precision")?.unwrap_or(scale_type));
    let narrow = format.map(Format::narrow).or(parameters.zero_point.narrow_type());
    ensure!(
        narrow != Some(Narrow::Floats),
        "quantising to floats of 8 bits or fewer is not supported\n  \
         help: quantise the model to int8, or only its weights"
    );
    let y = x.quantize(parameters).reshape(&node.input(0)?.shape())?;
    match narrow {
        Some(narrow @ Narrow::Integers { low, high }) => Ok(y.clamp(low, high).standing_for(narrow)),
        _ => Ok(y),
    }
}

pub fn dequantize(node: Node) -> Result<Expr> {
    let given = node.input(0)?;
    let dtype = output_dtype(node, "output_dtype")?.unwrap_or(node.input(1)?.dtype());
    let (x, parameters) = with_parameters(node, given.dtype())?;
    let real = if given.narrow_type() == Some(Narrow::Floats) {
        let [x, zero_point] = [x, parameters.zero_point].map(|part| part.cast(parameters.scale.dtype()));
        (x - zero_point) * parameters.scale
    } else {
        x.dequantize(parameters)
    };
    real.cast(dtype).reshape(&given.shape())
}

fn dynamic_quantize(node: Node) -> Result<Vec<Expr>> {
    let x = node.input(0)?;
    let fitted = Quantization::fitted_to(x)?;
    Ok(vec![x.quantize(fitted), fitted.scale, fitted.zero_point])
}

fn conv_integer(node: Node) -> Result<Expr> {
    let weights = node.input(1)?;
    let zero = node.optional(2).map(|zero| zero.reshape(&[])).transpose()?;
    let (window, groups) = (sliding(node, weights.kernel_size()?)?, node.attribute_or("group", 1)?);
    let weight_zero = node.optional(3).map(|zero| zero.along(0, weights)).transpose()?;
    node.input(0)?.centred(zero).conv(weights.centred(weight_zero), &window, groups)
}

/// A scale or a zero point without its axes if it is one value. They would become axes of the result.
pub fn per_tensor_as_scalar(value: Expr) -> Result<Expr> {
    if value.element_count().is_one() { value.reshape(&[]) } else { Ok(value) }
}

/// The i32 product of inputs 0 and 1, less the zero points from input `first` on. Each of those is one
/// value, or one for each row on the left and for each column on the right.
pub fn integer_product(node: Node, first: usize) -> Result<Expr> {
    let zero_point = |index| node.optional(index).map(per_tensor_as_scalar).transpose();
    let of_rows = zero_point(first)?.map(|zero| if zero.rank() == 1 { zero.unsqueeze(1) } else { Ok(zero) });
    node.input(0)?.centred(of_rows.transpose()?).matmul(node.input(1)?.centred(zero_point(first + 1)?))
}

/// Adds an i32 bias, whose scale is the product of the two operands' at inputs 1 and 4.
pub fn add_integer_bias<'d>(node: Node<'d>, y: Expr<'d>, bias: Option<Expr<'d>>) -> Result<Expr<'d>> {
    let Some(bias) = bias else { return Ok(y) };
    let scale = node.input(1)?.widen().flatten()? * node.input(4)?.widen().flatten()?;
    let real = bias.dequantize(Quantization { scale, zero_point: bias.alike(0) });
    if real.rank() == 1 { y.add_per_channel(Some(real)) } else { Ok(y + real) }
}

/// `levels` is input 0, with its channels on axis 1.
pub fn qlinear_conv<'d>(node: Node<'d>, levels: Expr<'d>) -> Result<Expr<'d>> {
    let x = levels.dequantize(parameters(node, 1, levels.dtype(), |value| per_axis(value, 1, levels))?);
    let weights = real_input(node, 3, 0)?;
    let y = x.conv(weights, &sliding(node, weights.kernel_size()?)?, node.attribute_or("group", 1)?)?;
    requantized(node, add_integer_bias(node, y, node.optional(8))?, 6, node.input(0)?.dtype())
}

fn qlinear_matmul(node: Node) -> Result<Expr> {
    requantized(node, real_input(node, 0, -2)?.matmul(real_input(node, 3, -1)?)?, 6, node.input(0)?.dtype())
}
