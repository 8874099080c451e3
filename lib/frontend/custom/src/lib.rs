//! Ops that a user implements in an MLIR file, each as a function named after its op type.
//!
//! An importer asks a [`Library`] for result types and emits `graph.custom`. Then [`LINK`] brings
//! the functions in. `docs/custom-ops.md` describes the file.

mod link;
mod signature;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ge_ir::{Module, Pass, Registry};
use ge_tensor::TensorType;
pub use link::PASS as LINK;

use crate::signature::Signature;

/// The passes of this crate.
pub const PASSES: &[Pass] = &[LINK];

/// A checked `--custom-ops` file.
pub struct Library {
    module: Module,
    path: PathBuf,
}

impl Library {
    /// Parses the file, and checks each function's signature.
    pub fn load(path: &Path) -> Result<Self> {
        let registry = [ge_graph::DIALECT, ge_tile::DIALECT, ge_ascend::DIALECT]
            .into_iter()
            .fold(Registry::new(), |registry, dialect| registry.with(dialect, &[]));
        let module = Module::parse(&registry, ge_files::read_text(path)?, &path.display().to_string())?;
        for function in module.functions() {
            Signature::of(function)?;
        }
        Ok(Self { module, path: path.to_owned() })
    }

    /// Whether it has a function of this name, in any letter case.
    pub fn provides(&self, op_type: &str) -> bool {
        signature::find(self.module.body(), op_type).is_some()
    }

    /// What the op gives for these inputs. Fails if they do not fit the function's signature.
    pub fn result_types(&self, op_type: &str, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let function = signature::find(self.module.body(), op_type);
        let function = function.with_context(|| format!("{} has no @{op_type}", self.path.display()))?;
        Ok(Signature::of(function)?.apply(inputs)?.results)
    }
}
