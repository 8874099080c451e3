//! Output files that appear together and whole, or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};

use crate::Inputs;

/// The temporary files and new folders of every open [`Outputs`], oldest first. It is global so
/// that an interrupt can remove them.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes all that no [`Outputs`] has committed, and blocks further writes. Call it before
/// exiting on an interrupt.
pub fn discard_unfinished() {
    let paths = unfinished();
    paths.iter().rev().for_each(|path| remove(path));
    std::mem::forget(paths);
}

fn remove(path: &Path) {
    // A folder that someone else has filled meanwhile stays.
    fs::remove_file(path).or_else(|_| fs::remove_dir(path)).ok();
}

/// Replaces one file, or leaves it as it was.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let mut outputs = Outputs::new();
    outputs.write(path, contents)?;
    outputs.commit()
}

/// Files that wait under temporary names until [`Outputs::commit`]. Dropping this removes them.
/// None may replace one of the command's [`Inputs`].
#[derive(Default)]
pub struct Outputs {
    files: Vec<Staged>,
    created: Vec<PathBuf>,
}

enum Staged {
    Replacement {
        temporary: PathBuf,
        destination: PathBuf,
    },
    /// For a device or a pipe, such as `/dev/stdout`, which must not be replaced.
    Stream {
        contents: File,
        destination: PathBuf,
    },
}

impl Outputs {
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates a folder and its parents, unless they exist.
    pub fn folder(&mut self, path: &Path) -> Result<()> {
        if path.as_os_str().is_empty() || path.is_dir() {
            return Ok(());
        }
        if let Some(parent) = path.parent() {
            self.folder(parent)?;
        }
        let mut unfinished = unfinished();
        match fs::create_dir(path) {
            Ok(()) => {
                unfinished.push(path.into());
                self.created.push(path.into());
                Ok(())
            }
            Err(_) if path.is_dir() => Ok(()),
            Err(error) => {
                Err(error).with_context(|| format!("{}: cannot create this folder", path.display()))
            }
        }
    }

    pub fn write(&mut self, path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
        self.write_with(path, |file| Ok(file.write_all(contents.as_ref())?))
    }

    /// Lets `fill` write a file. Its folder must exist.
    pub fn write_with(
        &mut self,
        path: &Path,
        fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
    ) -> Result<()> {
        Inputs::current().ensure_spared(path)?;
        let written = self.stage(path).and_then(|file| {
            let mut writer = BufWriter::new(&file);
            fill(&mut writer)?;
            Ok(writer.flush()?)
        });
        written.with_context(|| format!("{}: cannot write it", path.display()))
    }

    fn stage(&mut self, path: &Path) -> Result<File> {
        ensure!(!path.is_dir(), "it is a folder");
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|found| !found.is_file()) {
            let contents = tempfile::tempfile()?;
            self.files.push(Staged::Stream { contents: contents.try_clone()?, destination: path.into() });
            return Ok(contents);
        }
        // Writing through a link changes its target, as other tools do.
        let destination = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let is_taken = self.files.iter().any(|staged| staged.destination() == destination);
        ensure!(!is_taken, "two outputs have this name");
        let folder = destination.parent().context("it is not a file name")?;
        ensure!(folder.is_dir(), "{} is not an existing folder", folder.display());

        let permissions = existing.map_or(fs::Permissions::from_mode(0o666), |found| found.permissions());
        let mut unfinished = unfinished();
        let mut builder = tempfile::Builder::new();
        builder.prefix(".ge-").suffix(".partial").permissions(permissions);
        let (file, temporary) =
            builder.tempfile_in(folder).map_err(|error| io::Error::from(error.kind()))?.keep()?;
        unfinished.push(temporary.clone());
        self.created.push(temporary.clone());
        self.files.push(Staged::Replacement { temporary, destination });
        Ok(file)
    }

    /// Gives every file its name.
    pub fn commit(mut self) -> Result<()> {
        // A file may have been read since its replacement was staged.
        let inputs = Inputs::current();
        self.files.iter().try_for_each(|staged| inputs.ensure_spared(staged.destination()))?;
        // Streams go first, since they are what can still fail.
        for staged in &mut self.files {
            if let Staged::Stream { contents, destination } = staged {
                contents.rewind()?;
                File::create(&destination)
                    .and_then(|mut stream| io::copy(contents, &mut stream))
                    .with_context(|| format!("{}: cannot write it", destination.display()))?;
            }
        }
        let mut unfinished = unfinished();
        for staged in &self.files {
            if let Staged::Replacement { temporary, destination } = staged {
                fs::rename(temporary, destination)
                    .with_context(|| format!("{}: cannot write it", destination.display()))?;
            }
        }
        unfinished.retain(|path| !self.created.contains(path));
        self.created.clear();
        Ok(())
    }
}

impl Staged {
    fn destination(&self) -> &Path {
        match self {
            Self::Replacement { destination, .. } | Self::Stream { destination, .. } => destination,
        }
    }
}

impl Drop for Outputs {
    fn drop(&mut self) {
        if !self.created.is_empty() {
            self.created.iter().rev().for_each(|path| remove(path));
            unfinished().retain(|path| !self.created.contains(path));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_leaves_the_folder_as_it_was() {
        let folder = tempfile::tempdir().unwrap();
        let old = folder.path().join("old");
        write(&old, "before").unwrap();

        let mut outputs = Outputs::new();
        outputs.write(&old, "after").unwrap();
        outputs.folder(&folder.path().join("a/b")).unwrap();
        outputs.write(&folder.path().join("a/b/new"), "new").unwrap();
        assert!(outputs.write(&old.join("below-a-file"), "").is_err());
        drop(outputs);

        assert_eq!(fs::read_to_string(&old).unwrap(), "before");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_full_disk_replaces_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let mut outputs = Outputs::new();
        outputs.write(&folder.path().join("first"), "1").unwrap();
        outputs.write(Path::new("/dev/full"), "2").unwrap();
        assert!(outputs.commit().is_err());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}
