//! An ATen node as its importer sees it. A node with an argument that nobody read is left to PyTorch.

use std::cell::RefCell;

use anyhow::{Context, Result, bail, ensure};
use ge_tensor::{DType, Dim};

use super::Scope;
use super::format::{Argument, NodeRecord};
use super::promotion::Standing;
use crate::draft::{Draft, Expr};
use crate::model_file::checked_size;

pub(super) struct NodeState<'d> {
    record: &'d NodeRecord,
    scope: &'d Scope<'d>,
    read: RefCell<Vec<&'static str>>,
}

impl<'d> NodeState<'d> {
    pub fn new(record: &'d NodeRecord, scope: &'d Scope<'d>) -> Self {
        // The result's type already says what `dtype` asks for.
        Self { record, scope, read: RefCell::new(vec!["dtype"]) }
    }

    pub fn node(&'d self) -> Node<'d> {
        Node(self)
    }

    pub fn refuse_unread(&self) -> Result<()> {
        for (name, argument) in &self.record.arguments {
            let is_known = matches!(argument, Argument::None) || self.read.borrow().contains(&name.as_str());
            ensure!(is_known, "the argument {name} is not supported");
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct Node<'d>(&'d NodeState<'d>);

impl<'d> Node<'d> {
    pub fn draft(self) -> &'d Draft {
        self.0.scope.draft
    }

    /// The element type of the first result.
    pub fn dtype(self) -> DType {
        self.0.record.results.iter().flatten().next().map_or(DType::F32, |ty| ty.dtype)
    }

    /// The shape of the first result.
    pub fn shape(self) -> Result<Vec<Dim>> {
        Ok(self.0.scope.ty(self.0.record.results.iter().flatten().next().context("it has no result")?)?.shape)
    }

    /// Accepts arguments that only decide the results' types, or change nothing at all.
    pub fn implied(self, names: &[&'static str]) -> Self {
        self.0.read.borrow_mut().extend(names);
        self
    }

    /// Nothing if the overload lacks the argument, or it is `None`.
    pub fn optional<T: FromArgument<'d>>(self, name: &'static str) -> Result<Option<T>> {
        let argument = self.implied(&[name]).0.record.arguments.get(name);
        argument.map_or(Ok(None), |argument| Option::convert(argument, self)).context(name)
    }

    pub fn get<T: FromArgument<'d>>(self, name: &'static str) -> Result<T> {
        self.optional(name)?.with_context(|| format!("{name} is missing"))
    }

    pub fn flag(self, name: &'static str) -> Result<bool> {
        Ok(self.optional(name)?.unwrap_or(false))
    }

    /// A tensor, or a number as one of rank 0 in the widest type of its kind.
    pub fn tensor(self, name: &'static str) -> Result<Expr<'d>> {
        self.get(name)
    }

    /// How much say a tensor or a number has in the type of a result, and its own type.
    pub fn standing(self, name: &'static str) -> Result<(Standing, DType)> {
        let value = self.tensor(name)?;
        let standing = match self.0.record.arguments.get(name) {
            Some(Argument::Tensor(_)) if value.rank() > 0 => Standing::TensorWithAxes,
            Some(Argument::Tensor(_)) => Standing::TensorWithoutAxes,
            _ => Standing::PythonNumber,
        };
        Ok((standing, value.dtype()))
    }

    /// The argument `self`.
    pub fn input(self) -> Result<Expr<'d>> {
        self.tensor("self")
    }

    /// A tensor or a number, in the result's element type.
    pub fn promoted(self, name: &'static str) -> Result<Expr<'d>> {
        Ok(self.tensor(name)?.cast(self.dtype()))
    }

    /// The argument `self`, in the result's element type.
    pub fn x(self) -> Result<Expr<'d>> {
        self.promoted("self")
    }

    /// The axis of `x` that the argument `dim` names.
    pub fn axis(self, x: Expr) -> Result<usize> {
        x.axis(self.get("dim")?)
    }

    /// A list with a value for each of `count` axes, where one value may stand for all.
    pub fn per_axis(self, name: &'static str, count: usize) -> Result<Option<Vec<usize>>> {
        let values = self.optional::<Vec<usize>>(name)?.filter(|values| !values.is_empty());
        Ok(values.map(|values| if values.len() == 1 { values.repeat(count) } else { values }))
    }
}

pub trait FromArgument<'d>: Sized {
    fn convert(argument: &'d Argument, node: Node<'d>) -> Result<Self>;
}

macro_rules! argument_types {
    ($($ty:ty: |$node:pat_param| { $($pattern:pat => $body:expr),* $(,)? })*) => {$(
        impl<'d> FromArgument<'d> for $ty {
            fn convert(argument: &'d Argument, $node: Node<'d>) -> Result<Self> {
                match argument {
                    $($pattern => $body,)*
                    _ => bail!("it has an unexpected type"),
                }
            }
        }
    )*};
}

argument_types! {
    bool: |_| { Argument::Bool(value) => Ok(*value) }
    &'d str: |_| { Argument::Text(text) => Ok(text) }
    Dim: |node| { Argument::Int(size) => node.0.scope.size(size) }
    i64: |node| { Argument::Int(size) => node.0.scope.size(size)?.as_int().context("it is not a fixed number") }
    usize: |node| { argument @ Argument::Int(_) => checked_size(i64::convert(argument, node)?) }
    f64: |node| {
        Argument::Float(text) => Ok(text.parse()?),
        Argument::Bool(value) => Ok((*value).into()),
        argument @ Argument::Int(_) => Ok(i64::convert(argument, node)? as f64),
    }
    Expr<'d>: |node| {
        Argument::Tensor(from) => node.0.scope.value(from),
        Argument::Bool(value) => Ok(node.draft().scalar(DType::Bool, *value)),
        Argument::Int(size) => Ok(node.draft().dim(node.0.scope.size(size)?)),
        Argument::Float(text) => Ok(node.draft().scalar(DType::F64, text.parse::<f64>()?)),
    }
}

impl<'d, T: FromArgument<'d>> FromArgument<'d> for Option<T> {
    fn convert(argument: &'d Argument, node: Node<'d>) -> Result<Self> {
        if matches!(argument, Argument::None) { Ok(None) } else { T::convert(argument, node).map(Some) }
    }
}

/// One value counts as a list of one.
impl<'d, T: FromArgument<'d>> FromArgument<'d> for Vec<T> {
    fn convert(argument: &'d Argument, node: Node<'d>) -> Result<Self> {
        match argument {
            Argument::List(items) => items.iter().map(|item| T::convert(item, node)).collect(),
            single => Ok(vec![T::convert(single, node)?]),
        }
    }
}
