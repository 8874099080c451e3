//! The choices that the Cube schedule makes, and their names in a config.

use ge_isa::block_lanes;
use itertools::Itertools;

use super::CubeStage;
use super::accumulator::LONGEST_STEP;
use crate::config::{Key, Setting};
use crate::nest::Axis;
use crate::stage::{are_within, given, rows_of, rows_setting};
use crate::{Config, Unsupported};

pub const ROWS: usize = 0;
pub const COLUMNS: usize = 1;

/// For the rows and the columns.
pub const TILE: [&str; 2] = ["tile_m", "tile_n"];
pub const SLICE: [&str; 2] = ["slice_m", "slice_n"];
pub const GRID: [&str; 2] = ["grid_m", "grid_n"];
pub const KEEP: [&str; 2] = ["keep_a", "keep_b"];
pub const TILE_K: &str = "tile_k";
pub const STEP_K: &str = "step_k";
pub const ORDER: &str = "order";
pub const ACC_SLOTS: &str = "acc_slots";
pub const PROLOGUE_SLICE: &str = "prologue_slice";
/// By the side whose loop is the outer one.
const ORDERS: [&str; 2] = ["mn", "nm"];
/// The order of one loop over all tiles, which shares them evenly where no grid of cores does.
const FLAT: &str = "flat";
/// A third copy of a tile that a whole loop uses would hide nothing more.
const MOST_SLOTS: usize = 2;

/// The key of chain number `index`: `tile_k`, `tile_k2` and so on.
pub fn chain_key(key: &'static str, index: usize) -> Key {
    if index == 0 { key.into() } else { format!("{key}{}", index + 1).into() }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residence {
    /// L1 holds a chunk of the depth for each stage of the pipeline.
    Streamed,
    /// L1 holds all of the depth, for as long as the tile's other axes allow.
    Whole { slots: usize },
}

impl Residence {
    fn with_slots(slots: usize) -> Self {
        if slots == 0 { Self::Streamed } else { Self::Whole { slots } }
    }

    fn slots(self) -> usize {
        if let Self::Whole { slots } = self { slots } else { 0 }
    }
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
    /// The side whose tiles the outer loop goes through.
    pub outer: usize,
    /// Whether the outer loop, that of the rows, goes through the columns too.
    pub is_flat: bool,
    /// The cores that share the outer loop, and the inner one.
    pub grid: [usize; 2],
    pub sum_slots: usize,
    /// The most elements that a prologue computes at a time.
    pub prologue_slice: usize,
    pub chains: Vec<ChainTiling>,
}

/// What a config says of a tiling.
#[derive(Default)]
pub struct Wishes {
    /// For each side, along its axes.
    pub tile: [Option<Vec<usize>>; 2],
    pub outer: Option<usize>,
    pub is_flat: bool,
    /// For each side.
    pub grid: [Option<usize>; 2],
    pub sum_slots: Option<usize>,
    pub chains: Vec<ChainWishes>,
}

pub struct ChainWishes {
    pub chunk: Option<usize>,
    pub step: Option<usize>,
    pub residence: [Option<Residence>; 2],
}

impl Wishes {
    pub fn new(stage: &CubeStage, config: &Config) -> Result<Self, Unsupported> {
        let mut wishes = Self { sum_slots: config.number(ACC_SLOTS, 1..=MOST_SLOTS)?, ..Self::default() };
        if let Some(order) = config.get(ORDER) {
            wishes.is_flat = *order == Setting::from(FLAT);
            let outer = ORDERS
                .iter()
                .position(|&name| *order == Setting::from(name))
                .or(wishes.is_flat.then_some(ROWS));
            wishes.outer = Some(outer.ok_or_else(|| config.refuse(ORDER, "must be mn or nm, or flat"))?);
        }
        for side in [ROWS, COLUMNS] {
            wishes.tile[side] = rows_of(config, TILE[side], &stage.along(side, &stage.nest.sizes))?;
            if let Some(extents) = &wishes.tile[side] {
                let mut rules = stage
                    .axes(side)
                    .iter()
                    .zip(extents)
                    .map(|(&axis, &extent)| stage.extent_rule(axis, extent));
                rules.try_for_each(|rule| rule.map_err(|rule| config.refuse(TILE[side], rule)))?;
            }
            wishes.grid[side] = config.number(GRID[side], 1..=u16::MAX.into())?;
        }
        for (index, chain) in stage.products.chains.iter().enumerate() {
            let (depth, c0) = (stage.nest.size(chain.lhs.depth), block_lanes(chain.lhs.dtype));
            let number = |key, range| config.number(&chain_key(key, index), range);
            let chunk = number(TILE_K, 1..=depth)?;
            let step =
                number(STEP_K, c0..=chunk.unwrap_or(depth).next_multiple_of(c0).min(2 * LONGEST_STEP - c0))?;
            let [left, right] = KEEP.map(|key| number(key, 0..=MOST_SLOTS));
            let residence = [left?, right?].map(|slots| slots.map(Residence::with_slots));
            wishes.chains.push(ChainWishes { chunk, step, residence });
        }
        Ok(wishes)
    }
}

impl CubeStage {
    pub(super) fn axes(&self, side: usize) -> &[Axis] {
        if side == ROWS { &self.products.rows } else { std::slice::from_ref(&self.products.column) }
    }

    /// Those of `extents` that belong to a side's axes.
    fn along(&self, side: usize, extents: &[usize]) -> Vec<usize> {
        self.axes(side).iter().map(|axis| extents[axis.0]).collect()
    }

    fn set_along(&self, side: usize, extents: &mut [usize], own: &[usize]) {
        self.axes(side).iter().zip(own).for_each(|(axis, &extent)| extents[axis.0] = extent);
    }

    /// The extents of a tile that has all rows and columns of one product of the batch.
    pub(super) fn largest_tile(&self) -> Vec<usize> {
        let mut extents = self.nest.sizes.clone();
        self.batch.iter().for_each(|axis| extents[axis.0] = 1);
        extents
    }

    pub(super) fn has_prologue(&self) -> bool {
        self.products.operands().any(|operand| operand.prologue().is_some())
    }

    pub(super) fn setting_keys(&self) -> Vec<Key> {
        let chains = 0..self.products.chains.len();
        let of_chains = |keys: [&'static str; 2]| {
            chains.clone().flat_map(move |index| keys.map(|key| chain_key(key, index)))
        };
        let placing = [[ORDER].as_slice(), &GRID, &SLICE, &[ACC_SLOTS]].concat().into_iter().map(Key::from);
        let sizes = TILE.map(Key::from).into_iter().chain(of_chains([TILE_K, STEP_K]));
        sizes
            .chain(placing)
            .chain(of_chains(KEEP))
            .chain(self.has_prologue().then_some(PROLOGUE_SLICE.into()))
            .collect()
    }
}

impl Tiling {
    pub fn cores(&self) -> usize {
        self.grid[0].saturating_mul(self.grid[1])
    }

    /// The cores that share a side's tiles.
    pub fn grid_of(&self, side: usize) -> usize {
        self.grid[usize::from(side != self.outer)]
    }

    pub fn to_config(&self, stage: &CubeStage) -> Config {
        let boxes = |extents: &[usize], within: &[usize]| {
            [ROWS, COLUMNS].map(|side| {
                rows_setting(&stage.nest, &stage.along(side, extents), &stage.along(side, within))
            })
        };
        let order = if self.is_flat { FLAT } else { ORDERS[self.outer] };
        let values = boxes(&self.extents, &stage.nest.sizes)
            .into_iter()
            .chain(self.chains.iter().flat_map(|chain| [chain.chunk.into(), chain.step.into()]))
            .chain([order.into(), self.grid_of(ROWS).into(), self.grid_of(COLUMNS).into()])
            .chain(boxes(&self.slice, &self.extents))
            .chain([self.sum_slots.into()])
            .chain(
                self.chains
                    .iter()
                    .flat_map(|chain| chain.residence.map(|residence| residence.slots().into())),
            )
            .chain([self.prologue_slice.into()]);
        stage.setting_keys().into_iter().zip(values).collect()
    }

    /// The tiling of a complete `config`, if it keeps to the rules.
    pub fn from_config(stage: &CubeStage, config: &Config) -> Result<Self, Unsupported> {
        let (wishes, mut extents) = (Wishes::new(stage, config)?, stage.largest_tile());
        for (side, tile) in wishes.tile.into_iter().enumerate() {
            stage.set_along(side, &mut extents, &given(TILE[side], Ok(tile))?);
        }
        let mut slice = extents.clone();
        for side in [ROWS, COLUMNS] {
            let own = given(SLICE[side], rows_of(config, SLICE[side], &stage.along(side, &extents)))?;
            stage.set_along(side, &mut slice, &own);
        }
        let chain = |wishes: ChainWishes| -> Result<_, Unsupported> {
            let [left, right] = [0, 1].map(|side| given(KEEP[side], Ok(wishes.residence[side])));
            let (chunk, step) = (given(TILE_K, Ok(wishes.chunk))?, given(STEP_K, Ok(wishes.step))?);
            Ok(ChainTiling { chunk, step, residence: [left?, right?] })
        };
        let outer = given(ORDER, Ok(wishes.outer))?;
        let [first, second] = [outer, 1 - outer].map(|side| given(GRID[side], Ok(wishes.grid[side])));
        let prologue_slice = match stage.has_prologue() {
            true => given(PROLOGUE_SLICE, config.number(PROLOGUE_SLICE, 0..=u32::MAX as usize))?,
            false => 0,
        };
        let tiling = Self {
            extents,
            slice,
            outer,
            is_flat: wishes.is_flat,
            grid: [first?, second?],
            sum_slots: given(ACC_SLOTS, Ok(wishes.sum_slots))?,
            prologue_slice,
            chains: wishes.chains.into_iter().map(chain).try_collect()?,
        };
        stage.check(&tiling, config).map(|()| tiling)
    }

    /// The version 1 form.
    pub fn to_numbers(&self) -> Vec<usize> {
        let chains = self.chains.iter().flat_map(|chain| {
            [chain.chunk, chain.step, chain.residence[0].slots(), chain.residence[1].slots()]
        });
        let settings = [self.outer, self.grid[0], self.grid[1], self.sum_slots, self.prologue_slice];
        self.extents.iter().chain(&self.slice).copied().chain(settings).chain(chains).collect()
    }

    /// Numbers that version 1 cut down to what has an effect are cut down here.
    pub fn from_numbers(stage: &CubeStage, numbers: &mut &[usize]) -> Option<Self> {
        let axes = stage.nest.sizes.len();
        let [extents, slice] =
            [(); 2].map(|()| numbers.split_off(..axes).filter(|own| are_within(&stage.nest, own)));
        let (extents, slice) = (extents?.to_vec(), slice?.to_vec());
        let &[outer, outer_cores, inner_cores, sum_slots, prologue_slice] = numbers.split_off(..5)? else {
            return None;
        };
        let outer = outer.min(COLUMNS);
        let chain = |chain: &super::products::Chain| {
            let &[chunk, step, left, right] = numbers.split_off(..4)? else { return None };
            let residence = [left, right].map(|slots| Residence::with_slots(slots.min(MOST_SLOTS)));
            Some(ChainTiling {
                chunk,
                step: step.min(chunk.next_multiple_of(block_lanes(chain.lhs.dtype))),
                residence,
            })
        };
        let chains = stage.products.chains.iter().map(chain).collect::<Option<_>>()?;
        let tiles = stage.tile_counts(&extents, outer, false);
        let grid = [outer_cores.min(tiles[0]), inner_cores.min(tiles[1])];
        let is_boxed = stage.batch.iter().all(|axis| extents[axis.0] == 1)
            && slice.iter().zip(&extents).all(|(a, b)| a <= b);
        is_boxed.then_some(Self {
            extents,
            slice,
            outer,
            is_flat: false,
            grid,
            sum_slots,
            prologue_slice,
            chains,
        })
    }
}
