//! The files that a command has read, so that none of its results takes the place of one.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

thread_local! {
    static CURRENT: RefCell<Option<Inputs>> = const { RefCell::new(None) };
}

/// The same for every name and link of a file. The time tells it from a later file with its inode.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Identity {
    device: u64,
    inode: u64,
    created: Option<SystemTime>,
}

impl Identity {
    /// `None` for a pipe or a device, which loses nothing by being written to.
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        let created = file.created().or_else(|_| file.modified()).ok();
        Some(Self { device: file.dev(), inode: file.ino(), created })
    }
}

enum Status {
    ReadAs(PathBuf),
    Replaceable,
}

/// A record of the files that were read. Its clones share it.
#[derive(Clone, Default)]
pub struct Inputs(Arc<Mutex<HashMap<Identity, Status>>>);

impl Inputs {
    /// The record that [`Inputs::protect`] keeps on this thread, or else an empty one.
    pub fn current() -> Self {
        CURRENT.with_borrow(Clone::clone).unwrap_or_default()
    }

    /// While `work` runs, each file that this thread [opens](crate::open) is added, and
    /// [`Outputs`](crate::Outputs) replaces none of the record's files.
    pub fn protect<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Inputs>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _outer = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }

    /// For a file that is read by other means, or not yet.
    pub fn add(&self, path: &Path) {
        if let Some(identity) = Identity::of(path) {
            self.files().entry(identity).or_insert_with(|| Status::ReadAs(path.into()));
        }
    }

    /// For a file whose replacement includes all that it held.
    pub fn allow_replacing(&self, path: &Path) {
        self.files().extend(Identity::of(path).map(|identity| (identity, Status::Replaceable)));
    }

    /// Fails if `output` is one of these files, under any name.
    pub fn ensure_spared(&self, output: &Path) -> Result<(), IsAnInput> {
        let files = self.files();
        match Identity::of(output).and_then(|identity| files.get(&identity)) {
            Some(Status::ReadAs(input)) => Err(IsAnInput { output: output.into(), input: input.clone() }),
            Some(Status::Replaceable) | None => Ok(()),
        }
    }

    fn files(&self) -> MutexGuard<'_, HashMap<Identity, Status>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A result was to be written over an input.
#[derive(Debug)]
pub struct IsAnInput {
    output: PathBuf,
    input: PathBuf,
}

impl fmt::Display for IsAnInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: this is an input too", self.output.display())?;
        if self.input != self.output {
            write!(f, ", read as {}", self.input.display())?;
        }
        f.write_str("\n  help: write the result under another name, or in another folder")
    }
}

impl std::error::Error for IsAnInput {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Outputs, read_text, write};

    #[test]
    fn what_was_read_is_not_replaced_under_any_name() {
        let folder = tempfile::tempdir().unwrap();
        let [file, soft, hard] = ["file", "soft", "hard"].map(|name| folder.path().join(name));
        write(&file, "kept").unwrap();
        std::os::unix::fs::symlink(&file, &soft).unwrap();
        fs::hard_link(&file, &hard).unwrap();

        Inputs::default().protect(|| {
            let mut staged_earlier = Outputs::new();
            staged_earlier.write(&file, "lost").unwrap();
            read_text(&soft).unwrap();
            assert!(staged_earlier.commit().unwrap_err().is::<IsAnInput>());
            for name in [&file, &soft, &hard] {
                assert!(write(name, "lost").unwrap_err().is::<IsAnInput>());
            }
        });
        assert_eq!(read_text(&file).unwrap(), "kept");
        write(&file, "from another command").unwrap();
    }
}
