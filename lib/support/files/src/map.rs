//! Large files, read without a copy.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use memmap2::Mmap;

/// Stops a device or an endless pipe from using up memory.
const LARGEST_STREAM: u64 = 2 << 30;

/// A file's bytes, mapped if it is a regular file and read otherwise. The error names it.
#[allow(unsafe_code)]
pub fn map(path: &Path) -> Result<Bytes> {
    let file = crate::open(path)?;
    let unreadable = || format!("{}: cannot read it", path.display());
    if file.metadata().with_context(unreadable)?.is_file() {
        // SAFETY: the map is read-only, and our tools replace a file by renaming, never in place.
        // As with any tool that maps its input, another program must not rewrite it meanwhile.
        return Ok(Bytes::from_owner(unsafe { Mmap::map(&file) }.with_context(unreadable)?));
    }
    let mut bytes = Vec::new();
    file.take(LARGEST_STREAM + 1).read_to_end(&mut bytes).with_context(unreadable)?;
    ensure!(bytes.len() as u64 <= LARGEST_STREAM, "{}: a stream may hold at most 2 GiB", path.display());
    Ok(bytes.into())
}
