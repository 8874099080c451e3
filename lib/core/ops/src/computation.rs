//! A straight-line graph of ops, apart from any IR.

use std::fmt::{self, Display, Formatter};

use anyhow::{Context, Result, ensure};
use ge_tensor::{Bindings, Dim, Layout, Scalar, TensorType};
use serde::{Deserialize, Serialize};

use crate::{Emit, Op};

/// Counts the inputs first, then the nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ValueId(pub usize);

/// One op, the values that it reads, and its result's type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<ValueId>,
    pub ty: TensorType,
}

/// A node comes after its inputs. Nothing has a name, so equal kernels compare equal.
/// Dense constants are inputs, never nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Computation {
    pub inputs: Vec<TensorType>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<ValueId>,
}

impl Computation {
    /// Inputs and nodes together. Every [`ValueId`] is below it.
    pub fn value_count(&self) -> usize {
        self.inputs.len() + self.nodes.len()
    }

    pub fn ty(&self, id: ValueId) -> &TensorType {
        self.node(id).map_or_else(|| &self.inputs[id.0], |node| &node.ty)
    }

    /// The node that computes a value, unless the value is an input.
    pub fn node(&self, id: ValueId) -> Option<&Node> {
        self.nodes.get(id.0.checked_sub(self.inputs.len())?)
    }

    /// Each node, with the value that it computes.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (ValueId, &Node)> {
        self.nodes.iter().enumerate().map(|(index, node)| (ValueId(self.inputs.len() + index), node))
    }

    pub fn output_types(&self) -> impl Iterator<Item = &TensorType> {
        self.outputs.iter().map(|&id| self.ty(id))
    }

    /// For each value, the nodes that read it, once for each operand.
    pub fn users(&self) -> Vec<Vec<ValueId>> {
        let mut users = vec![Vec::new(); self.value_count()];
        for (id, node) in self.iter() {
            for input in &node.inputs {
                users[input.0].push(id);
            }
        }
        users
    }

    /// Checks the order of the nodes and each one's shape rule.
    pub fn verify(&self) -> Result<()> {
        for (id, node) in self.iter() {
            ensure!(node.inputs.iter().all(|input| *input < id), "{} reads a later value", node.op.name());
            let inputs: Vec<_> = node.inputs.iter().map(|&input| self.ty(input)).collect();
            node.op.check(&inputs, &node.ty).context(node.op.name())?;
        }
        ensure!(self.outputs.iter().all(|id| id.0 < self.value_count()), "an output is not a value");
        Ok(())
    }

    /// Puts numbers in place of symbols, and checks nothing: see [`Self::verify`].
    pub fn substitute(&self, bindings: &Bindings) -> Self {
        self.map_dims(|dim| dim.substitute(bindings))
    }

    pub(crate) fn map_dims(&self, map: impl Fn(&Dim) -> Dim + Copy) -> Self {
        let node = |node: &Node| Node {
            op: node.op.map_dims(map),
            inputs: node.inputs.clone(),
            ty: node.ty.map_dims(map),
        };
        Self {
            inputs: self.inputs.iter().map(|ty| ty.map_dims(map)).collect(),
            nodes: self.nodes.iter().map(node).collect(),
            outputs: self.outputs.clone(),
        }
    }

    /// The sizes that are not numbers, in the order of their first use.
    pub fn open_sizes(&self) -> Vec<Dim> {
        let mut sizes: Vec<Dim> = Vec::new();
        let mut note = |size: &Dim| {
            if size.as_int().is_none() && !sizes.contains(size) {
                sizes.push(size.clone());
            }
        };
        self.inputs.iter().flat_map(|input| &input.shape).for_each(&mut note);
        for node in &self.nodes {
            node.ty.shape.iter().for_each(&mut note);
            node.op.for_each_dim(&mut note);
        }
        sizes
    }

    /// Expands each named op into primitives, unless `keep` holds for it.
    pub fn decompose(&self, keep: impl Fn(&Op) -> bool) -> Self {
        let mut builder = ComputationBuilder::new();
        let mut renamed: Vec<_> = self.inputs.iter().map(|ty| builder.input(ty.clone())).collect();
        for node in &self.nodes {
            let inputs: Vec<_> = node.inputs.iter().map(|input| renamed[input.0]).collect();
            renamed.push(if node.op.is_named() && !keep(&node.op) {
                let result = node.op.expand(&mut builder, &inputs).expect("a valid op has a valid expansion");
                builder.set_layout(result, node.ty.layout);
                result
            } else {
                builder.append(Node { inputs, ..node.clone() })
            });
        }
        builder.finish(&self.outputs.iter().map(|output| renamed[output.0]).collect::<Vec<_>>())
    }
}

impl Display for Computation {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let list = |ids: &[ValueId]| ids.iter().map(|id| format!("%{}", id.0)).collect::<Vec<_>>().join(", ");
        for (index, ty) in self.inputs.iter().enumerate() {
            writeln!(f, "%{index} = input : {ty}")?;
        }
        for (id, node) in self.iter() {
            writeln!(f, "%{} = {:?} ({}) : {}", id.0, node.op, list(&node.inputs), node.ty)?;
        }
        write!(f, "return {}", list(&self.outputs))
    }
}

/// Builds a [`Computation`], inferring each type.
///
/// Inputs and nodes may be added in any order. `finish` numbers the inputs first, so an id stays
/// valid in the result only if no input was added after the first node.
#[derive(Default)]
pub struct ComputationBuilder {
    values: Vec<Entry>,
}

enum Entry {
    Input(TensorType),
    Node(Node),
}

impl ComputationBuilder {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn input(&mut self, ty: TensorType) -> ValueId {
        self.values.push(Entry::Input(ty));
        ValueId(self.values.len() - 1)
    }

    /// Adds a node, or fails if the op's shape rule refuses the inputs.
    pub fn push(&mut self, op: Op, inputs: &[ValueId]) -> Result<ValueId> {
        let ty = op.infer(&self.types(inputs))?;
        Ok(self.append_op(op, inputs, ty))
    }

    /// Adds a node whose type is given: an `Iota`, or a value with a layout.
    pub fn push_typed(&mut self, op: Op, inputs: &[ValueId], ty: TensorType) -> Result<ValueId> {
        op.check(&self.types(inputs), &ty)?;
        Ok(self.append_op(op, inputs, ty))
    }

    fn append_op(&mut self, op: Op, inputs: &[ValueId], ty: TensorType) -> ValueId {
        let op = op.with_scalars_as(inputs.first().map_or(ty.dtype, |&first| self.ty(first).dtype));
        self.append(Node { op, inputs: inputs.to_vec(), ty })
    }

    /// The value is converted to the element type of `ty`.
    pub fn splat(&mut self, value: impl Into<Scalar>, ty: TensorType) -> ValueId {
        self.append(Node { op: Op::Splat(value.into().cast(ty.dtype)), inputs: Vec::new(), ty })
    }

    /// Adds a node that is known to be valid.
    pub fn append(&mut self, node: Node) -> ValueId {
        self.values.push(Entry::Node(node));
        ValueId(self.values.len() - 1)
    }

    pub fn ty(&self, id: ValueId) -> &TensorType {
        match &self.values[id.0] {
            Entry::Input(ty) | Entry::Node(Node { ty, .. }) => ty,
        }
    }

    pub(crate) fn set_layout(&mut self, id: ValueId, layout: Layout) {
        match &mut self.values[id.0] {
            Entry::Input(ty) | Entry::Node(Node { ty, .. }) => ty.layout = layout,
        }
    }

    fn types(&self, ids: &[ValueId]) -> Vec<&TensorType> {
        ids.iter().map(|&id| self.ty(id)).collect()
    }

    pub fn finish(self, outputs: &[ValueId]) -> Computation {
        let input_count = self.values.iter().filter(|entry| matches!(entry, Entry::Input(_))).count();
        let mut computation = Computation::default();
        let mut renamed: Vec<ValueId> = Vec::with_capacity(self.values.len());
        for entry in self.values {
            match entry {
                Entry::Input(ty) => {
                    renamed.push(ValueId(computation.inputs.len()));
                    computation.inputs.push(ty);
                }
                Entry::Node(mut node) => {
                    node.inputs.iter_mut().for_each(|input| *input = renamed[input.0]);
                    renamed.push(ValueId(input_count + computation.nodes.len()));
                    computation.nodes.push(node);
                }
            }
        }
        computation.outputs = outputs.iter().map(|output| renamed[output.0]).collect();
        computation
    }
}

impl Emit for ComputationBuilder {
    type Value = ValueId;

    fn type_of(&self, value: ValueId) -> TensorType {
        self.ty(value).clone()
    }

    fn emit(&mut self, op: Op, inputs: &[ValueId]) -> Result<ValueId> {
        self.push(op, inputs)
    }

    fn emit_source(&mut self, op: Op, ty: TensorType) -> Result<ValueId> {
        self.push_typed(op, &[], ty)
    }
}
