//! Activation functions.

use anyhow::Result;
use ge_ops::ReduceOp;
use ge_tensor::DType;

use crate::draft::{Expr, Tie};
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("Celu", 12, |n| Ok(n.input(0)?.celu(n.attribute_or("alpha", 1.0)?))),
    Importer::new("Elu", 6, |n| Ok(n.input(0)?.elu(n.attribute_or("alpha", 1.0)?))),
    Importer::new("GeGLU", 29, geglu),
    Importer::new("Gelu", 20, |n| Ok(n.input(0)?.gelu(approximates(n)?))),
    Importer::new("HardSigmoid", 6, hard_sigmoid),
    Importer::new("HardSwish", 14, |n| Ok(n.input(0)?.hard_swish())),
    Importer::new("Hardmax", 1, hardmax),
    Importer::new("LeakyRelu", 6, |n| Ok(n.input(0)?.leaky_relu(n.attribute_or("alpha", 0.01)?))),
    Importer::new("LogSoftmax", 1, |n| n.input(0)?.log_softmax(&softmax_axes(n)?)),
    Importer::new("Mish", 18, |n| Ok(n.input(0)?.mish())),
    Importer::new("PRelu", 7, |n| Ok(n.input(0)?.parametric_relu(n.input(1)?))),
    Importer::new("Relu", 6, |n| Ok(n.input(0)?.relu())),
    Importer::new("Selu", 6, selu),
    Importer::new("Shrink", 9, shrink),
    Importer::new("Sigmoid", 6, |n| Ok(n.input(0)?.sigmoid())),
    Importer::new("Softmax", 1, |n| n.input(0)?.softmax(&softmax_axes(n)?)),
    Importer::new("Softplus", 1, |n| Ok(n.input(0)?.softplus())),
    Importer::new("Softsign", 1, |n| Ok(n.input(0)?.softsign())),
    Importer::new("SwiGLU", 28, |n| Ok(swish(n)? * n.input(1)?)),
    Importer::new("Swish", 24, swish),
    Importer::new("Tanh", 6, |n| Ok(n.input(0)?.tanh())),
    Importer::new("ThresholdedRelu", 10, |n| Ok(n.input(0)?.threshold(n.attribute_or("alpha", 1.0)?))),
];

fn approximates(node: Node) -> Result<bool> {
    node.choice("approximate", &[("none", false), ("tanh", true)])
}

fn geglu(node: Node) -> Result<Expr> {
    let (gate, value) = (node.input(0)?, node.input(1)?);
    Ok((gate.widen().gelu(approximates(node)?) * value.widen()).cast(gate.dtype()))
}

fn hard_sigmoid(node: Node) -> Result<Expr> {
    Ok(node.input(0)?.hard_sigmoid(node.attribute_or("alpha", 0.2)?, node.attribute_or("beta", 0.5)?))
}

fn selu(node: Node) -> Result<Expr> {
    let alpha = node.attribute_or("alpha", Expr::SELU_ALPHA)?;
    Ok(node.input(0)?.selu(alpha, node.attribute_or("gamma", Expr::SELU_SCALE)?))
}

fn shrink(node: Node) -> Result<Expr> {
    let input = node.input(0)?;
    let x = if input.dtype().is_float() { input.widen() } else { input.cast(DType::F64) };
    let (bias, limit) = (node.attribute_or("bias", 0.0)?, node.attribute_or("lambd", 0.5)?);
    let above = x.gt(limit).select(x - bias, 0.0);
    Ok(x.lt(-limit).select(x + bias, above).cast(input.dtype()))
}

fn swish(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let scaled = node.attribute::<f64>("alpha")?.map_or(x, |alpha| x.scale(alpha));
    Ok(x * scaled.sigmoid())
}

/// Before opset 13, the axis and all those after it count as one.
fn softmax_axes(node: Node) -> Result<Vec<usize>> {
    let x = node.input(0)?;
    if node.opset() < 13 {
        return Ok((x.axis(node.attribute_or("axis", 1)?)?..x.rank()).collect());
    }
    Ok(vec![x.axis(node.attribute_or("axis", -1)?)?])
}

fn hardmax(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let axes = softmax_axes(node)?;
    let axis = axes[0];
    let merged = x.merge_axes(axis..axis + axes.len())?;
    let winner = merged.arg_reduce(ReduceOp::Max, axis, Tie::First)?;
    merged.positions(axis)?.eq(winner).cast(x.dtype()).reshape(&x.shape())
}
