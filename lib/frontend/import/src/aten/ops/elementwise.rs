//! Arithmetic, logic, comparisons and activations.

use std::f64::consts::{LOG2_E, LOG10_E};

use anyhow::{Result, bail};
use ge_ops::{BinaryOp, Op, Predicate};
use ge_tensor::DType;

use crate::aten::node::Node;
use crate::aten::table::Importer;
use crate::draft::Expr;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("_to_copy", |n| n.x()),
    Importer::new("abs", |n| Ok(n.x()?.abs())),
    Importer::new("acos", |n| Ok(n.x()?.acos())),
    Importer::new("acosh", |n| Ok(n.x()?.acosh())),
    Importer::new("add", |n| add(n, if n.dtype() == DType::Bool { BinaryOp::Or } else { BinaryOp::Add })),
    Importer::new("asin", |n| Ok(n.x()?.asin())),
    Importer::new("asinh", |n| Ok(n.x()?.asinh())),
    Importer::new("atan", |n| Ok(n.x()?.atan())),
    Importer::new("atan2", |n| Ok(n.x()?.atan2(n.promoted("other")?))),
    Importer::new("atanh", |n| Ok(n.x()?.atanh())),
    Importer::new("bitwise_and", |n| binary(n, BinaryOp::And)),
    Importer::new("bitwise_left_shift", |n| binary(n, BinaryOp::ShiftLeft)),
    Importer::new("bitwise_not", |n| Ok(!n.x()?)),
    Importer::new("bitwise_or", |n| binary(n, BinaryOp::Or)),
    Importer::new("bitwise_right_shift", |n| binary(n, BinaryOp::ShiftRight)),
    Importer::new("bitwise_xor", |n| binary(n, BinaryOp::Xor)),
    Importer::new("ceil", |n| whole(n, |x| x.ceil())),
    Importer::new("clamp", |n| clamp(n, "min", "max")),
    Importer::new("cos", |n| Ok(n.x()?.cos())),
    Importer::new("cosh", |n| Ok(n.x()?.cosh())),
    Importer::new("div", div),
    Importer::new("elu", elu),
    Importer::new("eq", |n| compare(n, Predicate::Eq)),
    Importer::new("erf", |n| Ok(n.x()?.erf())),
    Importer::new("erfc", |n| Ok(1.0 - n.x()?.erf())),
    Importer::new("exp", |n| Ok(n.x()?.exp())),
    Importer::new("exp2", |n| Ok((n.x()? / LOG2_E).exp())),
    Importer::new("expm1", |n| Ok(n.x()?.expm1())),
    Importer::new("floor", |n| whole(n, |x| x.floor())),
    Importer::new("fmod", |n| binary(n, BinaryOp::Rem)),
    Importer::new("ge", |n| compare(n, Predicate::Ge)),
    Importer::new("gelu", |n| Ok(n.x()?.gelu(n.get::<&str>("approximate")? == "tanh"))),
    Importer::new("gt", |n| compare(n, Predicate::Gt)),
    Importer::new("hardtanh", |n| clamp(n, "min_val", "max_val")),
    Importer::new("isinf", |n| {
        Ok(if n.input()?.dtype().is_float() { n.input()?.is_infinite() } else { n.input()?.is_nan() })
    }),
    Importer::new("isnan", |n| Ok(n.input()?.is_nan())),
    Importer::new("le", |n| compare(n, Predicate::Le)),
    Importer::new("leaky_relu", |n| Ok(n.x()?.leaky_relu(n.promoted("negative_slope")?))),
    Importer::new("log", |n| Ok(n.x()?.log())),
    Importer::new("log10", |n| Ok(n.x()?.log() * LOG10_E)),
    Importer::new("log1p", |n| Ok(n.x()?.log1p())),
    Importer::new("log2", |n| Ok(n.x()?.log() * LOG2_E)),
    Importer::new("logical_and", |n| binary(n, BinaryOp::And)),
    Importer::new("logical_not", |n| Ok(!n.x()?)),
    Importer::new("logical_or", |n| binary(n, BinaryOp::Or)),
    Importer::new("logical_xor", |n| binary(n, BinaryOp::Xor)),
    Importer::new("lt", |n| compare(n, Predicate::Lt)),
    Importer::new("maximum", |n| binary(n, BinaryOp::Max)),
    Importer::new("minimum", |n| binary(n, BinaryOp::Min)),
    Importer::new("mul", |n| binary(n, if n.dtype() == DType::Bool { BinaryOp::And } else { BinaryOp::Mul })),
    Importer::new("ne", |n| compare(n, Predicate::Ne)),
    Importer::new("neg", |n| Ok(-n.x()?)),
    Importer::new("pow", |n| Ok(n.x()?.pow(n.promoted("exponent")?))),
    Importer::new("reciprocal", |n| Ok(n.x()?.reciprocal())),
    Importer::new("relu", |n| Ok(n.x()?.relu())),
    Importer::new("remainder", |n| Ok(n.x()?.floor_mod(n.promoted("other")?))),
    Importer::new("round", |n| whole(n, |x| x.round())),
    Importer::new("rsqrt", |n| Ok(n.x()?.rsqrt())),
    Importer::new("sigmoid", |n| Ok(n.x()?.sigmoid())),
    Importer::new("sign", |n| Ok(n.x()?.sign().zero_if_nan())),
    Importer::new("sin", |n| Ok(n.x()?.sin())),
    Importer::new("sinh", |n| Ok(n.x()?.sinh())),
    Importer::new("sqrt", |n| Ok(n.x()?.sqrt())),
    Importer::new("sub", |n| add(n, BinaryOp::Sub)),
    Importer::new("tan", |n| Ok(n.x()?.tan())),
    Importer::new("tanh", |n| Ok(n.x()?.tanh())),
    Importer::new("trunc", |n| whole(n, |x| x.trunc())),
    Importer::new("where", |n| Ok(n.tensor("condition")?.select(n.x()?, n.promoted("other")?))),
];

fn binary(node: Node, op: BinaryOp) -> Result<Expr> {
    Ok(node.x()?.binary(op, node.promoted("other")?))
}

fn add(node: Node, op: BinaryOp) -> Result<Expr> {
    Ok(node.x()?.binary(op, node.promoted("other")?.scale(node.get("alpha")?)))
}

/// Rounding leaves integers as they are.
fn whole(node: Node, round: fn(Expr) -> Expr) -> Result<Expr> {
    Ok(if node.dtype().is_float() { round(node.x()?) } else { node.x()? })
}

fn clamp<'d>(node: Node<'d>, low: &'static str, high: &'static str) -> Result<Expr<'d>> {
    let x = node.x()?;
    let raised = node.optional::<Expr>(low)?.map_or(x, |low| x.max(low.cast(x.dtype())));
    Ok(node.optional::<Expr>(high)?.map_or(raised, |high| raised.min(high.cast(x.dtype()))))
}

/// The type that two operands meet in. Within a kind of number, a tensor with axes beats one without.
fn common_type(a: Expr, b: Expr) -> DType {
    let kind = |x: Expr| (x.dtype().is_float(), x.dtype() != DType::Bool);
    let rank = |x: Expr| (kind(x), x.rank() > 0, x.dtype().bytes());
    let (winner, loser) = if rank(a) >= rank(b) { (a, b) } else { (b, a) };
    match winner.dtype() {
        DType::F64 if winner.rank() == 0 && !loser.dtype().is_float() => DType::F32,
        dtype if rank(a) == rank(b) && dtype != loser.dtype() => dtype.accumulator(),
        dtype => dtype,
    }
}

fn compare(node: Node, predicate: Predicate) -> Result<Expr> {
    let (a, b) = (node.input()?, node.tensor("other")?);
    let dtype = common_type(a, b);
    Ok(a.elementwise(Op::Compare(predicate), &[a.cast(dtype), b.cast(dtype)]))
}

fn div(node: Node) -> Result<Expr> {
    let (a, b) = (node.x()?, node.promoted("other")?);
    Ok(match node.optional("rounding_mode")? {
        Some("floor") => a.floor_div(b),
        Some("trunc") if a.dtype().is_float() => (a / b).trunc(),
        Some("trunc") | None => a / b,
        Some(other) => bail!("rounding_mode {other:?} is not supported"),
    })
}

fn elu(node: Node) -> Result<Expr> {
    let x = node.x()?;
    let negative = x.scale(node.get("input_scale")?).expm1().scale(node.get("alpha")?);
    Ok(x.gt(0).select(x, negative).scale(node.get("scale")?))
}
