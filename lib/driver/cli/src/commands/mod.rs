//! Each command has its `Arguments`, which also hold its help, and an `execute`.

pub mod atc;
pub mod check;
pub mod compare;
pub mod compile;
pub mod export;
pub mod inspect;
pub mod pack;
pub mod run;
pub mod tune;

use std::path::{Path, PathBuf};

use anyhow::Result;
use ge_compiler::CompileOptions;
use ge_files::Inputs;

/// Reads the config file into `options`, so that nothing reads it again: it may be a pipe. Returns it
/// and every other file that they name.
fn resolve(options: &mut CompileOptions) -> Result<Vec<PathBuf>> {
    let config = options.config.clone();
    *options = options.resolved()?;
    Ok(options.input_files().cloned().chain(config).chain(options.target.iter().map(PathBuf::from)).collect())
}

/// Refuses a clash among the files that the command line names, before any work is done. One with
/// another file, such as a model's external data, shows when the result is written.
pub fn ensure_distinct(
    read: impl IntoIterator<Item = impl AsRef<Path>>,
    written: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let inputs = Inputs::current();
    read.into_iter().for_each(|path| inputs.add(path.as_ref()));
    Ok(written.into_iter().try_for_each(|path| inputs.ensure_spared(path.as_ref()))?)
}
