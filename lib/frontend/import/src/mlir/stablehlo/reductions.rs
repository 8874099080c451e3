//! Reductions, windows and sorting.

use anyhow::{Context, Result, bail, ensure};
use ge_ops::ReduceOp;
use ge_tensor::{DType, Dim};
use itertools::{Itertools, izip};

use super::{crops_and_padding, padded, paddings, steps};
use crate::draft::{Border, Expr, Labelled, Padding, Sliding};
use crate::mlir::node::Node;
use crate::mlir::ordering::Trial;
use crate::mlir::reducer::{Body, Fold, Join, Reducer, pair_join, position_of_extreme};
use crate::mlir::table::Importer;
use crate::mlir::types;

pub const IMPORTERS: &[Importer] = &[
    Importer::many("stablehlo.reduce", reduce),
    Importer::new("stablehlo.reduce_window", reduce_window).note("of one tensor"),
    Importer::new("stablehlo.select_and_scatter", select_and_scatter)
        .note("summing at a maximum or a minimum"),
    Importer::many("stablehlo.sort", |n| {
        Trial { node: n, block: n.block(0)? }.sort(n.inputs, n.optional("dimension")?.unwrap_or(-1))
    }),
    Importer::many("chlo.top_k", |n| {
        let x = n.input(0)?;
        let [values, positions] = x.top_k(x.axis(-1)?, n.attr::<usize>("k")?.into(), true)?;
        Ok(vec![values, positions.cast(DType::I32)])
    }),
    Importer::new("stablehlo.map", |n| {
        n.scope
            .run(n.block(0)?, n.inputs)?
            .first()
            .context("it yields nothing")?
            .broadcast_to(&n.input(0)?.shape())
    }),
];

fn reduce<'a>(n: Node<'a>) -> Result<Vec<Expr<'a>>> {
    let (block, count) = (n.block(0)?, n.inputs.len() / 2);
    let arguments = block.arguments();
    ensure!(
        count > 0 && [n.inputs.len(), arguments.len()] == [2 * count; 2],
        "each input needs an initial value"
    );
    let ((inputs, initial), (totals, items)) = (n.inputs.split_at(count), arguments.split_at(count));
    let axes = n.axes("dimensions", inputs[0].rank())?.into_iter().sorted().collect_vec();
    // The body may work in a wider type.
    let widened = |(x, argument): (&Expr<'a>, &ge_ir::Value<'a>)| Ok(x.cast(types::dtype(argument.ty())?));
    let [inputs, initial] = [(inputs, items), (initial, totals)]
        .map(|(x, to)| izip!(x, to).map(widened).collect::<Result<Vec<_>>>());
    let (inputs, initial) = (inputs?, initial?);
    let input = |value| items.iter().position(|&item| item == value).map(|index| inputs[index]);
    let input = |value| {
        input(value).context(
            "its body computes on an element before it joins it\n  help: do that before the reduction",
        )
    };

    let body = Body::new(n, block, totals)?;
    let result = |index: usize| match (body.reducer(index)?, &axes[..]) {
        (Reducer::Fold(Fold { join, item, mask: None }), _) if let Some(op) = join.op() => {
            join.finish(join.view(input(item)?).reduce(op, &axes)?, initial[index]).squeeze(&axes)
        }
        (Reducer::Position { of, extreme, item, position, tie }, &[axis]) => {
            let all = [input(item)?, input(position)?];
            position_of_extreme(all, [initial[of], initial[index]], axis, (extreme, tie))?.squeeze(&axes)
        }
        _ => bail!("result {index} depends on the order of the elements"),
    };
    (0..count).map(result).collect()
}

/// A window over all axes of a tensor.
struct Window {
    size: Vec<usize>,
    strides: Vec<usize>,
    dilations: Vec<usize>,
    amounts: Vec<(i64, i64)>,
}

impl Window {
    fn of(n: Node, rank: usize) -> Result<Self> {
        Ok(Self {
            size: steps(n, "window_dimensions", rank)?,
            strides: steps(n, "window_strides", rank)?,
            dilations: steps(n, "window_dilations", rank)?,
            amounts: paddings(n, rank)?,
        })
    }

    /// The axes along which it does anything.
    fn axes(&self) -> Vec<usize> {
        izip!(&self.size, &self.strides, &self.amounts).positions(|own| own != (&1, &1, &(0, 0))).collect()
    }

    fn sliding(&self, axes: &[usize], padding: Padding) -> Result<Sliding> {
        let [size, strides, dilations] = [&self.size, &self.strides, &self.dilations]
            .map(|all| axes.iter().map(|&axis| all[axis]).collect());
        Sliding::new(size, strides, dilations, padding)
    }

    /// The axis and whether it runs backwards, if each window reaches from its element to an end of that axis.
    fn as_scan(&self, x: Expr) -> Option<(usize, bool)> {
        let [axis] = self.axes()[..] else { return None };
        let reach = self.size[axis] as i64 - 1;
        let is_whole =
            x.dim(axis) == self.size[axis].into() && (self.strides[axis], self.dilations[axis]) == (1, 1);
        [(reach, 0), (0, reach)]
            .iter()
            .position(|amounts| is_whole && *amounts == self.amounts[axis])
            .map(|side| (axis, side == 1))
    }
}

fn reduce_window(n: Node<'_>) -> Result<Expr<'_>> {
    let ([x, initial], join, dtype) = (n.operands()?, pair_join(n, 0, 0)?, n.dtype()?);
    let (op, window) = (join.op().context("its body joins nothing")?, Window::of(n, x.rank())?);
    let (x, initial) = (join.view(x.cast(dtype)), initial.cast(dtype));
    let identity = x.alike(op.identity(x.dtype()));
    let x = x.spread(&steps(n, "base_dilations", x.rank())?, identity)?;
    let axes = window.axes();
    let totals = match window.as_scan(x) {
        _ if axes.is_empty() => x,
        Some((axis, is_reversed)) => x.running(op, axis, false, is_reversed)?,
        None => {
            ensure!(op != ReduceOp::Product, "a window may multiply only as a running product");
            let (_, padding) =
                crops_and_padding(&axes.iter().map(|&axis| window.amounts[axis]).collect_vec());
            let cropped =
                Labelled::new(padded(x, &crops_and_padding(&window.amounts).0, identity)?, x.all_axes())?;
            cropped.pool(op, &axes, &window.sliding(&axes, padding)?)?.arranged(&x.all_axes())?
        }
    };
    Ok(join.finish(totals, initial))
}

/// The gradient of a pool. Each entry of the window is a strided slice, so nothing is scattered.
fn select_and_scatter<'a>(n: Node<'a>) -> Result<Expr<'a>> {
    let [x, source, initial] = n.operands()?;
    let (window, keys) = (Window::of(n, x.rank())?, Trial { node: n, block: n.block(0)? }.sort_keys(1)?);
    ensure!(pair_join(n, 1, 0)? == Join::Sum, "it must add what it scatters");
    ensure!(source.rank() == x.rank(), "the source must have rank {}", x.rank());
    let (op, keeps_first) =
        (keys[0].1.op, n.scope.run(n.block(0)?, &[x.alike(0); 2])?[0].as_size()? == Some(Dim::ONE));
    n.draft().spend(window.size.iter().fold(64, |all: usize, &size| all.saturating_mul(size)))?;

    let values = padded(x, &window.amounts, x.alike(op.identity(x.dtype())))?;
    let is_inside = padded(
        n.draft().full(DType::Bool, &x.shape(), true)?,
        &window.amounts,
        n.draft().scalar(DType::Bool, false),
    )?;
    let mut entries = window.size.iter().map(|&size| 0..size).multi_cartesian_product().collect_vec();
    if !keeps_first {
        entries.reverse();
    }
    let at = |x: Expr<'a>, entry: &[usize]| {
        let slice = |x: Expr<'a>, axis: usize| {
            x.strided(axis, entry[axis], source.dim(axis), window.strides[axis] as i64)
        };
        (0..entry.len()).try_fold(x, slice)
    };
    let candidates: Vec<_> = entries.iter().map(|entry| at(values, entry)).try_collect()?;
    let best = candidates[0].join(op.combiner(), candidates[1..].iter().copied());

    let (mut total, mut is_open) = (initial, n.draft().scalar(DType::Bool, true));
    for (entry, candidate) in izip!(&entries, candidates) {
        let wins = is_open & (candidate.eq(best) | candidate.is_nan()) & at(is_inside, entry)?;
        is_open = is_open & !wins;
        let share = wins.select(source, 0).spread(&window.strides, source.alike(0))?;
        let widths = |(axis, &offset, &(before, _)): (usize, &usize, &(i64, i64))| {
            let start = Dim::from(offset) - before;
            (start.clone(), x.dim(axis) - start - share.dim(axis))
        };
        let widths = izip!(0.., entry, &window.amounts).map(widths).collect_vec();
        total = total + share.pad_or_crop(&widths, Border::Constant(source.alike(0)))?;
    }
    Ok(total)
}
