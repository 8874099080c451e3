//! A strided part of a tile: what a `memref` value is in the dialect.

use ge_isa::BLOCK_BYTES;
use ge_tensor::row_major_strides;

use super::{Base, Expr, Tile, TileId};
use crate::nest::Axis;
use crate::program::Address;
use crate::view::{self, Grouping, Shape};

/// Offsets and strides count elements.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub base: Base,
    pub offset: Expr,
    /// The outermost first.
    pub dims: Vec<Extent>,
}

/// One dimension of a view. Only in GM may its size be computed.
#[derive(Clone, Debug, PartialEq)]
pub struct Extent {
    pub size: Expr,
    pub stride: i64,
}

impl Extent {
    pub fn new(size: impl Into<Expr>, stride: i64) -> Self {
        Self { size: size.into(), stride }
    }

    /// Its size on chip.
    pub(crate) fn count(&self) -> usize {
        self.size.as_const().expect("a view on chip has fixed sizes") as usize
    }
}

impl View {
    /// All of a row-major array of this `shape`.
    pub fn dense(base: Base, shape: &[usize]) -> Self {
        let dims = shape.iter().zip(row_major_strides(shape));
        Self {
            base,
            offset: 0.into(),
            dims: dims.map(|(&size, stride)| Extent::new(size, stride as i64)).collect(),
        }
    }

    /// The box of these `sizes` that starts `at` an index.
    #[must_use]
    pub fn part(&self, at: &[Expr], sizes: &[Expr]) -> Self {
        let steps = self.dims.iter().zip(at).map(|(dim, index)| index * dim.stride);
        Self {
            base: self.base,
            offset: steps.fold(self.offset.clone(), |offset, step| offset + step),
            dims: self.dims.iter().zip(sizes).map(|(dim, size)| Extent::new(size, dim.stride)).collect(),
        }
    }

    /// Without its first dimension.
    pub(crate) fn first_row(&self) -> Self {
        Self { dims: self.dims[1..].to_vec(), ..self.clone() }
    }

    pub fn sizes(&self) -> Vec<Expr> {
        self.dims.iter().map(|dim| dim.size.clone()).collect()
    }

    /// Whether it walks all of `tile` in order, in whatever shape.
    pub fn covers(&self, tile: &Tile) -> bool {
        let walked = self.dims.iter().rev().try_fold(1, |inner, dim| {
            let size = dim.size.as_const()?;
            (size == 1 || dim.stride == inner).then_some(inner * size)
        });
        self.offset == Expr::Const(0) && walked == Some(tile.shape.iter().product::<usize>() as i64)
    }

    /// Its tile, unless it is in GM.
    pub fn tile(&self) -> Option<TileId> {
        self.base.buffer()
    }

    /// One dimension for each of an op's `rank`. The groups of a blocked view join its lanes.
    pub(crate) fn unblocked(&self, rank: usize) -> Vec<Extent> {
        let mut dims = vec![Extent::new(1, 0); rank.saturating_sub(self.dims.len())];
        dims.extend_from_slice(&self.dims);
        if dims.len() > rank && rank > 0 {
            let groups = dims.remove(0);
            dims[rank - 1].size = &dims[rank - 1].size * groups.size;
        }
        dims
    }

    /// The same on chip at `address`, by the axes of an op with `rank` dimensions.
    pub(crate) fn by_axes(&self, tile: &Tile, address: Address, rank: usize) -> view::View {
        let bytes = tile.element_bytes() as i64;
        let dims = (0..rank).rev().zip(self.dims.iter().rev()).filter(|(_, dim)| dim.count() > 1);
        let strides = dims.map(|(axis, dim)| (Axis(axis), dim.stride * bytes)).collect();
        let grouping = (self.dims.len() > rank && self.dims[0].count() > 1).then(|| Grouping {
            axis: Axis(rank - 1),
            lanes: self.dims[rank].count(),
            stride: self.dims[0].stride * bytes,
        });
        view::View { address, dtype: tile.dtype, strides, grouping }
    }

    /// Whether it starts a block, as far as can be told before it runs.
    pub(crate) fn is_aligned(&self, tile: &Tile) -> bool {
        self.offset
            .as_const()
            .is_none_or(|offset| offset * tile.element_bytes() as i64 % BLOCK_BYTES as i64 == 0)
    }

    /// Whether the Vector unit can use it: it is a column, or its lanes are whole blocks in a row.
    pub(crate) fn is_in_blocks(&self, tile: &Tile) -> bool {
        let is_whole = |elements: i64| elements * tile.element_bytes() as i64 % BLOCK_BYTES as i64 == 0;
        let steps = |dim: &Extent| dim.count() == 1 || (dim.stride >= 0 && is_whole(dim.stride));
        match self.dims.split_last() {
            Some((lanes, rows)) if lanes.count() > 1 => {
                let is_run = !tile.is_column() && lanes.stride == 1 && is_whole(lanes.count() as i64);
                is_run && self.is_aligned(tile) && rows.iter().all(steps)
            }
            _ => tile.is_column() && self.dims.iter().all(steps),
        }
    }

    /// Whether it is all of `tile`, and no larger than `shape`.
    pub(crate) fn is_box(&self, tile: &Tile, shape: &Shape) -> bool {
        self.covers(tile) && shape.points() == tile.shape.iter().product::<usize>()
    }
}
