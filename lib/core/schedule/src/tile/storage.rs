//! A tile's type, and where it lies.

use std::borrow::Cow;

use ge_isa::{BLOCK_BYTES, Space};
use ge_tensor::{DType, Layout, TensorType};

use super::formula::stored_as;

/// An array in one memory, in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct Tile {
    /// What it holds, for listings and messages.
    pub name: Cow<'static, str>,
    pub space: Space,
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// How many copies successive allocations take in turn. [`super::pipeline_loops`] counts those not given.
    pub slots: Option<usize>,
    /// As [`super::Op::origin`].
    pub origin: usize,
    /// Of a tile in GM that is no argument.
    pub ring: Option<Ring>,
    /// Whether an argument is expected to miss in L2. Only estimates depend on it.
    pub is_uncached: bool,
}

/// Slots in GM, which one kind of core fills in turn and the other kind reads. Each group has its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ring {
    /// The same at both ends.
    pub number: usize,
    /// In bytes, within [`super::Program::ring_room`].
    pub offset: usize,
}

impl Tile {
    pub fn new(name: impl Into<Cow<'static, str>>, space: Space, dtype: DType, shape: Vec<usize>) -> Self {
        Self {
            name: name.into(),
            space,
            dtype,
            shape,
            slots: None,
            origin: 0,
            ring: None,
            is_uncached: false,
        }
    }

    /// A tensor in GM, in the shape that its layout stores. Each size must have an upper end.
    pub fn in_gm(ty: &TensorType) -> Self {
        let shape = ty.room_shape().expect("a kernel's sizes are bounded");
        let (mut shape, c0) =
            (ty.layout.padded_shape(&shape, ty.dtype.bytes()), BLOCK_BYTES / ty.dtype.bytes());
        match ty.layout {
            Layout::RowMajor => {}
            Layout::Nc1hwc0 => shape[1] /= c0,
            Layout::FractalZn => shape[0] /= c0,
            Layout::FractalZ => shape = vec![shape[1..].iter().product::<usize>() / c0, shape[0]],
        }
        shape.extend((ty.layout != Layout::RowMajor).then_some(c0));
        Self::new("", Space::Gm, stored_as(ty.dtype), shape)
    }

    /// Whether it is in UB with a last size of 1. Each element then fills a block, so that the Vector
    /// unit can repeat it along a row.
    pub fn is_column(&self) -> bool {
        self.space == Space::Ub && self.shape.last() == Some(&1)
    }

    /// The room that one element takes. Only the scalar unit reads 64 bits, so those are never repeated.
    pub fn element_bytes(&self) -> usize {
        if self.is_column() && self.dtype.bytes() < 8 { BLOCK_BYTES } else { self.dtype.bytes() }
    }

    /// Of one slot.
    pub fn bytes(&self) -> usize {
        self.shape.iter().fold(self.element_bytes(), |bytes, &size| bytes.saturating_mul(size))
    }
}
