//! Element-wise ops, reductions and matrix products.

use std::f64::consts::FRAC_1_SQRT_2;

use anyhow::{Result, ensure};
use ge_ops::{BinaryOp, ReduceOp};
use ge_tensor::DType;

use crate::draft::{Expr, Tie};
use crate::tensorflow::node::Node;
use crate::tensorflow::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("Abs", |n| Ok(n.input(0)?.abs())),
    Importer::new("Acos", |n| Ok(n.input(0)?.acos())),
    Importer::new("Acosh", |n| Ok(n.input(0)?.acosh())),
    Importer::new("Add", |n| binary(n, BinaryOp::Add)),
    Importer::new("AddN", |n| Ok(n.input(0)?.add_all(&n.inputs()[1..]))),
    Importer::new("AddV2", |n| binary(n, BinaryOp::Add)),
    Importer::new("All", |n| reduce(n, ReduceOp::Min)),
    Importer::new("Any", |n| reduce(n, ReduceOp::Max)),
    Importer::new("ArgMax", |n| arg_reduce(n, ReduceOp::Max)),
    Importer::new("ArgMin", |n| arg_reduce(n, ReduceOp::Min)),
    Importer::new("Asin", |n| Ok(n.input(0)?.asin())),
    Importer::new("Asinh", |n| Ok(n.input(0)?.asinh())),
    Importer::new("Atan", |n| Ok(n.input(0)?.atan())),
    Importer::new("Atan2", |n| Ok(n.input(0)?.atan2(n.input(1)?))),
    Importer::new("Atanh", |n| Ok(n.input(0)?.atanh())),
    Importer::new("BatchMatMul", |n| matmul(n, "adj_x", "adj_y")),
    Importer::new("BatchMatMulV2", |n| matmul(n, "adj_x", "adj_y")),
    Importer::new("BatchMatMulV3", |n| matmul(n, "adj_x", "adj_y")),
    Importer::new("BitwiseAnd", |n| binary(n, BinaryOp::And)),
    Importer::new("BitwiseOr", |n| binary(n, BinaryOp::Or)),
    Importer::new("BitwiseXor", |n| binary(n, BinaryOp::Xor)),
    Importer::new("Cast", cast),
    Importer::new("Ceil", |n| Ok(n.input(0)?.ceil())),
    Importer::new("ClipByValue", |n| Ok(n.input(0)?.clamp(n.input(1)?, n.input(2)?))),
    Importer::new("Cos", |n| Ok(n.input(0)?.cos())),
    Importer::new("Cosh", |n| Ok(n.input(0)?.cosh())),
    Importer::new("Cumprod", |n| cumulative(n, ReduceOp::Product)),
    Importer::new("Cumsum", |n| cumulative(n, ReduceOp::Sum)),
    Importer::new("Div", |n| binary(n, BinaryOp::Div)),
    Importer::new("DivNoNan", |n| Ok(n.input(1)?.eq(0).select(0, n.input(0)? / n.input(1)?))),
    Importer::new("Einsum", |n| Expr::einsum(n.required("equation")?, n.inputs())),
    Importer::new("Elu", |n| Ok(n.input(0)?.elu(1.0))),
    Importer::new("Equal", |n| Ok(n.input(0)?.eq(n.input(1)?))),
    Importer::new("Erf", |n| Ok(n.input(0)?.erf())),
    Importer::new("Erfc", |n| Ok(n.input(0)?.erfc())),
    Importer::new("Exp", |n| Ok(n.input(0)?.exp())),
    Importer::new("Expm1", |n| Ok(n.input(0)?.expm1())),
    Importer::new("Floor", |n| Ok(n.input(0)?.floor())),
    Importer::new("FloorDiv", |n| Ok(n.input(0)?.floor_div(n.input(1)?))),
    Importer::new("FloorMod", |n| Ok(n.input(0)?.floor_mod(n.input(1)?))),
    Importer::new("Greater", |n| Ok(n.input(0)?.gt(n.input(1)?))),
    Importer::new("GreaterEqual", |n| Ok(n.input(0)?.ge(n.input(1)?))),
    Importer::new("Invert", |n| Ok(!n.input(0)?)),
    Importer::new("IsFinite", |n| Ok(n.input(0)?.abs().lt(f64::INFINITY))),
    Importer::new("IsInf", |n| Ok(n.input(0)?.is_infinite())),
    Importer::new("IsNan", |n| Ok(n.input(0)?.is_nan())),
    Importer::new("LeakyRelu", |n| Ok(n.input(0)?.leaky_relu(n.attribute_or("alpha", 0.2)?))),
    Importer::new("Less", |n| Ok(n.input(0)?.lt(n.input(1)?))),
    Importer::new("LessEqual", |n| Ok(n.input(0)?.le(n.input(1)?))),
    Importer::new("Log", |n| Ok(n.input(0)?.log())),
    Importer::new("Log1p", |n| Ok(n.input(0)?.log1p())),
    Importer::new("LogSoftmax", |n| n.input(0)?.log_softmax(&[n.input(0)?.axis(-1)?])),
    Importer::new("LogicalAnd", |n| binary(n, BinaryOp::And)),
    Importer::new("LogicalNot", |n| Ok(!n.input(0)?)),
    Importer::new("LogicalOr", |n| binary(n, BinaryOp::Or)),
    Importer::new("MatMul", |n| matmul(n, "transpose_a", "transpose_b")),
    Importer::new("Max", |n| reduce(n, ReduceOp::Max)),
    Importer::new("Maximum", |n| binary(n, BinaryOp::Max)),
    Importer::new("Mean", |n| reduce(n, ReduceOp::Mean)),
    Importer::new("Min", |n| reduce(n, ReduceOp::Min)),
    Importer::new("Minimum", |n| binary(n, BinaryOp::Min)),
    Importer::new("Mod", |n| binary(n, BinaryOp::Rem)),
    Importer::new("Mul", |n| gelu(n)?.map_or_else(|| binary(n, BinaryOp::Mul), Ok)),
    Importer::new("MulNoNan", |n| Ok(n.input(1)?.eq(0).select(0, n.input(0)? * n.input(1)?))),
    Importer::new("Neg", |n| Ok(-n.input(0)?)),
    Importer::new("NotEqual", |n| Ok(n.input(0)?.ne(n.input(1)?))),
    Importer::new("Pow", |n| binary(n, BinaryOp::Pow)),
    Importer::new("Prod", |n| reduce(n, ReduceOp::Product)),
    Importer::new("RealDiv", |n| binary(n, BinaryOp::Div)),
    Importer::new("Reciprocal", |n| Ok(n.input(0)?.reciprocal())),
    Importer::new("Relu", |n| Ok(n.input(0)?.relu())),
    Importer::new("Relu6", |n| Ok(n.input(0)?.clamp(0, 6))),
    Importer::new("Rint", |n| Ok(n.input(0)?.round())),
    Importer::new("Round", |n| Ok(n.input(0)?.round())),
    Importer::new("Rsqrt", |n| Ok(n.input(0)?.rsqrt())),
    Importer::new("Select", select_rows),
    Importer::new("SelectV2", |n| Ok(n.input(0)?.select(n.input(1)?, n.input(2)?))),
    Importer::new("Selu", |n| Ok(n.input(0)?.selu(Expr::SELU_ALPHA, Expr::SELU_SCALE))),
    Importer::new("Sigmoid", |n| Ok(n.input(0)?.sigmoid())),
    Importer::new("Sign", |n| Ok(n.input(0)?.sign())),
    Importer::new("Sin", |n| Ok(n.input(0)?.sin())),
    Importer::new("Sinh", |n| Ok(n.input(0)?.sinh())),
    Importer::new("Softmax", |n| n.input(0)?.softmax(&[n.input(0)?.axis(-1)?])),
    Importer::new("Softplus", |n| Ok(n.input(0)?.softplus())),
    Importer::new("Softsign", |n| Ok(n.input(0)?.softsign())),
    Importer::new("Sqrt", |n| Ok(n.input(0)?.sqrt())),
    Importer::new("Square", |n| Ok(n.input(0)?.square())),
    Importer::new("SquaredDifference", |n| Ok((n.input(0)? - n.input(1)?).square())),
    Importer::new("Sub", |n| binary(n, BinaryOp::Sub)),
    Importer::new("Sum", |n| reduce(n, ReduceOp::Sum)),
    Importer::new("Tan", |n| Ok(n.input(0)?.tan())),
    Importer::new("Tanh", |n| Ok(n.input(0)?.tanh())),
    Importer::many("TopKV2", top_k),
    Importer::new("TruncateMod", |n| binary(n, BinaryOp::Rem)),
];

fn binary(node: Node, op: BinaryOp) -> Result<Expr> {
    Ok(node.input(0)?.binary(op, node.input(1)?))
}

/// TensorFlow writes GELU as `(0.5 * x) * erfc(-x * √½)`. As one op it is several times cheaper.
fn gelu(node: Node) -> Result<Option<Expr>> {
    let Some(argument) = node.operand_behind(1, "Erfc") else { return Ok(None) };
    let halved = node.input(0)?.without_factor(0.5)?;
    let scaled = argument.without_factor(FRAC_1_SQRT_2)?.and_then(Expr::without_negation);
    Ok(halved.filter(|x| scaled.is_some_and(|same| same.id() == x.id())).map(|x| x.gelu(false)))
}

fn cast(node: Node) -> Result<Expr> {
    ensure!(!node.flag("Truncate")?, "Truncate is not supported");
    Ok(node.input(0)?.cast(node.required("DstT")?))
}

/// A vector as the condition picks whole rows.
fn select_rows(node: Node) -> Result<Expr> {
    let (condition, if_true) = (node.input(0)?, node.input(1)?);
    let condition = if condition.rank() == 1 { condition.along(0, if_true)? } else { condition };
    Ok(condition.select(if_true, node.input(2)?))
}

fn reduce(node: Node, op: ReduceOp) -> Result<Expr> {
    let x = node.input(0)?;
    let axes = x.axes(&node.input(1)?.to_ints("the axes")?)?;
    let reduced = x.reduce(op, &axes)?;
    if node.flag("keep_dims")? { Ok(reduced) } else { reduced.squeeze(&axes) }
}

fn arg_reduce(node: Node, op: ReduceOp) -> Result<Expr> {
    let x = node.input(0)?;
    let axis = node.axis_input(1, x)?;
    Ok(x.arg_reduce(op, axis, Tie::First)?
        .squeeze(&[axis])?
        .cast(node.attribute_or("output_type", DType::I64)?))
}

fn cumulative(node: Node, op: ReduceOp) -> Result<Expr> {
    let x = node.input(0)?;
    x.running(op, node.axis_input(1, x)?, node.flag("exclusive")?, node.flag("reverse")?)
}

fn top_k(node: Node) -> Result<Vec<Expr>> {
    let x = node.input(0)?;
    // Results are always sorted, which unsorted results may be too.
    node.without_effect("sorted");
    let [values, positions] = x.top_k(x.axis(-1)?, node.input(1)?.to_size("k")?, true)?;
    Ok(vec![values, positions.cast(node.attribute_or("index_type", DType::I32)?)])
}

fn matmul<'d>(
    node: Node<'d>,
    transposes_left: &'static str,
    transposes_right: &'static str,
) -> Result<Expr<'d>> {
    let dtype = node.attribute_or("Tout", node.input(0)?.dtype())?;
    let (a, b) = (node.input(0)?.cast(dtype), node.input(1)?.cast(dtype));
    let a = if node.flag(transposes_left)? { a.transpose_matrices()? } else { a };
    if node.flag(transposes_right)? { a.matmul_transposed(b) } else { a.matmul(b) }
}
