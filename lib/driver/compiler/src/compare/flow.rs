//! Which layers each layer is computed from.

use std::collections::{HashMap, HashSet};

use ge_graph::{GraphValue, If, While};
use ge_ir::func::Func;
use ge_ir::{Operation, Value};
use ge_kernel::Fused;

use super::layers::Layers;
use crate::stages::size_finders;

pub struct Flow<'a, 'ir> {
    layers: &'a Layers<'ir>,
    /// The kernel, branch or loop that gives each symbol its value.
    finders: HashMap<String, Operation<'ir>>,
}

impl<'a, 'ir> Flow<'a, 'ir> {
    pub fn new(fused: Func<'ir>, layers: &'a Layers<'ir>) -> Self {
        let outermost = |op: Operation<'ir>| op.ancestor::<Fused>().map_or(op, |kernel| *kernel);
        Self { layers, finders: size_finders(*fused).map(|(op, symbol)| (symbol, outermost(op))).collect() }
    }

    /// The layers that these values are, or come from through ops that were not measured.
    pub fn layers_at(&self, mut pending: Vec<Value<'ir>>) -> Vec<Value<'ir>> {
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        while let Some(value) = pending.pop() {
            match (seen.insert(value), self.layers.contains_key(&value)) {
                (false, _) => {}
                (true, true) => found.push(value),
                (true, false) => pending.extend(self.sources(value)),
            }
        }
        found
    }

    pub fn layers_before(&self, layer: Value<'ir>) -> Vec<Value<'ir>> {
        let mut before = self.layers_at(self.sources(layer));
        before.retain(|&other| other != layer);
        before
    }

    fn sources(&self, value: Value<'ir>) -> Vec<Value<'ir>> {
        let op = value.defining_op().unwrap_or_else(|| value.block().parent());
        let ends = op.blocks().into_iter().filter_map(|block| block.last_op());
        let mut sources = if op.is::<If>() {
            ends.map(|end| end.operand(value.index())).chain(op.operands()).collect()
        } else if op.is::<While>() {
            ends.chain([op]).flat_map(|end| [end.operand(value.index()), end.operand(0)]).collect()
        } else {
            op.operands()
        };
        let symbols = value.tensor().symbols().into_iter().chain(
            op.descendants().into_iter().filter(|_| op.is::<Fused>()).flat_map(ge_graph::attribute_symbols),
        );
        sources.extend(
            symbols.filter_map(|symbol| self.finders.get(&*symbol.name)).flat_map(|finder| finder.results()),
        );
        sources
    }
}
