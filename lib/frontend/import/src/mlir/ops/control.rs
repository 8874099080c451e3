//! Calls, assertions and `scf`.

use anyhow::{Context, Result, ensure};
use ge_ir::{Operation, affine};
use ge_ops::{Op, Predicate};
use ge_tensor::{DType, Dim};
use itertools::{Itertools, izip};

use crate::draft::{Expr, Step};
use crate::mlir::node::Node;
use crate::mlir::table::Importer;
use crate::mlir::{liveness, names};

pub const IMPORTERS: &[Importer] = &[
    Importer::many("func.call", call),
    Importer::many("cf.assert", |n| assert(n, n.attr("msg")?)).note("of sizes"),
    Importer::many("scf.execute_region", |n| n.scope.run(n.block(0)?, &[])),
    Importer::many("scf.if", branch),
    Importer::many("scf.for", repeat),
    Importer::many("scf.while", repeat_while),
];

pub fn call(n: Node<'_>) -> Result<Vec<Expr<'_>>> {
    let body = n.scope.program.callee(n.op)?;
    ensure!(body.parent().blocks().len() == 1, "its function has several blocks");
    n.draft().inlining(|| n.scope.run(body, n.inputs))
}

/// The first operand must hold.
pub fn assert<'a>(n: Node<'a>, complaint: &str) -> Result<Vec<Expr<'a>>> {
    let condition = n.input(0)?;
    if let [a, b] = condition.operands_of(&Op::Compare(Predicate::Eq))[..]
        && let (Some(a), Some(b)) = (a.as_size()?, b.as_size()?)
    {
        n.scope.require_equal(a, b, complaint.to_owned())?;
    } else if let Some(truth) = condition.as_size()? {
        n.draft().require(truth, Predicate::Eq, Dim::ONE, complaint.to_owned())?;
    } else {
        tracing::warn!("node {:?} asserts something of data, which no run checks", names::node_of(n.op).0);
    }
    Ok(Vec::new())
}

fn branch(n: Node<'_>) -> Result<Vec<Expr<'_>>> {
    if let Some(broadcast) = as_broadcast(n)? {
        return Ok(vec![broadcast]);
    }
    n.draft().branch(n.input(0)?, &|taken| n.run_conditionally(usize::from(!taken), &[]))
}

/// Upstream broadcasts an open size of TOSA in a branch: if it is 1, a generic copies the only entry to
/// every place, and otherwise the tensor stays as it is. Our own broadcast does both.
fn as_broadcast(n: Node<'_>) -> Result<Option<Expr<'_>>> {
    let (&[copied], &[kept]) = (&liveness::yielded(n.block(0)?)[..], &liveness::yielded(n.block(1)?)[..])
    else {
        return Ok(None);
    };
    let is_copy = |op: &Operation| {
        op.name() == "linalg.generic"
            && op.operand_count() == 2
            && op.operand(0) == kept
            && liveness::yielded(op.blocks()[0]) == [op.blocks()[0].argument(0)]
    };
    let test = n.input(0)?.operands_of(&Op::Compare(Predicate::Eq));
    let (Some(copy), Ok(x), &[size, one]) =
        (copied.defining_op().filter(is_copy), n.scope.value(kept), &test[..])
    else {
        return Ok(None);
    };
    let maps: Vec<affine::Map> = copy.required_attribute("indexing_maps")?;
    let identity = (0..x.rank()).map(affine::Expr::Operand).collect_vec();
    let changed = izip!(&maps[0].results, &identity).positions(|(index, plain)| index != plain).collect_vec();
    let [axis] = changed[..] else { return Ok(None) };
    let is_broadcast = maps[0].results[axis] == affine::Expr::Constant(0)
        && maps[1].results == identity
        && [size.as_size()?, one.as_size()?] == [Some(x.dim(axis)), Some(Dim::ONE)];
    if !is_broadcast || x.dim(axis).as_int().is_some() {
        return Ok(None);
    }
    x.broadcast_to(&n.scope.evaluate(n.block(0)?, &[], &[copy.operand(1)])?[0].shape()).map(Some)
}

fn repeat<'a>(n: Node<'a>) -> Result<Vec<Expr<'a>>> {
    let bounds = [n.input(0)?, n.input(1)?, n.input(2)?];
    let is_unsigned = n.op.has_attribute("unsignedCmp");
    let [low, high, step] = bounds.map(|x| if is_unsigned { x.as_unsigned() } else { x }.cast(DType::I64));
    let trip = |index: Expr<'a>, carried: &[Expr<'a>]| {
        let position = (index * step + low).cast(bounds[0].dtype());
        Ok(Step::new(n.run_conditionally(0, &[&[position], carried].concat())?, Vec::new()))
    };
    let trips = ((high - low).max(0) + step - 1) / step;
    Ok(n.draft().repeat_while(Some(trips), None, n.rest(3), &trip)?.carried)
}

/// The first region tests, and hands values on to the second or out of the loop. Those are what is carried.
fn repeat_while<'a>(n: Node<'a>) -> Result<Vec<Expr<'a>>> {
    let first = n.scope.run(n.block(0)?, n.inputs)?;
    let (&condition, initial) = first.split_first().context("it has no condition")?;
    let trip = |_, carried: &[Expr<'a>]| {
        let mut tested = n.run_conditionally(0, &n.run_conditionally(1, carried)?)?;
        Ok(Step::new(tested.split_off(1), Vec::new()).continuing_if(tested[0]))
    };
    Ok(n.draft().repeat_while(None, Some(condition), initial, &trip)?.carried)
}
