//! Resizing, with the arithmetic of PyTorch's kernels for the CPU.

use anyhow::{Result, ensure};
use ge_tensor::{DType, Dim};
use itertools::{Itertools, izip};

use crate::aten::node::Node;
use crate::aten::table::Importer;
use crate::draft::{Alignment, Arithmetic, AxisResize, Expr, Interpolation, Rounding};

pub const IMPORTERS: &[Importer] = &[
    Importer::new("_upsample_nearest_exact1d", |n| nearest(n, Alignment::PixelCentres)),
    Importer::new("_upsample_nearest_exact2d", |n| nearest(n, Alignment::PixelCentres)),
    Importer::new("_upsample_nearest_exact3d", |n| nearest(n, Alignment::PixelCentres)),
    Importer::new("upsample_bicubic2d", |n| interpolate(n, Interpolation::Cubic(-0.75))),
    Importer::new("upsample_bilinear2d", |n| interpolate(n, Interpolation::Linear)),
    Importer::new("upsample_linear1d", |n| interpolate(n, Interpolation::Linear)),
    Importer::new("upsample_nearest1d", |n| nearest(n, Alignment::Asymmetric)),
    Importer::new("upsample_nearest2d", nearest_2d),
    Importer::new("upsample_nearest3d", |n| nearest(n, Alignment::Asymmetric)),
    Importer::new("upsample_trilinear3d", |n| interpolate(n, Interpolation::Linear)),
];

const NEAREST: Interpolation = Interpolation::Nearest(Rounding::Down);
/// PyTorch has a kernel of its own for results whose height and width add up to no more than this.
const LARGEST_SMALL_IMAGE: usize = 128;

fn read(
    node: Node<'_>,
    alignment: Alignment,
    interpolation: Interpolation,
) -> Result<(Expr<'_>, Vec<AxisResize>)> {
    let x = node.implied(&["output_size"]).optional("input")?.map_or_else(|| node.input(), Ok)?;
    let sizes = node.shape()?.into_iter().skip(2).collect_vec();
    let names: &[_] = match sizes.len() {
        1 => &["scales"],
        2 => &["scales_h", "scales_w"],
        _ => &["scales_d", "scales_h", "scales_w"],
    };
    let scales: Vec<Option<f64>> = match node.optional("scale_factors")? {
        Some(scales) => scales,
        None => names.iter().map(|name| node.optional(name)).try_collect()?,
    };
    ensure!(scales.len() == sizes.len(), "there are {} scales for {} axes", scales.len(), sizes.len());
    let arithmetic = Arithmetic::Multiplying(if x.dtype() == DType::F64 { DType::F64 } else { DType::F32 });
    let axes = izip!(2.., sizes, scales).map(|(axis, size, scale)| AxisResize {
        scale: scale.filter(|&scale| scale > 0.0),
        ..AxisResize::new(axis, size, alignment, arithmetic, interpolation)
    });
    Ok((x, axes.collect()))
}

fn nearest(node: Node, alignment: Alignment) -> Result<Expr> {
    let (x, axes) = read(node, alignment, NEAREST)?;
    x.resize(&axes)
}

/// The kernel for small images works in f32, and ignores the scale of an axis that stays or doubles.
fn nearest_2d(node: Node) -> Result<Expr> {
    let (x, mut axes) = read(node, Alignment::Asymmetric, NEAREST)?;
    if axes.iter().map(|resize| &resize.size).sum::<Dim>().always_le(LARGEST_SMALL_IMAGE) {
        for resize in &mut axes {
            let length = x.dim(resize.axis);
            resize.scale = resize.scale.filter(|_| ![&length * 2, length].contains(&resize.size));
            resize.arithmetic = Arithmetic::Multiplying(DType::F32);
        }
    }
    x.resize(&axes)
}

fn interpolate(node: Node, interpolation: Interpolation) -> Result<Expr> {
    let alignment = if node.flag("align_corners")? { Alignment::Corners } else { Alignment::HalfPixel };
    let (x, mut axes) = read(node, alignment, interpolation)?;
    for resize in axes.iter_mut().filter(|_| interpolation == Interpolation::Linear) {
        resize.copied_if_zero = Some(&resize.size - x.dim(resize.axis));
    }
    x.resize(&axes)
}
