//! The definitions of kernels: private functions that each hold one `kernel.fused`.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use ge_ir::func::Func;
use ge_ir::{Block, Builder, Mapping, Module, Operation, Value};
use ge_kernel::{Fused, ScheduleKind};
use ge_model::SourceNode;
use ge_ops::Computation;
use ge_schedule::{Config, Sizes};
use ge_target::{Takes, Target};
use ge_tensor::Tensor;

use crate::program::{Call, Launch, Program, Task};

/// How much of a kernel's name goes into its symbol.
const SYMBOL_LETTERS: usize = 40;

pub struct Kernels<'ir> {
    target: Target,
    /// After the last function of the module.
    builder: Builder<'ir>,
    /// Every symbol of the module, with its kernel if it still has one.
    symbols: HashMap<String, Option<Fused<'ir>>>,
    defined: usize,
    computations: HashMap<String, Option<Computation>>,
    by_contents: HashMap<Contents, String>,
    /// By symbol, operand and result.
    overwrites: HashMap<(String, usize, usize), bool>,
    /// By symbol and most cores. `None` if the kernel cannot do with so few.
    narrower: HashMap<(String, usize), Option<(String, Fused<'ir>)>>,
}

/// What decides a kernel's code: its graph, its schedule, its cores, its config, and what of that is pinned.
type Contents = (Computation, Option<ScheduleKind>, Takes, Config, Config);

/// One way to run a kernel.
pub struct Scheduled {
    pub launch: Launch,
    pub workspace_bytes: u64,
}

impl Scheduled {
    /// `None` if the kernel has no schedule.
    pub fn of(kernel: Fused, call: Call) -> Option<Self> {
        let launch = Launch {
            call,
            schedule: kernel.schedule()?.to_string(),
            cores: kernel.cores()?,
            takes: kernel.takes(),
            config: Config::default(),
            tiling: Vec::new(),
            cycles: kernel.cycles(),
            sizes: computation_of(kernel)
                .map(|region| Sizes::of(&region).dims().to_vec())
                .unwrap_or_default(),
        };
        Some(Self { launch, workspace_bytes: kernel.workspace_bytes().unwrap_or(0) as u64 })
    }
}

impl<'ir> Kernels<'ir> {
    pub fn of(module: &'ir Module) -> Result<Self> {
        let symbols: HashMap<_, _> =
            symbols_in(module.body()).map(|(name, op)| (name.to_owned(), kernel_in(op))).collect();
        Ok(Self {
            target: ge_kernel::target_of(module)?,
            builder: Builder::at_end(module.body()),
            defined: symbols.values().flatten().count(),
            symbols,
            computations: HashMap::new(),
            by_contents: HashMap::new(),
            overwrites: HashMap::new(),
            narrower: HashMap::new(),
        })
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn kernel(&self, symbol: &str) -> Option<Fused<'ir>> {
        *self.symbols.get(symbol)?
    }

    /// What a kernel computes, unless it is hand-written or has been lowered.
    pub fn computation(&mut self, symbol: &str) -> Option<&Computation> {
        let kernel = self.kernel(symbol)?;
        self.computations.entry(symbol.to_owned()).or_insert_with(|| computation_of(kernel)).as_ref()
    }

    /// Whether a kernel still works if one of its results lies exactly on one of its operands.
    pub fn may_overwrite(&mut self, launch: &Launch, operand: usize, result: usize) -> bool {
        let symbol = &launch.call.kernel;
        let key = (symbol.clone(), operand, result);
        if let Some(&known) = self.overwrites.get(&key) {
            return known;
        }
        // Plain loops, and the phases of a split, may read an element again after its result has been stored.
        let reads_once = self.kernel(symbol).is_some_and(|kernel| kernel.is_tiled() && !kernel.is_split());
        let region = self.computation(symbol).filter(|_| reads_once);
        let allowed = region.is_some_and(|region| ge_schedule::may_overwrite(region, operand, result));
        self.overwrites.insert(key, allowed);
        allowed
    }

    /// The symbol of a definition that equals `kernel`, which is added if there is none yet.
    pub fn define(&mut self, kernel: Fused<'ir>) -> String {
        let contents = computation_of(kernel)
            .map(|graph| (graph, kernel.schedule(), kernel.takes(), kernel.config(), kernel.pinned()));
        if let Some(symbol) = contents.as_ref().and_then(|contents| self.by_contents.get(contents)) {
            return symbol.clone();
        }
        let (symbol, _) = self.add_copy_of(kernel);
        self.by_contents.extend(contents.map(|contents| (contents, symbol.clone())));
        symbol
    }

    /// The same kernel scheduled for its cores in `groups` groups, if it now has more and its pinned settings
    /// allow fewer. Each core of a coupled chip is a group.
    pub fn narrower(&mut self, launch: &Launch, groups: usize) -> Option<Scheduled> {
        let max_cores = groups * self.target.available(launch.takes) / self.target.cores;
        let kernel = self.kernel(&launch.call.kernel).filter(|_| launch.cores > max_cores)?;
        if kernel.pinned().get(Config::CORES).is_some() {
            return None;
        }
        let key = (launch.call.kernel.clone(), max_cores);
        if !self.narrower.contains_key(&key) {
            let (symbol, copy) = self.add_copy_of(kernel);
            let works = ge_kernel::schedule_kernel(copy, &self.target, max_cores).is_ok()
                && (copy.schedule(), copy.takes()) == (kernel.schedule(), kernel.takes());
            self.narrower.insert(key.clone(), works.then_some((symbol, copy)));
        }
        let (symbol, copy) = self.narrower[&key].clone()?;
        Scheduled::of(copy, Call { kernel: symbol, ..launch.call.clone() })
    }

    fn add_copy_of(&mut self, kernel: Fused<'ir>) -> (String, Fused<'ir>) {
        let symbol = self.unused_symbol(kernel.kernel_name());
        let types: Vec<_> = kernel.inputs().into_iter().map(Value::ty).collect();
        let function = Func::create(&self.builder.located(kernel.location()), &symbol, &types).set_private();
        let copy = Builder::at_end(function.entry()).clone_op(kernel, &mut Mapping::new());
        copy.set_operands(&function.entry().arguments());
        function.finish(&copy.results());
        let copy = copy.view().expect("it is a copy of a kernel");
        self.symbols.insert(symbol.clone(), Some(copy));
        (symbol, copy)
    }

    /// The number keeps it unique, and apart from the names that LLVM knows.
    fn unused_symbol(&mut self, name: &str) -> String {
        let letters = name.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' });
        let stem: String = letters.skip(name.chars().count().saturating_sub(SYMBOL_LETTERS)).collect();
        loop {
            let symbol = format!("k{}_{}", self.defined, stem.trim_matches('_'));
            self.defined += 1;
            if !self.symbols.contains_key(&symbol) {
                return symbol;
            }
        }
    }

    /// Erases the definitions that no task of `program` runs.
    pub fn erase_unused(self, program: &Program) {
        let called: HashSet<_> =
            program.tasks.iter().filter_map(Task::call).map(|call| &call.kernel).collect();
        let unused = self.symbols.iter().filter(|(symbol, _)| !called.contains(symbol));
        for function in unused.filter_map(|(_, kernel)| (*kernel)?.parent()) {
            function.erase();
        }
    }
}

/// The ops of a module's body that have a name.
pub fn symbols_in(body: Block<'_>) -> impl Iterator<Item = (&str, Operation<'_>)> {
    body.ops().into_iter().filter_map(|op| Some((op.attribute("sym_name").ok()??, op)))
}

/// `None` unless the op is a kernel's definition that has not been lowered.
pub fn kernel_in(definition: Operation<'_>) -> Option<Fused<'_>> {
    let function =
        definition.view::<Func>().filter(|function| !function.is_public() && !function.body().is_empty());
    function?.entry().first_op()?.view()
}

/// What each kernel of a planned module computes, by symbol. A hand-written one has no entry.
pub fn regions(module: &Module) -> HashMap<String, Computation> {
    symbols_in(module.body())
        .filter_map(|(symbol, op)| Some((symbol.to_owned(), computation_of(kernel_in(op)?)?)))
        .collect()
}

fn computation_of(kernel: Fused) -> Option<Computation> {
    kernel.computation().ok().filter(|_| kernel.schedule() != Some(ScheduleKind::Custom))
}

/// The nodes of the user's model whose work an op does.
pub fn source_nodes(op: Operation) -> Vec<SourceNode> {
    let sources = op.location().sources().into_iter();
    sources
        .map(|source| SourceNode { name: source.name.to_owned(), op_type: source.op_type.to_owned() })
        .collect()
}

/// The data of a `graph.constant` or a `graph.splat`.
pub fn constant_data(value: Value) -> Result<Tensor> {
    if let Some(constant) = value.producer::<ge_graph::Constant>() {
        return constant.value();
    }
    let splat: ge_graph::Splat = value.producer().context("task.bind takes only inputs and constants")?;
    let ty = value.tensor_type()?;
    let shape = ty.fixed_shape().context("a constant needs a fixed shape")?;
    Ok(Tensor::splat(ty.dtype, &shape, splat.value()).to_layout(ty.layout))
}
