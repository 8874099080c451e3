//! Resizing. Where ONNX's reference evaluator and ONNX Runtime differ, this follows ONNX Runtime.

use anyhow::{Context, Result, bail, ensure};
use ge_tensor::Dim;
use itertools::{Itertools, izip};

use crate::draft::{Alignment, Arithmetic, AxisResize, Expr, Interpolation, Rounding};
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] =
    &[Importer::new("Resize", 10, resize), Importer::new("Upsample", 7, upsample)];

/// ONNX Runtime takes a position this close to a half for a tie.
const TIE_SLACK: f64 = 1e-6;

fn scaled(length: Dim, scale: f64) -> Result<Dim> {
    ensure!(scale > 0.0 && scale < f64::from(i32::MAX), "the scale {scale} is not a positive number");
    Ok(length.mul_f32(scale as f32))
}

/// An axis whose scale is 1 is copied, and so is a whole image that keeps its shape.
fn apply(x: Expr, mut axes: Vec<AxisResize>) -> Result<Expr> {
    let change =
        |resize: &AxisResize| (&resize.size - x.dim(resize.axis)).max(x.dim(resize.axis) - &resize.size);
    let all_changes: Dim = axes.iter().map(change).sum();
    for resize in &mut axes {
        let is_by_ratio = resize.scale.is_none_or(|scale| scale == 1.0);
        resize.copied_if_zero = Some(if is_by_ratio { change(resize) } else { all_changes.clone() });
    }
    let truncates = |resize: &AxisResize| resize.interpolation == Interpolation::Linear && !resize.antialias;
    if x.dtype().is_integer() && axes.iter().all(truncates) {
        x.resize_truncating(&axes)
    } else {
        x.resize(&axes)
    }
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
        let resize = AxisResize::new(
            axis,
            scaled(x.dim(axis), scale)?,
            Alignment::Asymmetric,
            Arithmetic::Dividing,
            interpolation,
        );
        Ok(AxisResize { scale: Some(scale), ..resize })
    };
    apply(x, scales.into_iter().enumerate().map(axis).collect::<Result<_>>()?)
}

/// The size of each listed axis, and its scale if that is not the ratio of the sizes.
fn resized_sizes(node: Node, axes: &[usize]) -> Result<Vec<(Dim, Option<f64>)>> {
    let x = node.input(0)?;
    type Pick = Option<fn(f32, f32) -> f32>;
    let policies: [(_, Pick); 3] =
        [("stretch", None), ("not_larger", Some(f32::min)), ("not_smaller", Some(f32::max))];
    let policy = node.choice("keep_aspect_ratio_policy", &policies)?;
    let count = |what, count| {
        ensure!(count == axes.len(), "there are {count} {what} for {} axes", axes.len());
        Ok(())
    };
    match (node.filled(2), node.filled(3), policy) {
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
                axes.iter().map(|&axis| x.size(axis).map(|size| size as f32)).try_collect()?;
            let scale =
                izip!(sizes, &lengths).map(|(size, length)| size as f32 / length).reduce(pick).unwrap_or(1.0);
            Ok(lengths
                .iter()
                .map(|length| (Dim::int((length * scale).round() as i64), Some(scale.into())))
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
        ("round_prefer_floor", Rounding::HalfDown { slack: TIE_SLACK }),
        ("round_prefer_ceil", Rounding::HalfUp { slack: TIE_SLACK }),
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
    let (region, fill) = (node.filled(1), node.attribute_or("extrapolation_value", 0.0)?);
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
            let plain = AxisResize::new(axis, size, alignment, Arithmetic::Dividing, interpolation);
            AxisResize { scale, antialias, excludes_outside, ..plain }
        });
    apply(x, resizes.collect())
}
