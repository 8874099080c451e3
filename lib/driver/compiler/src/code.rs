//! From planned IR to one ELF file, compiling only the kernels that the cache lacks.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use ge_ir::func::Func;
use ge_ir::{Builder, Module, Operation};
use ge_kernel::Fused;
use ge_model::{Action, Executable, Launch, Step, TaskList};
use ge_schedule::{Config, Setting};
use ge_task::Record;
use ge_tensor::Bytes;
use itertools::Itertools;

use crate::cache::Key;
use crate::compilation::Compilation;
use crate::pipeline::Phase;

struct Kernel {
    symbol: String,
    key: Key,
    /// Whether it comes above the `ascend` level, so that its cores and estimate follow from its code.
    is_generated: bool,
    cached: Option<Compiled>,
}

/// What the cache keeps of a kernel.
struct Compiled {
    object: Bytes,
    /// Only of a generated kernel.
    record: Option<Record>,
}

impl Compiled {
    /// A line of JSON, and then the object file.
    fn to_bytes(&self) -> Result<Bytes> {
        Ok([&serde_json::to_vec(&self.record)?[..], b"\n", &self.object].concat().into())
    }

    fn from_bytes(bytes: Bytes) -> Option<Self> {
        let end = bytes.iter().position(|&byte| byte == b'\n')?;
        Some(Self { record: serde_json::from_slice(&bytes[..end]).ok()?, object: bytes.slice(end + 1..) })
    }
}

impl Compilation<'_> {
    /// Also gives each launch of `tasks` the cores and the estimate of the code that it now runs.
    pub fn generate_code(&mut self, mut module: Module, tasks: &mut TaskList) -> Result<Bytes> {
        let launches = tasks.tasks().into_iter().filter_map(|task| task.launch());
        let kernels = self.take_cached(&module, launches.map(|launch| launch.symbol.as_str()).unique())?;
        self.run_passes(&mut module, Phase::Tile..=Phase::Tile)?;
        let mut records = ge_task::records(&module)?;
        if !self.dumps.are_wanted() {
            leave_only_missing(&module, &kernels)?;
        }
        self.run_passes(&mut module, Phase::Lower..=Phase::Lower)?;
        self.progress("generating code");
        let mut generated = ge_codegen::compile(&module, self.dumps.are_wanted())?;

        let (mut objects, mut current) = (Vec::new(), HashMap::new());
        for Kernel { symbol, key, is_generated, cached } in kernels {
            let mut compile = || {
                let object = generated
                    .objects
                    .remove(&symbol)
                    .map(Bytes::from)
                    .with_context(|| not_lowered(&symbol))?;
                let compiled = Compiled { object, record: records.remove(&symbol).filter(|_| is_generated) };
                self.kernels.store(self.options.cache_dir.as_deref(), &key, compiled.to_bytes()?);
                anyhow::Ok(compiled)
            };
            let Compiled { object, record } = cached.map_or_else(&mut compile, Ok)?;
            objects.push(object);
            current.extend(record.map(|record| (symbol, record)));
        }
        each_launch(&mut tasks.steps, &mut |launch| {
            if let Some(Record { config, cycles, takes }) = current.get(&launch.symbol)
                && let Some(&Setting::Number(cores)) = config.get(Config::CORES)
            {
                (launch.cores, launch.takes, launch.estimated_cycles) = (cores, *takes, *cycles);
                launch.config = config.clone();
            }
        });
        self.link(&objects.iter().map(|object| &object[..]).collect_vec(), generated.llvm_ir)
    }

    /// For a model that may get super kernels. Joining looks at every kernel's code, and changes the `planned`
    /// tasks, so the cache of kernels cannot serve.
    pub fn generate_joined(&mut self, mut module: Module, planned: &TaskList) -> Result<Executable> {
        self.run_passes(&mut module, Phase::Tile..=Phase::Tile)?;
        let (mut tasks, weights) = ge_task::task_list(&module)?;
        let mut tilings = planned.tasks().into_iter().filter_map(|task| Some(task.launch()?.tiling.clone()));
        each_launch(&mut tasks.steps, &mut |launch| launch.tiling = tilings.next().unwrap_or_default());
        if !self.dumps.are_wanted() {
            module.main()?.erase();
        }
        self.run_passes(&mut module, Phase::Lower..=Phase::Lower)?;
        self.progress("generating code");
        let generated = ge_codegen::compile(&module, self.dumps.are_wanted())?;
        for launch in tasks.tasks().into_iter().filter_map(|task| task.launch()) {
            generated.objects.get(&launch.symbol).with_context(|| not_lowered(&launch.symbol))?;
        }
        let code =
            self.link(&generated.objects.values().map(Vec::as_slice).collect_vec(), generated.llvm_ir)?;
        Ok(Executable { tasks, code, weights })
    }

    fn link(&mut self, objects: &[&[u8]], llvm_ir: Option<String>) -> Result<Bytes> {
        let elf = ge_codegen::link(objects)?;
        self.dumps.add("kernels.ll", llvm_ir.unwrap_or_default())?;
        self.dumps.add("kernels.elf", &elf)?;
        Ok(elf.into())
    }

    /// Empties the kernels that need not be compiled. Dumps show everything, so they bypass the cache.
    fn take_cached<'a>(
        &mut self,
        module: &Module,
        symbols: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<Kernel>> {
        let mut definitions = definitions(module);
        definitions.remove(module.main()?.sym_name());
        let steps = self.pipeline.steps(Phase::Tile..=Phase::Lower).map(|(_, step)| step.pass.name());
        // A kernel may call a hand-written function, so each key covers all of those.
        let hand_written = definitions.values().filter(|op| op.descendants::<Fused>().is_empty());
        let hand_written = hand_written.map(|op| op.to_text()).sorted().collect_vec();
        let common = Key::new().with((&self.target, steps.collect_vec(), hand_written));

        let mut kernels = Vec::new();
        for symbol in symbols {
            let &definition =
                definitions.get(symbol).with_context(|| format!("there is no kernel @{symbol}"))?;
            let key = common.clone().with(definition.to_text());
            let is_generated = definition.view().is_some_and(ge_tile::is_kernel)
                || !definition.descendants::<Fused>().is_empty();
            let cached = (!self.dumps.are_wanted())
                .then(|| self.kernels.load(self.options.cache_dir.as_deref(), &key));
            let cached = cached.flatten().and_then(Compiled::from_bytes);
            if cached.is_some() {
                // The launches still need something of that name.
                Func::create(&Builder::before(definition), symbol, &[]).set_private().finish(&[]);
                definition.erase();
            }
            kernels.push(Kernel { symbol: symbol.into(), key, is_generated, cached });
        }
        Ok(kernels)
    }
}

fn definitions(module: &Module) -> HashMap<&str, Operation<'_>> {
    module.body().ops().into_iter().filter_map(|op| Some((op.attribute("sym_name").ok()??, op))).collect()
}

fn leave_only_missing(module: &Module, kernels: &[Kernel]) -> Result<()> {
    let definitions = definitions(module);
    module.main()?.erase();
    let cached = kernels.iter().filter(|kernel| kernel.cached.is_some());
    cached.filter_map(|kernel| definitions.get(kernel.symbol.as_str())).for_each(|stub| stub.erase());
    Ok(())
}

fn not_lowered(symbol: &str) -> String {
    format!("kernel @{symbol} has not been lowered\n  help: tile and lower cannot be left out")
}

/// In issue order.
fn each_launch(steps: &mut [Step], change: &mut impl FnMut(&mut Launch)) {
    for step in steps {
        let tasks = match step {
            Step::Task(task) => std::slice::from_mut(task),
            Step::SuperKernel(joined) => &mut joined.tasks[..],
            Step::Record { .. } | Step::Wait { .. } => continue,
            Step::Branch { then, otherwise, .. } => {
                each_launch(then, change);
                each_launch(otherwise, change);
                continue;
            }
            Step::While { body, .. } => {
                each_launch(body, change);
                continue;
            }
        };
        for task in tasks {
            if let Action::Launch(launch) = &mut Arc::make_mut(task).action {
                change(launch);
            }
        }
    }
}
