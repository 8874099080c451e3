//! From planned IR to one ELF file, compiling only the kernels that the cache lacks.

use std::collections::HashMap;

use anyhow::{Context, Result};
use ge_ir::{Module, Operation};
use ge_kernel::Fused;
use ge_tensor::Bytes;
use itertools::Itertools;

use crate::cache::Key;
use crate::compilation::Compilation;
use crate::pipeline::Phase;

struct Kernel<'a> {
    symbol: &'a str,
    key: Key,
    cached: Option<Bytes>,
}

impl Compilation<'_> {
    pub fn generate_code(&mut self, mut module: Module, symbols: &[&str]) -> Result<Bytes> {
        let kernels = self.take_cached(&module, symbols)?;
        self.run_passes(&mut module, Phase::Tile..=Phase::Lower)?;
        self.progress("generating code");
        let mut generated = ge_codegen::compile(&module, self.dumps.are_wanted())?;
        let object = |Kernel { symbol, key, cached }| {
            if let Some(object) = cached {
                return anyhow::Ok(object);
            }
            let object = generated.objects.remove(symbol).map(Bytes::from).with_context(|| {
                format!("kernel @{symbol} has not been lowered\n  help: tile and lower cannot be left out")
            })?;
            self.kernels.store(self.options.cache_dir.as_deref(), &key, object.clone());
            Ok(object)
        };
        let objects: Vec<_> = kernels.into_iter().map(object).try_collect()?;
        let elf = ge_codegen::link(&objects.iter().map(|object| &object[..]).collect_vec())?;
        self.dumps.add("kernels.ll", generated.llvm_ir.unwrap_or_default())?;
        self.dumps.add("kernels.elf", &elf)?;
        Ok(elf.into())
    }

    /// Leaves in the module only what must be compiled. Dumps show everything, so they bypass the cache.
    fn take_cached<'a>(&mut self, module: &Module, symbols: &[&'a str]) -> Result<Vec<Kernel<'a>>> {
        let main = module.main()?;
        let named = |op: Operation<'_>| op.attribute::<&str>("sym_name").ok().flatten().map(String::from);
        let mut definitions: HashMap<_, _> =
            module.body().ops().into_iter().filter_map(|op| Some((named(op)?, op))).collect();
        definitions.remove(main.sym_name());
        let steps = self.pipeline.steps(Phase::Tile..=Phase::Lower).map(|(_, step)| step.pass.name());
        // A kernel may call a hand-written function, so each key covers all of those.
        let hand_written = definitions.values().filter(|op| op.descendants::<Fused>().is_empty());
        let hand_written = hand_written.map(|op| op.to_text()).sorted().collect_vec();
        let common = Key::new().with((&self.target, steps.collect_vec(), hand_written));

        let uses_cache = !self.dumps.are_wanted();
        let mut kernels = Vec::new();
        for &symbol in symbols {
            let definition =
                definitions.get(symbol).with_context(|| format!("there is no kernel @{symbol}"))?;
            let key = common.clone().with(definition.to_text());
            let cached = uses_cache.then(|| self.kernels.load(self.options.cache_dir.as_deref(), &key));
            kernels.push(Kernel { symbol, key, cached: cached.flatten() });
        }
        if uses_cache {
            main.erase();
            for kernel in kernels.iter().filter(|kernel| kernel.cached.is_some()) {
                definitions[kernel.symbol].erase();
            }
        }
        Ok(kernels)
    }
}
