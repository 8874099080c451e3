//! Decodes a protobuf model and checks its numbers. Explains the files that are often mistaken for one.

use anyhow::{Context, Error, Result, anyhow, ensure};
use ge_tensor::{Bytes, DType, MAX_RANK, Tensor, format_shape};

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

/// A size from an attribute. It is small enough that arithmetic on it cannot overflow.
pub fn checked_size(value: i64) -> Result<usize> {
    ensure!((0..=i32::MAX.into()).contains(&value), "{value} is not a valid size");
    Ok(value as usize)
}

/// The shape of a stored tensor, and its number of elements.
pub fn checked_shape(sizes: &[i64]) -> Result<(Vec<usize>, usize)> {
    ensure!(sizes.len() <= MAX_RANK, "it has rank {}, and the limit is {MAX_RANK}", sizes.len());
    let shape: Option<Vec<_>> = sizes.iter().map(|&size| usize::try_from(size).ok()).collect();
    let shape = shape.with_context(|| format!("its shape {sizes:?} has a negative size"))?;
    let most_bytes = shape.iter().try_fold(DType::F64.bytes(), |bytes, &size| bytes.checked_mul(size.max(1)));
    ensure!(most_bytes.is_some(), "its shape {sizes:?} is too large");
    let count = shape.iter().product();
    Ok((shape, count))
}

/// A tensor of a checked shape on stored bytes, which are not copied.
pub fn raw_tensor(dtype: DType, shape: &[usize], data: Bytes) -> Result<Tensor> {
    let needed = shape.iter().product::<usize>() * dtype.bytes();
    ensure!(
        data.len() == needed,
        "it holds {} bytes, but {dtype}{} needs {needed}",
        data.len(),
        format_shape(shape)
    );
    match dtype {
        // Any byte but zero is true.
        DType::Bool => Ok(Tensor::from_bytes(DType::U8, shape, data)?.cast(dtype)),
        _ => Tensor::from_bytes(dtype, shape, data),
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
