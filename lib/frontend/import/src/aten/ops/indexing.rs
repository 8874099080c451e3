//! Ops that read or write at positions that other tensors give.

use anyhow::{Context, Result, bail, ensure};
use ge_ops::ReduceOp;
use ge_tensor::DType;
use itertools::Itertools;

use crate::aten::node::Node;
use crate::aten::table::Importer;
use crate::draft::Expr;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("embedding", embedding),
    Importer::new("gather", |n| {
        n.implied(&["sparse_grad"]).input()?.gather_elements(n.axis(n.input()?)?, n.tensor("index")?)
    }),
    Importer::new("index", index).note("no masks"),
    Importer::new("index_put", index_put).note("a mask only with one value"),
    Importer::new("index_select", |n| n.input()?.gather(n.axis(n.input()?)?, n.tensor("index")?)),
    Importer::new("nonzero", |n| n.input()?.non_zero()?.transpose(&[1, 0])),
    Importer::new("scatter", |n| scatter(n, None)),
    Importer::new("scatter_add", |n| scatter(n, Some(ReduceOp::Sum))),
    Importer::new("scatter_reduce", scatter_reduce).note("with include_self, and no mean"),
];

fn embedding(node: Node) -> Result<Expr> {
    // These only concern the gradient.
    node.implied(&["padding_idx", "scale_grad_by_freq", "sparse"])
        .tensor("weight")?
        .gather(0, node.tensor("indices")?)
}

/// NumPy's advanced indexing, where index arrays stand among whole axes.
struct Subscript<'d> {
    /// Brings the indexed axes to the front.
    perm: Vec<usize>,
    coordinates: Vec<Expr<'d>>,
    /// The axes of the indices go here if the indexed axes are neighbours, and otherwise first.
    place: usize,
}

impl<'d> Subscript<'d> {
    fn of(node: Node<'d>) -> Result<Self> {
        let indices: Vec<Option<Expr>> = node.get("indices")?;
        let indexed = indices.iter().positions(Option::is_some).collect_vec();
        let coordinates = Expr::broadcast_together(&indices.into_iter().flatten().collect_vec())?;
        ensure!(coordinates.iter().all(|index| index.dtype().is_signed()), "masks are not supported");
        let first = *indexed.first().context("there are no indices")?;
        let place = if indexed.iter().copied().eq(first..first + indexed.len()) { first } else { 0 };
        let whole = node.input()?.all_axes().into_iter().filter(|axis| !indexed.contains(axis));
        Ok(Self { perm: indexed.iter().copied().chain(whole).collect(), coordinates, place })
    }

    /// From the indices' axes first to the order that the user sees, for a value of this rank.
    fn user_order(&self, rank: usize) -> Vec<usize> {
        let count = self.coordinates[0].rank();
        (count..count + self.place).chain(0..count).chain(count + self.place..rank).collect()
    }
}

fn inverse(perm: &[usize]) -> Vec<usize> {
    (0..perm.len()).sorted_by_key(|&axis| perm[axis]).collect()
}

fn index(node: Node) -> Result<Expr> {
    let (x, subscript) = (node.input()?, Subscript::of(node)?);
    if let [only] = subscript.coordinates[..] {
        return x.gather(subscript.place, only);
    }
    let picked = x.transpose(&subscript.perm)?.gather_at(&subscript.coordinates)?;
    picked.transpose(&subscript.user_order(picked.rank()))
}

fn index_put(node: Node) -> Result<Expr> {
    let (x, values, accumulates) = (node.input()?, node.promoted("values")?, node.flag("accumulate")?);
    if let [Some(mask)] = node.get::<Vec<Option<Expr>>>("indices")?[..]
        && mask.dtype() == DType::Bool
    {
        let mask = mask.unsqueeze_all(&(mask.rank() as i64..x.rank() as i64).collect_vec())?;
        let value = values.reshape(&[])?;
        return Ok(mask.select(if accumulates { x + value } else { value }, x));
    }
    let subscript = Subscript::of(node)?;
    let table = x.transpose(&subscript.perm)?;
    let rank = x.rank() - subscript.coordinates.len() + subscript.coordinates[0].rank();
    let updates = values.with_rank(rank)?.transpose(&inverse(&subscript.user_order(rank)))?;
    let combine = accumulates.then_some(ReduceOp::Sum);
    table.scatter_at(&subscript.coordinates, updates, combine)?.transpose(&inverse(&subscript.perm))
}

fn scatter(node: Node, combine: Option<ReduceOp>) -> Result<Expr> {
    let (x, indices) = (node.input()?, node.tensor("index")?);
    let updates = match node.optional::<Expr>("src")? {
        Some(all) => indices
            .all_axes()
            .into_iter()
            .try_fold(all, |part, axis| part.narrow(axis, 0, indices.dim(axis)))?,
        None => node.promoted("value")?.broadcast_to(&indices.shape())?,
    };
    x.scatter_elements(node.axis(x)?, indices, updates, combine)
}

fn scatter_reduce(node: Node) -> Result<Expr> {
    ensure!(node.flag("include_self")?, "include_self must be true");
    let op = match node.get("reduce")? {
        "sum" => ReduceOp::Sum,
        "prod" => ReduceOp::Product,
        "amax" => ReduceOp::Max,
        "amin" => ReduceOp::Min,
        other => bail!("the reduction {other:?} is not supported"),
    };
    scatter(node, Some(op))
}
