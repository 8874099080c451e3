//! Reductions, running totals and sorting.

use anyhow::Result;
use ge_ops::ReduceOp;
use ge_tensor::DType;

use crate::draft::{Expr, Tie};
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("ArgMax", 1, |n| arg_reduce(n, ReduceOp::Max)),
    Importer::new("ArgMin", 1, |n| arg_reduce(n, ReduceOp::Min)),
    Importer::new("CumProd", 26, |n| cumulative(n, ReduceOp::Product)),
    Importer::new("CumSum", 11, |n| cumulative(n, ReduceOp::Sum)),
    Importer::new("LogCumSumExp", 29, log_cum_sum_exp),
    Importer::new("ReduceL1", 1, |n| reduce(n, 18, |x, axes| x.abs().sum(axes))),
    Importer::new("ReduceL2", 1, |n| reduce(n, 18, |x, axes| real(x).square().sum(axes).map(Expr::sqrt))),
    Importer::new("ReduceLogSum", 1, |n| reduce(n, 18, |x, axes| real(x).sum(axes).map(Expr::log))),
    Importer::new("ReduceLogSumExp", 1, |n| reduce(n, 18, |x, axes| real(x).log_sum_exp(axes))),
    Importer::new("ReduceMax", 1, |n| reduce(n, 18, |x, axes| x.reduce(ReduceOp::Max, axes))),
    Importer::new("ReduceMean", 1, |n| reduce(n, 18, |x, axes| x.mean(axes))),
    Importer::new("ReduceMin", 1, |n| reduce(n, 18, |x, axes| x.reduce(ReduceOp::Min, axes))),
    Importer::new("ReduceProd", 1, |n| reduce(n, 18, |x, axes| x.reduce(ReduceOp::Product, axes))),
    Importer::new("ReduceSum", 1, |n| reduce(n, 13, |x, axes| x.sum(axes))),
    Importer::new("ReduceSumSquare", 1, |n| reduce(n, 18, |x, axes| x.widen().square().sum(axes))),
    Importer::many("TopK", 1, top_k),
    Importer::many("Unique", 11, unique).note("Runs partly on the host"),
];

/// The value in a float type that is wide enough for its squares and sums.
fn real(x: Expr) -> Expr {
    if x.dtype().is_float() { x.widen() } else { x.cast(DType::F64) }
}

type Reduction = for<'d> fn(Expr<'d>, &[usize]) -> Result<Expr<'d>>;

/// The axes are an attribute before opset `axes_input_since`.
fn reduce(node: Node, axes_input_since: i64, reduction: Reduction) -> Result<Expr> {
    let x = node.input(0)?;
    let mut axes = x.axes(&node.ints("axes", axes_input_since, 1)?.unwrap_or_default())?;
    if !node.flag("noop_with_empty_axes")? && axes.is_empty() {
        axes = x.all_axes();
    }
    let reduced = reduction(x, &axes)?.cast(x.dtype());
    if node.attribute_or("keepdims", true)? { Ok(reduced) } else { reduced.squeeze(&axes) }
}

fn arg_reduce(node: Node, op: ReduceOp) -> Result<Expr> {
    let x = node.input(0)?;
    let axis = x.axis(node.attribute_or("axis", 0)?)?;
    let tie = if node.flag("select_last_index")? { Tie::Last } else { Tie::First };
    let positions = x.arg_reduce(op, axis, tie)?;
    if node.attribute_or("keepdims", true)? { Ok(positions) } else { positions.squeeze(&[axis]) }
}

fn cumulative(node: Node, op: ReduceOp) -> Result<Expr> {
    let x = node.input(0)?;
    let axis = x.axis(node.input(1)?.to_int("axis")?)?;
    x.running(op, axis, node.flag("exclusive")?, node.flag("reverse")?)
}

/// Doubles the span of each prefix at every step, so that no exponential overflows.
fn log_cum_sum_exp(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let axis = x.axis(node.attribute_or("axis", 0)?)?;
    let length = x.size(axis)?;
    let mut totals = x.widen();
    for span in (0..usize::BITS).map(|step| 1 << step).take_while(|&span| span < length) {
        totals = totals.log_add_exp(totals.shift(axis, span, f64::NEG_INFINITY)?);
    }
    Ok(totals.cast(x.dtype()))
}

fn top_k(node: Node) -> Result<Vec<Expr>> {
    let x = node.input(0)?;
    let axis = x.axis(node.attribute_or("axis", -1)?)?;
    let count = match node.opset() {
        ..10 => node.required::<usize>("k")?.into(),
        _ => node.input(1)?.to_size("K")?,
    };
    // Results are always sorted, which unsorted results may be too.
    node.without_effect(&["sorted"]);
    Ok(x.top_k(axis, count, node.attribute_or("largest", true)?)?.into())
}

fn unique(node: Node) -> Result<Vec<Expr>> {
    let input = node.input(0)?;
    let (x, axis) = match node.attribute("axis")? {
        Some(axis) => (input, input.axis(axis)?),
        None => (input.flatten()?, 0),
    };
    let draft = node.draft();
    let count = x.dim(axis);
    let rows = x.move_axis(axis, 0)?.to_matrix(1)?;

    // Stable sorts by each column, last to first, order the rows lexicographically.
    let mut order = draft.iota(count.clone())?;
    for column in (0..rows.size(1)?).rev() {
        let keys = rows.at(1, column)?.gather(0, order)?;
        order = order.gather(0, keys.argsort(0, false)?)?;
    }
    let sorted = rows.gather(0, order)?;
    let differs = sorted.ne(sorted.shift(0, 1, 0.0)?).reduce(ReduceOp::Max, &[1])?.flatten()?;
    let is_first = differs | differs.positions(0)?.eq(0);
    let starts = is_first.non_zero()?.flatten()?;
    let ends = Expr::concat(&[starts, draft.dims(&[count])?], 0)?.narrow(0, 1, starts.dim(0))?;

    let mut firsts = order.gather(0, starts)?;
    let mut counts = ends - starts;
    let groups = is_first.cast(DType::I64).running(ReduceOp::Sum, 0, false, false)? - 1;
    let mut inverse = groups.gather(0, order.argsort(0, false)?)?;
    if !node.attribute_or("sorted", true)? {
        let by_appearance = firsts.argsort(0, false)?;
        firsts = firsts.gather(0, by_appearance)?;
        counts = counts.gather(0, by_appearance)?;
        inverse = by_appearance.argsort(0, false)?.gather(0, inverse)?;
    }
    Ok(vec![x.gather(axis, firsts)?, firsts, inverse, counts])
}
