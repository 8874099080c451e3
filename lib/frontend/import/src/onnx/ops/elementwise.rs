//! Arithmetic, logic, comparisons and casts.

use anyhow::{Result, bail, ensure};
use ge_ops::BinaryOp;
use ge_tensor::{DType, Scalar};

use crate::draft::Expr;
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("Abs", 6, |n| Ok(n.input(0)?.abs())),
    Importer::new("Acos", 7, |n| Ok(n.input(0)?.acos())),
    Importer::new("Acosh", 9, |n| Ok(n.input(0)?.acosh())),
    Importer::new("Add", 7, |n| Ok(n.input(0)? + n.input(1)?)),
    Importer::new("And", 7, |n| Ok(n.input(0)? & n.input(1)?)),
    Importer::new("Asin", 7, |n| Ok(n.input(0)?.asin())),
    Importer::new("Asinh", 9, |n| Ok(n.input(0)?.asinh())),
    Importer::new("Atan", 7, |n| Ok(n.input(0)?.atan())),
    Importer::new("Atanh", 9, |n| Ok(n.input(0)?.atanh())),
    Importer::new("BitCast", 26, |n| as_declared(n.input(0)?)?.bitcast(n.required("to")?)),
    Importer::new("BitShift", 11, bit_shift),
    Importer::new("BitwiseAnd", 18, |n| Ok(n.input(0)? & n.input(1)?)),
    Importer::new("BitwiseNot", 18, |n| Ok(!n.input(0)?)),
    Importer::new("BitwiseOr", 18, |n| Ok(n.input(0)? | n.input(1)?)),
    Importer::new("BitwiseXor", 18, |n| Ok(n.input(0)? ^ n.input(1)?)),
    Importer::new("Cast", 6, cast),
    Importer::new("CastLike", 15, cast_like),
    Importer::new("Ceil", 6, |n| Ok(n.input(0)?.ceil())),
    Importer::new("Clip", 6, clip),
    Importer::new("Cos", 7, |n| Ok(n.input(0)?.cos())),
    Importer::new("Cosh", 9, |n| Ok(n.input(0)?.cosh())),
    Importer::new("Div", 7, |n| Ok(n.input(0)? / n.input(1)?)),
    Importer::new("Equal", 7, |n| Ok(n.input(0)?.eq(n.input(1)?))),
    Importer::new("Erf", 9, |n| Ok(n.input(0)?.erf())),
    Importer::new("Exp", 6, |n| Ok(n.input(0)?.exp())),
    Importer::new("Expm1", 29, |n| Ok(n.input(0)?.expm1())),
    Importer::new("Floor", 6, |n| Ok(n.input(0)?.floor())),
    Importer::new("Greater", 7, |n| Ok(n.input(0)?.gt(n.input(1)?))),
    Importer::new("GreaterOrEqual", 12, |n| Ok(n.input(0)?.ge(n.input(1)?))),
    Importer::new("IsInf", 10, is_inf),
    Importer::new("IsNaN", 9, |n| Ok(n.input(0)?.is_nan())),
    Importer::new("Less", 7, |n| Ok(n.input(0)?.lt(n.input(1)?))),
    Importer::new("LessOrEqual", 12, |n| Ok(n.input(0)?.le(n.input(1)?))),
    Importer::new("Log", 6, |n| Ok(n.input(0)?.log())),
    Importer::new("Log1p", 29, |n| Ok(n.input(0)?.log1p())),
    Importer::new("Max", 6, |n| combine_all(n, BinaryOp::Max)),
    Importer::new("Mean", 6, mean),
    Importer::new("Min", 6, |n| combine_all(n, BinaryOp::Min)),
    Importer::new("Mod", 10, modulo),
    Importer::new("Mul", 7, |n| Ok(n.input(0)? * n.input(1)?)),
    Importer::new("Neg", 6, |n| Ok(-n.input(0)?)),
    Importer::new("Not", 1, |n| Ok(!n.input(0)?)),
    Importer::new("Or", 7, |n| Ok(n.input(0)? | n.input(1)?)),
    Importer::new("Pow", 7, pow),
    Importer::new("Reciprocal", 6, |n| Ok(n.input(0)?.reciprocal())),
    Importer::new("Round", 11, |n| Ok(n.input(0)?.round())),
    Importer::new("Sign", 9, |n| Ok(n.input(0)?.sign())),
    Importer::new("Sin", 7, |n| Ok(n.input(0)?.sin())),
    Importer::new("Sinh", 9, |n| Ok(n.input(0)?.sinh())),
    Importer::new("Sqrt", 6, |n| Ok(n.input(0)?.sqrt())),
    Importer::new("Sub", 7, |n| Ok(n.input(0)? - n.input(1)?)),
    Importer::new("Sum", 6, |n| Ok(n.input(0)?.add_all(&n.inputs_from(1)?))),
    Importer::new("Tan", 7, |n| Ok(n.input(0)?.tan())),
    Importer::new("Where", 9, |n| Ok(n.input(0)?.select(n.input(1)?, n.input(2)?))),
    Importer::new("Xor", 7, |n| Ok(n.input(0)? ^ n.input(1)?)),
];

fn combine_all(node: Node, op: BinaryOp) -> Result<Expr> {
    Ok(node.input(0)?.join(op, node.inputs_from(1)?))
}

fn mean(node: Node) -> Result<Expr> {
    let others = node.inputs_from(1)?;
    let count = (others.len() + 1) as f64;
    Ok(node.input(0)?.widened(|first| first.join(BinaryOp::Add, others.into_iter().map(Expr::widen)) / count))
}

fn bit_shift(node: Node) -> Result<Expr> {
    let op = match node.required("direction")? {
        "LEFT" => BinaryOp::ShiftLeft,
        "RIGHT" => BinaryOp::ShiftRight,
        other => bail!("direction must be LEFT or RIGHT, not {other:?}"),
    };
    Ok(node.input(0)?.binary(op, node.input(1)?))
}

/// These only concern 8-bit floats, which are refused as element types.
const FLOAT8_ATTRIBUTES: [&str; 2] = ["saturate", "round_mode"];

fn cast(node: Node) -> Result<Expr> {
    node.without_effect(&FLOAT8_ATTRIBUTES);
    Ok(node.input(0)?.cast(node.required("to")?))
}

fn cast_like(node: Node) -> Result<Expr> {
    node.without_effect(&FLOAT8_ATTRIBUTES);
    Ok(node.input(0)?.cast(as_declared(node.input(1)?)?.dtype()))
}

/// Refuses a value whose type here is wider than in the model.
fn as_declared(value: Expr) -> Result<Expr> {
    ensure!(
        value.narrow_type().is_none(),
        "it does not support integers of under 8 bits, or floats of up to 8\n  help: export the model with a wider type here"
    );
    Ok(value)
}

fn clip(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    if node.opset() < 11 {
        let low = node.attribute::<f64>("min")?.map_or(x, |low| x.max(low));
        return Ok(node.attribute::<f64>("max")?.map_or(low, |high| low.min(high)));
    }
    let low = node.optional(1).map_or(x, |low| x.max(low));
    Ok(node.optional(2).map_or(low, |high| low.min(high)))
}

fn is_inf(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    Ok(match (node.attribute_or("detect_negative", true)?, node.attribute_or("detect_positive", true)?) {
        (true, true) => x.is_infinite(),
        (true, false) => x.eq(f64::NEG_INFINITY),
        (false, true) => x.eq(f64::INFINITY),
        (false, false) => x.gt(f64::INFINITY),
    })
}

fn modulo(node: Node) -> Result<Expr> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    Ok(if node.flag("fmod")? { a % b } else { a.floor_mod(b) })
}

/// The exponent may have another type than the base, whose type the result has.
fn pow(node: Node) -> Result<Expr> {
    let (base, exponent) = (node.input(0)?, node.input(1)?);
    let survives = |value: Scalar| value.cast(base.dtype()).as_f64() == value.as_f64();
    if base.dtype().is_half()
        && exponent.dtype() != base.dtype()
        && !exponent.constant_value()?.is_some_and(survives)
    {
        return Ok(base.widened(|base| base.pow(exponent.cast(base.dtype()))));
    }
    if base.dtype().is_float() || !exponent.dtype().is_float() {
        return Ok(base.pow(exponent.cast(base.dtype())));
    }
    let wide = DType::F64;
    Ok(base.cast(wide).pow(exponent.cast(wide)).cast(base.dtype()))
}
