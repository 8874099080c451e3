//! Arithmetic, logic, comparisons and activations.

use anyhow::{Result, bail};
use ge_ops::{BinaryOp, Op, Predicate};
use ge_tensor::{DType, Scalar};

use crate::aten::node::Node;
use crate::aten::promotion::common_type;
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
    Importer::new("erfc", |n| Ok(n.x()?.erfc())),
    Importer::new("exp", |n| Ok(n.x()?.exp())),
    Importer::new("exp2", |n| Ok(n.x()?.exp2())),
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
    Importer::new("leaky_relu", |n| Ok(n.x()?.leaky_relu(n.get("negative_slope")?))),
    Importer::new("log", |n| Ok(n.x()?.log())),
    Importer::new("log10", |n| Ok(n.x()?.log10())),
    Importer::new("log1p", |n| Ok(n.x()?.log1p())),
    Importer::new("log2", |n| Ok(n.x()?.log2())),
    Importer::new("logical_and", |n| binary(n, BinaryOp::And)),
    Importer::new("logical_not", |n| Ok(!n.x()?)),
    Importer::new("logical_or", |n| binary(n, BinaryOp::Or)),
    Importer::new("logical_xor", |n| binary(n, BinaryOp::Xor)),
    Importer::new("lt", |n| compare(n, Predicate::Lt)),
    Importer::new("maximum", |n| binary(n, BinaryOp::Max)),
    Importer::new("minimum", |n| binary(n, BinaryOp::Min)),
    Importer::new("mul", mul),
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
    let (x, other) = (node.x()?, node.promoted("other")?);
    if node.get::<f64>("alpha")? == 1.0 {
        return Ok(x.binary(op, other));
    }
    Ok(x.widen().binary(op, other.widen() * node.promoted("alpha")?.widen()))
}

/// Rounding leaves integers as they are.
fn whole(node: Node, round: fn(Expr) -> Expr) -> Result<Expr> {
    Ok(if node.dtype().is_float() { round(node.x()?) } else { node.x()? })
}

fn clamp<'d>(node: Node<'d>, low: &'static str, high: &'static str) -> Result<Expr<'d>> {
    let x = node.x()?;
    // A number beyond the range of an integer type must not wrap into it.
    let fitted = |bound: Expr<'d>| match x.dtype().integer_range() {
        Some((least, most)) if bound.dtype() == DType::I64 && x.dtype().bytes() < 8 => {
            bound.clamp(least as i64, most as i64).cast(x.dtype())
        }
        _ => bound.cast(x.dtype()),
    };
    let raised = node.optional(low)?.map_or(x, |low| x.max(fitted(low)));
    Ok(node.optional(high)?.map_or(raised, |high| raised.min(fitted(high))))
}

fn compare(node: Node, predicate: Predicate) -> Result<Expr> {
    let (a, b) = (node.input()?, node.tensor("other")?);
    let dtype = common_type(node.standing("self")?, node.standing("other")?);
    Ok(a.elementwise(Op::Compare(predicate), &[a.cast(dtype), b.cast(dtype)]))
}

/// The operands of a product or a quotient. Beside 16-bit floats, PyTorch keeps a single number on the
/// right in f32, and so both are f32 unless rounding leaves that number as it is.
fn factors(node: Node<'_>) -> Result<[Expr<'_>; 2]> {
    let (x, other) = (node.x()?, node.tensor("other")?);
    let is_number = other.element_count().is_one() && other.dtype() != x.dtype();
    let survives = |value: Scalar| value.cast(x.dtype()).as_f64() == value.as_f64();
    let is_wide = x.dtype().is_half() && is_number && !other.constant_value()?.is_some_and(survives);
    Ok([x, other].map(|value| value.cast(if is_wide { DType::F32 } else { x.dtype() })))
}

fn mul(node: Node) -> Result<Expr> {
    let [a, b] = factors(node)?;
    Ok(if node.dtype() == DType::Bool { a & b } else { a * b })
}

fn div(node: Node) -> Result<Expr> {
    let [a, b] = factors(node)?;
    Ok(match node.optional("rounding_mode")? {
        Some("floor") => a.exact_floor_div(b),
        Some("trunc") if a.dtype().is_float() => (a / b).trunc(),
        Some("trunc") | None => a / b,
        Some(other) => bail!("rounding_mode {other:?} is not supported"),
    })
}

fn elu(node: Node) -> Result<Expr> {
    let x = node.x()?.widen();
    let negative = x.scale(node.get("input_scale")?).expm1().scale(node.get("alpha")?);
    Ok(x.gt(0).select(x, negative).scale(node.get("scale")?))
}
