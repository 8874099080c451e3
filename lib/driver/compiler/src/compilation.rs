//! One model's way from IR to a [`Model`].

use std::ops::RangeInclusive;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use ge_fusion::Switches;
use ge_graph::Constant;
use ge_ir::{Module, Weights};
use ge_model::{Body, Executable, Model, Port, Script};
use ge_target::Target;
use ge_tensor::Bindings;
use itertools::Itertools;

use crate::cache::{self, KernelCache, Key};
use crate::dumps::Dumps;
use crate::pipeline::{Phase, Pipeline};
use crate::{Bank, CompileOptions, Compiler, backend, gears, ports, source, stages};

/// Sees the kernels at their final sizes, before a bank gives them its configs.
pub type OnKernels = Arc<dyn Fn(&Module) + Send + Sync>;

pub struct Compilation<'a> {
    pub compiler: &'a Compiler,
    pub options: CompileOptions,
    pub target: Target,
    pub kernels: KernelCache,
    pub bank: Option<Bank>,
    pub on_kernels: Option<OnKernels>,
    pub pass_options: ge_ir::Options,
    /// Goes before each message of progress.
    pub activity: String,
    pub pipeline: Pipeline,
    pub dumps: Dumps,
}

impl<'a> Compilation<'a> {
    pub fn new(compiler: &'a Compiler, options: CompileOptions) -> Result<Self> {
        if options.cache_dir.is_some() {
            // A bad limit should not cost a compilation.
            cache::limit()?;
        }
        let mut pipeline = Pipeline::new(compiler, &options)?;
        let switches = options.fusion_switch_file.as_deref().map(Switches::load).transpose()?;
        if switches.is_some_and(|switches| switches.setting(Switches::BATCH_NORM_FOLDING) == Some(false)) {
            pipeline.skip("fold-scales");
        }
        let mut pass_options = options.for_passes()?;
        if compiler.regions.is_some() {
            backend::FLAGS.iter().for_each(|flag| pass_options.set(flag, true));
            pipeline.skip("join-launches");
            // These two are for our own schedules.
            pipeline.skip("keep-weights-narrow");
            pipeline.skip(ge_graph::MARK_CAUSAL.name());
        }
        Ok(Self {
            compiler,
            target: options.target.as_deref().map_or_else(|| Ok(Target::default()), Target::load)?,
            kernels: compiler.kernels.clone().unwrap_or_default(),
            pipeline,
            pass_options,
            bank: None,
            on_kernels: None,
            activity: String::new(),
            dumps: Dumps::new(options.dump_ir.clone()),
            options,
        })
    }

    pub fn run(mut self, module: Module) -> Result<Model> {
        self.options.warn_of_idle();
        self.choose_target(&module)?;
        let needs_ir = self.options.dump_ir.is_some() || self.compiler.regions.is_some();
        let folder = self.options.cache_dir.clone().filter(|_| !needs_ir);
        let entry = folder.map(|folder| self.model_key(&module).map(|key| (folder, key))).transpose()?;
        if let Some(model) = entry.as_ref().and_then(|(folder, key)| cache::load_model(folder, key)) {
            return Ok(model);
        }
        let model = self.compile(module);
        // The dumps are what shows where a fault of ours lies.
        if model.as_ref().err().is_none_or(|error| format!("{error:#}").contains("internal")) {
            self.dumps.commit()?;
        }
        if let (Ok(model), Some((folder, key))) = (&model, entry) {
            cache::store_model(&folder, &key, model);
            cache::trim(&folder)?;
        }
        model
    }

    /// IR that names its target keeps it, unless it is still a plain graph.
    pub fn choose_target(&mut self, module: &Module) -> Result<()> {
        let own = ge_kernel::target_of(module)?;
        if self.options.target.is_none() {
            self.target = own;
        } else if own != self.target && !self.pipeline.is_at_start(module) {
            bail!(
                "this IR was made for {}, so --target {} cannot apply\n  help: start from the imported model",
                own.name,
                self.target.name
            );
        }
        ge_kernel::set_target(module, &self.target);
        self.bank =
            self.options.tuning.as_deref().map(|path| Bank::load_for(path, &self.target)).transpose()?;
        Ok(())
    }

    /// The imported IR stands for the model's file, its external data and the options of the import.
    fn model_key(&self, module: &Module) -> Result<Key> {
        self.progress("looking in the cache");
        let flags = CompileOptions { cache_dir: None, ..self.options.clone() }.to_flags()?;
        let mut key =
            Key::new().with((flags, self.pipeline.names(), &self.target, module.to_text(Weights::Omitted)));
        for constant in module.operation().descendants::<Constant>() {
            key = key.with(constant.value()?.stored_bytes());
        }
        self.options.input_files().try_fold(key, |key, path| Ok(key.with(ge_files::map(path)?)))
    }

    fn compile(&mut self, mut module: Module) -> Result<Model> {
        if self.is_ranged(&module)? {
            return self.compile_ranged(module);
        }
        // Gears speak of the model's own inputs, which AIPP replaces.
        let gears = gears::gears(&self.options, &ports::inputs(module.main()?)?)?;
        let model = self.fuse(&mut module)?;
        let body = if !gears.is_empty() {
            self.compile_gears(&module, &gears)?
        } else if ge_task::has_tasks(&module) || stages::is_fixed(module.main()?) {
            Body::Fixed(self.finish(module)?)
        } else {
            Body::Open(self.leave_open(&module, &model.inputs)?)
        };
        Ok(Model { body, ..model })
    }

    /// Runs the passes that accept open shapes. The model that it returns has an empty body.
    pub fn fuse(&mut self, module: &mut Module) -> Result<Model> {
        let source_nodes = source::count_nodes(module)?;
        self.simplify(module)?;
        self.form_kernels(module)?;
        self.describe(module, source_nodes)
    }

    pub fn simplify(&mut self, module: &mut Module) -> Result<()> {
        ports::inputs(module.main()?)?;
        if self.pipeline.is_at_start(module) {
            ports::retype(module.main()?, &self.options)?;
        } else {
            self.options.ensure_none_for_graphs()?;
        }
        self.dumps.add_ir("00-input.mlir", module, Module::to_text)?;
        self.pipeline.resume(module)?;
        self.run_passes(module, Phase::Simplify..=Phase::Simplify)
    }

    pub fn form_kernels(&mut self, module: &mut Module) -> Result<()> {
        self.run_passes(module, Phase::Fuse..=Phase::Fuse)?;
        // Not a step of the pipeline, so that it cannot be left out, and applies to IR that is already fused.
        if !self.options.kernel_config.is_empty() {
            module.run(&ge_kernel::CONFIGURE_KERNELS, &self.pass_options)?;
        }
        Ok(())
    }

    /// The model, with an empty body.
    pub fn describe(&self, module: &Module, source_nodes: usize) -> Result<Model> {
        Ok(Model {
            target: self.target.clone(),
            inputs: ports::inputs(module.main()?)?,
            outputs: ports::outputs(module.main()?)?,
            source_nodes,
            not_fused: ge_kernel::not_fused(module)?,
            rule_counts: ge_kernel::rule_counts(module)?,
            narrowed: ge_graph::is_narrowed(module),
            sink: !self.options.no_sink,
            body: Body::Fixed(Executable::default()),
        })
    }

    /// Does only what changes the meaning of an imported model, so that it can serve as a reference.
    pub fn complete_meaning(&self, module: &mut Module) -> Result<()> {
        ensure!(!ge_task::has_tasks(module), "planned IR cannot be evaluated\n  help: give the source model");
        ports::retype(module.main()?, &self.options)?;
        self.compiler
            .lowerings
            .iter()
            .chain([&ge_graph::INSERT_AIPP])
            .try_for_each(|pass| module.run(pass, &self.pass_options))
    }

    fn compile_gears(&mut self, module: &Module, gears: &[Bindings]) -> Result<Body> {
        gears::ensure_no_size_from_data(module.main()?)?;
        let script = stages::whole(module)?;
        let gear = |(index, sizes)| {
            self.dumps.prefix = format!("gear{index}-");
            self.specialise(&script, &script.segments[0], sizes)
        };
        Ok(Body::Gears(gears.iter().enumerate().map(gear).try_collect()?))
    }

    pub fn leave_open(&self, module: &Module, inputs: &[Port]) -> Result<Script> {
        let open = inputs.iter().find(|port| !port.ty.is_fixed());
        let culprit = open.map_or("a shape depends on data".into(), |port| {
            format!("input \"{}\" is {}", port.name, port.ty)
        });
        ensure!(
            self.options.data_parallel.is_none() && self.options.rank_table.is_none(),
            "several devices need fixed shapes, and {culprit}\n  help: give one device's shapes with --input-shape"
        );
        let mut options = self.options.for_segments();
        // A tool that lacks an added pass then refuses to compile the rest, and does not leave it out.
        if self.pipeline.steps(Phase::PlanMemory..=Phase::Lower).any(|(_, step)| step.is_added) {
            options.passes = self.pipeline.names();
        }
        let options = options.to_config()?;
        Ok(Script { options, bank: self.bank.as_ref().map(Bank::to_json), ..stages::script(module)? })
    }

    /// Takes fused IR with fixed shapes the rest of the way.
    pub fn finish(&mut self, mut module: Module) -> Result<Executable> {
        if let Some(bank) = &self.bank {
            bank.apply_fusions(&module, &self.pass_options)?;
            self.on_kernels.iter().for_each(|observe| observe(&module));
            bank.apply_configs(&module, &self.target);
        }
        // A dump skips the passes that it has been through, and may have been edited since.
        if ge_task::has_tasks(&module) {
            ge_task::review_launches(&module)?;
        }
        match &self.compiler.regions {
            Some(kept) => self.plan_for_backend(&mut module, kept)?,
            None => self.run_passes(&mut module, Phase::PlanMemory..=Phase::PlanMemory)?,
        }
        let (mut tasks, weights) = ge_task::task_list(&module)?;
        if ge_task::joining::may_join(&module, self.options.super_kernel) {
            return self.generate_joined(module, &tasks);
        }
        let code = self.generate_code(module, &mut tasks)?;
        Ok(Executable { tasks, code, weights })
    }

    pub fn run_passes(&mut self, module: &mut Module, phases: RangeInclusive<Phase>) -> Result<()> {
        for (number, step) in self.pipeline.clone().steps(phases) {
            self.progress(step.pass.name());
            module.run(&step.pass, &self.pass_options)?;
            if step.is_added {
                module.verify().with_context(|| format!("{} left invalid IR", step.pass.name()))?;
            }
            let print = |module: &Module, weights| step.dump(module, |module| module.to_text(weights));
            self.dumps.add_ir(&format!("{number:02}-{}.mlir", step.pass.name()), module, print)?;
        }
        Ok(())
    }

    pub fn progress(&self, step: &str) {
        (self.compiler.progress)(&format!("{}{step}", self.activity));
    }
}
