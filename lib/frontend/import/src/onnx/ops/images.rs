//! Sampling and detection.

use anyhow::{Result, bail, ensure};
use ge_ops::{BinaryOp, ReduceOp};
use ge_tensor::{DType, Dim};

use super::windows::sliding;
use crate::draft::{Expr, Interpolation, Outside, Padding, Rounding, Suppression};
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("AffineGrid", 20, affine_grid),
    Importer::new("DeformConv", 19, deform_conv),
    Importer::new("GridSample", 16, grid_sample),
    Importer::new("NonMaxSuppression", 10, non_max_suppression).note("Runs on the host"),
    Importer::new("RoiAlign", 10, roi_align).note("Runs partly on the host if sampling_ratio is 0"),
];

fn affine_grid(node: Node) -> Result<Expr> {
    let theta = node.input(0)?.widen();
    let sizes = node.input(1)?.to_sizes("size")?;
    ensure!(matches!(sizes.len(), 4 | 5), "size must have 4 or 5 values");
    theta.dims::<3>()?;
    let (aligns_corners, rank) = (node.flag("align_corners")?, sizes.len());
    let theta = theta.replace_axis(0, &[vec![theta.dim(0)], vec![Dim::ONE; rank - 2]].concat())?;
    let mut grid = theta.at(rank, rank - 2)?;
    for (column, (axis, size)) in (1..rank - 1).zip(&sizes[2..]).rev().enumerate() {
        let index = node.draft().iota(size)?.cast(theta.dtype()).along(axis, grid)?;
        let place =
            if aligns_corners { index * 2.0 / (size - 1).max(1) } else { (index * 2.0 + 1.0) / size.clone() };
        grid = grid + (place - 1.0) * theta.at(rank, column)?;
    }
    Ok(grid.cast(node.input(0)?.dtype()))
}

pub fn grid_sample(node: Node) -> Result<Expr> {
    let (x, grid) = (node.input(0)?, node.input(1)?.widen());
    let aligns_corners = node.flag("align_corners")?;
    let (linear, cubic) = if node.opset() < 20 { ("bilinear", "bicubic") } else { ("linear", "cubic") };
    let modes = [
        (linear, Interpolation::Linear),
        ("nearest", Interpolation::Nearest(Rounding::HalfEven)),
        (cubic, Interpolation::Cubic(-0.75)),
    ];
    let borders = [
        ("zeros", Outside::Zero),
        ("border", Outside::Edge),
        ("reflection", Outside::Mirror { at_centres: aligns_corners }),
    ];
    let (interpolation, outside) = (node.choice("mode", &modes)?, node.choice("padding_mode", &borders)?);
    let last = grid.axis(-1)?;
    let is_fitting = grid.rank() == x.rank() && grid.size(last)? + 2 == x.rank();
    ensure!(is_fitting, "the grid must have the input's rank, and a coordinate for each spatial axis");
    let position = |axis: usize| {
        let (place, length) = (grid.at(last, last - axis)? + 1.0, x.dim(axis));
        Ok(if aligns_corners { place * 0.5 * (length - 1) } else { (place * length - 1.0) * 0.5 })
    };
    let positions: Vec<_> = (2..x.rank()).map(position).collect::<Result<_>>()?;
    let images = grid.at(last, 0)?.positions(0)?;
    Ok(x.sample(images, &positions, interpolation, outside)?.move_axis(last, 1)?.cast(x.dtype()))
}

fn deform_conv<'d>(node: Node<'d>) -> Result<Expr<'d>> {
    let (x, weights, offsets) = (node.input(0)?, node.input(1)?, node.input(2)?.widen());
    let window = sliding(node, weights.kernel_size()?)?;
    let Padding::Explicit(pads) = window.padding() else { bail!("auto_pad is not supported") };
    ensure!(offsets.rank() == x.rank(), "the offsets must have the input's rank");
    let offset_groups = node.attribute_or("offset_group", 1)?;
    // Each group of channels that shares its offsets counts as an image of its own.
    let per_group = |value: Expr<'d>| value.split_axis(1, offset_groups)?.merge_axes(0..2);
    let moves = per_group(offsets)?.replace_axis(1, &[window.volume(), window.rank().into()])?;

    let mut positions = Vec::new();
    for (axis, &(before, _)) in pads.iter().enumerate() {
        let moved = moves.at(2, axis)?;
        let inner: Dim = window.size()[axis + 1..].iter().product();
        let entry = moved.positions(1)? / inner % Dim::from(window.size()[axis]);
        let start = moved.positions(axis + 2)? * Dim::from(window.strides()[axis]) - Dim::from(before);
        positions.push(moved + (start + entry * Dim::from(window.dilations()[axis])).cast(moved.dtype()));
    }
    let samples =
        per_group(x)?.sample(positions[0].positions(0)?, &positions, Interpolation::Linear, Outside::Zero)?;
    let mut columns = samples.cast(x.dtype()).move_axis(samples.rank() - 1, 1)?;
    if let Some(mask) = node.optional(4) {
        columns = columns * per_group(mask)?.unsqueeze(1)?;
    }
    let (groups, places) = (node.attribute_or("group", 1)?, offsets.shape().split_off(2));
    let columns = columns.reshape(&[x.dim(0), x.dim(1) * window.volume(), places.iter().product()])?;
    let y = weights.to_matrix(1)?.split_axis(0, groups)?.matmul(columns.split_axis(1, groups)?)?;
    y.merge_axes(1..3)?.replace_axis(2, &places)?.add_per_channel(node.optional(3))
}

/// Works on `[region, row, row sample, column, column sample]`. Where regions differ in how many samples
/// they take, all take the most and mask the rest.
fn roi_align(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let shifts = if node.opset() < 16 {
        [("output_half_pixel", 0.0); 2]
    } else {
        [("half_pixel", 0.5), ("output_half_pixel", 0.0)]
    };
    let shift = node.choice("coordinate_transformation_mode", &shifts)?;
    let corners = node.input(1)?.widen() * node.attribute_or("spatial_scale", 1.0)? - shift;
    let [regions, _] = corners.dims()?;
    let per_region = [regions, Dim::ONE, Dim::ONE, Dim::ONE, Dim::ONE];
    let ratio: i64 = node.attribute_or("sampling_ratio", 0)?;

    let mut positions = Vec::new();
    let (mut is_taken, mut is_near, mut count) =
        (x.draft().scalar(DType::Bool, true), x.draft().scalar(DType::Bool, true), corners.alike(1.0));
    for (axis, corner, bins) in [(1, 1, "output_height"), (3, 0, "output_width")] {
        let bins = Dim::from(node.attribute_or::<usize>(bins, 1)?);
        let start = corners.at(1, corner)?.reshape(&per_region)?;
        let extent = corners.at(1, corner + 2)?.reshape(&per_region)? - start;
        let bin = if shift == 0.0 { extent.max(1.0) } else { extent } / bins.clone();
        let samples = if ratio > 0 { bin.alike(ratio) } else { bin.ceil() };
        let most = samples.reduce(ReduceOp::Max, &samples.all_axes())?.max(1.0).cast(DType::I64);
        let index = |size, axis| x.draft().iota(size)?.cast(bin.dtype()).along(axis, bin);
        let sample = index(most.to_size("the number of samples")?, axis + 1)?;
        let position = start + index(bins, axis)? * bin + (sample + 0.5) * bin / samples.max(1.0);
        is_taken = is_taken & sample.lt(samples);
        is_near = is_near & position.ge(-1.0) & position.le(x.dim(2 + axis / 2));
        count = count * samples;
        positions.push(Outside::Edge.fold(position, x.dim(2 + axis / 2)));
    }
    let shares = x.sample_shares(
        node.input(2)?.reshape(&per_region)?,
        &positions,
        Interpolation::Linear,
        Outside::Edge,
    )?;
    let combined =
        |op| anyhow::Ok(is_near.unsqueeze(5)?.select(shares[0].join(op, shares[1..].iter().copied()), 0.0));
    let (is_taken, count) = (is_taken.unsqueeze(5)?, count.with_rank(5)?.unsqueeze(5)?);
    let pooled = if node.choice("mode", &[("avg", false), ("max", true)])? {
        let largest =
            is_taken.select(combined(BinaryOp::Max)?, f64::NEG_INFINITY).reduce(ReduceOp::Max, &[2, 4])?;
        largest.eq(f64::NEG_INFINITY).select(0.0, largest)
    } else {
        is_taken.select(combined(BinaryOp::Add)?, 0.0).sum(&[2, 4])? / count.max(1.0)
    };
    Ok(pooled.squeeze(&[2, 4])?.move_axis(3, 1)?.cast(x.dtype()))
}

fn non_max_suppression(node: Node) -> Result<Expr> {
    let (draft, boxes, scores) = (node.draft(), node.input(0)?, node.input(1)?);
    let setting = |index, dtype, default: f64| match node.filled(index) {
        Some(value) => value.cast(dtype).reshape(&[]),
        None => Ok(draft.scalar(dtype, default)),
    };
    let (limit, overlap) = (setting(2, DType::I64, 0.0)?, setting(3, DType::F32, 0.0)?);
    let threshold = setting(4, DType::F32, f64::NEG_INFINITY)?;
    Suppression { limit, overlap, threshold }.apply(boxes, scores, node.flag("center_point_box")?)
}
