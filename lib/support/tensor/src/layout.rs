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
    /// Whether a tensor of this rank has the axes that the layout blocks and pads.
    pub fn allows_rank(self, rank: usize) -> bool {
        match self {
            Self::RowMajor => true,
            Self::Nc1hwc0 | Self::FractalZ => rank >= 2,
            Self::FractalZn => rank == 2,
        }
    }

    /// The axis that is cut into blocks, and the one that is padded to whole fractals.
    fn special_axes(self) -> (Option<usize>, Option<usize>) {
        match self {
            Self::RowMajor => (None, None),
            Self::Nc1hwc0 => (Some(1), None),
            Self::FractalZ => (Some(1), Some(0)),
            Self::FractalZn => (Some(0), Some(1)),
        }
    }

    /// The shape with its padding. The layout must allow the shape's rank.
    pub fn padded_shape(self, shape: &[usize], element_bytes: usize) -> Vec<usize> {
        let (blocked, padded) = self.special_axes();
        let mut shape = shape.to_vec();
        for (axis, unit) in [(blocked, BLOCK_BYTES / element_bytes), (padded, FRACTAL_ROWS)] {
            if let Some(axis) = axis {
                shape[axis] = shape[axis].next_multiple_of(unit);
            }
        }
        shape
    }

    /// Where each element lies. The layout must allow the shape's rank.
    pub fn place(self, shape: &[usize], element_bytes: usize) -> Placement {
        let rank = shape.len();
        let (blocked, padded) = self.special_axes();
        let outer_to_inner: Vec<usize> =
            if self == Self::FractalZ { (1..rank).chain([0]).collect() } else { (0..rank).collect() };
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
