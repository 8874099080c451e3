//! Resizing, sampling and detection.

use anyhow::{Context, Result, bail, ensure};
use ge_ops::{BinaryOp, Op, ReduceOp};
use ge_tensor::{DType, Dim};
use itertools::{Itertools, izip};

use super::windows::sliding;
use crate::draft::{Alignment, AxisResize, Expr, Interpolation, Outside, Padding, Rounding};
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("AffineGrid", 20, affine_grid),
    Importer::new("DeformConv", 19, deform_conv),
    Importer::new("GridSample", 16, grid_sample),
    Importer::new("NonMaxSuppression", 10, non_max_suppression).note("Runs on the host"),
    Importer::new("Resize", 10, resize),
    Importer::new("RoiAlign", 10, roi_align).note("Runs partly on the host if sampling_ratio is 0"),
    Importer::new("Upsample", 7, upsample),
];

/// `floor(length * scale)`
fn scaled(length: Dim, scale: f64) -> Result<Dim> {
    ensure!(scale > 0.0 && scale < f64::from(i32::MAX), "the scale {scale} is not a positive number");
    const DENOMINATOR: i64 = 1 << 24;
    Ok(match length.as_fixed() {
        Some(length) => Dim::int((length as f32 * scale as f32) as i64),
        None => (length * (scale * DENOMINATOR as f64).ceil() as i64).div_floor(DENOMINATOR),
    })
}

/// Also Resize in opset 10.
fn upsample(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let scales =
        if node.opset() < 9 { node.required("scales")? } else { node.input(1)?.to_floats("scales")? };
    ensure!(scales.len() == x.rank(), "there are {} scales for {} axes", scales.len(), x.rank());
    let is_linear = node.choice("mode", &[("nearest", false), ("linear", true), ("bilinear", true)])?;
    let axis = |(axis, scale): (usize, f64)| {
        let rounding = if scale < 1.0 { Rounding::Up } else { Rounding::Down };
        let interpolation = if is_linear { Interpolation::Linear } else { Interpolation::Nearest(rounding) };
        let resize = AxisResize::new(axis, scaled(x.dim(axis), scale)?, Alignment::Asymmetric, interpolation);
        Ok(AxisResize { scale: Some(scale), ..resize })
    };
    x.resize(&scales.into_iter().enumerate().map(axis).collect::<Result<Vec<_>>>()?)
}

/// An optional input, which exporters also leave out by making it empty.
fn filled(node: Node, index: usize) -> Option<Expr> {
    node.optional(index).filter(|input| !input.element_count().is_zero())
}

/// The size of each listed axis, and its scale if that is not the ratio of the sizes.
fn resized_sizes(node: Node, axes: &[usize]) -> Result<Vec<(Dim, Option<f64>)>> {
    let x = node.input(0)?;
    type Pick = Option<fn(f64, f64) -> f64>;
    let policies: [(_, Pick); 3] =
        [("stretch", None), ("not_larger", Some(f64::min)), ("not_smaller", Some(f64::max))];
    let policy = node.choice("keep_aspect_ratio_policy", &policies)?;
    let count = |what, count| {
        ensure!(count == axes.len(), "there are {count} {what} for {} axes", axes.len());
        Ok(())
    };
    match (filled(node, 2), filled(node, 3), policy) {
        (Some(scales), None, _) => {
            let scales = scales.to_floats("scales")?;
            count("scales", scales.len())?;
            izip!(axes, scales).map(|(&axis, scale)| Ok((scaled(x.dim(axis), scale)?, Some(scale)))).collect()
        }
        (None, Some(sizes), None) => {
            let sizes = sizes.to_sizes("sizes")?;
            count("sizes", sizes.len())?;
            Ok(sizes.into_iter().map(|size| (size, None)).collect())
        }
        (None, Some(sizes), Some(pick)) => {
            let sizes = sizes.to_floats("sizes")?;
            count("sizes", sizes.len())?;
            let lengths: Vec<_> =
                axes.iter().map(|&axis| x.size(axis).map(|size| size as f64)).try_collect()?;
            let scale =
                izip!(sizes, &lengths).map(|(size, length)| size / length).reduce(pick).unwrap_or(1.0);
            Ok(lengths
                .iter()
                .map(|length| (Dim::int((length * scale).round() as i64), Some(scale)))
                .collect())
        }
        _ => bail!("exactly one of scales and sizes must be given"),
    }
}

fn resize(node: Node) -> Result<Expr> {
    if node.opset() < 11 {
        return upsample(node);
    }
    let x = node.input(0)?;
    let axes = node.attribute::<Vec<i64>>("axes")?.map_or(Ok(x.all_axes()), |axes| x.listed_axes(&axes))?;
    let roundings = [
        ("round_prefer_floor", Rounding::HalfDown),
        ("round_prefer_ceil", Rounding::HalfUp),
        ("floor", Rounding::Down),
        ("ceil", Rounding::Up),
    ];
    let modes = [
        ("nearest", Interpolation::Nearest(node.choice("nearest_mode", &roundings)?)),
        ("linear", Interpolation::Linear),
        ("cubic", Interpolation::Cubic(node.attribute_or("cubic_coeff_a", -0.75)?)),
    ];
    let alignments = [
        ("half_pixel", Some(Alignment::HalfPixel)),
        ("half_pixel_symmetric", Some(Alignment::HalfPixelSymmetric)),
        ("pytorch_half_pixel", Some(Alignment::HalfPixelOrFirst)),
        ("tf_half_pixel_for_nn", Some(Alignment::PixelCentres)),
        ("align_corners", Some(Alignment::Corners)),
        ("asymmetric", Some(Alignment::Asymmetric)),
        ("tf_crop_and_resize", None),
    ];
    let (region, fill) = (filled(node, 1), node.attribute_or("extrapolation_value", 0.0)?);
    let alignments = match node.choice("coordinate_transformation_mode", &alignments)? {
        Some(alignment) => vec![alignment; axes.len()],
        None => {
            let region = region.context("roi is missing")?.to_floats("roi")?;
            ensure!(
                region.len() == 2 * axes.len(),
                "roi has {} values for {} axes",
                region.len(),
                axes.len()
            );
            izip!(&region, &region[axes.len()..])
                .map(|(&start, &end)| Alignment::Region { start, end, fill })
                .collect()
        }
    };
    let interpolation = node.choice("mode", &modes)?;
    let (antialias, excludes_outside) = (node.flag("antialias")?, node.flag("exclude_outside")?);
    let resizes =
        izip!(&axes, resized_sizes(node, &axes)?, alignments).map(|(&axis, (size, scale), alignment)| {
            AxisResize { axis, size, scale, alignment, interpolation, antialias, excludes_outside }
        });
    x.resize(&resizes.collect_vec())
}

fn affine_grid(node: Node) -> Result<Expr> {
    let theta = node.input(0)?;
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
    Ok(grid)
}

fn grid_sample(node: Node) -> Result<Expr> {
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
    let (x, weights, offsets) = (node.input(0)?, node.input(1)?, node.input(2)?);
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
    let mut columns = samples.move_axis(samples.rank() - 1, 1)?;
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
    let setting = |index, dtype, default: f64| match filled(node, index) {
        Some(value) => value.cast(dtype).reshape(&[]),
        None => Ok(draft.scalar(dtype, default)),
    };
    let (limit, overlap) = (setting(2, DType::I64, 0.0)?, setting(3, DType::F32, 0.0)?);
    let count = draft.fresh_symbol(scores.element_count().as_int().unwrap_or(i64::MAX));
    let op = Op::NonMaxSuppression { centered: node.flag("center_point_box")?, count };
    draft.op(op, &[boxes, scores, limit, overlap, setting(4, DType::F32, f64::NEG_INFINITY)?])
}
