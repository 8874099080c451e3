//! Decodes a protobuf model, and explains the files that are often mistaken for one.

use anyhow::{Error, Result, anyhow, ensure};
use ge_tensor::Bytes;

/// Protobuf's own limit.
const LARGEST_FILE: usize = 2 << 30;

/// `format` is what the file should be, such as "an ONNX model". `is_whole` checks the decoded message,
/// since many kinds of bytes happen to be valid protobuf.
pub fn decode<M: prost::Message + Default>(
    bytes: Bytes,
    format: &str,
    is_whole: impl Fn(&M) -> bool,
) -> Result<M> {
    ensure!(
        bytes.len() <= LARGEST_FILE,
        "the file is larger than 2 GiB\n  help: save the weights as external data"
    );
    match M::decode(bytes.clone()) {
        Ok(message) if is_whole(&message) => Ok(message),
        Err(error) if error.to_string().contains("recursion limit") => {
            Err(anyhow!("its graphs are nested too deeply; control flow may be 16 deep"))
        }
        _ => Err(explain(&bytes, format)),
    }
}

fn explain(bytes: &[u8], format: &str) -> Error {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(256)]).to_lowercase();
    let start = start.trim_start_matches('\u{feff}').trim_start();
    let (reason, help) = if bytes.is_empty() {
        ("the file is empty", "download or export it again")
    } else if start.starts_with("version https://git-lfs") {
        ("it is a Git LFS pointer", "fetch the real file with `git lfs pull`")
    } else if start.starts_with("<!doctype html") || start.starts_with("<html") {
        ("it is a web page", "download the raw file, and not the page that shows it")
    } else if bytes.starts_with(b"PK\x03\x04") {
        ("it is a zip archive, such as a PyTorch or Keras checkpoint", "export the model to ONNX")
    } else if bytes.starts_with(b"\x89HDF") {
        ("it is an HDF5 file, such as a Keras checkpoint", "export the model to ONNX, or freeze it")
    } else {
        ("it is cut short, damaged or of another format", "check its size and format, or export it again")
    };
    anyhow!("not {format}: {reason}\n  help: {help}")
}
