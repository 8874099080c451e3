//! What the fuzz targets share.

use tempfile::NamedTempFile;

/// For a parser that takes only a path.
pub fn file_of(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}
