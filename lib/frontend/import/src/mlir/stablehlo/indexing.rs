//! Reading and writing at indices. A read moves a slice inside the tensor, and a scatter drops one that
//! is not.

use anyhow::{Result, ensure};
use ge_tensor::{DType, Dim, dims};
use itertools::{Itertools, izip};

use super::Fields;
use crate::draft::{Expr, Labelled};
use crate::mlir::node::Node;
use crate::mlir::reducer::pair_join;
use crate::mlir::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("stablehlo.dynamic_slice", |n| {
        let (x, sizes) = (n.input(0)?, dims(n.attr::<Vec<usize>>("slice_sizes")?));
        x.window(&moved_inside(x, n.rest(1), &sizes)?, &sizes, &vec![1; x.rank()])
    }),
    Importer::new("stablehlo.dynamic_update_slice", |n| {
        let (x, part) = (n.input(0)?, n.input(1)?);
        x.overwrite(part, &moved_inside(x, n.rest(2), &part.shape())?, &vec![1; x.rank()])
    }),
    Importer::new("stablehlo.gather", |n| gather(n, &dims(n.attr::<Vec<usize>>("slice_sizes")?))),
    Importer::new("stablehlo.dynamic_gather", |n| gather(n, &n.input(2)?.to_sizes("the slice's sizes")?)),
    Importer::new("stablehlo.scatter", scatter).note("of one tensor"),
];

/// As i32 or i64.
fn signed(index: Expr<'_>) -> Result<Expr<'_>> {
    ensure!(index.dtype().is_integer(), "indices must be integers, not {}", index.dtype());
    Ok(match index.dtype() {
        DType::U64 => index.min(i64::MAX).cast(DType::I64),
        DType::U32 | DType::I64 => index.cast(DType::I64),
        _ => index.cast(DType::I32),
    })
}

fn clamped(start: Expr<'_>, room: Dim) -> Result<Expr<'_>> {
    Ok(if room.is_zero() { start.draft().dim(room) } else { signed(start)?.clamp(0, room) })
}

fn moved_inside<'d>(x: Expr<'d>, starts: &[Expr<'d>], sizes: &[Dim]) -> Result<Vec<Expr<'d>>> {
    ensure!([starts.len(), sizes.len()] == [x.rank(); 2], "each axis needs a start and a size");
    izip!(starts, x.shape(), sizes).map(|(&start, length, size)| clamped(start, length - size)).collect()
}

/// What one axis of the table follows in the slices: the result of a gather, or the updates of a scatter.
#[derive(Clone, Copy, Default)]
struct TableAxis<'a> {
    /// Shaped to broadcast against the slices.
    start: Option<Expr<'a>>,
    /// The axis of the slices that runs along it.
    along: Option<usize>,
}

/// The fields that say which axes of the slices are a window's, which axes of the table have none, which
/// axes of the table and of the indices are shared, and which axes of the table the indices start on.
type FieldNames = [&'static str; 5];

struct Geometry<'a> {
    axes: Vec<TableAxis<'a>>,
    /// The shape of the slices, with 1 for the axes of a window.
    batch: Vec<Dim>,
    window_axes: Vec<usize>,
}

impl<'a> Geometry<'a> {
    fn new(fields: Fields, names: FieldNames, rank: usize, indices: Expr<'a>) -> Result<Self> {
        let vector_axis = fields.number("index_vector_dim")?;
        let indices = if vector_axis == indices.rank() { indices.unsqueeze(vector_axis)? } else { indices };
        let (collapsed, shared, indexed) =
            (fields.axes(names[1], rank)?, fields.axes(names[2], rank)?, fields.axes(names[4], rank)?);
        let windowed =
            (0..rank).filter(|axis| !collapsed.contains(axis) && !shared.contains(axis)).collect_vec();
        let slice_rank = indices.rank() - 1 + windowed.len();
        let (window_axes, shared_by_indices) =
            (fields.axes(names[0], slice_rank)?, fields.axes(names[3], indices.rank())?);
        let is_consistent = window_axes.len() == windowed.len()
            && shared.len() == shared_by_indices.len()
            && !shared_by_indices.contains(&vector_axis)
            && indices.size(vector_axis)? == indexed.len();
        ensure!(is_consistent, "its dimension numbers do not suit its operands");

        let batch_axes = (0..slice_rank).filter(|axis| !window_axes.contains(axis)).collect_vec();
        let (all, mut axes) = ((0..slice_rank).collect_vec(), vec![TableAxis::default(); rank]);
        for (column, &axis) in indexed.iter().enumerate() {
            axes[axis].start =
                Some(Labelled::new(indices.at(vector_axis, column)?, batch_axes.clone())?.arranged(&all)?);
        }
        let shared_by_slices =
            shared_by_indices.iter().map(|&axis| batch_axes[axis - usize::from(axis > vector_axis)]);
        for (&axis, along) in
            izip!(&windowed, window_axes.iter().copied()).chain(izip!(&shared, shared_by_slices))
        {
            axes[axis].along = Some(along);
        }
        let mut batch = vec![Dim::ONE; slice_rank];
        izip!(batch_axes, indices.axes_except(vector_axis))
            .for_each(|(axis, own)| batch[axis] = indices.dim(own));
        Ok(Self { axes, batch, window_axes })
    }

    /// The coordinate on an axis of the table, for each element of slices of this shape.
    fn coordinate(axis: TableAxis<'a>, shape: &[Dim], zero: Expr<'a>) -> Result<Expr<'a>> {
        let offset = axis.along.map(|along| zero.draft().positions(shape.len(), along, shape[along].clone()));
        Ok(match (axis.start, offset.transpose()?) {
            (Some(start), Some(offset)) => start + offset.cast(start.dtype()),
            (start, offset) => start.or(offset).unwrap_or(zero),
        })
    }
}

fn gather<'a>(n: Node<'a>, sizes: &[Dim]) -> Result<Expr<'a>> {
    const NAMES: FieldNames = [
        "offset_dims",
        "collapsed_slice_dims",
        "operand_batching_dims",
        "start_indices_batching_dims",
        "start_index_map",
    ];
    let table = n.input(0)?;
    ensure!(sizes.len() == table.rank(), "the slice must have {} sizes", table.rank());
    let geometry = Geometry::new(Fields::of(n, "dimension_numbers")?, NAMES, table.rank(), n.input(1)?)?;
    let (mut shape, mut coordinates) = (geometry.batch, Vec::new());
    for (axis, size) in izip!(&geometry.axes, sizes) {
        axis.along
            .filter(|along| geometry.window_axes.contains(along))
            .into_iter()
            .for_each(|along| shape[along] = size.clone());
    }
    for (axis, length, size) in izip!(geometry.axes, table.shape(), sizes) {
        let start = axis.start.map(|start| clamped(start, length - size)).transpose()?;
        coordinates.push(Geometry::coordinate(
            TableAxis { start, ..axis },
            &shape,
            n.draft().dim(Dim::ZERO),
        )?);
    }
    table.elements_at(&coordinates)?.broadcast_to(&shape)
}

fn scatter<'a>(n: Node<'a>) -> Result<Expr<'a>> {
    const NAMES: FieldNames = [
        "update_window_dims",
        "inserted_window_dims",
        "input_batching_dims",
        "scatter_indices_batching_dims",
        "scatter_dims_to_operand_dims",
    ];
    let ([table, indices, updates], join) = (n.operands()?, pair_join(n, 0, 0)?);
    let geometry =
        Geometry::new(Fields::of(n, "scatter_dimension_numbers")?, NAMES, table.rank(), signed(indices)?)?;
    ensure!(updates.rank() == geometry.batch.len(), "the updates must have rank {}", geometry.batch.len());
    let window = |axis: &TableAxis| axis.along.filter(|along| geometry.window_axes.contains(along));
    let extent = |axis: &TableAxis| window(axis).map_or(Dim::ONE, |along| updates.dim(along));

    // The axes that every update covers in full make up the rows of our scatter.
    let is_whole = |&axis: &usize| {
        let own = &geometry.axes[axis];
        own.start.is_none() && window(own).is_some() && extent(own) == table.dim(axis)
    };
    let (whole, picked): (Vec<_>, Vec<_>) = table.all_axes().into_iter().partition(is_whole);
    let in_rows = whole.iter().filter_map(|&axis| geometry.axes[axis].along).collect_vec();
    let between_rows = updates.all_axes().into_iter().filter(|axis| !in_rows.contains(axis)).collect_vec();
    let leading = |x: Expr<'a>| {
        let x = x.with_rank(updates.rank())?;
        Labelled::new(x, x.all_axes())?.arranged(&between_rows)
    };
    let (mut is_inside, mut coordinates) = (n.draft().scalar(DType::Bool, true), Vec::new());
    for &axis in &picked {
        let own = geometry.axes[axis];
        if let Some(start) = own.start {
            is_inside = is_inside & start.ge(0) & start.le(table.dim(axis) - extent(&own));
        }
        coordinates.push(leading(Geometry::coordinate(own, &updates.shape(), n.draft().dim(Dim::ZERO))?)?);
    }
    let (order, rows) =
        ([picked, whole].concat(), updates.transpose(&[&between_rows[..], &in_rows].concat())?);
    let updated = join.view(table).transpose(&order)?.scatter_where(
        leading(is_inside)?,
        &coordinates,
        join.view(rows),
        join.op(),
    )?;
    Labelled::new(updated.reinterpret(table.dtype()), order)?.arranged(&table.all_axes())
}
