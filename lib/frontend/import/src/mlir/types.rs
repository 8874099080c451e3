//! Other compilers' types as ours. A scalar is a tensor of rank 0, and `index` is i64.

use anyhow::{Context, Result, bail};
use ge_ir::Type;
use ge_tensor::DType;

pub fn dtype(ty: Type) -> Result<DType> {
    let element = ty.shape_and_element().filter(|_| ty.is_tensor()).map_or(ty, |(_, element)| element);
    if element.is_index() {
        return Ok(DType::I64);
    }
    match element.to_dtype() {
        Ok(dtype) => Ok(dtype),
        Err(_) if ty.is_memref() => bail!("{ty} is a buffer\n  help: give the IR before it is bufferized"),
        Err(_) => bail!(
            "the type {ty} is not supported\n  \
             help: use scalars or ranked tensors of i1, integers of 8 to 64 bits, f16, bf16, f32 or f64"
        ),
    }
}

/// A `?` is `None`.
pub fn sizes(ty: Type) -> Vec<Option<usize>> {
    ty.shape_and_element().map(|(sizes, _)| sizes).unwrap_or_default()
}

pub fn fixed_sizes(ty: Type) -> Result<Vec<usize>> {
    sizes(ty).into_iter().collect::<Option<_>>().with_context(|| format!("{ty} must have fixed sizes"))
}
