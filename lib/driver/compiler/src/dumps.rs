//! The files of `--dump-ir`.

use std::path::PathBuf;

use anyhow::Result;
use ge_files::Outputs;
use ge_graph::Constant;
use ge_ir::{Module, Weights};
use itertools::Itertools;

/// As text, weights take twice their size in every dump. A model with more leaves them out.
const MOST_DUMPED_WEIGHTS: usize = 8 << 20;

/// Without a folder, it does nothing.
pub struct Dumps {
    folder: Option<PathBuf>,
    files: Outputs,
    /// Keeps the dumps of each gear apart.
    pub prefix: String,
}

impl Dumps {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, files: Outputs::new(), prefix: String::new() }
    }

    pub fn are_wanted(&self) -> bool {
        self.folder.is_some()
    }

    pub fn add(&mut self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        self.files.folder(folder)?;
        self.files.write(&folder.join(format!("{}{name}", self.prefix)), contents)
    }

    pub fn add_ir(
        &mut self,
        name: &str,
        module: &Module,
        print: impl FnOnce(&Module, Weights) -> String,
    ) -> Result<()> {
        if !self.are_wanted() {
            return Ok(());
        }
        let values =
            module.operation().descendants::<Constant>().into_iter().map(|constant| constant.value());
        let bytes = values.map_ok(|value| value.stored_bytes().len()).sum::<Result<usize>>()?;
        if bytes <= MOST_DUMPED_WEIGHTS {
            return self.add(name, print(module, Weights::Included));
        }
        let size = ge_files::format_bytes(bytes as u64);
        let note = format!("// {size} of weights are left out, so this cannot be run. ge-opt keeps them.\n");
        self.add(name, note + &print(module, Weights::Omitted))
    }

    pub fn commit(self) -> Result<()> {
        self.files.commit()
    }
}
