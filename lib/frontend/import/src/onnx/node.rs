//! An ONNX node as its importer sees it. Whatever the importer does not read is refused.

use std::cell::Cell;

use anyhow::{Context, Result, bail, ensure};
use ge_tensor::DType;
use itertools::Itertools;

use super::graph::Scope;
use super::proto::{AttributeKind, AttributeProto, GraphProto, NodeProto};
use super::tensors::{self, Sparse};
use crate::draft::{Draft, Expr};
use crate::model_file::checked_size;

/// An attribute, after references to a calling function's attributes have been followed.
#[derive(Clone, Copy)]
pub struct Attribute<'d> {
    pub name: &'d str,
    pub value: &'d AttributeProto,
}

pub struct NodeState<'d> {
    proto: &'d NodeProto,
    scope: &'d Scope<'d>,
    opset: i64,
    inputs: Vec<(Option<Expr<'d>>, Cell<bool>)>,
    attributes: Vec<(Attribute<'d>, Cell<bool>)>,
}

impl<'d> NodeState<'d> {
    pub fn new(
        proto: &'d NodeProto,
        scope: &'d Scope<'d>,
        opset: i64,
        inputs: &[Option<Expr<'d>>],
        attributes: &[Attribute<'d>],
    ) -> Self {
        let inputs = inputs.iter().map(|&input| (input, Cell::new(false))).collect();
        let attributes = attributes.iter().map(|&attribute| (attribute, Cell::new(false))).collect();
        Self { proto, scope, opset, inputs, attributes }
    }

    pub fn node(&'d self) -> Node<'d> {
        Node(self)
    }

    pub fn refuse_unread(&self) -> Result<()> {
        if let Some((attribute, _)) = self.attributes.iter().find(|(_, read)| !read.get()) {
            bail!("attribute {:?} is not supported at opset {}", attribute.name, self.opset);
        }
        if let Some(index) = self.inputs.iter().position(|(input, read)| input.is_some() && !read.get()) {
            bail!("input {index} ({:?}) is not supported at opset {}", self.proto.inputs[index], self.opset);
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

    pub fn opset(self) -> i64 {
        self.0.opset
    }

    pub fn optional(self, index: usize) -> Option<Expr<'d>> {
        let (input, read) = self.0.inputs.get(index)?;
        read.set(true);
        *input
    }

    /// An optional input, which exporters also leave out by making it empty.
    pub fn filled(self, index: usize) -> Option<Expr<'d>> {
        self.optional(index).filter(|input| !input.element_count().is_zero())
    }

    /// Whether an input is one that `--state` keeps on the device.
    pub fn is_state(self, index: usize) -> bool {
        let name = self.0.proto.inputs.get(index);
        name.is_some_and(|name| {
            self.0.scope.options().state.iter().any(|glob| ge_files::matches_glob(glob, name))
        })
    }

    pub fn input(self, index: usize) -> Result<Expr<'d>> {
        self.optional(index).with_context(|| format!("input {index} is missing"))
    }

    pub fn inputs(self) -> Result<Vec<Expr<'d>>> {
        self.inputs_from(0)
    }

    pub fn inputs_from(self, first: usize) -> Result<Vec<Expr<'d>>> {
        (first..self.0.inputs.len()).map(|index| self.input(index)).collect()
    }

    pub fn output_count(self) -> usize {
        self.0.proto.outputs.len()
    }

    /// The name of its first output, which no other node of its graph shares.
    pub fn first_output(self) -> &'d str {
        self.0.proto.outputs.first().map_or("", String::as_str)
    }

    /// Whether the node names this output.
    pub fn wants(self, output: usize) -> bool {
        self.0.proto.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    fn find(self, name: &str) -> Option<&'d AttributeProto> {
        let (attribute, read) = self.0.attributes.iter().find(|(attribute, _)| attribute.name == name)?;
        read.set(true);
        Some(attribute.value)
    }

    pub fn attribute<T: FromAttribute<'d>>(self, name: &str) -> Result<Option<T>> {
        let Some(value) = self.find(name) else { return Ok(None) };
        let converted = || {
            ensure!(value.kind == T::KIND as i32, "it must have the type {:?}", T::KIND);
            T::convert(value, self)
        };
        converted().map(Some).with_context(|| format!("attribute {name:?}"))
    }

    pub fn attribute_or<T: FromAttribute<'d>>(self, name: &str, default: T) -> Result<T> {
        Ok(self.attribute(name)?.unwrap_or(default))
    }

    pub fn required<T: FromAttribute<'d>>(self, name: &str) -> Result<T> {
        self.attribute(name)?.with_context(|| format!("attribute {name:?} is missing"))
    }

    /// An integer attribute that is off by default.
    pub fn flag(self, name: &str) -> Result<bool> {
        self.attribute_or(name, false)
    }

    /// A string attribute with a fixed set of values, of which the first is the default.
    pub fn choice<T: Copy>(self, name: &str, options: &[(&str, T)]) -> Result<T> {
        let given = self.attribute_or(name, options[0].0)?;
        let found = options.iter().find(|(spelling, _)| spelling.eq_ignore_ascii_case(given));
        found.map(|&(_, value)| value).with_context(|| {
            let known = options.iter().map(|(spelling, _)| spelling).join(", ");
            format!("{name} {given:?} is not supported\n  help: the supported values are {known}")
        })
    }

    /// Accepts attributes that cannot change the result.
    pub fn without_effect(self, names: &[&str]) {
        for name in names {
            self.find(name);
        }
    }

    /// A list of integers that was an attribute before it became an input in opset `input_since`.
    pub fn list(self, name: &str, input_since: i64, index: usize) -> Result<Option<Expr<'d>>> {
        if self.opset() >= input_since {
            return Ok(self.optional(index));
        }
        self.attribute::<Vec<i64>>(name)?.map(|values| self.draft().ints(&values)).transpose()
    }

    /// The values of a [`list`](Self::list) that must be known when compiling.
    pub fn ints(self, name: &str, input_since: i64, index: usize) -> Result<Option<Vec<i64>>> {
        self.list(name, input_since, index)?.map(|list| list.to_ints(name)).transpose()
    }

    /// Imports a branch or a loop's body on `arguments`, and returns its outputs.
    pub fn subgraph(self, name: &str, arguments: &[Expr<'d>]) -> Result<Vec<Expr<'d>>> {
        let graph: &GraphProto = self.required(name)?;
        self.0.scope.import_subgraph(graph, arguments).with_context(|| format!("in {name}"))
    }
}

pub trait FromAttribute<'d>: Sized {
    const KIND: AttributeKind;
    fn convert(value: &'d AttributeProto, node: Node<'d>) -> Result<Self>;
}

macro_rules! attribute_types {
    ($($ty:ty: $kind:ident = |$value:ident, $node:pat_param| $body:expr;)*) => {$(
        impl<'d> FromAttribute<'d> for $ty {
            const KIND: AttributeKind = AttributeKind::$kind;
            fn convert($value: &'d AttributeProto, $node: Node<'d>) -> Result<Self> {
                $body
            }
        }
    )*};
}

attribute_types! {
    i64: Int = |value, _| Ok(value.int);
    bool: Int = |value, _| Ok(value.int != 0);
    usize: Int = |value, _| checked_size(value.int);
    DType: Int = |value, _| tensors::dtype(value.int);
    f64: Float = |value, _| Ok(value.float.into());
    &'d str: String = |value, _| text(&value.string);
    Vec<i64>: Ints = |value, _| Ok(value.ints.clone());
    Vec<usize>: Ints = |value, _| value.ints.iter().copied().map(checked_size).collect();
    Vec<f64>: Floats = |value, _| Ok(value.floats.iter().map(|&float| float.into()).collect());
    Vec<&'d str>: Strings = |value, _| value.strings.iter().map(|string| text(string)).collect();
    &'d GraphProto: Graph = |value, _| value.graph.as_deref().context("it holds no graph");
    Expr<'d>: Tensor = |value, node| {
        node.0.scope.tensors().constant(node.draft(), value.tensor.as_deref().context("it holds no tensor")?)
    };
    Sparse: SparseTensor = |value, node| {
        node.0.scope.tensors().sparse(value.sparse_tensor.as_deref().context("it holds no tensor")?)
    };
}

fn text(bytes: &[u8]) -> Result<&str> {
    std::str::from_utf8(bytes).context("it is not UTF-8 text")
}
