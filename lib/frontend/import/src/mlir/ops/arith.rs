//! `arith`, and the arithmetic of `affine`. Integers are signless there and signed here, and an op that
//! reads them as unsigned says so.

use anyhow::{Context, Result, bail, ensure};
use ge_ir::affine::{self, Operator};
use ge_ops::{BinaryOp, Op, Predicate};
use ge_tensor::{DType, Dim};
use itertools::Itertools;

use super::formula;
use crate::draft::{Draft, Expr, integer_like};
use crate::mlir::node::Node;
use crate::mlir::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("arith.constant", |n| n.constant("value")),
    Importer::new("arith.addf", formula!(|a, b| a + b)),
    Importer::new("arith.subf", formula!(|a, b| a - b)),
    Importer::new("arith.mulf", formula!(|a, b| a * b)),
    Importer::new("arith.divf", formula!(|a, b| a / b)),
    Importer::new("arith.remf", formula!(|a, b| a % b)),
    Importer::new("arith.negf", formula!(|x| -x)),
    Importer::new("arith.maximumf", formula!(|a, b| a.max(b))),
    Importer::new("arith.minimumf", formula!(|a, b| a.min(b))),
    Importer::new("arith.maxnumf", formula!(|a, b| unless_nan(a, b).max(unless_nan(b, a)))),
    Importer::new("arith.minnumf", formula!(|a, b| unless_nan(a, b).min(unless_nan(b, a)))),
    Importer::new("arith.addi", |n| signed(n, |a, b| a + b)),
    Importer::new("arith.subi", |n| signed(n, |a, b| a - b)),
    Importer::new("arith.muli", |n| signed(n, |a, b| a * b)),
    Importer::new("arith.divsi", |n| signed(n, |a, b| a / b)),
    Importer::new("arith.remsi", |n| signed(n, |a, b| a % b)),
    Importer::new("arith.floordivsi", |n| signed(n, |a, b| a.floor_div(b))),
    Importer::new("arith.ceildivsi", |n| signed(n, ceil_div)),
    Importer::new("arith.maxsi", |n| signed(n, |a, b| a.max(b))),
    Importer::new("arith.minsi", |n| signed(n, |a, b| a.min(b))),
    Importer::new("arith.shli", |n| signed(n, |a, b| a.shift_left(b))),
    Importer::new("arith.shrsi", |n| signed(n, |a, b| a.shift_right(b))),
    Importer::new("arith.divui", |n| unsigned(n, |a, b| a / b)),
    Importer::new("arith.remui", |n| unsigned(n, |a, b| a % b)),
    Importer::new("arith.ceildivui", |n| unsigned(n, ceil_div)),
    Importer::new("arith.maxui", |n| unsigned(n, |a, b| a.max(b))),
    Importer::new("arith.minui", |n| unsigned(n, |a, b| a.min(b))),
    Importer::new("arith.shrui", |n| unsigned(n, |a, b| a.shift_right(b))),
    Importer::new("arith.andi", formula!(|a, b| a & b)),
    Importer::new("arith.ori", formula!(|a, b| a | b)),
    Importer::new("arith.xori", formula!(|a, b| a ^ b)),
    Importer::new("arith.cmpf", compare_floats),
    Importer::new("arith.cmpi", compare_integers),
    Importer::new("arith.select", |n| n.operands().and_then(|[condition, a, b]| select(condition, a, b))),
    Importer::new("arith.extf", |n| Ok(n.input(0)?.cast(n.dtype()?))),
    Importer::new("arith.truncf", round_float).note("to the nearest"),
    Importer::new("arith.extsi", from_signed),
    Importer::new("arith.sitofp", from_signed),
    Importer::new("arith.trunci", from_signed),
    Importer::new("arith.index_cast", from_signed),
    Importer::new("arith.extui", from_unsigned),
    Importer::new("arith.uitofp", from_unsigned),
    Importer::new("arith.index_castui", from_unsigned),
    Importer::new("arith.fptosi", |n| Ok(n.input(0)?.cast(n.dtype()?))),
    Importer::new("arith.fptoui", |n| Ok(n.input(0)?.cast(integer_like(n.dtype()?, false)).as_signed())),
    Importer::new("arith.bitcast", |n| Ok(n.input(0)?.reinterpret(n.dtype()?))),
    Importer::new("builtin.unrealized_conversion_cast", change_signedness).note("of signedness"),
    Importer::new("affine.apply", |n| join_affine(n, BinaryOp::Add)),
    Importer::new("affine.min", |n| join_affine(n, BinaryOp::Min)),
    Importer::new("affine.max", |n| join_affine(n, BinaryOp::Max)),
];

type Formula = for<'d> fn(Expr<'d>, Expr<'d>) -> Expr<'d>;

fn unless_nan<'d>(x: Expr<'d>, other: Expr<'d>) -> Expr<'d> {
    if is_number(x) { x } else { x.is_nan().select(other, x) }
}

fn is_number(x: Expr) -> bool {
    !x.dtype().is_float() || x.literal().is_some_and(|number| !number.as_f64().is_nan())
}

fn ceil_div<'d>(a: Expr<'d>, b: Expr<'d>) -> Expr<'d> {
    a.floor_div(b) + (a % b).ne(0).cast(a.dtype())
}

/// A true `i1` is -1 to a signed op.
fn with_sign(x: Expr) -> Expr {
    if x.dtype() == DType::Bool { -x.cast(DType::I32) } else { x }
}

/// Keeps the lowest bits of an integer.
fn wrapped(x: Expr, dtype: DType) -> Expr {
    if dtype == DType::Bool && x.dtype() != dtype { (x & 1).ne(0) } else { x.cast(dtype) }
}

fn signed(n: Node<'_>, formula: Formula) -> Result<Expr<'_>> {
    let [a, b] = n.operands()?;
    Ok(wrapped(formula(with_sign(a), with_sign(b)), a.dtype()))
}

/// Sizes are not negative, and stay formulas if they keep their type.
fn without_signs<'d>(operands: [Expr<'d>; 2]) -> Result<[Expr<'d>; 2]> {
    let is_size = |x: Expr| anyhow::Ok(x.as_size()?.is_some_and(|size| Dim::ZERO.always_le(size)));
    Ok(match operands {
        [a, _] if a.dtype() == DType::Bool => operands.map(|x| x.cast(DType::I32)),
        [a, b] if is_size(a)? && is_size(b)? => operands,
        _ => operands.map(Expr::as_unsigned),
    })
}

fn unsigned(n: Node<'_>, formula: Formula) -> Result<Expr<'_>> {
    let [a, b] = without_signs(n.operands()?)?;
    Ok(wrapped(formula(a, b).as_signed(), n.dtype()?))
}

fn from_signed(n: Node<'_>) -> Result<Expr<'_>> {
    Ok(wrapped(with_sign(n.input(0)?), n.dtype()?))
}

fn from_unsigned(n: Node<'_>) -> Result<Expr<'_>> {
    let [x, _] = without_signs([n.input(0)?; 2])?;
    Ok(wrapped(if n.input(0)?.dtype() == DType::Bool { n.input(0)? } else { x }, n.dtype()?))
}

fn round_float(n: Node<'_>) -> Result<Expr<'_>> {
    ensure!(
        n.optional::<i64>("roundingmode")?.unwrap_or(0) == 0,
        "it must round to the nearest, ties to even"
    );
    Ok(n.input(0)?.cast(n.dtype()?))
}

fn change_signedness(n: Node<'_>) -> Result<Expr<'_>> {
    let ([x], to) = (n.operands()?, n.dtype()?);
    let is_alike =
        to == x.dtype() || (to.is_integer() && x.dtype().is_integer() && to.bytes() == x.dtype().bytes());
    ensure!(
        is_alike,
        "it has no meaning between {} and {to}\n  help: run --reconcile-unrealized-casts",
        x.dtype()
    );
    Ok(x.reinterpret(to))
}

fn compare_floats(n: Node<'_>) -> Result<Expr<'_>> {
    let [a, b] = n.operands()?;
    // A predicate that holds for a NaN is the opposite of one that does not: `ugt` of `ole`.
    Ok(match n.attr::<i64>("predicate")? {
        0 => a.lt(b) & a.gt(b),
        1 => a.eq(b),
        2 => a.gt(b),
        3 => a.ge(b),
        4 => a.lt(b),
        5 => a.le(b),
        6 => a.lt(b) | a.gt(b),
        7 => !either_is_nan(a, b),
        8 => !(a.lt(b) | a.gt(b)),
        9 => !a.le(b),
        10 => !a.lt(b),
        11 => !a.ge(b),
        12 => !a.gt(b),
        13 => a.ne(b),
        14 => either_is_nan(a, b),
        _ => !(a.lt(b) & a.gt(b)),
    })
}

fn either_is_nan<'d>(a: Expr<'d>, b: Expr<'d>) -> Expr<'d> {
    if a.id() == b.id() { a.is_nan() } else { a.is_nan() | b.is_nan() }
}

fn compare_integers(n: Node<'_>) -> Result<Expr<'_>> {
    const ORDERS: [Predicate; 4] = [Predicate::Lt, Predicate::Le, Predicate::Gt, Predicate::Ge];
    let operands = n.operands()?;
    let (predicate, operands) = match n.attr::<usize>("predicate")? {
        0 => (Predicate::Eq, operands),
        1 => (Predicate::Ne, operands),
        number @ 2..6 => (ORDERS[number - 2], operands.map(with_sign)),
        number @ 6..10 => (ORDERS[number - 6], without_signs(operands)?),
        number => bail!("there is no predicate {number}"),
    };
    Ok(operands[0].elementwise(Op::Compare(predicate), &operands))
}

/// Gives a maximum or a minimum where that is what it chooses, and a formula for a choice among sizes.
pub fn select<'d>(condition: Expr<'d>, a: Expr<'d>, b: Expr<'d>) -> Result<Expr<'d>> {
    if a.rank().max(b.rank()).max(condition.rank()) == 0
        && a.dtype().is_integer()
        && let (Some(choice), Some(first), Some(second)) = (condition.as_size()?, a.as_size()?, b.as_size()?)
    {
        return Ok(a.alike(choice * (first - &second) + second));
    }
    Ok(match condition.producer() {
        Some((Op::Unary(ge_ops::UnaryOp::Not), operands)) => select(operands[0], b, a)?,
        // A NaN fails the comparison and so chooses `b`, which is right only if `a` is never that NaN.
        Some((Op::Compare(predicate), operands)) if is_number(a) => {
            let (is_straight, is_crossed) = (
                a.is_same(operands[0]) && b.is_same(operands[1]),
                a.is_same(operands[1]) && b.is_same(operands[0]),
            );
            match predicate {
                Predicate::Gt | Predicate::Ge if is_straight => b.max(a),
                Predicate::Lt | Predicate::Le if is_crossed => b.max(a),
                Predicate::Gt | Predicate::Ge if is_crossed => b.min(a),
                Predicate::Lt | Predicate::Le if is_straight => b.min(a),
                _ => condition.select(a, b),
            }
        }
        _ => condition.select(a, b),
    })
}

fn join_affine(n: Node<'_>, op: BinaryOp) -> Result<Expr<'_>> {
    let map: affine::Map = n.attr(affine::MAP)?;
    let results: Vec<_> = map
        .results
        .iter()
        .map(|result| evaluate_affine(n.draft(), result, &|index| n.input(index)))
        .try_collect()?;
    let (first, others) = results.split_first().context("its map has no result")?;
    Ok(first.join(op, others.iter().copied()))
}

pub fn evaluate_affine<'d>(
    draft: &'d Draft,
    formula: &affine::Expr,
    operand: &dyn Fn(usize) -> Result<Expr<'d>>,
) -> Result<Expr<'d>> {
    let (operator, operands) = match formula {
        affine::Expr::Constant(number) => return Ok(draft.scalar(DType::I64, *number)),
        affine::Expr::Operand(index) => return operand(*index),
        affine::Expr::Binary(operator, operands) => (operator, operands),
    };
    let (a, b) =
        (evaluate_affine(draft, &operands.0, operand)?, evaluate_affine(draft, &operands.1, operand)?);
    Ok(match operator {
        Operator::Add => a + b,
        Operator::Mul => a * b,
        Operator::Mod => a.floor_mod(b),
        Operator::FloorDiv => a.floor_div(b),
        Operator::CeilDiv => ceil_div(a, b),
    })
}
