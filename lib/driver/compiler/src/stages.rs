//! Cuts fused IR with open shapes into stages, wherever data decides a size.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ge_graph::{Constant, GraphValue, If, Require, While, attribute_symbols, defined_symbols};
use ge_ir::func::Func;
use ge_ir::{Block, Builder, Mapping, Module, Operation, Value};
use ge_kernel::{Engine, Fused};
use ge_model::{
    Address, Definition, Kernel, Operand, Region, Script, Segment, Slot, Source, Stage, Task, Work,
};
use itertools::Itertools;

use crate::weights::SharedWeights;

/// On a constant of a segment: the index of its data among the script's weights.
pub const WEIGHT_INDEX: &str = "ge.weight";

type Symbols = BTreeSet<String>;

/// Whether every shape is known, and every branch can be compiled ahead of a run.
pub fn is_fixed(main: Func) -> bool {
    symbols_in(*main).is_empty() && !has_conditional_checks(*main)
}

/// The op and all inside it.
fn all_of(op: Operation<'_>) -> impl Iterator<Item = Operation<'_>> {
    std::iter::once(op).chain(op.descendants())
}

fn symbols_in(outer: Operation) -> Symbols {
    let mut symbols = Symbols::new();
    for op in all_of(outer) {
        let values = op.results().into_iter().chain(op.blocks().into_iter().flat_map(Block::arguments));
        let types = values.filter_map(|value| value.tensor_type().ok());
        symbols.extend(types.flat_map(|ty| ty.symbols()).map(|symbol| symbol.name.to_string()));
        symbols.extend(attribute_symbols(op).into_iter().map(|symbol| symbol.name.to_string()));
    }
    symbols
}

/// The ops in `outer` whose data decides a size, each with the symbol that it defines.
pub fn size_finders(outer: Operation<'_>) -> impl Iterator<Item = (Operation<'_>, String)> {
    all_of(outer)
        .flat_map(|op| defined_symbols(op).into_iter().map(move |symbol| (op, symbol.name.to_string())))
}

/// Whether a branch in it asks something of the sizes. That must hold only if the branch is taken, so
/// each side is compiled when it is first needed.
fn has_conditional_checks(outer: Operation) -> bool {
    all_of(outer).any(|op| op.is::<If>() && !op.descendants::<Require>().is_empty())
}

/// The model as stages.
pub fn script(module: &Module) -> Result<Script> {
    let mut cutter = Cutter::new(module)?;
    cutter.script.main = cutter.block(cutter.main.entry(), Symbols::new())?;
    cutter.script.ranks = ge_graph::result_ranks(cutter.main)?;
    cutter.script.kernels = kernels(cutter.main);
    if !cutter.main.descendants::<If>().is_empty() {
        let mut shared = SharedWeights::default();
        cutter.script.weights.iter_mut().for_each(|weight| shared.share(weight));
    }
    Ok(cutter.script)
}

/// The model as one segment, which has all its inputs and outputs.
pub fn whole(module: &Module) -> Result<Script> {
    let mut cutter = Cutter::new(module)?;
    let (entry, returned) = (cutter.main.entry(), cutter.main.returned());
    let ops = entry.ops().into_iter().dropping_back(1).filter(|&op| !is_weight(op)).collect_vec();
    let function = cutter.outline(&ops, &entry.arguments(), &returned);
    function.set_result_names(crate::ports::outputs(cutter.main)?.iter().map(|port| &port.name));
    cutter.add_segment(function);
    Ok(cutter.script)
}

pub fn kernels(main: Func) -> Vec<Kernel> {
    main.descendants::<Fused>().into_iter().map(describe).collect()
}

fn describe(kernel: Fused) -> Kernel {
    Kernel {
        name: kernel.kernel_name().into(),
        on_host: kernel.engine() == Engine::Host,
        nodes: ge_task::source_nodes(*kernel),
        rule: kernel.rule().map(String::from),
        reason: kernel.reason().map(String::from),
    }
}

/// These are copied into each segment that needs them.
fn is_weight(op: Operation) -> bool {
    op.is::<Constant>() || (op.is::<ge_graph::Splat>() && op.result(0).tensor().is_fixed())
}

/// The values that `ops` use and do not define, in the order of their first use.
fn free_values<'ir>(ops: &[Operation<'ir>]) -> Vec<Value<'ir>> {
    let inside: HashSet<_> = ops.iter().flat_map(|&op| all_of(op)).collect();
    let is_free =
        |value: &Value| !inside.contains(&value.defining_op().unwrap_or_else(|| value.block().parent()));
    ops.iter().flat_map(|&op| all_of(op)).flat_map(Operation::operands).filter(is_free).unique().collect()
}

struct Cutter<'ir> {
    module: &'ir Module,
    main: Func<'ir>,
    script: Script,
    sources: HashMap<Value<'ir>, Source>,
}

impl<'ir> Cutter<'ir> {
    fn new(module: &'ir Module) -> Result<Self> {
        let mut cutter =
            Self { module, main: module.main()?, script: Script::default(), sources: HashMap::new() };
        for constant in module.operation().descendants::<Constant>() {
            constant.set_attribute(WEIGHT_INDEX, cutter.script.weights.len() as i64);
            cutter.sources.insert(constant.output(), Source::Weight(cutter.script.weights.len()));
            cutter.script.weights.push(constant.value()?);
        }
        Ok(cutter)
    }

    /// `known` holds the symbols that have values when the block starts.
    fn block(&mut self, block: Block<'ir>, mut known: Symbols) -> Result<ge_model::Block> {
        let inputs = self.define(&block.arguments(), &mut known);
        let (mut stages, mut run) = (Vec::new(), Vec::new());
        let terminator = block.last_op().context("a block is empty")?;
        for op in block.ops().into_iter().filter(|&op| op != terminator && !is_weight(op)) {
            if symbols_in(op).is_subset(&known) && !has_conditional_checks(op) {
                run.push(op);
            } else {
                stages.extend(self.segment(&std::mem::take(&mut run), &mut known)?);
                stages.push(self.boundary(op, &mut known)?);
            }
        }
        stages.extend(self.segment(&run, &mut known)?);
        Ok(ge_model::Block { inputs, stages, outputs: self.sources(&terminator.operands())? })
    }

    /// Gives each value a slot. An axis whose symbol is new gives that symbol its value.
    fn define(&mut self, values: &[Value<'ir>], known: &mut Symbols) -> Vec<Definition> {
        let define = |&value: &Value<'ir>| {
            let slot = Slot(self.sources.len());
            self.sources.insert(value, Source::Slot(slot));
            let axes = value.shape().into_iter().enumerate();
            let symbols = axes.filter_map(|(axis, dim)| Some((axis, dim.as_symbol()?.name.to_string())));
            Definition { slot, symbols: symbols.filter(|(_, name)| known.insert(name.clone())).collect() }
        };
        values.iter().map(define).collect()
    }

    fn sources(&mut self, values: &[Value<'ir>]) -> Result<Vec<Source>> {
        let source = |value: &Value<'ir>| {
            if !self.sources.contains_key(value) {
                self.sources.insert(*value, Source::Weight(self.script.weights.len()));
                self.script
                    .weights
                    .push(value.constant().context("internal fault: a value is used before its stage")?);
            }
            Ok(self.sources[value])
        };
        values.iter().map(source).collect()
    }

    /// A host kernel that finds a size, or control flow that defines one, or holds such a kernel or a check.
    fn boundary(&mut self, op: Operation<'ir>, known: &mut Symbols) -> Result<Stage> {
        let work = if let Some(branch) = op.view::<If>() {
            let then = self.block(branch.then_region().block(), known.clone())?;
            Work::Branch { then, otherwise: self.block(branch.else_region().block(), known.clone())? }
        } else if let Some(repeat) = op.view::<While>() {
            Work::While { body: self.block(repeat.body().block(), known.clone())? }
        } else {
            known.extend(size_finders(op).map(|(_, symbol)| symbol));
            let unknown = symbols_in(op).difference(known).join(", ");
            ensure!(
                unknown.is_empty(),
                "{}: no input's shape gives the size {unknown}\n  help: fix the shapes with --input-shape",
                op.describe()
            );
            Work::Host(Arc::new(
                self.host_task(op.view().with_context(|| op.error("it is outside any kernel"))?)?,
            ))
        };
        Ok(Stage { work, inputs: self.sources(&op.operands())?, outputs: self.define(&op.results(), known) })
    }

    fn host_task(&self, kernel: Fused<'ir>) -> Result<Task> {
        let address = Address { region: Region::Host, offset: 0 };
        let operands = |values: Vec<Value<'ir>>| {
            values
                .into_iter()
                .map(|value| Operand { name: self.name(value), ty: value.tensor(), address })
                .collect()
        };
        let Kernel { name, nodes, rule, reason, .. } = describe(kernel);
        let action = ge_task::host_action(kernel)?;
        let (inputs, outputs) = (operands(kernel.inputs()), operands(kernel.outputs()));
        Ok(Task { name, stream: 0, nodes, rule, reason, inputs, outputs, action })
    }

    fn name(&self, value: Value<'ir>) -> String {
        if value.defining_op().is_none() && value.block() == self.main.entry() {
            return self.main.input_name(value.index());
        }
        let kernel = value.producer::<Fused>().map(|kernel| kernel.kernel_name());
        kernel.or_else(|| Some(value.location().first_source()?.name)).unwrap_or("value").into()
    }

    fn segment(&mut self, ops: &[Operation<'ir>], known: &mut Symbols) -> Result<Option<Stage>> {
        let members: HashSet<_> = ops.iter().copied().collect();
        let leaves = |value: &Value<'ir>| {
            let is_member = |user: Operation<'ir>| {
                user.ancestor_in(value.block()).is_some_and(|op| members.contains(&op))
            };
            !value.users().into_iter().all(is_member)
        };
        let outputs = ops.iter().flat_map(|op| op.results()).filter(leaves).collect_vec();
        if outputs.is_empty() && !ops.iter().flat_map(|&op| all_of(op)).any(Operation::is::<Require>) {
            return Ok(None);
        }
        let mut inputs = free_values(ops);
        inputs.retain(|value| !value.defining_op().is_some_and(is_weight));
        let function = self.outline(ops, &inputs, &outputs);
        let work = Work::Segment(self.add_segment(function));
        Ok(Some(Stage { work, inputs: self.sources(&inputs)?, outputs: self.define(&outputs, known) }))
    }

    /// Copies `ops` and their weights into a function of their own.
    fn outline(&self, ops: &[Operation<'ir>], inputs: &[Value<'ir>], outputs: &[Value<'ir>]) -> Func<'ir> {
        let types = inputs.iter().map(|input| input.ty()).collect_vec();
        let function = Func::create(&Builder::at_end(self.module.body()), "main", &types);
        let mut mapping: Mapping = inputs.iter().copied().zip(function.entry().arguments()).collect();
        let used = free_values(ops).into_iter().chain(outputs.iter().copied()).unique();
        let weights = used.filter_map(Value::defining_op).filter(|&op| is_weight(op));
        for op in weights.chain(ops.iter().copied()) {
            Builder::at_end(function.entry()).clone_op(op, &mut mapping);
        }
        function.finish(&outputs.iter().map(|output| mapping[output]).collect_vec());
        function.set_argument_names(inputs.iter().map(|&input| self.name(input)));
        function.set_result_names(outputs.iter().map(|&output| self.name(output)));
        function
    }

    /// The module's other functions, such as custom kernels, go along.
    fn add_segment(&mut self, function: Func<'ir>) -> usize {
        let others = self.module.body().ops().into_iter().filter(|&op| op != *self.main);
        let ir = others.map(Operation::to_text).join("\n");
        self.script.segments.push(Segment { ir, symbols: symbols_in(*function).into_iter().collect() });
        function.erase();
        self.script.segments.len() - 1
    }
}
