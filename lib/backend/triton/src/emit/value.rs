//! Tiles as Triton variables and constants.

use ge_tensor::{DType, Scalar};

use super::ledger::Buffer;
use crate::loops::{Axis, AxisSet};
use crate::python;

/// A variable, or a constant.
#[derive(Clone, Debug)]
pub struct Value {
    pub text: String,
    /// The axes of the tile. A scalar has none.
    pub dims: Vec<Axis>,
    /// The type that Triton has for it. What a node has in 16 bits is mostly f32 here.
    pub dtype: DType,
    pub buffer: Option<Buffer>,
    pub constant: Option<Scalar>,
    /// What it holds past the ends of its axes, if that is known.
    pub beyond: Option<Scalar>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Computed,
    Loaded,
    /// Loaded, in a way that the Cube can do by itself.
    PlainMatrix,
}

impl Value {
    pub fn constant(value: Scalar, dtype: DType) -> Self {
        let number = python::number(value, dtype);
        // Triton takes a bare number for one of these.
        let is_bare = dtype == DType::I32 || (dtype == DType::F32 && !(value.as_f64() as f32).is_subnormal());
        let text = if is_bare { number } else { format!("tl.full([], {number}, {})", triton_type(dtype)) };
        Self { constant: Some(value), ..Self::scalar(text, dtype) }
    }

    pub fn scalar(text: String, dtype: DType) -> Self {
        Self {
            text,
            dims: Vec::new(),
            dtype,
            buffer: None,
            constant: None,
            beyond: None,
            origin: Origin::Computed,
        }
    }

    pub fn axes(&self) -> AxisSet {
        self.dims.iter().copied().collect()
    }
}

/// The type that arithmetic on `dtype` is done in.
pub fn computed_in(dtype: DType) -> DType {
    widening(dtype).map_or(dtype.accumulator(), |(_, wide)| wide)
}

/// For an unsigned type that the Vector unit lacks: the signed one of its width, and one that holds it.
pub fn widening(dtype: DType) -> Option<(DType, DType)> {
    match dtype {
        DType::U16 => Some((DType::I16, DType::I32)),
        DType::U32 => Some((DType::I32, DType::I64)),
        _ => None,
    }
}

pub fn triton_type(dtype: DType) -> String {
    format!("tl.{}", python::type_name(dtype))
}

/// The subscript that puts a tile along `own` into one along `dims`, such as `[:, None]`.
pub fn subscript(own: &[Axis], dims: &[Axis]) -> String {
    if own.is_empty() || own.len() == dims.len() {
        return String::new();
    }
    python::list(dims.iter().map(|axis| if own.contains(axis) { ":" } else { "None" }))
}
