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

/// The model, the arrays, and every file that the options name, those of a config file included.
fn files_read(model: &Path, inputs: Option<&Path>, options: &CompileOptions) -> Result<Vec<PathBuf>> {
    let resolved = options.resolved()?;
    let others = [Some(model), inputs, options.config.as_deref(), resolved.target.as_deref().map(Path::new)];
    let named = resolved.input_files().map(PathBuf::as_path);
    Ok(named.chain(others.into_iter().flatten()).map(PathBuf::from).collect())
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
