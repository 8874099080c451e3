//! Resizing and cropping of images, whose channels are last.

use std::f64::consts::PI;

use anyhow::{Context, Result, bail};
use ge_tensor::{DType, Dim};
use itertools::{Itertools, izip};

use crate::draft::{Alignment, Arithmetic, AxisResize, Expr, Interpolation, Rounding};
use crate::tensorflow::node::Node;
use crate::tensorflow::table::Importer;

/// TensorFlow looks its cubic weights up in a table of this many rows.
const CUBIC_TABLE_ROWS: f64 = 1024.0;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("CropAndResize", crop_and_resize),
    Importer::new("ResizeArea", area),
    Importer::new("ResizeBicubic", bicubic),
    Importer::new("ResizeBilinear", |n| {
        resize(n.input(0)?.cast(DType::F32), &axes(n, alignment(n)?, Interpolation::Linear)?)
    }),
    Importer::new("ResizeNearestNeighbor", nearest),
    Importer::new("ScaleAndTranslate", scale_and_translate),
];

fn sizes(list: Expr) -> Result<[Dim; 2]> {
    list.to_sizes("the size")?.try_into().ok().context("the size must have two values")
}

fn alignment(node: Node) -> Result<Alignment> {
    Ok(match (node.flag("align_corners")?, node.flag("half_pixel_centers")?) {
        (true, _) => Alignment::Corners,
        (false, true) => Alignment::HalfPixel,
        (false, false) => Alignment::Asymmetric,
    })
}

fn axes(node: Node, alignment: Alignment, interpolation: Interpolation) -> Result<Vec<AxisResize>> {
    let arithmetic = Arithmetic::Multiplying(DType::F32);
    let axis = |(axis, size)| AxisResize::new(axis, size, alignment, arithmetic, interpolation);
    Ok(izip!(2.., sizes(node.input(1)?)?).map(axis).collect())
}

fn resize<'d>(image: Expr<'d>, axes: &[AxisResize]) -> Result<Expr<'d>> {
    image.with_channels_first(|x| x.resize(axes))
}

fn nearest(node: Node) -> Result<Expr> {
    let (alignment, rounding) = match alignment(node)? {
        Alignment::Corners => (Alignment::Corners, Rounding::HalfUp { slack: 0.0 }),
        Alignment::HalfPixel => (Alignment::PixelCentres, Rounding::Down),
        other => (other, Rounding::Down),
    };
    resize(node.input(0)?, &axes(node, alignment, Interpolation::Nearest(rounding))?)
}

fn bicubic(node: Node) -> Result<Expr> {
    let alignment = alignment(node)?;
    let excludes_outside = alignment == Alignment::HalfPixel;
    let filter = Interpolation::Cubic(if excludes_outside { -0.5 } else { -0.75 });
    let adjusted = |axis| AxisResize { excludes_outside, table_rows: Some(CUBIC_TABLE_ROWS), ..axis };
    resize(
        node.input(0)?.cast(DType::F32),
        &axes(node, alignment, filter)?.into_iter().map(adjusted).collect_vec(),
    )
}

/// Resizes by a product with a matrix for each axis, which suits filters that span many pixels. `weights`
/// gets the axis, 0 or 1, the result's indices as a column, and the input's as a row.
fn by_matrices<'d>(
    node: Node<'d>,
    weights: impl Fn(usize, Expr<'d>, Expr<'d>) -> Result<Expr<'d>>,
) -> Result<Expr<'d>> {
    let (image, [height, width]) = (node.input(0)?.cast(DType::F32), sizes(node.input(1)?)?);
    image.dims::<4>()?;
    let indices = |count: Dim| anyhow::Ok(node.draft().iota(count)?.cast(DType::F32));
    let matrix =
        |axis, size| weights(axis, indices(size)?.unsqueeze(1)?, indices(image.dim(axis + 1))?.unsqueeze(0)?);
    image.with_channels_first(|x| matrix(0, height)?.matmul(x.matmul_transposed(matrix(1, width)?)?))
}

/// Each pixel is the mean of the part of the input that it covers.
fn area(node: Node) -> Result<Expr> {
    let aligns_corners = node.flag("align_corners")?;
    by_matrices(node, |_, target, source| {
        let (length, size) = (source.alike(source.dim(1)), source.alike(target.dim(0)));
        let step = if aligns_corners {
            size.gt(1.0).select((length - 1.0) / (size - 1.0), length)
        } else {
            length / size
        };
        // The last pixel stands in for all that lies beyond it.
        let end = source.eq(length - 1.0).select(f64::INFINITY, source + 1.0);
        Ok((end.min((target + 1.0) * step) - source.max(target * step)).relu() / step)
    })
}

/// A filter's weight at a distance that is not negative.
fn filter<'d>(name: &str, x: Expr<'d>) -> Result<Expr<'d>> {
    let lanczos = |radius: f64| {
        let wave = (x * PI).sin() * (x * (PI / radius)).sin() * (radius / (PI * PI)) / x.square();
        x.gt(radius).select(0.0, x.le(1e-3).select(1.0, wave))
    };
    let cubic = |near: [f64; 4], far: [f64; 4]| {
        let at = |factors: [f64; 4]| {
            factors[1..].iter().fold(x.alike(factors[0]), |sum, &factor| sum * x + factor)
        };
        x.ge(2.0).select(0.0, x.ge(1.0).select(at(far), at(near)))
    };
    Ok(match name.to_lowercase().as_str() {
        "lanczos1" => lanczos(1.0),
        "lanczos3" => lanczos(3.0),
        "lanczos5" => lanczos(5.0),
        "gaussian" => x.ge(1.5).select(0.0, (x.square() * -2.0).exp()),
        "box" => x.lt(0.5).select(1.0, x.eq(0.5).select(0.5, 0.0)),
        "triangle" => (1.0 - x).relu(),
        "keyscubic" => cubic([1.5, -2.5, 0.0, 1.0], [-0.5, 2.5, -4.0, 2.0]),
        "mitchellcubic" => {
            cubic([7.0 / 6.0, -2.0, 0.0, 8.0 / 9.0], [-7.0 / 18.0, 2.0, -10.0 / 3.0, 16.0 / 9.0])
        }
        _ => bail!("kernel_type {name:?} is not supported"),
    })
}

fn scale_and_translate(node: Node) -> Result<Expr> {
    let (name, antialias) =
        (node.attribute_or("kernel_type", "lanczos3")?, node.attribute_or("antialias", true)?);
    by_matrices(node, |axis, target, source| {
        let step = node.input(2)?.at(0, axis)?.reciprocal();
        let centre = (target + 0.5) * step - step * node.input(3)?.at(0, axis)?;
        let distance = (source + 0.5 - centre).abs();
        let weights = filter(name, if antialias { distance * step.max(1.0).reciprocal() } else { distance })?;
        let total = weights.sum(&[1])?;
        let counts = centre.ge(0.0) & centre.le(source.dim(1)) & total.abs().gt(1e-35);
        Ok(counts.select(weights / total, 0.0))
    })
}

fn crop_and_resize(node: Node) -> Result<Expr> {
    let interpolation = match node.attribute_or("method", "bilinear")? {
        "bilinear" => Interpolation::Linear,
        "nearest" => Interpolation::Nearest(Rounding::HalfUp { slack: 0.0 }),
        other => bail!("method {other:?} is not supported"),
    };
    let (images, fill) = (node.input(0)?.move_axis(3, 1)?, node.attribute_or("extrapolation_value", 0.0)?);
    images.crop_and_resize(node.input(1)?, node.input(2)?, sizes(node.input(3)?)?, interpolation, fill)
}
