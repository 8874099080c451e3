//! The rules that a Cube tiling obeys, each worded to follow the setting that breaks it.

use ge_isa::{FRACTAL_ROWS, MAX_BURSTS, block_lanes};

use super::CubeStage;
use super::accumulator::DRAIN_ROWS;
use super::operand::Operand;
use super::products::Chain;
use super::tiling::{
    COLUMNS, ChainTiling, GRID, KEEP, ROWS, Residence, SLICE, STEP_K, TILE, TILE_K, Tiling, chain_key,
};
use crate::nest::{Axis, Index};
use crate::{Config, Unsupported};

impl CubeStage {
    /// `config` has the settings that `tiling` was read from. Its tile has passed [`Self::extent_rule`].
    pub(super) fn check(&self, tiling: &Tiling, config: &Config) -> Result<(), Unsupported> {
        let chains = self.products.chains.iter().chain(self.inner_chains());
        if !chains.into_iter().all(|chain| covers_a_rectangle(chain, &tiling.extents)) {
            return Err(config.refuse(TILE[ROWS], "must be a rectangle of pixels"));
        }
        if !self.allows_row_slice(&tiling.extents, &tiling.slice) {
            let rule = format!(
                "must cut {} into multiples of {DRAIN_ROWS} rows that end within its fractals, and no reduction",
                TILE[ROWS]
            );
            return Err(config.refuse(SLICE[ROWS], rule));
        }
        if !self.allows_column_slice(&tiling.extents, &tiling.slice) {
            let granule = self.frame.padding.max(FRACTAL_ROWS);
            return Err(config.refuse(
                SLICE[COLUMNS],
                format!("must divide {} into multiples of {granule}, and cut no reduction", TILE[COLUMNS]),
            ));
        }
        let tiles = self.tile_counts(&tiling.extents, tiling.outer, tiling.is_flat);
        for (level, side) in [tiling.outer, 1 - tiling.outer].into_iter().enumerate() {
            if tiling.grid[level] > tiles[level] {
                return Err(config
                    .refuse(GRID[side], format!("is more cores than its loop has tiles, {}", tiles[level])));
            }
        }
        let chains = self.products.chains.iter().zip(&tiling.chains).enumerate();
        chains.into_iter().try_for_each(|(index, (chain, own))| {
            self.depth_rule(chain, own).map_err(|(key, rule)| config.refuse(&chain_key(key, index), rule))
        })
    }

    /// Those that its operands are computed from.
    fn inner_chains(&self) -> impl Iterator<Item = &Chain> {
        self.products.operands().filter_map(Operand::inner_products).flat_map(|products| &products.chains)
    }

    /// What the extent of a row axis or the column must be a multiple of, unless it is whole.
    pub(super) fn granule(&self, axis: Axis) -> usize {
        let operands = self.products.operands().filter(|operand| operand.rows.contains(&axis));
        let own = if axis == self.products.column { self.frame.padding } else { 1 };
        operands.map(|operand| operand.row_granule()).fold(own, usize::max)
    }

    pub(super) fn extent_rule(&self, axis: Axis, extent: usize) -> Result<(), String> {
        let (size, granule) = (self.nest.size(axis), self.granule(axis));
        let is_image =
            |chain: &Chain| chain.lhs.patches().is_some_and(|patches| patches.image.axes().contains(axis));
        let group = self.products.group_width().filter(|_| axis == self.products.column);
        if let Some(width) = group.filter(|width| !width.is_multiple_of(extent)) {
            Err(format!("must divide the {width} channels of a group"))
        } else if extent > 1 && self.inner_chains().any(is_image) {
            Err("must lie within one image, since an operand comes from a convolution".into())
        } else if extent < size && self.epilogue.reduced().contains(axis) {
            Err(format!("must take all {size} of the axis that the kernel reduces"))
        } else if extent < size && !extent.is_multiple_of(granule) {
            Err(format!("must be a multiple of {granule}, or all {size}"))
        } else if !size.is_multiple_of(extent)
            && !self.nest.ranged().contains(axis)
            && self.products.chains.iter().any(is_image)
        {
            Err(format!("must take a number of images that divides {size}"))
        } else {
            Ok(())
        }
    }

    pub(super) fn allows_slice(&self, extents: &[usize], slice: &[usize]) -> bool {
        self.allows_row_slice(extents, slice) && self.allows_column_slice(extents, slice)
    }

    /// A slice is a run of the tile's rows that a drain can start at, and stays inside its fractals.
    fn allows_row_slice(&self, extents: &[usize], slice: &[usize]) -> bool {
        let allows_rows = |chain: &Chain| {
            let (strides, rows) = chain.lhs.row_strides(|axis| extents[axis.0]);
            let axes = self.products.rows.iter().zip(strides).enumerate();
            axes.filter(|(_, (axis, _))| slice[axis.0] < extents[axis.0]).all(|(index, (&axis, stride))| {
                let overshoot = (extents[axis.0].next_multiple_of(slice[axis.0]) - extents[axis.0]) * stride;
                (slice[axis.0] * stride).is_multiple_of(DRAIN_ROWS)
                    && rows + overshoot <= rows.next_multiple_of(FRACTAL_ROWS)
                    && self.products.rows[..index].iter().all(|outer| slice[outer.0] == 1)
                    && !self.epilogue.reduced().contains(axis)
            })
        };
        self.products.chains.iter().all(allows_rows)
    }

    fn allows_column_slice(&self, extents: &[usize], slice: &[usize]) -> bool {
        let column = self.products.column;
        let (extent, slice) = (extents[column.0], slice[column.0]);
        slice == extent
            || slice.is_multiple_of(self.frame.padding.max(FRACTAL_ROWS))
                && extent.next_multiple_of(slice) <= extent.next_multiple_of(FRACTAL_ROWS)
                && !self.epilogue.reduced().contains(column)
    }

    fn depth_rule(&self, chain: &Chain, tiling: &ChainTiling) -> Result<(), (&'static str, String)> {
        let (size, granule, c0) =
            (self.nest.size(chain.lhs.depth), chain.chunk_granule(), block_lanes(chain.lhs.dtype));
        let is_streamed = |index: usize| tiling.residence[index.min(1)] == Residence::Streamed;
        let planes = if is_streamed(0) { tiling.chunk } else { size } / chain.lhs.depth_granule();
        if tiling.chunk < size && !tiling.chunk.is_multiple_of(granule) {
            return Err((TILE_K, format!("must be a multiple of {granule}, or all {size}")));
        }
        for (index, operand) in chain.operands().enumerate() {
            let at_once = if is_streamed(index) { tiling.chunk } else { size };
            if let Some(width) = operand.inner_group_width().filter(|width| !width.is_multiple_of(at_once)) {
                return Err((
                    TILE_K,
                    format!("must divide the {width} channels of a group, and that operand cannot be kept"),
                ));
            }
        }
        if !tiling.step.is_multiple_of(c0) {
            return Err((STEP_K, format!("must be a multiple of {c0}")));
        }
        if planes > MAX_BURSTS && chain.lhs.patches().is_some() {
            return Err((
                TILE_K,
                format!("is more than the {MAX_BURSTS} blocks of channels that a move takes"),
            ));
        }
        match chain
            .operands()
            .enumerate()
            .find(|(index, operand)| is_streamed(*index) && operand.needs_whole_depth())
        {
            Some((index, _)) => {
                Err((KEEP[index.min(1)], "must be 1 or 2, since that operand is reduced along K".into()))
            }
            None => Ok(()),
        }
    }
}

/// Whether the tile's pixels have no gaps between them.
fn covers_a_rectangle(chain: &Chain, extents: &[usize]) -> bool {
    let Some(patches) = chain.lhs.patches() else { return true };
    let reach = |index: &Index| index.range(|axis| extents[axis.0]).1 as usize + 1;
    patches.pixel.each_ref().map(reach) == patches.pixels(|axis| extents[axis.0])
}
