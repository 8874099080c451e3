//! How a tensor's elements are arranged in memory.

use serde::{Deserialize, Serialize};

/// The unit of on-chip memory. `C0` is the number of elements in one.
pub const BLOCK_BYTES: usize = 32;
/// A fractal is this many rows of one block each.
pub const FRACTAL_ROWS: usize = 16;

/// A layout never changes a tensor's logical shape. Its padding holds zeros.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
pub enum Layout {
    #[default]
    #[strum(serialize = "ND")]
    RowMajor,
    /// A feature map `[N, C, ...]` stored as `[N, C1, ..., C0]`.
    #[strum(serialize = "NC1HWC0")]
    Nc1hwc0,
    /// Weights `[O, I, ...]` stored as `[I1, ..., O, C0]`, with `O` padded to whole fractals.
    #[strum(serialize = "FRACTAL_Z")]
    FractalZ,
    /// A matrix `[K, N]` stored as `[K1, N, C0]`, with `N` padded to whole fractals.
    #[strum(serialize = "FRACTAL_ZN")]
    FractalZn,
}

/// What one logical axis adds to an element's offset, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AxisLayout {
    /// `index * stride`
    Strided { stride: usize },
    /// `index / block * stride + index % block`
    Blocked { block: usize, stride: usize },
}

impl AxisLayout {
    pub fn offset(self, index: usize) -> usize {
        match self {
            Self::Strided { stride } => index * stride,
            Self::Blocked { block, stride } => index / block * stride + index % block,
        }
    }
}

/// A layout applied to one shape and element size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub axes: Vec<AxisLayout>,
    /// Padding included.
    pub elements: usize,
}

impl Layout {
    pub fn allows_rank(self, rank: usize) -> bool {
        match self {
            Self::RowMajor => true,
            Self::Nc1hwc0 | Self::FractalZ => rank >= 2,
            Self::FractalZn => rank == 2,
        }
    }

    /// Where each element lies. The layout must allow the shape's rank.
    pub fn place(self, shape: &[usize], element_bytes: usize) -> Placement {
        let rank = shape.len();
        let (outer_to_inner, blocked, padded): (Vec<usize>, _, _) = match self {
            Self::RowMajor => ((0..rank).collect(), None, None),
            Self::Nc1hwc0 => ((0..rank).collect(), Some(1), None),
            Self::FractalZ => ((1..rank).chain([0]).collect(), Some(1), Some(0)),
            Self::FractalZn => (vec![0, 1], Some(0), Some(1)),
        };
        let block = BLOCK_BYTES / element_bytes;
        let mut axes = vec![AxisLayout::Strided { stride: 0 }; rank];
        let mut stride = if blocked.is_some() { block } else { 1 };
        for axis in outer_to_inner.into_iter().rev() {
            let (layout, steps) = if blocked == Some(axis) {
                (AxisLayout::Blocked { block, stride }, shape[axis].div_ceil(block))
            } else if padded == Some(axis) {
                (AxisLayout::Strided { stride }, shape[axis].next_multiple_of(FRACTAL_ROWS))
            } else {
                (AxisLayout::Strided { stride }, shape[axis])
            };
            axes[axis] = layout;
            stride = stride.saturating_mul(steps);
        }
        Placement { axes, elements: stride }
    }
}
