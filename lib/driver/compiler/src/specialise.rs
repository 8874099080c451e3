//! Compiles a segment of fused IR for one set of sizes: a gear, or a shape on its first use.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ge_graph::Constant;
use ge_ir::Module;
use ge_model::{Executable, Script, Segment};
use ge_runtime::Specialiser;
use ge_target::Target;
use ge_tensor::Bindings;
use itertools::Itertools;

use crate::compilation::{Compilation, OnKernels};
use crate::stages::WEIGHT_INDEX;
use crate::{Bank, CompileOptions, Compiler};

/// What an error says of the sizes that it arose at.
pub fn compiling_for(sizes: &Bindings) -> String {
    match sizes.iter().map(|(name, size)| format!("{name} = {size}")).join(", ") {
        sizes if sizes.is_empty() => "compiling a part of the model".to_owned(),
        sizes => format!("compiling for {sizes}"),
    }
}

impl Compilation<'_> {
    /// The result shares its weights with the script.
    pub fn specialise(&mut self, script: &Script, segment: &Segment, sizes: &Bindings) -> Result<Executable> {
        let executable = self.instantiate(script, segment, sizes).and_then(|module| self.finish(module));
        executable.with_context(|| compiling_for(sizes))
    }

    pub fn instantiate(&self, script: &Script, segment: &Segment, sizes: &Bindings) -> Result<Module> {
        let module = self.embedded(script, segment)?;
        ge_graph::specialize(&module, sizes)?;
        Ok(module)
    }

    /// The segment as a module, with its weights.
    pub fn embedded(&self, script: &Script, segment: &Segment) -> Result<Module> {
        let module = Module::parse(self.compiler.registry(), &segment.ir, "the model's embedded IR")?;
        for constant in module.operation().descendants::<Constant>() {
            let index: i64 = constant.required_attribute(WEIGHT_INDEX)?;
            let weight = script
                .weights
                .get(index as usize)
                .filter(|weight| constant.output().tensor_type().is_ok_and(|ty| ty == weight.ty()));
            constant.set_value(weight.context("the model's embedded IR lacks a weight")?);
            constant.remove_attribute(WEIGHT_INDEX);
        }
        ge_kernel::set_target(&module, &self.target);
        Ok(module)
    }
}

/// The compiler, as the runtime calls it.
pub struct OnFirstUse {
    compiler: Compiler,
    target: Target,
    cache_dir: Option<PathBuf>,
    pub on_kernels: Option<OnKernels>,
}

impl OnFirstUse {
    pub fn new(compiler: &Compiler, target: Target, cache_dir: Option<&Path>) -> Self {
        Self {
            compiler: compiler.sharing_kernels(),
            target,
            cache_dir: cache_dir.map(Path::to_owned),
            on_kernels: None,
        }
    }
}

impl Specialiser for OnFirstUse {
    fn specialise(&mut self, script: &Script, segment: &Segment, sizes: &Bindings) -> Result<Executable> {
        let stored = CompileOptions::from_config(&script.options, Path::new(""))?.for_segments();
        let mut compilation =
            Compilation::new(&self.compiler, CompileOptions { cache_dir: self.cache_dir.clone(), ..stored })?;
        compilation.target = self.target.clone();
        compilation.bank = script.bank.as_deref().map(Bank::parse).transpose()?;
        compilation.on_kernels = self.on_kernels.clone();
        let executable = compilation.specialise(script, segment, sizes)?;
        self.cache_dir.as_deref().map(crate::cache::trim).transpose()?;
        Ok(executable)
    }
}

impl CompileOptions {
    /// Those that still matter after fusion, and name no file.
    pub(crate) fn for_segments(&self) -> Self {
        Self {
            no_memory_reuse: self.no_memory_reuse,
            no_sink: self.no_sink,
            super_kernel: self.super_kernel,
            no_prefetch: self.no_prefetch,
            streams: self.streams,
            passes: self.passes.clone(),
            disable_pass: self.disable_pass.clone(),
            ..Self::default()
        }
    }
}
