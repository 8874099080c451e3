//! A TensorFlow node as its importer sees it. An attribute that the importer does not read is refused.

use std::cell::RefCell;

use anyhow::{Context, Result, bail, ensure};
use ge_tensor::DType;

use super::graph::Scope;
use super::proto::{NodeDef, Shape, TensorProto, Value};
use super::tensors;
use crate::draft::{Draft, Expr};

/// Counts of inputs, and hints for devices and for differentiation.
const WITHOUT_EFFECT: &[&str] = &[
    "N",
    "use_cudnn_on_gpu",
    "grad_a",
    "grad_b",
    "grad_x",
    "grad_y",
    "config",
    "config_proto",
    "executor_type",
    "incompatible_shape_error",
    "validate_indices",
    "message",
    "parallel_iterations",
];

pub struct NodeState<'d> {
    pub proto: &'d NodeDef,
    pub scope: &'d Scope<'d>,
    pub inputs: &'d [Expr<'d>],
    pub read: RefCell<Vec<&'static str>>,
}

impl<'d> NodeState<'d> {
    pub fn node(&'d self) -> Node<'d> {
        Node(self)
    }

    /// Types follow from the inputs, and a leading underscore marks TensorFlow's own notes.
    pub fn refuse_unread(&self) -> Result<()> {
        for attribute in &self.proto.attributes {
            let says_nothing = match &attribute.holder.value {
                None | Some(Value::Type(_)) => true,
                Some(Value::List(list)) => list.ints.is_empty() && list.floats.is_empty(),
                Some(Value::Text(text)) => text.is_empty(),
                _ => false,
            };
            let name = attribute.name.as_str();
            let is_known =
                name.starts_with('_') || WITHOUT_EFFECT.contains(&name) || self.read.borrow().contains(&name);
            ensure!(says_nothing || is_known, "attribute {name:?} is not supported");
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct Node<'d>(&'d NodeState<'d>);

impl<'d> Node<'d> {
    pub fn draft(self) -> &'d Draft {
        self.0.scope.draft()
    }

    pub fn inputs(self) -> &'d [Expr<'d>] {
        self.0.inputs
    }

    pub fn input(self, index: usize) -> Result<Expr<'d>> {
        self.inputs().get(index).copied().with_context(|| format!("input {index} is missing"))
    }

    /// The operand of the node that computes an input, if that node has this op.
    pub fn operand_behind(self, index: usize, op: &str) -> Option<Expr<'d>> {
        self.0.scope.operand_behind(self.0.proto.data_inputs().nth(index)?, op)
    }

    /// The axis of `x` that an input names.
    pub fn axis_input(self, index: usize, x: Expr) -> Result<usize> {
        x.axis(self.input(index)?.to_int("the axis")?)
    }

    pub fn attribute<T: FromValue<'d>>(self, name: &'static str) -> Result<Option<T>> {
        self.0.read.borrow_mut().push(name);
        self.0
            .proto
            .attribute(name)
            .map(T::convert)
            .transpose()
            .with_context(|| format!("attribute {name:?}"))
    }

    /// Accepts an attribute that cannot change the result.
    pub fn without_effect(self, name: &'static str) {
        self.0.read.borrow_mut().push(name);
    }

    pub fn attribute_or<T: FromValue<'d>>(self, name: &'static str, default: T) -> Result<T> {
        Ok(self.attribute(name)?.unwrap_or(default))
    }

    pub fn required<T: FromValue<'d>>(self, name: &'static str) -> Result<T> {
        self.attribute(name)?.with_context(|| format!("attribute {name:?} is missing"))
    }

    pub fn flag(self, name: &'static str) -> Result<bool> {
        self.attribute_or(name, false)
    }

    /// Inlines the function that an attribute names.
    pub fn call(self, name: &'static str, arguments: &[Expr<'d>]) -> Result<Vec<Expr<'d>>> {
        let FunctionName(function) = self.required(name)?;
        self.0.scope.call(function, &self.0.proto.name, arguments)
    }

    /// For each result of the function that an attribute names, whether it is the argument of its number.
    pub fn passed_through(self, name: &'static str) -> Result<Vec<bool>> {
        let FunctionName(function) = self.required(name)?;
        self.0.scope.function(function)?.passed_through()
    }
}

struct FunctionName<'d>(&'d str);

pub trait FromValue<'d>: Sized {
    fn convert(value: &'d Value) -> Result<Self>;
}

macro_rules! attribute_types {
    ($($ty:ty: $variant:ident($value:ident) => $body:expr;)*) => {$(
        impl<'d> FromValue<'d> for $ty {
            fn convert(value: &'d Value) -> Result<Self> {
                let Value::$variant($value) = value else { bail!("it must have the type {}", stringify!($variant)) };
                $body
            }
        }
    )*};
}

attribute_types! {
    i64: Int(value) => Ok(*value);
    usize: Int(value) => crate::model_file::checked_size(*value);
    f64: Float(value) => Ok((*value).into());
    bool: Bool(value) => Ok(*value);
    DType: Type(code) => tensors::dtype(*code);
    &'d str: Text(bytes) => std::str::from_utf8(bytes).context("it is not UTF-8 text");
    Vec<i64>: List(list) => Ok(list.ints.clone());
    Vec<usize>: List(list) => list.ints.iter().copied().map(crate::model_file::checked_size).collect();
    &'d Shape: Shape(shape) => Ok(shape);
    &'d TensorProto: Tensor(tensor) => Ok(tensor);
    FunctionName<'d>: Function(function) => Ok(FunctionName(&function.name));
}
