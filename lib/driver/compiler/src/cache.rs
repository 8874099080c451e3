//! Compiled models and kernels, kept so that they are not compiled twice.
//!
//! An entry's name is a hash of all that it depends on, and its contents prove that name and that
//! they are whole. It is written under another name and then renamed, so several processes may share
//! a folder. A cache that cannot be read or written costs time, and never fails a compilation.

use std::fs::File;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use anyhow::{Context, Result};
use ge_files::{Inputs, Outputs};
use ge_model::Model;
use ge_tensor::Bytes;
use indexmap::IndexMap;
use itertools::Itertools;
use xxhash_rust::xxh3::Xxh3;

/// How many kernels stay in memory. The least recently used one goes first.
const KERNELS_IN_MEMORY: usize = 2048;

/// Limits a folder, in MiB. It belongs to the machine and not to a model, so it is no compile option.
const LIMIT_VARIABLE: &str = "GE_CACHE_LIMIT_MB";
const DEFAULT_LIMIT_MIB: u64 = 10 << 10;

#[derive(Clone)]
pub struct Key(Xxh3);

impl Key {
    /// Starts with this compiler's version. Its file's size and time tell builds of one version apart.
    pub fn new() -> Self {
        static BUILD: LazyLock<Option<(u64, SystemTime)>> = LazyLock::new(|| {
            let file = std::fs::metadata(own_file()?).ok()?;
            Some((file.len(), file.modified().ok()?))
        });
        Self(Xxh3::new()).with((env!("CARGO_PKG_VERSION"), *BUILD))
    }

    #[must_use]
    pub fn with(mut self, part: impl Hash) -> Self {
        part.hash(&mut self.0);
        self
    }

    /// Differs for the same contents under another key.
    fn checksum(&self, contents: &[u8]) -> [u8; 16] {
        self.clone().with(contents).0.digest128().to_le_bytes()
    }

    fn path(&self, folder: &Path, kind: &str, extension: &str) -> PathBuf {
        folder.join(kind).join(format!("{:032x}.{extension}", self.0.digest128()))
    }
}

/// The file that holds this code. Under Python that is a library, and not the running program.
fn own_file() -> Option<PathBuf> {
    let address = (own_file as *const ()).addr();
    let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
    maps.lines().find_map(|line| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        line.find('/').filter(|_| range.contains(&address)).map(|path| line[path..].into())
    })
}

fn store(path: &Path, write: impl FnOnce(&mut dyn std::io::Write) -> Result<()>) {
    let mut outputs = Outputs::new();
    let stored = outputs.folder(path.parent().unwrap_or(path)).and_then(|()| {
        outputs.write_with(path, |file| write(file))?;
        outputs.commit()
    });
    if let Err(error) = stored {
        tracing::warn!("--cache-dir: {error:#}");
    }
}

/// Marks an entry as just used, so that it is the last to be removed.
fn touch(path: &Path) {
    let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
}

/// The most bytes that a folder may hold.
pub fn limit() -> Result<u64> {
    let mebibytes = std::env::var(LIMIT_VARIABLE).map_or(Ok(DEFAULT_LIMIT_MIB), |text| {
        text.trim().parse().with_context(|| {
            format!("{LIMIT_VARIABLE} is `{text}`\n  help: give a whole number of MiB, such as 4096")
        })
    })?;
    Ok(mebibytes.saturating_mul(1 << 20))
}

/// Removes the least recently used entries until the folder is within its limit.
pub fn trim(folder: &Path) -> Result<()> {
    limit().map(|limit| trim_to(folder, limit))
}

fn trim_to(folder: &Path, limit: u64) {
    let is_entry = |path: &PathBuf| {
        let hash = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".bin"));
        hash.is_some_and(|hash| hash.len() == 32 && hash.bytes().all(|digit| digit.is_ascii_hexdigit()))
    };
    let files = ["models", "kernels"].into_iter().flat_map(|kind| folder.join(kind).read_dir()).flatten();
    let entries = files.flatten().map(|file| file.path()).filter(is_entry).filter_map(|path| {
        let facts = path.metadata().ok()?;
        Some((facts.modified().ok()?, facts.len(), path))
    });
    let mut kept = 0;
    for (_, bytes, path) in entries.sorted().rev() {
        if kept + bytes <= limit {
            kept += bytes;
        } else {
            // Another process may have been quicker.
            let _ = std::fs::remove_file(path);
        }
    }
}

/// The entry is a `.gom` file, which has its own checksum, and then the key.
pub fn load_model(folder: &Path, key: &Key) -> Option<Model> {
    let path = key.path(folder, "models", "bin");
    touch(&path);
    // It is none of the command's inputs: a damaged one is to be replaced.
    let loaded = Inputs::default().protect(|| ge_files::map(&path)).and_then(|entry| {
        let model = entry.strip_suffix(&key.0.digest128().to_le_bytes());
        let model = model.with_context(|| format!("{} is damaged, or another entry", path.display()))?;
        Model::from_bytes(&entry.slice_ref(model))
    });
    loaded.inspect_err(|error| tracing::info!(target: "cache", "compiling, since {error:#}")).ok()
}

pub fn store_model(folder: &Path, key: &Key, model: &Model) {
    store(&key.path(folder, "models", "bin"), |file| {
        model.write_to(file)?;
        Ok(file.write_all(&key.0.digest128().to_le_bytes())?)
    });
}

/// Each kernel's object file. Clones share what they hold.
#[derive(Clone, Default)]
pub struct KernelCache {
    recent: Arc<Mutex<IndexMap<u128, Bytes>>>,
}

impl KernelCache {
    pub fn load(&self, folder: Option<&Path>, key: &Key) -> Option<Bytes> {
        let from_disk = || {
            let path = key.path(folder?, "kernels", "bin");
            touch(&path);
            let file = Bytes::from(std::fs::read(path).ok()?);
            let (checksum, object) = file.split_first_chunk()?;
            (key.checksum(object) == *checksum).then(|| file.slice_ref(object))
        };
        let in_memory = self.recent().shift_remove(&key.0.digest128());
        let object = in_memory.or_else(from_disk)?;
        self.remember(key, object.clone());
        Some(object)
    }

    pub fn store(&self, folder: Option<&Path>, key: &Key, object: Bytes) {
        if let Some(folder) = folder {
            let entry = [&key.checksum(&object)[..], &object].concat();
            store(&key.path(folder, "kernels", "bin"), |file| Ok(file.write_all(&entry)?));
        }
        self.remember(key, object);
    }

    fn remember(&self, key: &Key, object: Bytes) {
        let mut recent = self.recent();
        if recent.len() >= KERNELS_IN_MEMORY {
            recent.drain(..KERNELS_IN_MEMORY / 4);
        }
        recent.insert(key.0.digest128(), object);
    }

    fn recent(&self) -> MutexGuard<'_, IndexMap<u128, Bytes>> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_finds_its_own_file() {
        assert_eq!(own_file(), Some(std::env::current_exe().unwrap()));
    }

    #[test]
    fn a_full_folder_loses_what_was_used_longest_ago_and_none_of_the_users_files() {
        let folder = tempfile::tempdir().unwrap();
        let keys = [0, 1, 2].map(|number| Key::new().with(number));
        let path = |key: &Key| key.path(folder.path(), "kernels", "bin");
        for (seconds, key) in (0..).zip(&keys) {
            KernelCache::default().store(Some(folder.path()), key, vec![0; 84].into());
            let time = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
            File::open(path(key)).unwrap().set_modified(time).unwrap();
        }
        let stranger = folder.path().join("kernels/mine.bin");
        std::fs::write(&stranger, [0; 1000]).unwrap();

        KernelCache::default().load(Some(folder.path()), &keys[0]).unwrap();
        trim_to(folder.path(), 250);
        assert_eq!(keys.each_ref().map(|key| path(key).exists()), [true, false, true]);
        assert!(stranger.exists());
    }

    #[test]
    fn a_damaged_or_misnamed_kernel_is_a_miss() {
        let (folder, key) = (tempfile::tempdir().unwrap(), Key::new().with("kernel"));
        let load = |key| KernelCache::default().load(Some(folder.path()), key);
        KernelCache::default().store(Some(folder.path()), &key, Bytes::from_static(b"object"));
        assert_eq!(load(&key).unwrap(), b"object"[..]);
        let other = Key::new().with("other");
        assert_eq!(load(&other), None);

        let path = key.path(folder.path(), "kernels", "bin");
        std::fs::copy(&path, other.path(folder.path(), "kernels", "bin")).unwrap();
        assert_eq!(load(&other), None);
        std::fs::write(&path, &std::fs::read(&path).unwrap()[..20]).unwrap();
        assert_eq!(load(&key), None);
    }
}
