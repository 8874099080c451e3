//! The choices that the Cube schedule makes, and the rules that they obey.

use ge_isa::{FRACTAL_ROWS, MAX_BURSTS, block_lanes};
use itertools::Itertools;

use super::CubeStage;
use super::accumulator::DRAIN_ROWS;
use super::operand::Operand;
use super::products::Chain;
use crate::nest::{Axis, Index};
use crate::stage::checked_extents;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residence {
    /// L1 holds two chunks of the depth.
    Streamed,
    /// L1 holds all of the depth, for as long as the tile's other axes allow.
    Whole { slots: usize },
}

#[derive(Clone, Debug)]
pub struct ChainTiling {
    /// The depth that goes to L1 at a time.
    pub chunk: usize,
    /// The depth that goes to L0 at a time.
    pub step: usize,
    /// Of the left operand and the right ones.
    pub residence: [Residence; 2],
}

#[derive(Clone, Debug)]
pub struct Tiling {
    /// The tile in L0C, along each axis.
    pub extents: Vec<usize>,
    /// The part of it that the epilogue takes at a time.
    pub slice: Vec<usize>,
    pub columns_outside: bool,
    /// The cores that share the outer loop, and the inner one.
    pub grid: [usize; 2],
    pub sum_slots: usize,
    /// The most elements that a prologue computes at a time.
    pub prologue_slice: usize,
    pub chains: Vec<ChainTiling>,
}

impl Tiling {
    pub fn cores(&self) -> usize {
        self.grid[0].saturating_mul(self.grid[1])
    }

    pub fn encoded_len(stage: &CubeStage) -> usize {
        2 * stage.nest.sizes.len() + 5 + 4 * stage.products.chains.len()
    }

    pub fn encode(&self) -> Vec<usize> {
        let slots = |residence| if let Residence::Whole { slots } = residence { slots } else { 0 };
        let chains = self.chains.iter().flat_map(|chain| {
            [chain.chunk, chain.step, slots(chain.residence[0]), slots(chain.residence[1])]
        });
        let settings = [
            usize::from(self.columns_outside),
            self.grid[0],
            self.grid[1],
            self.sum_slots,
            self.prologue_slice,
        ];
        self.extents.iter().chain(&self.slice).copied().chain(settings).chain(chains).collect()
    }

    /// The tiling that `numbers` stand for, if it is a legal one.
    pub fn decode(stage: &CubeStage, numbers: &[usize]) -> Option<Self> {
        let axes = stage.nest.sizes.len();
        let (&[columns_outside, outer, inner, sum_slots, prologue_slice], chains) =
            numbers[2 * axes..].split_first_chunk()?;
        let residence = |slots: usize| {
            if slots == 0 { Residence::Streamed } else { Residence::Whole { slots: slots.min(2) } }
        };
        let chain = |(&chunk, &step, &left, &right)| ChainTiling {
            chunk,
            step,
            residence: [residence(left), residence(right)],
        };
        let tiling = Self {
            extents: checked_extents(&stage.nest, &numbers[..axes]).ok()?.to_vec(),
            slice: checked_extents(&stage.nest, &numbers[axes..2 * axes]).ok()?.to_vec(),
            columns_outside: columns_outside != 0,
            grid: [outer, inner],
            sum_slots,
            prologue_slice,
            chains: chains.iter().tuples().map(chain).collect(),
        };
        let is_legal = tiling.cores() > 0
            && (1..=2).contains(&sum_slots)
            && stage.allows_tile(&tiling.extents)
            && stage.allows_slice(&tiling.extents, &tiling.slice)
            && stage
                .products
                .chains
                .iter()
                .zip(&tiling.chains)
                .all(|(chain, own)| stage.allows_depth(chain, own));
        is_legal.then_some(tiling)
    }
}

impl CubeStage {
    /// What the extent of a row axis or the column must be a multiple of, unless it is whole.
    pub(super) fn granule(&self, axis: Axis) -> usize {
        let operands = self.products.operands().filter(|operand| operand.rows.contains(&axis));
        let own = if axis == self.products.column { self.frame.padding } else { 1 };
        operands.map(|operand| operand.row_granule()).fold(own, usize::max)
    }

    pub(super) fn allows_extent(&self, axis: Axis, extent: usize) -> bool {
        let size = self.nest.size(axis);
        let is_image =
            |chain: &Chain| chain.lhs.patches().is_some_and(|patches| patches.image.axes().contains(axis));
        let within_group = axis != self.products.column
            || self.products.group_width().is_none_or(|width| width.is_multiple_of(extent));
        let may_divide =
            || !self.epilogue.reduced().contains(axis) && extent.is_multiple_of(self.granule(axis));
        let leaves_ragged_images = !size.is_multiple_of(extent) && self.products.chains.iter().any(is_image);
        within_group && (extent == size || may_divide()) && !leaves_ragged_images
    }

    fn allows_tile(&self, extents: &[usize]) -> bool {
        self.products
            .rows
            .iter()
            .chain([&self.products.column])
            .all(|&axis| self.allows_extent(axis, extents[axis.0]))
            && self.products.chains.iter().all(|chain| self.covers_a_rectangle(chain, extents))
            && self.batch.iter().all(|axis| extents[axis.0] == 1)
    }

    /// Whether the tile's pixels have no gaps between them.
    fn covers_a_rectangle(&self, chain: &Chain, extents: &[usize]) -> bool {
        let Some(patches) = chain.lhs.patches() else { return true };
        let reach = |index: &Index| index.range(|axis| extents[axis.0]).1 as usize + 1;
        patches.pixel.each_ref().map(reach) == patches.pixels(|axis| extents[axis.0])
    }

    /// A slice is a run of the tile's rows that a drain can start at, and stays inside its fractals.
    pub(super) fn allows_slice(&self, extents: &[usize], slice: &[usize]) -> bool {
        let covered = |axis: Axis| extents[axis.0].next_multiple_of(slice[axis.0]);
        let is_cut = |axis: Axis| slice[axis.0] < extents[axis.0];
        let allows_rows = |chain: &Chain| {
            let (strides, rows) = chain.lhs.row_strides(|axis| extents[axis.0]);
            self.products.rows.iter().zip(strides).enumerate().filter(|(_, (axis, _))| is_cut(**axis)).all(
                |(index, (&axis, stride))| {
                    let overshoot = (covered(axis) - extents[axis.0]) * stride;
                    (slice[axis.0] * stride).is_multiple_of(DRAIN_ROWS)
                        && rows + overshoot <= rows.next_multiple_of(FRACTAL_ROWS)
                        && self.products.rows[..index].iter().all(|outer| slice[outer.0] == 1)
                },
            )
        };
        let column = self.products.column;
        let allows_columns = !is_cut(column)
            || slice[column.0].is_multiple_of(self.frame.padding.max(FRACTAL_ROWS))
                && covered(column) <= extents[column.0].next_multiple_of(FRACTAL_ROWS);
        slice.iter().zip(extents).all(|(slice, extent)| slice <= extent)
            && !self.epilogue.reduced().iter().any(is_cut)
            && allows_columns
            && self.products.chains.iter().all(allows_rows)
    }

    fn allows_depth(&self, chain: &Chain, tiling: &ChainTiling) -> bool {
        let size = self.nest.size(chain.lhs.depth);
        let may_stream = |(index, operand): (usize, &Operand)| {
            !operand.needs_whole_depth() || tiling.residence[index.min(1)] != Residence::Streamed
        };
        let planes = if tiling.residence[0] == Residence::Streamed { tiling.chunk } else { size }
            / chain.lhs.depth_granule();
        (1..=size).contains(&tiling.chunk)
            && (tiling.chunk == size || tiling.chunk.is_multiple_of(chain.chunk_granule()))
            && tiling.step > 0
            && tiling.step.is_multiple_of(block_lanes(chain.lhs.dtype))
            && (planes <= MAX_BURSTS || chain.lhs.patches().is_none())
            && chain.operands().enumerate().all(may_stream)
    }
}
