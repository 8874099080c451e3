//! An ATen graph as the Python package hands it over, in JSON. It is never stored.
//!
//! Sizes are [`Dim`]s in their text form, so they may be formulas over the inputs' symbols.

use std::collections::BTreeMap;

use ge_tensor::{DType, Dim};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
pub struct Graph {
    pub inputs: Vec<Input>,
    /// Each after those that it reads from.
    pub nodes: Vec<NodeRecord>,
    pub outputs: Vec<(String, Reference)>,
}

#[derive(Deserialize)]
pub struct Input {
    pub name: String,
    pub ty: Type,
}

#[derive(Deserialize)]
pub struct Type {
    pub dtype: DType,
    pub shape: Vec<Dim>,
}

#[derive(Deserialize)]
pub struct NodeRecord {
    pub name: String,
    /// Such as `aten.add.Tensor`.
    pub target: String,
    /// By their names in the op's schema, with the defaults filled in.
    pub arguments: BTreeMap<String, Argument>,
    /// Nothing where the op returns `None`.
    pub results: Vec<Option<Type>>,
}

impl NodeRecord {
    /// The op without its overload, such as `aten.add`.
    pub fn op_type(&self) -> &str {
        self.target.rsplit_once('.').map_or(&self.target, |(op_type, _)| op_type)
    }
}

/// An input, a constant or a node, and which of its results.
pub type Reference = (String, usize);

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Argument {
    None,
    Tensor(Reference),
    Bool(bool),
    Int(Dim),
    /// As Python prints it, since JSON has no infinity.
    Float(String),
    Text(String),
    Dtype(DType),
    List(Vec<Argument>),
    /// In the settings of an op that runs in PyTorch: the operand with this number.
    Operand(usize),
    /// The same, for an integer.
    OperandItem(usize),
}
