//! Element types, symbolic shapes, layouts and host tensors.

mod dim;
mod dtype;
mod element;
mod layout;
pub mod npy;
mod random;
mod rearrange;
mod scalar;
mod tensor;
mod tensor_type;

pub use bytes::Bytes;
pub use dim::{Bindings, Dim, Symbol, dims, fixed_dims};
pub use dtype::DType;
pub use element::Element;
pub use half::{bf16, f16};
pub use layout::{AxisLayout, BLOCK_BYTES, FRACTAL_ROWS, Layout, Placement};
pub use rearrange::row_major_strides;
pub use scalar::Scalar;
pub use tensor::Tensor;
pub use tensor_type::{MAX_RANK, TensorType, format_shape};
