//! The ops that AMCT, CANN's quantiser, writes into ONNX's default domain.

use anyhow::{Context, Result, bail, ensure};
use ge_tensor::DType;

use crate::draft::{Expr, Quantization};
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("AscendAntiQuant", 1, anti_quant).note("AMCT"),
    Importer::new("AscendDequant", 1, dequant).note("AMCT; no shift and no weight offset"),
    Importer::new("AscendQuant", 1, quant).note("AMCT; INT8 only"),
];

/// The operands of a Conv, Gemm or MatMul. After an AscendQuant, those compute in i32 without its offset.
pub fn operands<'d>(left: Expr<'d>, right: Expr<'d>) -> Result<[Expr<'d>; 2]> {
    if left.dtype() != DType::I8 || right.dtype() != DType::I8 {
        return Ok([left, right]);
    }
    let offset = |levels: Expr<'d>| levels.producers_zero_point().map(|zero| zero.reshape(&[])).transpose();
    let left_offset = offset(left)?.context("an i8 input must come from an AscendQuant")?;
    Ok([left.centred(Some(left_offset)), right.centred(offset(right)?)])
}

fn refuse_sqrt_mode(node: Node) -> Result<()> {
    ensure!(!node.flag("sqrt_mode")?, "sqrt_mode is not supported");
    Ok(())
}

fn offset(node: Node) -> Result<Expr> {
    let offset: f64 = node.required("offset")?;
    ensure!(offset.fract() == 0.0 && (-128.0..=127.0).contains(&offset), "the offset {offset} is not an i8");
    Ok(node.draft().scalar(DType::I8, offset))
}

fn result_type(node: Node) -> Result<DType> {
    match node.attribute_or::<i64>("dtype", 0)? {
        0 => Ok(DType::F32),
        1 => Ok(DType::F16),
        other => bail!("dtype must be 0 (f32) or 1 (f16), not {other}"),
    }
}

fn quant(node: Node) -> Result<Expr> {
    refuse_sqrt_mode(node)?;
    node.choice("dst_type", &[("INT8", ())])?;
    node.choice("round_mode", &[("Round", ())])?;
    ensure!(node.attribute_or::<i64>("quant_bit", 8)? == 8, "only 8 bits are supported");
    // This scale multiplies. Dividing by its reciprocal would round some ties the other way.
    let scaled = node.input(0)?.widen() * node.required::<f64>("scale")?;
    Ok(scaled.quantize(Quantization { scale: scaled.alike(1.0), zero_point: offset(node)? }))
}

fn anti_quant(node: Node) -> Result<Expr> {
    refuse_sqrt_mode(node)?;
    let scale = node.draft().scalar(DType::F32, node.required::<f64>("scale")?);
    Ok(node.input(0)?.dequantize(Quantization { scale, zero_point: offset(node)? }).cast(result_type(node)?))
}

fn dequant(node: Node) -> Result<Expr> {
    refuse_sqrt_mode(node)?;
    let (sums, words) = (node.input(0)?, node.input(1)?);
    let has_extras = words.to_ints("deq_scale")?.iter().any(|word| word >> 32 != 0);
    ensure!(!has_extras, "deq_scale holds a shift or a weight offset, which are not supported");
    let scales = words.cast(DType::U32).bitcast(DType::F32)?;
    let channel_axis = if sums.comes_from_conv() { 1 } else { sums.axis(-1)? };
    let y = sums.cast(DType::F32) * scales.along(channel_axis, sums)?;
    Ok(if node.flag("relu_flag")? { y.relu() } else { y }.cast(result_type(node)?))
}
