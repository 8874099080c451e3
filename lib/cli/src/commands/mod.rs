//! Each command has its `Arguments`, which also hold its help, and an `execute`.

pub mod atc;
pub mod check;
pub mod compare;
pub mod compile;
pub mod inspect;
pub mod pack;
pub mod run;
pub mod tune;

use std::path::Path;

use anyhow::{Result, ensure};

use crate::process::Usage;

/// Refuses to write a result over a file that the command reads.
fn ensure_distinct<'a>(read: &[&Path], written: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let read: Vec<_> =
        read.iter().filter(|path| path.is_file()).filter_map(|path| path.canonicalize().ok()).collect();
    for path in written {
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
