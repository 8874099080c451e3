//! Options and the pipeline: the library behind the tools and Python.
//!
//! ```text
//! let compiler = Compiler::new();
//! let model = compiler.compile("net.onnx".as_ref(), &CompileOptions::default())?;
//! let run = compiler.session(model.into(), RunOptions::default(), None)?.run(&inputs)?;
//! ```

mod backend;
mod cache;
mod code;
mod compare;
mod compilation;
mod config;
mod dumps;
mod equal_sizes;
mod foresee;
mod gear_by_gear;
mod gears;
mod options;
mod pipeline;
mod ports;
mod ranged;
mod registry;
mod shards;
mod source;
mod specialise;
mod stages;
mod state;
#[cfg(test)]
mod tests;
mod tune;
mod weights;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ge_files::Inputs;
use ge_import::{CustomOps, ImportOptions};
use ge_ir::{Dialect, Module, Pass, Registry};
use ge_model::{Model, Port};
use ge_runtime::{Arrays, RunOptions, Session};
use ge_tensor::Tensor;

use crate::cache::KernelCache;
pub use crate::compare::{Cause, Comparison, Culprit, Fault, default_tolerance};
use crate::compilation::Compilation;
pub use crate::options::{CompileOptions, Entries, InputFormat, Precision};
use crate::pipeline::{Addition, Side};
pub use crate::registry::registry;
pub use crate::source::decode_ir;
pub use crate::tune::{Bank, Budget, Tuned};

/// The dialects, passes and custom ops to compile with. It keeps nothing between compilations.
#[derive(Clone)]
pub struct Compiler {
    registry: Registry,
    lowerings: Vec<Pass>,
    additions: Vec<Addition>,
    host_ops: Option<Arc<dyn CustomOps + Send + Sync>>,
    progress: fn(&str),
    /// Only for a series of compilations of one model.
    kernels: Option<KernelCache>,
    /// Only while it compiles for another back end.
    regions: Option<backend::KeptRegions>,
}

impl Default for Compiler {
    fn default() -> Self {
        Self::new()
    }
}

impl Compiler {
    pub fn new() -> Self {
        Self {
            registry: registry(),
            lowerings: vec![ge_custom::LINK],
            additions: Vec::new(),
            host_ops: None,
            progress: |_| {},
            kernels: None,
            regions: None,
        }
    }

    /// Adds a dialect. `lowerings` turn its ops into `graph` ops, and run before all other passes.
    #[must_use]
    pub fn with_dialect(mut self, dialect: Dialect, lowerings: &[Pass]) -> Self {
        self.lowerings.extend(lowerings);
        Self { registry: self.registry.with(dialect, lowerings), ..self }
    }

    /// Runs `pass` in every compilation, just before `step`: a pass or a pipeline of `ge-opt --help`.
    /// A pass that runs several times is meant the first time, and `merge-duplicates.2` the second.
    ///
    /// Compiling fails if there is no such step, or if another pass has the name of this one.
    #[must_use]
    pub fn with_pass_before(self, step: &str, pass: Pass) -> Self {
        self.with_addition(Addition { pass, side: Side::Before, anchor: step.into() })
    }

    /// As [`Self::with_pass_before`], just after `step`.
    #[must_use]
    pub fn with_pass_after(self, step: &str, pass: Pass) -> Self {
        self.with_addition(Addition { pass, side: Side::After, anchor: step.into() })
    }

    fn with_addition(mut self, addition: Addition) -> Self {
        self.registry = self.registry.with_passes(&[addition.pass]);
        self.additions.push(addition);
        self
    }

    /// Adds ops that the caller implements. A session needs them again, as `RunOptions::host_ops`.
    #[must_use]
    pub fn with_host_ops(self, host_ops: Arc<dyn CustomOps + Send + Sync>) -> Self {
        Self { host_ops: Some(host_ops), ..self }
    }

    /// `progress` is told of each step as it starts.
    #[must_use]
    pub fn with_progress(self, progress: fn(&str)) -> Self {
        Self { progress, ..self }
    }

    /// A copy whose compilations and sessions generate each kernel's code only once between them.
    fn sharing_kernels(&self) -> Self {
        Self { kernels: Some(self.kernels.clone().unwrap_or_default()), ..self.clone() }
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Compiles an `.onnx`, `.pb`, `.mlir` or `.mlirbc` file. Errors name it.
    pub fn compile(&self, path: &Path, options: &CompileOptions) -> Result<Model> {
        self.compile_for(path, options, None)
    }

    /// As [`Self::compile`], taking open dimensions from the arrays that the model will be run on.
    /// Of an array with more than 64 elements, only the shape and the type count.
    pub fn compile_for(
        &self,
        path: &Path,
        options: &CompileOptions,
        inputs: Option<&Arrays>,
    ) -> Result<Model> {
        Inputs::current().protect(|| {
            let compilation = Compilation::new(self, options.resolved()?)?;
            let module = source::read(self, path, &compilation.options, inputs);
            if gear_by_gear::is_needed(path, &compilation.options, &module) {
                return compilation.run_gear_by_gear(path);
            }
            let module = module?;
            if let Some(inputs) = inputs {
                shards::fix_open_sizes(&module, &compilation.options, inputs)?;
            }
            compilation.run(module).with_context(|| path.display().to_string())
        })
    }

    /// Compiles an ATen graph from the Python package, with the weights that it names. A constant that has the
    /// name of a state's input is what that starts as.
    pub fn compile_aten(
        &self,
        graph: &str,
        constants: &BTreeMap<String, Tensor>,
        options: &CompileOptions,
    ) -> Result<Model> {
        let compilation = Compilation::new(self, options.resolved()?)?;
        let import_options = source::import_options(&compilation.options, None)?;
        let mut model =
            compilation.run(ge_import::import_aten(&self.registry, graph, constants, &import_options)?)?;
        state::set_initial(&mut model, constants);
        Ok(model)
    }

    /// Compiles another compiler's IR, which errors call `name`. `input_names` rename its first arguments.
    pub fn compile_foreign(
        &self,
        text: &str,
        name: &str,
        input_names: &[String],
        options: &CompileOptions,
    ) -> Result<Model> {
        let compilation = Compilation::new(self, options.resolved()?)?;
        let module = Module::parse(&self.registry, text, name)?;
        let (main, named) = (module.main()?, input_names.len());
        ensure!(named <= main.entry().argument_count(), "{name} has fewer than {named} arguments");
        main.set_argument_names(input_names);
        let import = |options: &ImportOptions| source::convert_if_foreign(self, module, name, options);
        let module = source::with_import_options(self, &compilation.options, None, None, import)?;
        compilation.run(module)
    }

    /// Compiles IR of any level, made with [`Self::registry`].
    pub fn compile_module(&self, module: Module, options: &CompileOptions) -> Result<Model> {
        Compilation::new(self, options.resolved()?)?.run(module)
    }

    /// The inputs of a source model, before any preprocessing is added.
    pub fn inputs_of(&self, path: &Path, options: &CompileOptions) -> Result<Vec<Port>> {
        let module = source::read(self, path, &options.resolved()?, None)?;
        ports::inputs(module.main()?)
    }

    /// A session that can compile for new shapes. It keeps their kernels in `cache_dir` too.
    pub fn session(
        &self,
        model: Arc<Model>,
        options: RunOptions,
        cache_dir: Option<&Path>,
    ) -> Result<Session> {
        let specialiser = specialise::OnFirstUse::new(self, model.target.clone(), cache_dir);
        Session::new(model, options, Box::new(specialiser))
    }
}
