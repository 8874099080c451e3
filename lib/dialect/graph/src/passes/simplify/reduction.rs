//! Gives a reduction one spelling: one op that keeps its axes, and a mean where it is one.

use anyhow::Result;
use ge_ir::{Builder, Value};
use ge_ops::BinaryOp::{Div, Mul};
use ge_ops::{Op, ReduceOp};
use ge_tensor::{Dim, Scalar};

use crate::passes::digits::epsilon;
use crate::passes::rules::{Replacement, Rule, as_node, private_producer};
use crate::{GraphBuilder, GraphValue, Primitive, Reduce};

pub const RULES: &[Rule] = &[mean, merge_reductions, keep_axes];

/// From the sums of a norm to its reciprocal root, there are at most this many ops.
const LONGEST_STATISTIC: usize = 6;

/// A sum divided by its length, or times one over that.
fn mean<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let (&Op::Binary(op @ (Mul | Div)), &[total, factor]) = (&node.op, &node.inputs[..]) else {
        return Ok(None);
    };
    let Some(sum) = private_producer(total).filter(|sum| sum.ty == node.ty && node.ty.dtype.is_float())
    else {
        return Ok(None);
    };
    let Op::Reduce { op: ReduceOp::Sum, axes } = &sum.op else { return Ok(None) };
    let shape = sum.inputs[0].shape();
    let length = axes.iter().map(|&axis| &shape[axis]).product::<Dim>();
    let is_mean = match (op, length.as_fixed(), factor.splat()) {
        (Mul, Some(length), Some(factor)) => {
            let (exact, dtype) = (1.0 / length as f64, node.ty.dtype);
            // Among the subnormals, the nearest number may be far off.
            Scalar::from(exact).cast(dtype) == factor
                && (factor.as_f64() / exact - 1.0).abs() <= epsilon(dtype)
        }
        (Div, Some(length), Some(divisor)) => divisor.as_f64() == length as f64,
        (Div, None, _) => size_in(factor) == Some(length),
        _ => false,
    };
    is_mean
        .then(|| as_node(b, &sum).fold(Op::Reduce { op: ReduceOp::Mean, axes: axes.clone() }, &sum.inputs))
        .transpose()
}

/// The open size that a value holds.
fn size_in(value: Value) -> Option<Dim> {
    let node = value.primitive()?;
    match node.op {
        Op::DimValue(size) => Some(size),
        Op::Reshape { .. } => size_in(node.inputs[0]),
        Op::Cast(to) if to.bytes() >= 4 => size_in(node.inputs[0]),
        _ => None,
    }
}

/// TOSA reduces one axis at a time.
fn merge_reductions<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let Op::Reduce { op, axes } = &node.op else { return Ok(None) };
    match private_producer(node.inputs[0]) {
        Some(Primitive { op: Op::Reduce { op: inner, axes: mut all }, inputs, .. })
            if inner == *op && *op != ReduceOp::Mean =>
        {
            all.extend(axes);
            all.sort_unstable();
            all.dedup();
            b.fold(Op::Reduce { op: *op, axes: all }, &inputs).map(Some)
        }
        _ => Ok(None),
    }
}

/// Where reduced axes are dropped, and put back after some arithmetic, that arithmetic keeps them.
fn keep_axes<'ir>(node: &Primitive<'ir>, b: &Builder<'ir>) -> Replacement<'ir> {
    let Op::Reshape { shape } = &node.op else { return Ok(None) };
    let is_formula = node.inputs[0].primitive().is_some_and(|inner| inner.op.is_elementwise());
    let statistic = Statistic { shape, dropped: &node.inputs[0].shape() };
    let applies =
        is_formula && statistic.reductions(node.inputs[0], LONGEST_STATISTIC).is_some_and(|count| count > 0);
    applies.then(|| statistic.rebuild(b, node.inputs[0])).transpose()
}

/// An element-wise formula of single numbers and of reductions whose `shape` was changed to `dropped`.
struct Statistic<'a> {
    shape: &'a [Dim],
    dropped: &'a [Dim],
}

impl Statistic<'_> {
    fn reduction<'ir>(&self, node: &Primitive<'ir>) -> Option<Value<'ir>> {
        // Those of a norm or a softmax. Copying any other formula would gain nothing.
        let is_wanted =
            |reduce: Reduce| matches!(reduce.kind(), ReduceOp::Sum | ReduceOp::Mean | ReduceOp::Max);
        let reshaped = matches!(node.op, Op::Reshape { .. }).then(|| node.inputs[0]);
        reshaped.filter(|x| {
            node.ty.shape == self.dropped && x.producer().is_some_and(is_wanted) && x.shape() == self.shape
        })
    }

    fn is_number(value: Value) -> bool {
        value.shape().iter().all(Dim::is_one) && (value.is_constant() || size_in(value).is_some())
    }

    /// How many reductions the value is made of, if it is such a formula.
    fn reductions(&self, value: Value, depth: usize) -> Option<usize> {
        if Self::is_number(value) {
            return Some(0);
        }
        match value.primitive()? {
            node if self.reduction(&node).is_some() => Some(1),
            node if node.op.is_elementwise() && depth > 0 => {
                node.inputs.iter().map(|&input| self.reductions(input, depth - 1)).sum()
            }
            _ => None,
        }
    }

    fn rebuild<'ir>(&self, b: &Builder<'ir>, value: Value<'ir>) -> Result<Value<'ir>> {
        let Some(node) = value.primitive().filter(|_| !Self::is_number(value)) else {
            return b.reshape(value, &vec![Dim::ONE; self.shape.len()]);
        };
        if let Some(reduction) = self.reduction(&node) {
            return Ok(reduction);
        }
        let inputs = node.inputs.iter().map(|&input| self.rebuild(b, input)).collect::<Result<Vec<_>>>()?;
        as_node(b, &node).fold(node.op.clone(), &inputs)
    }
}
