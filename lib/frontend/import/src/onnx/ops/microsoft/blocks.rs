//! Weights of a few bits, with a scale for each block.

use anyhow::{Result, bail, ensure};
use ge_ops::BinaryOp;
use ge_tensor::{DType, Dim};

use super::plus;
use crate::draft::{Expr, Narrow, Quantization};
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("GatherBlockQuantized", 1, gather),
    Importer::new("MatMulBnb4", 1, matmul_by_table),
    Importer::new("MatMulNBits", 1, matmul).note("No weight_prepacked"),
];

/// What the first eight codes of bitsandbytes' FP4 stand for, in twelfths. The others are their negatives.
const FP4_TWELFTHS: [f64; 8] = [0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0];
/// The same for all codes of NF4, which are quantiles of a normal distribution.
const NF4: [f64; 16] = [
    -1.0,
    -0.696_192_8,
    -0.525_073_05,
    -0.394_917_49,
    -0.284_441_38,
    -0.184_773_43,
    -0.091_050_036,
    0.0,
    0.079_580_3,
    0.160_930_2,
    0.246_112_3,
    0.337_915_24,
    0.440_709_83,
    0.562_617,
    0.722_956_84,
    1.0,
];

/// The levels or the zero point may be floats.
fn real<'d>(levels: Expr<'d>, scale: Expr<'d>, zero_point: Expr<'d>) -> Expr<'d> {
    if !zero_point.dtype().is_float() {
        return levels.dequantize(Quantization { scale, zero_point });
    }
    scale.widened(|scale| (levels.cast(scale.dtype()) - zero_point.cast(scale.dtype())) * scale)
}

/// The zero point of unsigned levels that have none.
fn middle(levels: Expr, bits: usize) -> Expr {
    levels.alike(1_i64 << (bits - 1))
}

/// The rows and columns of the weights, and the length of a block.
fn layout(node: Node) -> Result<[usize; 3]> {
    let block = node.required("block_size")?;
    ensure!(block > 0, "block_size must be positive");
    Ok([node.required("N")?, node.required("K")?, block])
}

fn matmul<'d>(node: Node<'d>) -> Result<Expr<'d>> {
    // This is the least accuracy that the model asks for.
    node.without_effect(&["accuracy_level"]);
    let ([rows, depth, block], bits) = (layout(node)?, node.attribute_or("bits", 4)?);
    let (x, scales, zero_points, groups) =
        (node.input(0)?, node.input(2)?, node.optional(3), node.optional(4));
    let Some(packed) = node.filled(1) else {
        let shape = [&x.shape()[..x.axis(-1)?], &[rows.into()]].concat();
        return Ok(plus(node.draft().full(x.dtype(), &shape, 0.0)?, node.optional(5)));
    };
    let blocks = depth.div_ceil(block);
    let by_row = |x: Expr<'d>| x.reshape_inferring(vec![rows.into(), Dim::int(-1)]);
    let levels = by_row(packed)?.unpack(bits)?.reshape(&[rows.into(), blocks.into(), block.into()])?;
    let zero_points = match zero_points {
        Some(points) if points.dtype().is_float() => points,
        Some(packed) => by_row(packed)?.unpack(bits)?.narrow(1, 0, blocks)?,
        None => middle(levels, bits).broadcast_to(&[rows.into(), blocks.into()])?,
    };
    let per_block = |x: Expr<'d>| x.reshape(&[rows.into(), blocks.into(), Dim::ONE]);
    let per_row = |x: Expr<'d>| x.merge_axes(1..3)?.narrow(1, 0, depth);
    let weights = match groups {
        None => per_row(real(levels, per_block(scales)?, per_block(zero_points)?))?,
        Some(groups) => {
            let chosen = |x: Expr<'d>| per_row(per_block(x)?.gather(1, groups.flatten()?)?);
            real(per_row(levels)?, chosen(scales)?, chosen(zero_points)?)
        }
    };
    Ok(plus(x.matmul_transposed(weights)?, node.optional(5)))
}

fn matmul_by_table(node: Node) -> Result<Expr> {
    node.without_effect(&["training_mode"]);
    let [rows, depth, block] = layout(node)?;
    let table = match node.required::<i64>("quant_type")? {
        0 => [1.0, -1.0].into_iter().flat_map(|sign| FP4_TWELFTHS.map(|value| sign * value / 12.0)).collect(),
        1 => NF4.to_vec(),
        other => bail!("quant_type must be 0 or 1, not {other}"),
    };
    let (x, packed, scales) = (node.input(0)?, node.input(1)?.flatten()?, node.input(2)?.flatten()?);
    // Here the high half of a byte comes first.
    let codes = Expr::stack(&[packed.binary(BinaryOp::ShiftRight, 4), packed & 15], 1)?.flatten()?;
    let values = node.draft().floats(x.dtype(), &table)?.gather(0, codes.cast(DType::I32))?;
    let values = values.pad_axis(0, 0, scales.dim(0) * block - values.dim(0), 0.0)?;
    let scaled = values.reshape(&[scales.dim(0), block.into()])? * scales.unsqueeze(1)?;
    let weights =
        scaled.flatten()?.narrow(0, 0, Dim::from(rows) * depth)?.reshape(&[rows.into(), depth.into()])?;
    if node.attribute_or("transB", true)? { x.matmul_transposed(weights) } else { x.matmul(weights) }
}

fn gather<'d>(node: Node<'d>) -> Result<Expr<'d>> {
    let (data, indices, scales) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let (axis, along) = (
        data.axis(node.attribute_or("gather_axis", 0)?)?,
        data.axis(node.attribute_or("quantize_axis", 1)?)?,
    );
    let (bits, last) = (node.attribute_or("bits", 4)?, data.axis(-1)?);
    let is_packed = data.narrow_type().is_none();
    let (levels, zero_points) = match (data.narrow_type(), node.optional(3)) {
        (Some(Narrow::Floats), Some(_)) => bail!("floats take no zero points"),
        (Some(_), points) => (data, points.unwrap_or_else(|| data.alike(0))),
        (None, Some(packed)) => (data.unpack(bits)?, packed.unpack(bits)?.narrow(last, 0, scales.dim(last))?),
        (None, None) => (data.unpack(bits)?, middle(data, bits)),
    };
    let block = match node.attribute_or("block_size", 128)? {
        0 => levels.size(along)?,
        block => block,
    };
    let length = levels.dim(axis);
    let is_valid = indices.ge(-&length) & indices.lt(length);
    let indices = is_valid.select(indices, 0);
    // Only the rows that are read become floats.
    let rows = |x: Expr<'d>| {
        let mut shape = levels.shape();
        shape[along] = scales.dim(along);
        let x = x.broadcast_to(&shape)?;
        if axis == along {
            return x.spread_over_blocks(block, along, levels)?.gather(axis, indices.flatten()?);
        }
        x.gather(axis, indices.flatten()?)?.spread_over_blocks(block, along, levels)
    };
    let zero_points = if zero_points.rank() == 0 { zero_points } else { rows(zero_points)? };
    // And only they are unpacked, so that the table stays as small as it came.
    let picked = match is_packed && axis != last {
        true => data.gather(axis, indices.flatten()?)?.unpack(bits)?,
        false => levels.gather(axis, indices.flatten()?)?,
    };
    let picked = real(picked, rows(scales)?, zero_points);
    is_valid.along(axis, picked)?.select(picked, 0.0).replace_axis(axis, &indices.shape())
}
