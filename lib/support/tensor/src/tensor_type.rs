//! The type of a value in a graph.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use crate::{Bindings, DType, Dim, Layout, Placement, Symbol, dims, fixed_dims};

/// No tensor has more axes than this.
pub const MAX_RANK: usize = 8;

/// Prints as `f32[batch, 128, 512]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TensorType {
    pub dtype: DType,
    pub shape: Vec<Dim>,
    pub layout: Layout,
}

impl TensorType {
    /// A row-major type.
    pub fn new<T: Into<Dim>>(dtype: DType, shape: impl IntoIterator<Item = T>) -> Self {
        Self { dtype, shape: dims(shape), layout: Layout::RowMajor }
    }

    /// A type of rank 0.
    pub fn scalar(dtype: DType) -> Self {
        Self::new(dtype, Vec::<Dim>::new())
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn with_dtype(&self, dtype: DType) -> Self {
        Self { dtype, ..self.clone() }
    }

    pub fn with_layout(&self, layout: Layout) -> Self {
        Self { layout, ..self.clone() }
    }

    /// Whether no size holds a symbol.
    pub fn is_fixed(&self) -> bool {
        self.shape.iter().all(|dim| dim.as_fixed().is_some())
    }

    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        fixed_dims(&self.shape)
    }

    /// Without padding.
    pub fn elements(&self) -> Dim {
        self.shape.iter().product()
    }

    /// Where each element lies, if the shape is fixed.
    pub fn placement(&self) -> Option<Placement> {
        Some(self.layout.place(&self.fixed_shape()?, self.dtype.bytes()))
    }

    /// The size in memory, padding included, if the shape is fixed. Saturates.
    pub fn bytes(&self) -> Option<usize> {
        Some(self.placement()?.elements.saturating_mul(self.dtype.bytes()))
    }

    /// The fixed type that it lies in GM as: each axis with a range takes the room of its upper end.
    pub fn room(&self) -> Option<Self> {
        Some(Self { shape: dims(self.room_shape()?), ..*self })
    }

    pub fn room_shape(&self) -> Option<Vec<usize>> {
        self.shape.iter().map(Dim::most).collect()
    }

    /// As [`Self::bytes`], of its room.
    pub fn room_bytes(&self) -> Option<usize> {
        Some(
            self.layout
                .place(&self.room_shape()?, self.dtype.bytes())
                .elements
                .saturating_mul(self.dtype.bytes()),
        )
    }

    /// With `change` applied to each size.
    #[must_use]
    pub fn map_dims(&self, change: impl FnMut(&Dim) -> Dim) -> Self {
        Self { shape: self.shape.iter().map(change).collect(), ..*self }
    }

    pub fn symbols(&self) -> BTreeSet<Symbol> {
        self.shape.iter().flat_map(Dim::symbols).collect()
    }

    pub fn substitute(&self, bindings: &Bindings) -> Self {
        Self { shape: self.shape.iter().map(|dim| dim.substitute(bindings)).collect(), ..*self }
    }
}

impl Display for TensorType {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}{}", self.dtype, format_shape(&self.shape))?;
        match self.layout {
            Layout::RowMajor => Ok(()),
            layout => write!(f, " {layout}"),
        }
    }
}

/// `[batch, 128]`
pub fn format_shape<T: Display>(shape: &[T]) -> String {
    format!("[{}]", shape.iter().map(T::to_string).collect::<Vec<_>>().join(", "))
}
