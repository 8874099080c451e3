//! Ops that read or write at positions that other tensors give.

use anyhow::{Result, ensure};
use ge_ops::ReduceOp;
use ge_tensor::DType;

use crate::draft::Expr;
use crate::tensorflow::node::Node;
use crate::tensorflow::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("Gather", |n| n.input(0)?.gather(0, n.input(1)?)),
    Importer::new("GatherNd", |n| n.input(0)?.gather_nd(0, n.input(1)?)),
    Importer::new("GatherV2", gather),
    Importer::new("MatrixBandPart", band_part),
    Importer::new("OneHot", one_hot),
    Importer::new("ReverseSequence", reverse_sequence),
    Importer::new("ScatterNd", scatter_into_zeros),
    Importer::new("TensorScatterAdd", |n| {
        n.input(0)?.scatter_nd(n.input(1)?, n.input(2)?, Some(ReduceOp::Sum))
    }),
    Importer::new("TensorScatterUpdate", |n| n.input(0)?.scatter_nd(n.input(1)?, n.input(2)?, None)),
    Importer::new("Where", |n| n.input(0)?.non_zero()?.transpose(&[1, 0])),
];

fn gather(node: Node) -> Result<Expr> {
    let (x, indices) = (node.input(0)?, node.input(1)?);
    let axis = node.axis_input(2, x)?;
    let batch_axes = match node.attribute_or::<i64>("batch_dims", 0)? {
        0 => return x.gather(axis, indices),
        count @ 1.. => count as usize,
        from_end => indices.axis(from_end)?,
    };
    ensure!(batch_axes <= axis.min(indices.rank()), "batch_dims is too large");
    let picked = x.move_axis(axis, batch_axes)?.gather_nd(batch_axes, indices.unsqueeze(indices.rank())?)?;
    // The axes between the batch and the gathered one go back in front of the indices' axes.
    (0..axis - batch_axes)
        .try_fold(picked, |y, moved| y.move_axis(indices.rank() + moved, batch_axes + moved))
}

fn band_part(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let (below, above) = (node.input(1)?.cast(DType::I64), node.input(2)?.cast(DType::I64));
    let offset = x.positions(x.axis(-1)?)? - x.positions(x.axis(-2)?)?;
    Ok(((below.lt(0) | offset.ge(-below)) & (above.lt(0) | offset.le(above))).select(x, 0))
}

fn one_hot(node: Node) -> Result<Expr> {
    let hot = node
        .input(0)?
        .cast(DType::I64)
        .one_hot(node.attribute_or("axis", -1)?, node.input(1)?.to_size("depth")?)?;
    Ok(hot.select(node.input(2)?, node.input(3)?))
}

fn reverse_sequence(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let lengths = node.input(1)?.along(x.axis(node.attribute_or("batch_dim", 0)?)?, x)?;
    x.reverse_prefixes(x.axis(node.required("seq_dim")?)?, lengths)
}

fn scatter_into_zeros(node: Node) -> Result<Expr> {
    let updates = node.input(1)?;
    let zeros = node.draft().full(updates.dtype(), &node.input(2)?.to_sizes("the shape")?, 0)?;
    zeros.scatter_nd(node.input(0)?, updates, Some(ReduceOp::Sum))
}
