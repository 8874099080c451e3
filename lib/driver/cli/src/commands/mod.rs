//! Each command has its `Arguments`, which also hold its help, and an `execute`.

pub mod atc;
pub mod check;
pub mod compare;
pub mod compile;
pub mod inspect;
pub mod pack;
pub mod run;
pub mod tune;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ge_compiler::CompileOptions;

use crate::process::Usage;

/// Reads the config file into `options`, so that nothing reads it again: it may be a pipe. Returns it
/// and every other file that they name.
fn resolve(options: &mut CompileOptions) -> Result<Vec<PathBuf>> {
    let config = options.config.clone();
    *options = options.resolved()?;
    Ok(options.input_files().cloned().chain(config).chain(options.target.iter().map(PathBuf::from)).collect())
}

/// Refuses to write a result over a file that the command reads.
pub fn ensure_distinct(
    read: impl IntoIterator<Item = impl AsRef<Path>>,
    written: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let read = read.into_iter().filter_map(|path| path.as_ref().canonicalize().ok());
    let read: Vec<_> = read.filter(|path| path.is_file()).collect();
    for path in written {
        let path = path.as_ref();
        ensure!(
            !path.canonicalize().is_ok_and(|path| read.contains(&path)),
            Usage(format!(
                "{}: this is an input too\n  help: write the result under another name",
                path.display()
            ))
        );
    }
    Ok(())
}
