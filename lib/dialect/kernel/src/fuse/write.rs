//! Rebuilds a block as the steps that fusion chose.

use std::collections::{HashMap, HashSet};

use ge_fusion::{Fusion, Kernel, NodeId, Step, ValueId};
use ge_graph::{Constant, Custom, host_reason};
use ge_ir::{Builder, Location, Mapping, Module, Operation, Value};

use super::read::BlockGraph;
use crate::{Engine, Fused, Yield};

/// Keeps the names of a module's kernels distinct.
pub struct Names {
    /// For each name, the last number that was appended to it.
    taken: HashMap<String, usize>,
}

impl Names {
    pub fn of(module: &Module) -> Self {
        let kernels = module.operation().descendants::<Fused>();
        Self { taken: kernels.into_iter().map(|kernel| (kernel.kernel_name().to_owned(), 1)).collect() }
    }

    /// The op's source node, or for an op that we added, its own name.
    fn claim(&mut self, op: Operation) -> String {
        let mnemonic = op.name().rsplit('.').next().unwrap_or_default();
        let stem = op.location().first_source().map_or(mnemonic, |source| source.name);
        let mut name = stem.to_owned();
        while self.taken.contains_key(&name) {
            let number = self.taken.entry(stem.to_owned()).or_default();
            *number += 1;
            name = format!("{stem}_{number}");
        }
        self.taken.insert(name.clone(), 1);
        name
    }
}

/// Each step is put before the terminator in turn. What is left behind is then erased.
pub fn apply(block: BlockGraph, fusion: &Fusion, names: &mut Names) {
    let terminator = *block.ops.last().expect("a block ends in a terminator");
    let mut writer = Writer { block, builder: Builder::before(terminator), placed: HashSet::new(), names };
    for step in &fusion.steps {
        match step {
            Step::Kernel(kernel) => writer.add_kernel(kernel),
            Step::Other(node) => writer.add_other(*node),
        }
    }
    let Writer { block, placed, .. } = writer;
    for node in block.graph.node_ids().rev().filter(|node| !placed.contains(node)) {
        block.ops[node.0].erase();
    }
}

struct Writer<'a, 'ir> {
    block: BlockGraph<'ir>,
    builder: Builder<'ir>,
    placed: HashSet<NodeId>,
    names: &'a mut Names,
}

impl<'ir> Writer<'_, 'ir> {
    /// Moves the aliases that lead to a value here, unless an earlier step needed them.
    fn place_aliases(&mut self, mut value: ValueId) {
        let graph = &self.block.graph;
        let mut aliases = Vec::new();
        while let Some(node) =
            graph.producer(value).filter(|&node| graph.is_alias(node) && self.placed.insert(node))
        {
            aliases.push(node);
            value = graph.node(node).inputs[0];
        }
        aliases.into_iter().rev().for_each(|node| self.builder.move_op(self.block.ops[node.0]));
    }

    fn add_other(&mut self, node: NodeId) {
        for input in self.block.graph.node(node).inputs.clone() {
            self.place_aliases(input);
        }
        self.placed.insert(node);
        let op = self.block.ops[node.0];
        self.builder.move_op(op);
        if op.is::<Custom>() {
            let kernel = self.start_kernel(op, op.location(), &op.operands(), &op.results());
            let (body, outputs) = (kernel.body().block(), self.block.graph.outputs(node).to_vec());
            self.replace(&outputs, kernel);
            op.set_operands(&body.arguments());
            Builder::at_end(body).move_op(op);
            Yield::build(&Builder::at_end(body), &op.results());
        }
    }

    fn add_kernel(&mut self, Kernel { members, region, rule }: &Kernel) {
        region.inputs.iter().for_each(|&input| self.place_aliases(input));
        let values = |ids: &[ValueId]| ids.iter().map(|id| self.block.values[id.0]).collect::<Vec<_>>();
        let (inputs, outputs) = (values(&region.inputs), values(&region.outputs));
        // A folded constant carries the names of the nodes that were folded into it.
        let constants =
            inputs.iter().filter_map(|input| input.producer::<Constant>()).map(|constant| *constant);
        let ops = region.nodes.iter().map(|node| self.block.ops[node.0]).chain(constants);
        let main = self.main_op(members);
        let location =
            Location::fused(main.context(), std::iter::once(main).chain(ops).map(Operation::location));
        let kernel = self.start_kernel(main, location, &inputs, &outputs);
        if let Some(rule) = rule {
            kernel.set_rule(rule);
        }

        let BlockGraph { graph, ops, .. } = &self.block;
        let body = kernel.body().block();
        let mut inner: HashMap<_, _> = region.inputs.iter().copied().zip(body.arguments()).collect();
        for &node in &region.nodes {
            let copy = Builder::at_end(body).clone_op(ops[node.0], &mut Mapping::new());
            for (index, input) in graph.node(node).inputs.iter().enumerate() {
                copy.set_operand(index, inner[input]);
            }
            inner.insert(graph.output(node), copy.result(0));
        }
        Yield::build(&Builder::at_end(body), &region.outputs.iter().map(|id| inner[id]).collect::<Vec<_>>());
        self.replace(&region.outputs, kernel);
    }

    /// The op that the kernel is named after: the weightiest of those that have a source node.
    fn main_op(&self, members: &[NodeId]) -> Operation<'ir> {
        let graph = &self.block.graph;
        let rank = |&&node: &&NodeId| {
            let op = graph.op(node).expect("a kernel holds primitives");
            (graph.node(node).sources.is_empty(), !op.is_contraction(), op.is_movement(), op.is_elementwise())
        };
        self.block.ops[members.iter().min_by_key(rank).expect("a kernel is not empty").0]
    }

    fn start_kernel(
        &mut self,
        main: Operation<'ir>,
        location: Location<'ir>,
        inputs: &[Value<'ir>],
        outputs: &[Value<'ir>],
    ) -> Fused<'ir> {
        let types = |values: &[Value<'ir>]| values.iter().map(|value| value.ty()).collect::<Vec<_>>();
        let engine = if host_reason(main).is_some() { Engine::Host } else { Engine::Npu };
        let name = self.names.claim(main);
        let kernel = Fused::build(&self.builder.located(location), &types(outputs), inputs, &name, engine);
        if let Some(reason) = host_reason(main) {
            kernel.set_reason(reason);
        }
        kernel.body().add_block(&types(inputs));
        kernel
    }

    fn replace(&mut self, outputs: &[ValueId], kernel: Fused<'ir>) {
        for (output, result) in outputs.iter().zip(kernel.outputs()) {
            std::mem::replace(&mut self.block.values[output.0], result).replace_all_uses_with(result);
        }
    }
}
