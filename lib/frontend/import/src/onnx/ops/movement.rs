//! Ops that rearrange, cut and join tensors.

use anyhow::{Context, Result, ensure};
use ge_tensor::Dim;
use itertools::izip;

use crate::draft::{BlockOrder, Border, EarlyStart, Expr};
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("CenterCropPad", 18, center_crop_pad),
    Importer::new("Concat", 4, |n| Expr::concat(&n.inputs()?, n.input(0)?.axis(n.required("axis")?)?)),
    Importer::new("DepthToSpace", 1, |n| n.input(0)?.depth_to_space(n.required("blocksize")?, order(n)?)),
    Importer::new("Pad", 2, pad),
    Importer::new("Slice", 1, slice),
    Importer::new("SpaceToDepth", 1, |n| n.input(0)?.space_to_depth(n.required("blocksize")?, order(n)?)),
    Importer::many("Split", 2, split),
    Importer::new("Tile", 6, |n| n.input(0)?.tile(&n.input(1)?.to_sizes("repeats")?)),
    Importer::new("Transpose", 1, transpose),
];

fn order(node: Node) -> Result<BlockOrder> {
    node.choice("mode", &[("DCR", BlockOrder::BlockFirst), ("CRD", BlockOrder::ChannelFirst)])
}

fn transpose(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    x.transpose(&node.attribute_or("perm", (0..x.rank()).rev().collect::<Vec<_>>())?)
}

fn center_crop_pad(node: Node) -> Result<Expr> {
    let mut x = node.input(0)?;
    let axes = node.attribute::<Vec<i64>>("axes")?.map_or(Ok(x.all_axes()), |axes| x.listed_axes(&axes))?;
    let sizes = node.input(1)?.to_sizes("shape")?;
    ensure!(sizes.len() == axes.len(), "shape has {} sizes for {} axes", sizes.len(), axes.len());
    for (axis, size) in izip!(axes, sizes) {
        let kept = x.dim(axis).min(&size);
        let missing = size - &kept;
        let before = missing.div_floor(2);
        x = x.narrow(axis, (x.dim(axis) - &kept).div_floor(2), kept)?;
        x = x.pad_axis(axis, &before, missing - &before, 0.0)?;
    }
    Ok(x)
}

fn pad(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let pads = node.list("pads", 11, 1)?.context("pads are missing")?;
    let axes = node.optional(3).map_or(Ok(x.all_axes()), |axes| x.listed_axes(&axes.to_ints("axes")?))?;
    let pads = pads.to_offsets("pads")?;
    ensure!(pads.len() == 2 * axes.len(), "there are {} pads for {} axes", pads.len(), axes.len());
    let mut widths = vec![(Dim::ZERO, Dim::ZERO); x.rank()];
    for (axis, before, after) in izip!(&axes, &pads, &pads[axes.len()..]) {
        widths[*axis] = (before.clone(), after.clone());
    }

    let fill = match node.optional(2) {
        Some(value) if value.element_count() != Dim::ZERO => value.reshape(&[])?,
        _ => node.draft().scalar(x.dtype(), node.attribute_or("value", 0.0)?),
    };
    let borders = [
        ("constant", Border::Constant(fill)),
        ("reflect", Border::Reflect),
        ("edge", Border::Edge),
        ("wrap", Border::Wrap),
    ];
    x.pad_or_crop(&widths, node.choice("mode", &borders)?)
}

fn slice(node: Node) -> Result<Expr> {
    let mut x = node.input(0)?;
    let starts = node.list("starts", 10, 1)?.context("starts are missing")?;
    let ends = node.list("ends", 10, 2)?.context("ends are missing")?;
    let count = starts.dims::<1>().and_then(|_| starts.size(0)).context("starts")?;
    ensure!(count <= x.rank(), "there are {count} starts for {} axes", x.rank());
    let axes = node.ints("axes", 10, 3)?.map_or(Ok((0..count).collect()), |axes| x.listed_axes(&axes))?;
    let steps = node.optional(4).map_or(Ok(vec![1; count]), |steps| steps.to_ints("steps"))?;
    ensure!(
        ends.shape() == starts.shape() && axes.len() == count && steps.len() == count,
        "starts, ends, axes and steps differ in length"
    );
    for (index, (axis, step)) in izip!(axes, steps).enumerate() {
        let end = ends.at(0, index)?;
        // ONNX Runtime reads these two as an open end in either direction.
        let is_open =
            end.constant_value()?.is_some_and(|end| [i32::MAX.into(), i64::MAX].contains(&end.as_i64()));
        let end = (!is_open).then_some(end);
        x = x.slice_between(axis, Some(starts.at(0, index)?), end, step, EarlyStart::TakesFirst)?;
    }
    Ok(x)
}

fn split(node: Node) -> Result<Vec<Expr>> {
    let x = node.input(0)?;
    let axis = x.axis(node.attribute_or("axis", 0)?)?;
    let count = node.attribute_or("num_outputs", node.output_count())?;
    ensure!(count == node.output_count(), "num_outputs is {count}, but it has {}", node.output_count());
    match node.list("split", 13, 1)? {
        Some(sizes) => x.split(axis, &sizes.to_sizes("split")?),
        None => x.split_evenly(axis, count),
    }
}
