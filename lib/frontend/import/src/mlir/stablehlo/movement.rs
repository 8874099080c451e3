//! Ops that only move elements. The dynamic form of each takes as an operand what the other declares.

use anyhow::{Result, ensure};
use ge_tensor::{DType, Dim, dims};
use itertools::{Itertools, izip};

use crate::draft::{Border, Expr, Labelled};
use crate::mlir::node::Node;
use crate::mlir::table::Importer;
use crate::model_file::checked_size;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("stablehlo.iota", |n| iota(n, &n.shape()?)),
    Importer::new("stablehlo.dynamic_iota", |n| iota(n, &n.input(0)?.to_sizes("the shape")?)),
    Importer::new("stablehlo.reshape", |n| n.input(0)?.reshape(&n.shape()?)),
    Importer::new("stablehlo.dynamic_reshape", |n| n.input(0)?.reshape(&n.input(1)?.to_sizes("the shape")?)),
    Importer::new("stablehlo.broadcast", |n| n.input(0)?.broadcast_to(&n.shape()?)),
    Importer::new("stablehlo.broadcast_in_dim", |n| broadcast(n, &n.shape()?)),
    Importer::new("stablehlo.dynamic_broadcast_in_dim", |n| {
        broadcast(n, &n.input(1)?.to_sizes("the shape")?)
    }),
    Importer::new("stablehlo.transpose", |n| n.input(0)?.transpose(&n.attr::<Vec<_>>("permutation")?)),
    Importer::new("stablehlo.concatenate", |n| Expr::concat(n.inputs, n.attr("dimension")?)),
    Importer::new("stablehlo.reverse", |n| {
        n.axes("dimensions", n.input(0)?.rank())?.into_iter().try_fold(n.input(0)?, Expr::flip)
    }),
    Importer::new("stablehlo.slice", |n| {
        let bounds = |name| n.attr::<Vec<i64>>(name).map(dims);
        slice(n.input(0)?, bounds("start_indices")?, bounds("limit_indices")?, n.attr("strides")?)
    }),
    Importer::new("stablehlo.real_dynamic_slice", |n| {
        let [x, starts, limits, steps] = n.operands()?;
        slice(x, starts.to_sizes("the start")?, limits.to_sizes("the limit")?, steps.to_ints("the strides")?)
    }),
    Importer::new("stablehlo.pad", |n| {
        let widths = |name| n.attr::<Vec<i64>>(name).map(dims);
        pad(n, widths("edge_padding_low")?, widths("edge_padding_high")?, n.attr("interior_padding")?)
    }),
    Importer::new("stablehlo.dynamic_pad", |n| {
        let [_, _, low, high, interior] = n.operands()?;
        pad(
            n,
            low.to_offsets("a padding")?,
            high.to_offsets("a padding")?,
            interior.to_ints("the interior padding")?,
        )
    }),
    Importer::new("stablehlo.get_dimension_size", |n| {
        Ok(n.draft().dim(n.input(0)?.dim(n.attr("dimension")?)).cast(DType::I32))
    }),
];

fn iota<'a>(n: Node<'a>, shape: &[Dim]) -> Result<Expr<'a>> {
    let axis: usize = n.attr("iota_dimension")?;
    let size = shape.get(axis).cloned().unwrap_or(Dim::ONE);
    n.draft().positions(shape.len(), axis, size)?.cast(n.dtype()?).broadcast_to(shape)
}

fn broadcast<'a>(n: Node<'a>, shape: &[Dim]) -> Result<Expr<'a>> {
    let x = Labelled::new(n.input(0)?, n.axes("broadcast_dimensions", shape.len())?)?;
    x.arranged(&(0..shape.len()).collect_vec())?.broadcast_to(shape)
}

fn slice(x: Expr<'_>, starts: Vec<Dim>, limits: Vec<Dim>, steps: Vec<i64>) -> Result<Expr<'_>> {
    let is_valid =
        [starts.len(), limits.len(), steps.len()] == [x.rank(); 3] && steps.iter().all(|&step| step > 0);
    ensure!(is_valid, "each axis needs a start, a limit and a positive stride");
    izip!(0.., starts, limits, steps).try_fold(x, |x, (axis, start, limit, step)| {
        x.strided(axis, &start, (limit - &start).div_ceil(step), step)
    })
}

fn pad(n: Node<'_>, low: Vec<Dim>, high: Vec<Dim>, interior: Vec<i64>) -> Result<Expr<'_>> {
    let (x, fill) = (n.input(0)?, n.input(1)?);
    ensure!(low.len() == high.len(), "there are {} paddings before and {} after", low.len(), high.len());
    let steps: Vec<_> = interior.into_iter().map(|gap| checked_size(gap).map(|gap| gap + 1)).try_collect()?;
    x.spread(&steps, fill)?.pad_or_crop(&izip!(low, high).collect_vec(), Border::Constant(fill))
}
