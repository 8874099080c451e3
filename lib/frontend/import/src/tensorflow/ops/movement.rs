//! Ops that create, reshape, cut and join tensors.

use anyhow::{Context, Result, bail, ensure};
use ge_tensor::{DType, Dim};
use itertools::{Itertools, izip};

use crate::draft::{Border, EarlyStart, Expr};
use crate::tensorflow::node::Node;
use crate::tensorflow::table::Importer;
use crate::tensorflow::tensors;

const MOST_OUTPUTS: usize = 1 << 16;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("BatchToSpaceND", batch_to_space),
    Importer::new("BroadcastTo", |n| n.input(0)?.broadcast_to(&n.input(1)?.to_sizes("the shape")?)),
    Importer::new("CheckNumerics", |n| n.input(0)),
    Importer::new("ConcatV2", concat),
    Importer::new("Const", |n| tensors::constant(n.draft(), n.required("value")?)),
    Importer::new("EnsureShape", passed_on),
    Importer::new("ExpandDims", |n| n.input(0)?.unsqueeze_all(&n.input(1)?.to_ints("the axis")?)),
    Importer::new("Fill", |n| n.input(1)?.broadcast_to(&n.input(0)?.to_sizes("the shape")?)),
    Importer::new("Identity", |n| n.input(0)),
    Importer::many("IdentityN", |n| Ok(n.inputs().to_vec())),
    Importer::new("MirrorPad", mirror_pad),
    Importer::new("OnesLike", |n| n.draft().full(n.input(0)?.dtype(), &n.input(0)?.shape(), 1)),
    Importer::new("Pack", pack),
    Importer::new("Pad", |n| pad(n, Border::Constant(n.input(0)?.alike(0)))),
    Importer::new("PadV2", |n| pad(n, Border::Constant(n.input(2)?))),
    Importer::new("PlaceholderWithDefault", passed_on),
    Importer::new("PreventGradient", |n| n.input(0)),
    Importer::new("Range", |n| Expr::range(n.input(0)?, n.input(1)?, n.input(2)?)),
    Importer::new("Rank", |n| Ok(n.draft().scalar(DType::I32, n.input(0)?.rank() as i64))),
    Importer::new("Reshape", |n| n.input(0)?.reshape_to(n.input(1)?, false)),
    Importer::new("ReverseV2", reverse),
    Importer::new("Shape", |n| sizes(n, n.draft().dims(&n.input(0)?.shape())?)),
    Importer::many("ShapeN", |n| n.inputs().iter().map(|x| sizes(n, n.draft().dims(&x.shape())?)).collect()),
    Importer::new("Size", |n| sizes(n, n.draft().dim(n.input(0)?.element_count()))),
    Importer::new("Slice", slice),
    Importer::new("Snapshot", |n| n.input(0)),
    Importer::new("SpaceToBatchND", space_to_batch),
    Importer::many("Split", split),
    Importer::many("SplitV", split_by_sizes),
    Importer::new("Squeeze", squeeze),
    Importer::new("StopGradient", |n| n.input(0)),
    Importer::new("StridedSlice", strided_slice),
    Importer::new("Tile", |n| n.input(0)?.tile(&n.input(1)?.to_sizes("the multiples")?)),
    Importer::new("Transpose", |n| {
        n.input(0)?.transpose(&n.input(0)?.listed_axes(&n.input(1)?.to_ints("perm")?)?)
    }),
    Importer::many("Unpack", unpack),
    Importer::new("ZerosLike", |n| n.draft().full(n.input(0)?.dtype(), &n.input(0)?.shape(), 0)),
];

/// The input of a node whose `shape` only describes it.
fn passed_on(node: Node) -> Result<Expr> {
    node.without_effect("shape");
    node.input(0)
}

fn sizes<'d>(node: Node<'d>, value: Expr<'d>) -> Result<Expr<'d>> {
    Ok(value.cast(node.attribute_or("out_type", DType::I32)?))
}

fn concat(node: Node) -> Result<Expr> {
    let (axis, parts) = node.inputs().split_last().context("it has no inputs")?;
    Expr::concat(parts, node.input(0)?.axis(axis.to_int("the axis")?)?)
}

fn pack(node: Node) -> Result<Expr> {
    let axis = node.input(0)?.unsqueeze(0)?.axis(node.attribute_or("axis", 0)?)?;
    Expr::stack(node.inputs(), axis)
}

fn output_count(node: Node, name: &'static str) -> Result<usize> {
    let count = node.required(name)?;
    ensure!(count <= MOST_OUTPUTS, "{name} is {count}, and the limit is {MOST_OUTPUTS}");
    Ok(count)
}

fn unpack(node: Node) -> Result<Vec<Expr>> {
    let x = node.input(0)?;
    let (axis, count): (_, usize) = (x.axis(node.attribute_or("axis", 0)?)?, output_count(node, "num")?);
    let complaint = format!("axis {axis} does not have size {count}");
    x.draft().require(x.dim(axis), ge_ops::Predicate::Eq, count.into(), complaint)?;
    (0..count).map(|index| x.at(axis, index)).collect()
}

/// An input of shape `[axes, 2]`.
fn widths(node: Node, index: usize) -> Result<Vec<(Dim, Dim)>> {
    Ok(node.input(index)?.to_sizes("the paddings")?.into_iter().tuples().collect())
}

fn pad<'d>(node: Node<'d>, border: Border<'d>) -> Result<Expr<'d>> {
    node.input(0)?.pad_or_crop(&widths(node, 1)?, border)
}

fn mirror_pad(node: Node) -> Result<Expr> {
    match node.required("mode")? {
        "REFLECT" => pad(node, Border::Reflect),
        "SYMMETRIC" => pad(node, Border::Symmetric),
        other => bail!("mode {other:?} is not supported"),
    }
}

fn reverse(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    x.axes(&node.input(1)?.to_ints("the axes")?)?.into_iter().try_fold(x, Expr::flip)
}

fn slice(node: Node) -> Result<Expr> {
    let mut x = node.input(0)?;
    let (starts, sizes) = (node.input(1)?.to_sizes("begin")?, node.input(2)?);
    ensure!(
        starts.len() == x.rank() && sizes.element_count() == x.rank().into(),
        "begin and size must cover each axis"
    );
    for (axis, start) in starts.into_iter().enumerate() {
        let size = sizes.at(0, axis)?;
        let size = size.lt(0).select(x.dim(axis) - &start, size).to_size("size")?;
        x = x.narrow(axis, start, size)?;
    }
    Ok(x)
}

fn split(node: Node) -> Result<Vec<Expr>> {
    let x = node.input(1)?;
    let (axis, count) = (node.axis_input(0, x)?, output_count(node, "num_split")?);
    let parts = x.split_axis(axis, count)?;
    (0..count).map(|index| x.narrow(axis, parts.dim(axis + 1) * index, parts.dim(axis + 1))).collect()
}

fn split_by_sizes(node: Node) -> Result<Vec<Expr>> {
    let (x, sizes) = (node.input(0)?, node.input(1)?.flatten()?);
    let axis = node.axis_input(2, x)?;
    ensure!(
        sizes.size(0)? == node.required::<usize>("num_split")?,
        "num_split differs from the number of sizes"
    );
    let rest = sizes.alike(x.dim(axis)) - sizes.max(0).sum(&[0])?;
    x.split(axis, &sizes.lt(0).select(rest, sizes).to_sizes("the sizes")?)
}

fn squeeze(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let axes = x.axes(&node.attribute_or("squeeze_dims", Vec::new())?)?;
    x.squeeze(&if axes.is_empty() { x.unit_axes()? } else { axes })
}

/// Python's indexing: each entry is a range, an index, a new axis or the ellipsis, as the masks say.
fn strided_slice(node: Node) -> Result<Expr> {
    let mut x = node.input(0)?;
    let (begin, end, steps) = (node.input(1)?, node.input(2)?, node.input(3)?.to_ints("the strides")?);
    ensure!(steps.len() < i64::BITS as usize, "it has too many entries");
    let mask =
        |name| node.attribute_or::<i64>(name, 0).map(|bits| move |entry: usize| bits >> entry & 1 == 1);
    let (opens_begin, opens_end) = (mask("begin_mask")?, mask("end_mask")?);
    let (is_ellipsis, is_new, is_index) =
        (mask("ellipsis_mask")?, mask("new_axis_mask")?, mask("shrink_axis_mask")?);

    let mut axis = 0;
    for (entry, &step) in steps.iter().enumerate() {
        if is_ellipsis(entry) {
            let after = (entry + 1..steps.len()).filter(|&later| !is_new(later)).count();
            axis = x.rank().checked_sub(after).context("it has more entries than axes")?;
        } else if is_new(entry) {
            x = x.unsqueeze(axis)?;
            axis += 1;
        } else if is_index(entry) {
            x = x.gather(axis, begin.at(0, entry)?)?;
        } else {
            let start = if opens_begin(entry) { None } else { Some(begin.at(0, entry)?) };
            let stop = if opens_end(entry) { None } else { Some(end.at(0, entry)?) };
            x = x.slice_between(axis, start, stop, step, EarlyStart::TakesNothing)?;
            axis += 1;
        }
    }
    Ok(x)
}

fn block_sizes(node: Node) -> Result<Vec<usize>> {
    node.input(1)?.to_ints("the block shape")?.into_iter().map(crate::model_file::checked_size).collect()
}

fn space_to_batch(node: Node) -> Result<Expr> {
    let (blocks, widths) = (block_sizes(node)?, widths(node, 2)?);
    ensure!(blocks.len() == widths.len(), "the paddings must cover the block's axes");
    let mut x = node.input(0)?;
    for (axis, block, (before, after)) in izip!(1..blocks.len() + 1, blocks, widths).rev() {
        let padded = x.pad_axis(axis, before, after, 0)?;
        let blocked = padded.replace_axis(axis, &[padded.dim(axis).div_floor(block), block.into()])?;
        x = blocked.move_axis(axis + 1, 0)?.merge_axes(0..2)?;
    }
    Ok(x)
}

fn batch_to_space(node: Node) -> Result<Expr> {
    let (blocks, crops) = (block_sizes(node)?, widths(node, 2)?);
    ensure!(blocks.len() == crops.len(), "the crops must cover the block's axes");
    let mut x = node.input(0)?;
    for (axis, block, (before, after)) in izip!(1.., blocks, crops) {
        let whole = x.split_axis(0, block)?.move_axis(0, axis + 1)?.merge_axes(axis..axis + 2)?;
        x = whole.narrow(axis, &before, whole.dim(axis) - &before - after)?;
    }
    Ok(x)
}
