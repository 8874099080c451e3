//! Tensors as they cross to and from Python: an element type's name, a shape and row-major bytes.

use anyhow::{Context, Result};
use ge_tensor::{Bytes, DType, Layout, Tensor};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyByteArray;

pub type Incoming = (String, Vec<usize>, PyBackedBytes);
pub type Outgoing<'py> = (String, Vec<usize>, Bound<'py, PyByteArray>);

pub fn dtype(name: &str) -> Result<DType> {
    name.parse().ok().with_context(|| format!("there is no element type {name}"))
}

/// Shares the bytes, which Python cannot change.
pub fn to_tensor((name, shape, bytes): Incoming) -> Result<Tensor> {
    Tensor::from_bytes(dtype(&name)?, &shape, Bytes::from_owner(bytes))
}

pub fn from_tensor<'py>(py: Python<'py>, tensor: &Tensor) -> Outgoing<'py> {
    let bytes = PyByteArray::new(py, &tensor.to_layout(Layout::RowMajor).bytes());
    (tensor.dtype().to_string(), tensor.shape().to_vec(), bytes)
}
