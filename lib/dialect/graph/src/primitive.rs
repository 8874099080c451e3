//! Converts between ops of the IR and plain [`Op`]s.

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::Result;
use ge_ir::{Builder, Keyword, Operation, Value, View};
use ge_ops::{Attribute, Op, Stored};
use ge_tensor::{DType, Dim, Layout, Scalar, Symbol, Tensor, TensorType};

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
        let op = Op::read(&InIr { operation, result: &ty })?;
        Ok(Some(Self { operation, op, inputs: operation.operands(), ty }))
    }
}

/// What the table of ops reads an op's fields from.
struct InIr<'a, 'ir> {
    operation: Operation<'ir>,
    result: &'a TensorType,
}

impl Stored for InIr<'_, '_> {
    fn name(&self) -> &str {
        &self.operation.name()[PREFIX.len()..]
    }

    fn operand(&self, index: usize) -> Option<TensorType> {
        self.operation.operands().get(index)?.tensor_type().ok()
    }

    fn result(&self) -> &TensorType {
        self.result
    }

    fn has(&self, attribute: &str) -> bool {
        self.operation.has_attribute(attribute)
    }

    fn keyword<T: FromStr>(&self, attribute: &str) -> Result<T> {
        self.operation.required_attribute(attribute).map(|Keyword(value)| value)
    }

    fn scalar(&self, attribute: &str) -> Result<Scalar> {
        self.operation.required_attribute(attribute)
    }

    fn integers(&self, attribute: &str) -> Result<Vec<i64>> {
        self.operation.required_attribute(attribute)
    }

    fn dim(&self, attribute: &str) -> Result<Dim> {
        self.operation.required_attribute(attribute)
    }

    fn dims(&self, attribute: &str) -> Result<Vec<Dim>> {
        self.operation.required_attribute(attribute)
    }
}

/// Inserts an op as it is given, without any check.
pub(crate) fn insert<'ir>(
    builder: &Builder<'ir>,
    op: &Op,
    inputs: &[Value<'ir>],
    ty: &TensorType,
) -> Value<'ir> {
    let name = format!("{PREFIX}{}", op.name());
    let mut started = builder.op(&name).operands(inputs).results(&[builder.tensor_type(ty)]);
    for (name, value) in op.attributes() {
        started = match value {
            Attribute::Flag => started.attribute(name, ge_ir::Attribute::unit(builder.context())),
            Attribute::Keyword(word) => started.attribute(name, word),
            Attribute::Scalar(scalar) => started.attribute(name, scalar),
            Attribute::Integers(numbers) => started.attribute(name, numbers),
            Attribute::Dim(dim) => started.attribute(name, dim),
            Attribute::Dims(dims) => started.attribute(name, dims),
        };
    }
    started.insert().result(0)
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
