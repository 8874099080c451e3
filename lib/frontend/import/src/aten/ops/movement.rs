//! Ops that create, reshape, cut and join tensors.

use anyhow::{Context, Result, ensure};
use ge_tensor::{DType, Dim};
use itertools::{Itertools, izip};

use crate::aten::node::Node;
use crate::aten::table::Importer;
use crate::draft::{Border, Expr};

pub const IMPORTERS: &[Importer] = &[
    Importer::new("alias", |n| n.input()),
    Importer::new("arange", arange),
    Importer::new("as_strided", as_strided).note("of a contiguous tensor"),
    Importer::new("cat", cat),
    Importer::new("clone", |n| n.input()),
    Importer::new("constant_pad_nd", |n| pad(n, "pad", Border::Constant(n.promoted("value")?))),
    Importer::new("copy", |n| n.implied(&["self"]).promoted("src")?.broadcast_to(&n.shape()?)),
    Importer::new("diagonal", diagonal),
    Importer::new("empty", zeros),
    Importer::new("empty_permuted", zeros),
    Importer::new("empty_strided", zeros),
    Importer::new("expand", |n| n.implied(&["size", "implicit"]).input()?.broadcast_to(&n.shape()?)),
    Importer::new("fill", |n| filled(n, "value")),
    Importer::new("flip", |n| {
        n.input()?.axes(&n.get::<Vec<_>>("dims")?)?.into_iter().try_fold(n.input()?, Expr::flip)
    }),
    Importer::new("full", |n| filled(n, "fill_value")),
    Importer::new("full_like", |n| filled(n, "fill_value")),
    Importer::new("lift_fresh_copy", |n| n.input()),
    Importer::new("permute", |n| n.input()?.transpose(&n.input()?.listed_axes(&n.get::<Vec<_>>("dims")?)?)),
    Importer::new("reflection_pad1d", |n| pad(n, "padding", Border::Reflect)),
    Importer::new("reflection_pad2d", |n| pad(n, "padding", Border::Reflect)),
    Importer::new("reflection_pad3d", |n| pad(n, "padding", Border::Reflect)),
    Importer::new("repeat", repeat),
    Importer::new("replication_pad1d", |n| pad(n, "padding", Border::Edge)),
    Importer::new("replication_pad2d", |n| pad(n, "padding", Border::Edge)),
    Importer::new("replication_pad3d", |n| pad(n, "padding", Border::Edge)),
    Importer::new("scalar_tensor", |n| n.promoted("s")),
    Importer::new("select", |n| n.input()?.gather(n.axis(n.input()?)?, n.tensor("index")?)),
    Importer::new("select_scatter", select_scatter),
    Importer::new("slice", slice),
    Importer::new("slice_scatter", slice_scatter),
    Importer::many("split_with_sizes", |n| {
        n.input()?.split(n.axis(n.input()?)?, &n.get::<Vec<_>>("split_sizes")?)
    }),
    Importer::new("squeeze", reshape),
    Importer::new("unfold", unfold),
    Importer::new("unsqueeze", reshape),
    Importer::new("view", reshape),
];

/// Every result is given its declared shape anyway.
fn reshape(node: Node) -> Result<Expr> {
    // An overload of `view` reads the bits as another type.
    node.implied(&["size", "dim"]).input()?.bitcast(node.dtype())
}

fn zeros(node: Node) -> Result<Expr> {
    node.implied(&["size", "stride", "physical_layout"]).draft().full(node.dtype(), &node.shape()?, 0)
}

fn filled<'d>(node: Node<'d>, value: &'static str) -> Result<Expr<'d>> {
    node.implied(&["self", "size"]).promoted(value)?.broadcast_to(&node.shape()?)
}

fn arange(node: Node) -> Result<Expr> {
    let dtype = if node.dtype().is_float() { DType::F64 } else { DType::I64 };
    let index = node.implied(&["end"]).draft().iota(node.shape()?.iter().product::<Dim>())?.cast(dtype);
    let scaled = node.optional::<Expr>("step")?.map_or(index, |step| index * step.cast(dtype));
    Ok(node.optional::<Expr>("start")?.map_or(scaled, |start| scaled + start.cast(dtype)))
}

fn as_strided(node: Node) -> Result<Expr> {
    let (sizes, strides): (Vec<Dim>, Vec<Dim>) = (node.get("size")?, node.get("stride")?);
    let mut places = node.draft().dim(node.optional("storage_offset")?.unwrap_or(Dim::ZERO));
    for (size, stride) in izip!(sizes, strides) {
        places = places.unsqueeze(places.rank())? + node.draft().iota(size)? * stride;
    }
    node.input()?.flatten()?.gather(0, places)
}

fn cat(node: Node) -> Result<Expr> {
    let rank = node.shape()?.len();
    // An empty vector may stand among tensors of any rank.
    let parts = node.get::<Vec<Expr>>("tensors")?.into_iter().filter(|part| part.rank() == rank);
    let parts = parts.map(|part| part.cast(node.dtype())).collect_vec();
    ensure!(!parts.is_empty(), "there is nothing to join");
    Expr::concat(&parts, node.axis(parts[0])?)
}

fn diagonal(node: Node) -> Result<Expr> {
    let x = node.input()?;
    let (rows, columns, offset) =
        (x.axis(node.get("dim1")?)?, x.axis(node.get("dim2")?)?, node.get::<Dim>("offset")?);
    let others = (0..x.rank()).filter(|&axis| axis != rows && axis != columns);
    let flat =
        x.transpose(&others.chain([rows, columns]).collect_vec())?.merge_axes(x.rank() - 2..x.rank())?;
    let first = offset.max(0) + (-offset).max(0) * x.dim(columns);
    let count = node.shape()?.pop().unwrap_or(Dim::ONE);
    flat.gather(x.rank() - 2, node.draft().iota(count)? * (x.dim(columns) + 1) + first)
}

/// The widths start with those of the last axis.
fn pad<'d>(node: Node<'d>, name: &'static str, border: Border<'d>) -> Result<Expr<'d>> {
    let x = node.input()?;
    let widths = node.get::<Vec<Dim>>(name)?.into_iter().tuples();
    let mut widths = widths.pad_using(x.rank(), |_| (Dim::ZERO, Dim::ZERO)).collect_vec();
    widths.reverse();
    x.pad_or_crop(&widths, border)
}

fn repeat(node: Node) -> Result<Expr> {
    let counts: Vec<Dim> = node.get("repeats")?;
    node.input()?.with_rank(counts.len())?.tile(&counts)
}

/// Where a slice starts, given that it has `size` entries.
fn slice_start(node: Node, length: Dim, size: &Dim) -> Result<Dim> {
    let start = node.implied(&["end"]).optional("start")?.unwrap_or(Dim::ZERO);
    let is_negative = (-&start).max(0).min(1);
    Ok(if size.is_zero() { Dim::ZERO } else { (start + is_negative * &length).max(0).min(length) })
}

fn slice(node: Node) -> Result<Expr> {
    let x = node.input()?;
    let axis = node.axis(x)?;
    let size = node.shape()?.into_iter().nth(axis).context("the result has too few axes")?;
    x.strided(axis, slice_start(node, x.dim(axis), &size)?, size, node.get("step")?)
}

/// `x` with every `step`th entry from `start` on replaced by the next one of `part`.
fn overwrite<'d>(x: Expr<'d>, axis: usize, start: Dim, step: usize, part: Expr<'d>) -> Result<Expr<'d>> {
    ensure!(step > 0, "the step is 0");
    let spread = |value: Expr<'d>| {
        let spaced =
            value.unsqueeze(axis + 1)?.pad_axis(axis + 1, 0, step - 1, 0)?.merge_axes(axis..axis + 2)?;
        let mut widths = vec![(Dim::ZERO, Dim::ZERO); value.rank()];
        widths[axis] = (start.clone(), x.dim(axis) - &start - spaced.dim(axis));
        spaced.pad_or_crop(&widths, Border::Constant(value.alike(0)))
    };
    ensure!(part.rank() == x.rank(), "the ranks differ");
    Ok(spread(part.positions(axis)?.ge(0))?.select(spread(part)?, x))
}

fn slice_scatter(node: Node) -> Result<Expr> {
    let (x, part) = (node.input()?, node.promoted("src")?);
    let axis = node.axis(x)?;
    overwrite(x, axis, slice_start(node, x.dim(axis), &part.dim(axis))?, node.get("step")?, part)
}

fn select_scatter(node: Node) -> Result<Expr> {
    let x = node.input()?;
    let axis = node.axis(x)?;
    let index = node.tensor("index")?;
    let is_chosen = x.positions(axis)?.eq(index.floor_mod(index.alike(x.dim(axis))));
    Ok(is_chosen.select(node.promoted("src")?.unsqueeze(axis)?, x))
}

fn unfold(node: Node) -> Result<Expr> {
    let x = node.input()?;
    let axis = x.axis(node.get("dimension")?)?;
    let (size, step): (Dim, Dim) = (node.get("size")?, node.get("step")?);
    let starts = node.draft().iota((x.dim(axis) - &size).div_floor(&step) + 1)?.unsqueeze(1)? * step;
    x.gather(axis, starts + node.draft().iota(size)?)?.move_axis(axis + 1, x.rank())
}
