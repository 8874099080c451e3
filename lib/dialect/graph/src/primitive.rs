//! Converts between ops of the IR and plain [`Op`]s.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use ge_ir::{Builder, Keyword, OpBuilder, Operation, Value, View};
use ge_ops::{BinaryOp, Op, UnaryOp, Window};
use ge_tensor::{DType, Dim, Layout, Scalar, Symbol, Tensor, TensorType, fixed_dims};

use crate::{AnyOp, Constant, Splat};

const PREFIX: &str = "graph.";

/// An op of the IR, read as plain data. Dense constants, control flow, `require` and custom ops are not
/// primitives.
#[derive(Clone, Debug)]
pub struct Primitive<'ir> {
    pub operation: Operation<'ir>,
    pub op: Op,
    pub inputs: Vec<Value<'ir>>,
    /// The result's type.
    pub ty: TensorType,
}

impl<'ir> Primitive<'ir> {
    /// Nothing for any other op. Panics if the op is a primitive that does not verify.
    pub fn of(operation: Operation<'ir>) -> Option<Self> {
        Self::read(operation.view()?).expect("the op is valid")
    }

    pub fn result(&self) -> Value<'ir> {
        self.operation.result(0)
    }

    /// The symbols in its attributes and its result's type.
    pub fn symbols(&self) -> BTreeSet<Symbol> {
        &self.op.symbols() | &self.ty.symbols()
    }

    pub(crate) fn read(view: AnyOp<'ir>) -> Result<Option<Self>> {
        if let AnyOp::Constant(_)
        | AnyOp::If(_)
        | AnyOp::While(_)
        | AnyOp::Yield(_)
        | AnyOp::Require(_)
        | AnyOp::Custom(_) = view
        {
            return Ok(None);
        }
        let operation = view.operation();
        let ty = operation.result(0).tensor_type()?;
        Ok(Some(Self { operation, op: read_op(view, &ty)?, inputs: operation.operands(), ty }))
    }
}

fn read_op(view: AnyOp, ty: &TensorType) -> Result<Op> {
    let size = |axis: usize| ty.shape.get(axis).cloned().context("the result has too few axes");
    Ok(match view {
        AnyOp::Splat(op) => Op::Splat(op.value().cast(ty.dtype)),
        AnyOp::Iota(op) => Op::Iota { axis: op.axis() },
        AnyOp::DimValue(op) => Op::DimValue(op.size()),
        AnyOp::Compare(op) => Op::Compare(op.predicate()),
        AnyOp::Select(_) => Op::Select,
        AnyOp::Cast(_) => Op::Cast(ty.dtype),
        AnyOp::Bitcast(_) => Op::Bitcast(ty.dtype),
        AnyOp::Reshape(_) => Op::Reshape { shape: ty.shape.clone() },
        AnyOp::Broadcast(_) => Op::Broadcast { shape: ty.shape.clone() },
        AnyOp::Relayout(_) => Op::Relayout { layout: ty.layout },
        AnyOp::Transpose(op) => Op::Transpose { perm: op.perm() },
        AnyOp::Slice(op) => Op::Slice { starts: op.starts(), steps: op.steps(), sizes: ty.shape.clone() },
        AnyOp::Concat(op) => Op::Concat { axis: op.axis() },
        AnyOp::Pad(op) => {
            Op::Pad { before: op.before(), after: op.after(), value: op.value().cast(ty.dtype) }
        }
        AnyOp::Reduce(op) => Op::Reduce { op: op.kind(), axes: op.axes() },
        AnyOp::Cumulative(op) => Op::Cumulative { op: op.kind(), axis: op.axis() },
        AnyOp::MatMul(op) => Op::MatMul { transpose_b: op.transposed(), result: ty.dtype },
        AnyOp::Conv(op) => {
            let weights = op.weights().tensor_type()?;
            let size =
                weights.shape.get(2..).and_then(fixed_dims).context("the weights need a fixed window")?;
            let (strides, dilations, before, after) = (op.strides(), op.dilations(), op.before(), op.after());
            Op::Conv {
                window: Window { size, strides, dilations, before, after },
                group_width: op.group_width(),
                pad_value: op.pad_value().unwrap_or(Scalar::ZERO).cast(weights.dtype),
                result: ty.dtype,
            }
        }
        AnyOp::Pool(op) => {
            let (strides, dilations, before, after) = (op.strides(), op.dilations(), op.before(), op.after());
            Op::Pool { op: op.kind(), window: Window { size: op.size(), strides, dilations, before, after } }
        }
        AnyOp::Gather(op) => Op::Gather { axis: op.axis() },
        AnyOp::Scatter(op) => Op::Scatter { combine: op.combine() },
        AnyOp::ArgSort(op) => Op::ArgSort { axis: op.axis(), descending: op.descending() },
        AnyOp::Softmax(op) => Op::Softmax { axes: op.axes() },
        AnyOp::LayerNorm(op) => Op::LayerNorm { axes: op.axes(), epsilon: op.epsilon().into() },
        AnyOp::RmsNorm(op) => Op::RmsNorm { axes: op.axes(), epsilon: op.epsilon().into() },
        AnyOp::Gelu(op) => Op::Gelu { tanh: op.tanh() },
        AnyOp::Quantize(_) => Op::Quantize,
        AnyOp::Dequantize(_) => Op::Dequantize,
        AnyOp::Aipp(_) => Op::Aipp { shape: ty.shape.clone() },
        AnyOp::NonZero(_) => Op::NonZero { count: size(1)? },
        AnyOp::NonMaxSuppression(op) => Op::NonMaxSuppression { centered: op.centered(), count: size(0)? },
        AnyOp::Arange(_) => Op::Arange { count: size(0)? },
        other => {
            let name = &other.operation().name()[PREFIX.len()..];
            name.parse::<UnaryOp>().map(Op::Unary).or_else(|_| name.parse::<BinaryOp>().map(Op::Binary))?
        }
    })
}

/// Inserts an op as it is given, without any check.
pub(crate) fn insert<'ir>(
    builder: &Builder<'ir>,
    op: &Op,
    inputs: &[Value<'ir>],
    ty: &TensorType,
) -> Value<'ir> {
    let name = format!("{PREFIX}{}", op.name());
    let started = builder.op(&name).operands(inputs).results(&[builder.tensor_type(ty)]);
    let operation = with_attributes(started, op).insert();
    match op {
        Op::MatMul { transpose_b: true, .. } => operation.set_flag("transposed", true),
        Op::ArgSort { descending: true, .. } => operation.set_flag("descending", true),
        Op::Gelu { tanh: true } => operation.set_flag("tanh", true),
        Op::NonMaxSuppression { centered: true, .. } => operation.set_flag("centered", true),
        Op::Scatter { combine: Some(combine) } => operation.set_attribute("combine", Keyword(*combine)),
        Op::Conv { group_width, pad_value, .. } => {
            if let Some(width) = group_width {
                operation.set_attribute("group_width", width);
            }
            if pad_value.as_f64() != 0.0 {
                operation.set_attribute("pad_value", pad_value);
            }
        }
        _ => {}
    }
    operation.result(0)
}

/// Adds the attributes that the op requires.
fn with_attributes<'a, 'ir>(started: OpBuilder<'a, 'ir>, op: &Op) -> OpBuilder<'a, 'ir> {
    let with_window = |started: OpBuilder<'a, 'ir>, window: &Window| {
        let started = started.attribute("strides", &window.strides).attribute("dilations", &window.dilations);
        started.attribute("before", &window.before).attribute("after", &window.after)
    };
    match op {
        Op::Splat(value) => started.attribute("value", value),
        Op::DimValue(size) => started.attribute("size", size),
        Op::Compare(predicate) => started.attribute("predicate", Keyword(*predicate)),
        Op::Transpose { perm } => started.attribute("perm", perm),
        Op::Slice { starts, steps, .. } => started.attribute("starts", starts).attribute("steps", steps),
        Op::Pad { before, after, value } => {
            started.attribute("before", before).attribute("after", after).attribute("value", value)
        }
        Op::Iota { axis } | Op::Concat { axis } | Op::Gather { axis } | Op::ArgSort { axis, .. } => {
            started.attribute("axis", axis)
        }
        Op::Reduce { op, axes } => started.attribute("kind", Keyword(*op)).attribute("axes", axes),
        Op::Cumulative { op, axis } => started.attribute("kind", Keyword(*op)).attribute("axis", axis),
        Op::Conv { window, .. } => with_window(started, window),
        Op::Pool { op, window } => {
            with_window(started.attribute("kind", Keyword(*op)).attribute("size", &window.size), window)
        }
        Op::Softmax { axes } => started.attribute("axes", axes),
        Op::LayerNorm { axes, epsilon } | Op::RmsNorm { axes, epsilon } => {
            started.attribute("axes", axes).attribute("epsilon", epsilon.as_f64())
        }
        _ => started,
    }
}

/// What passes ask of a tensor in verified IR.
pub trait GraphValue<'ir>: Copy {
    /// Panics unless the value is a tensor.
    fn tensor(self) -> TensorType;

    /// The primitive that computes it.
    fn primitive(self) -> Option<Primitive<'ir>>;

    /// Its data, if it is a `graph.constant` that has its data, or a `graph.splat` of a fixed shape.
    fn constant(self) -> Option<Tensor>;

    /// The value of a `graph.splat`.
    fn splat(self) -> Option<Scalar>;

    /// Whether it is a `graph.constant` or a `graph.splat`.
    fn is_constant(self) -> bool;

    fn dtype(self) -> DType {
        self.tensor().dtype
    }

    fn shape(self) -> Vec<Dim> {
        self.tensor().shape
    }

    fn rank(self) -> usize {
        self.tensor().rank()
    }

    fn layout(self) -> Layout {
        self.tensor().layout
    }
}

impl<'ir> GraphValue<'ir> for Value<'ir> {
    fn tensor(self) -> TensorType {
        self.tensor_type().expect("the value is a tensor")
    }

    fn primitive(self) -> Option<Primitive<'ir>> {
        Primitive::of(self.defining_op()?)
    }

    fn constant(self) -> Option<Tensor> {
        if let Some(constant) = self.producer::<Constant>() {
            return constant.value().ok();
        }
        let (value, ty) = (self.splat()?, self.tensor());
        Some(Tensor::splat(ty.dtype, &ty.fixed_shape()?, value).to_layout(ty.layout))
    }

    fn splat(self) -> Option<Scalar> {
        Some(self.producer::<Splat>()?.value().cast(self.dtype()))
    }

    fn is_constant(self) -> bool {
        self.defining_op().is_some_and(|op| op.is::<Constant>() || op.is::<Splat>())
    }
}
