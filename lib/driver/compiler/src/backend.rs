//! Compiles for a back end that generates kernels of its own from the fused regions.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use ge_ir::Module;
use ge_model::Model;
use ge_ops::Computation;
use ge_runtime::Arrays;

use crate::compilation::Compilation;
use crate::pipeline::Phase;
use crate::{CompileOptions, Compiler};

pub type KeptRegions = Arc<Mutex<Vec<HashMap<String, Computation>>>>;

/// The passes' flags that are set for another back end.
pub const FLAGS: [&str; 2] = ["prefer-npu", "row-major-views"];

impl Compiler {
    /// As [`Self::compile_for`]. For each of the model's executables, it also gives what each kernel
    /// computes, by its launches' symbol. A hand-written kernel has no entry.
    ///
    /// Only what needs the host goes there. No tensor in a blocked layout is a view of another, so a back
    /// end may order its elements as it likes.
    pub fn compile_with_regions(
        &self,
        path: &Path,
        options: &CompileOptions,
        inputs: Option<&Arrays>,
    ) -> Result<(Model, Vec<HashMap<String, Computation>>)> {
        let kept = KeptRegions::default();
        let model =
            Self { regions: Some(kept.clone()), ..self.clone() }.compile_for(path, options, inputs)?;
        let regions = std::mem::take(&mut *kept.lock().unwrap_or_else(PoisonError::into_inner));
        Ok((model, regions))
    }
}

impl Compilation<'_> {
    pub(crate) fn plan_for_backend(&mut self, module: &mut Module, kept: &KeptRegions) -> Result<()> {
        ensure!(
            !ge_task::has_tasks(module),
            "this IR is already planned for GE's own kernels\n  help: give the model, or IR from before --plan-memory"
        );

        self.run_passes(module, Phase::PlanMemory..=Phase::PlanMemory)?;
        kept.lock().unwrap_or_else(PoisonError::into_inner).push(ge_task::regions(module));
        Ok(())
    }
}
