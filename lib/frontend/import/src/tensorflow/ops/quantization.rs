//! The ops with which training imitates quantisation.

use anyhow::{Result, bail, ensure};
use ge_ops::ReduceOp;
use ge_tensor::DType;

use crate::draft::{Expr, Quantization};
use crate::tensorflow::node::Node;
use crate::tensorflow::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("FakeQuantWithMinMaxArgs", |n| {
        let x = n.input(0)?;
        fake_quantize(n, x.alike(n.attribute_or("min", -6.0)?), x.alike(n.attribute_or("max", 6.0)?))
    }),
    Importer::new("FakeQuantWithMinMaxVars", |n| fake_quantize(n, n.input(1)?, n.input(2)?)),
    Importer::new("FakeQuantWithMinMaxVarsPerChannel", |n| fake_quantize(n, n.input(1)?, n.input(2)?)),
    Importer::new("QuantizeAndDequantizeV2", |n| symmetric(n, n.attribute_or("num_bits", 8)?, false)),
    Importer::new("QuantizeAndDequantizeV3", |n| symmetric(n, n.input(3)?.to_int("num_bits")?, true)),
    Importer::new("QuantizeAndDequantizeV4", |n| symmetric(n, n.attribute_or("num_bits", 8)?, false)),
];

/// The range is moved so that zero is one of its levels. The result is a dequantisation, so that the
/// products of 8-bit tensors run as such. The levels are found in TensorFlow's own steps, in which ties go up.
fn fake_quantize<'d>(node: Node<'d>, low: Expr<'d>, high: Expr<'d>) -> Result<Expr<'d>> {
    let bits: i64 = node.attribute_or("num_bits", 8)?;
    ensure!((2..=16).contains(&bits), "num_bits must be from 2 to 16, not {bits}");
    let (first, last) = (f64::from(node.flag("narrow_range")?), f64::from((1 << bits) - 1));
    let is_unset = low.eq(0.0) & high.eq(0.0);
    let span = is_unset.select(1.0, high - low);
    let (scale, inverse) = (span / (last - first), (last - first) / span);
    let zero_point = ((first - low / scale).clamp(first, last) + 0.5).floor();
    let (low, high) = ((first - zero_point) * scale, is_unset.select(0.0, (last - zero_point) * scale));
    let steps = ((node.input(0)?.clamp(low, high) - low) * inverse + (first - zero_point) + 0.5).floor();
    let dtype = if bits <= 8 { DType::U8 } else { DType::U16 };
    Ok((steps + zero_point)
        .cast(dtype)
        .dequantize(Quantization { scale, zero_point: zero_point.cast(dtype) }))
}

fn symmetric(node: Node, bits: i64, has_range_by_default: bool) -> Result<Expr> {
    let (x, is_signed) = (node.input(0)?, node.attribute_or("signed_input", true)?);
    ensure!((1..=62).contains(&bits), "num_bits must be from 1 to 62, not {bits}");
    let levels = 2_f64.powi(bits as i32 - i32::from(is_signed));
    let is_narrow = node.flag("narrow_range")?;
    let (first, last) = (if is_signed { f64::from(is_narrow) - levels } else { 0.0 }, levels - 1.0);
    let axis = match node.attribute_or("axis", -1)? {
        -1 => None,
        axis => Some(x.axis(axis)?),
    };
    let has_range = node.attribute_or("range_given", has_range_by_default)?;
    let end = |index, op| match (has_range, axis) {
        (true, None) => node.input(index),
        (true, Some(axis)) => node.input(index)?.along(axis, x),
        (false, _) => x.reduce(op, &axis.map_or_else(|| x.all_axes(), |axis| x.axes_except(axis))),
    };
    let (low, high) = (end(1, ReduceOp::Min)?, end(2, ReduceOp::Max)?);

    // The end that needs the coarser steps decides.
    let largest = if x.dtype() == DType::F16 { 65504.0 } else { f64::from(f32::MAX) };
    let density = |level: f64, end| Expr::gt(end * level, 0.0).select(level / end, largest);
    let (below, above) = (density(first, low), density(last, high));
    let by_low = below.lt(above);
    let step = by_low.select(low / first, high / last);
    let clamped = match has_range {
        true => x.clamp(by_low.select(low, step * first), by_low.select(step * last, high)),
        false => x,
    };
    let steps = clamped * below.min(above);
    Ok(match node.attribute_or("round_mode", "HALF_TO_EVEN")? {
        "HALF_TO_EVEN" => steps.round(),
        "HALF_UP" => (steps + 0.5).floor(),
        other => bail!("round_mode {other:?} is not supported"),
    } * step)
}
