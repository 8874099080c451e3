//! Reads a block as the plain graph that fusion works on.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};
use ge_fusion::{Graph, Node, NodeId, Placement, Source, ValueId};
use ge_graph::{Constant, Primitive, attribute_symbols, host_reason};
use ge_ir::{Block, Operation, Value};
use ge_tensor::{DType, Symbol, TensorType};

use super::Settings;
use crate::Fused;

/// Dense constants are inputs of the graph, and every other op is a node.
pub struct BlockGraph<'ir> {
    pub graph: Graph,
    /// By `NodeId`. The last is the terminator.
    pub ops: Vec<Operation<'ir>>,
    /// By `ValueId`.
    pub values: Vec<Value<'ir>>,
    ids: HashMap<Value<'ir>, ValueId>,
    /// For a size that depends on data, the node that finds it. `None` for the size of an input.
    definers: HashMap<Symbol, Option<NodeId>>,
    /// Ops with side effects keep their order.
    last_effect: Option<NodeId>,
}

impl<'ir> BlockGraph<'ir> {
    pub fn new(block: Block<'ir>, settings: &Settings) -> Result<Self> {
        let mut read = Self {
            graph: Graph::default(),
            ops: Vec::new(),
            values: Vec::new(),
            ids: HashMap::new(),
            definers: HashMap::new(),
            last_effect: None,
        };
        for argument in block.arguments() {
            read.id_of(argument)?;
        }
        for op in block.ops().into_iter().filter(|op| !op.is::<Constant>()) {
            read.add(op, settings).with_context(|| op.place())?;
        }
        Ok(read)
    }

    /// A value that has not been seen comes from outside, or is a constant.
    fn id_of(&mut self, value: Value<'ir>) -> Result<ValueId> {
        if let Some(&id) = self.ids.get(&value) {
            return Ok(id);
        }
        let ty = type_of(value)?;
        for symbol in ty.symbols() {
            self.definers.entry(symbol).or_insert(None);
        }
        let id = self.graph.add_input(ty, value.producer::<Constant>().is_some());
        self.values.push(value);
        self.ids.insert(value, id);
        Ok(id)
    }

    fn add(&mut self, op: Operation<'ir>, settings: &Settings) -> Result<()> {
        let inputs =
            values_read_by(op).into_iter().map(|value| self.id_of(value)).collect::<Result<Vec<_>>>()?;
        let results = op.results().into_iter().map(type_of).collect::<Result<Vec<_>>>()?;
        let symbols = symbols_of(op, inputs.iter().map(|&input| self.graph.ty(input)))?;
        let mut after: Vec<_> = symbols.iter().filter_map(|symbol| *self.definers.get(symbol)?).collect();
        let has_effects = !op.is_pure();
        after.extend(self.last_effect.filter(|_| has_effects));

        let placement = match host_reason(op) {
            Some(reason) => Placement::Host(reason.to_owned()),
            None => settings.reason_to_keep_apart(op.location()).map_or(Placement::Npu, Placement::Alone),
        };
        let sources = op.location().sources().into_iter();
        let sources =
            sources.map(|source| Source { name: source.name.into(), op_type: source.op_type.into() });
        let is_copy = ge_graph::collects_row(op) && host_reason(op).is_none();
        let primitive = Primitive::of(op).filter(|_| !is_copy).map(|primitive| primitive.op);
        let may_define = primitive.as_ref().is_none_or(|op| op.defined_symbol().is_some());
        let node = Node { op: primitive, inputs, after, sources: sources.collect(), placement };
        let id = self.graph.add_node(node, results);

        for (&value, result) in self.graph.outputs(id).iter().zip(op.results()) {
            self.values.push(result);
            self.ids.insert(result, value);
            for symbol in self.graph.ty(value).symbols().into_iter().filter(|_| may_define) {
                self.definers.entry(symbol).or_insert(Some(id));
            }
        }
        if has_effects {
            self.last_effect = Some(id);
        }
        self.ops.push(op);
        Ok(())
    }
}

/// Fusion only orders the ops on other types than tensors, so any type can stand for those.
fn type_of(value: Value) -> Result<TensorType> {
    if value.ty().is_tensor() { value.tensor_type() } else { Ok(TensorType::scalar(DType::Bool)) }
}

/// Its operands, and what its regions read from around it.
fn values_read_by(op: Operation<'_>) -> Vec<Value<'_>> {
    let mut values = op.operands();
    if op.region_count() > 0 && !op.is::<Fused>() {
        let inside = op.descendants::<Operation>();
        let blocks: HashSet<_> = inside.iter().map(|inner| inner.block()).collect();
        let read = inside.into_iter().flat_map(Operation::operands);
        values.extend(read.filter(|value| !blocks.contains(&value.block())));
    }
    values
}

/// The symbols that must be known before the op runs, and those that it defines.
fn symbols_of<'a>(op: Operation, inputs: impl Iterator<Item = &'a TensorType>) -> Result<BTreeSet<Symbol>> {
    let mut symbols: BTreeSet<_> = inputs.flat_map(TensorType::symbols).collect();
    for inner in std::iter::once(op).chain(op.descendants()) {
        for result in inner.results() {
            symbols.extend(type_of(result)?.symbols());
        }
        symbols.extend(attribute_symbols(inner));
    }
    Ok(symbols)
}
