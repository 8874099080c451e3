//! The Cube schedule: products, each with any prologue, and one epilogue on their sums.
//!
//! The cores form a grid over two loops, one through the row tiles and one through the column tiles.
//! An operand either streams through L1 in chunks of the depth, or stays there whole while the loop
//! that it does not depend on runs.

pub mod accumulator;
pub mod drain;
pub mod fetch;
pub mod operand;
pub mod patches;
pub mod products;
mod rules;
mod search;
pub mod tiling;

use ge_target::Target;
use itertools::Itertools;

use self::fetch::Room;
use self::operand::Operand;
use self::products::{Chain, Multiplier, Products};
use self::tiling::{GRID, Tiling};
use crate::config::Key;
use crate::nest::{Axis, AxisSet, Nest};
use crate::stage::{Seam, Stage, Terms, TryOut};
use crate::tile::Builder;
use crate::vector::emitter::Emitter;
use crate::vector::select::Selection;
use crate::vector::steps::{StepId, Steps};
use crate::view::Frame;
use crate::{Config, Unsupported};

/// A core is well fed by a tile of about so many sums.
const AMPLE_TILE: usize = 64 * 128;
/// A part of the depth that is shorter does not pay for the wait.
const SHORTEST_PART: usize = 512;

pub struct CubeStage {
    nest: Nest,
    products: Products,
    /// The parallel axes along which a tile has one entry.
    batch: AxisSet,
    epilogue: Steps,
    stores: Vec<StepId>,
    frame: Frame,
}

impl CubeStage {
    pub fn new(nest: Nest) -> Result<Self, Unsupported> {
        let mut selection = Selection::new(&nest);
        let products = Products::find(&nest, nest.roots(), &mut selection)?;
        let products = products.ok_or_else(|| Unsupported::new("its product is not used"))?;
        let stores = selection.stores()?;
        let epilogue = selection.steps;
        let tiled = products.rows.iter().copied().collect::<AxisSet>() | products.column;
        if (products.axes - tiled).meets(epilogue.reduced()) {
            return Err(Unsupported::new("it reduces over a batch of products"));
        }
        let frame = epilogue.frame(products.column, &products.rows)?;
        let batch = nest.parallel - tiled - epilogue.reduced();
        Ok(Self { nest, products, batch, epilogue, stores, frame })
    }

    /// The axes of the outer and the inner loop over tiles.
    fn loops(&self, extents: &[usize], outer: usize, is_flat: bool) -> [Vec<(Axis, usize)>; 2] {
        let [mut outer, mut inner] = [outer, 1 - outer].map(|side| self.axes(side).to_vec());
        if is_flat {
            outer.append(&mut inner);
        }
        let tile = |axes: Vec<Axis>| axes.into_iter().map(|axis| (axis, extents[axis.0])).collect();
        [tile(self.batch.iter().chain(outer).collect()), tile(inner)]
    }

    /// How many tiles each of those loops has.
    fn tile_counts(&self, extents: &[usize], outer: usize, is_flat: bool) -> [usize; 2] {
        let count = |&(axis, extent): &(Axis, usize)| self.nest.size(axis).div_ceil(extent);
        self.loops(extents, outer, is_flat).map(|tile| tile.iter().map(count).product())
    }

    fn tile(&self, b: &mut Builder, tiling: &Tiling, multiplier: &mut Multiplier, emitter: &mut Emitter) {
        let sums = multiplier.sums(b, &tiling.chains, tiling.sum_slots);
        let slice = |axes: &[Axis]| axes.iter().map(|&axis| (axis, tiling.slice[axis.0])).collect_vec();
        // Columns change slowest, so that what varies only along them is loaded once.
        b.for_each_tile(&slice(&[self.products.column]), |b| {
            b.for_each_tile(&slice(&self.products.rows), |b| {
                emitter.prefetch(b, &self.stores);
                multiplier.drain(b, &sums, emitter);
                emitter.evaluate(b, &self.stores);
            });
        });
    }
}

impl Stage for CubeStage {
    fn nest(&self) -> &Nest {
        &self.nest
    }

    fn keys(&self) -> Vec<Key> {
        self.setting_keys()
    }

    fn search(&self, terms: Terms, try_out: TryOut) -> Result<(), Unsupported> {
        search::search(self, terms, try_out)
    }

    fn generate(
        &self,
        b: &mut Builder,
        target: &Target,
        config: &Config,
        cores: usize,
    ) -> Result<(), Unsupported> {
        let tiling = Tiling::from_config(self, config)?;
        if tiling.cores() > cores {
            let [rows, columns] = [0, 1].map(|side| format!("{}={}", GRID[side], tiling.grid_of(side)));
            return Err(Unsupported::new(format!(
                "{rows} and {columns} take {} cores, and it has {cores}",
                tiling.cores()
            )));
        }
        let mut multiplier = Multiplier::new(&self.products, Room::new(target, tiling.prologue_slice));
        let mut emitter = Emitter::new(&self.epilogue, &self.frame, &[], &self.stores);
        let [outer, inner] = self.loops(&tiling.extents, tiling.outer, tiling.is_flat);
        b.nest(&self.nest, &[], tiling.cores(), |b, core| {
            b.share_tiles(&outer, &(core / tiling.grid[1]), tiling.grid[0], |b| {
                if let Some(split) = self.nest.split {
                    b.bind(split.axis, b.part(split));
                }
                b.share_tiles(&inner, &(core % tiling.grid[1]), tiling.grid[1], |b| {
                    self.tile(b, &tiling, &mut multiplier, &mut emitter);
                });
            });
        })
    }

    fn refetched_bytes(&self, target: &Target, config: &Config) -> u64 {
        Tiling::from_config(self, config).map_or(0, |tiling| search::refetched_bytes(self, target, &tiling))
    }

    fn seam(&self) -> Result<Seam, Unsupported> {
        let (axis, operands) = (self.products.chains[0].lhs.depth, || self.products.operands());
        let is_cut_short = |operand: &Operand| {
            operand
                .patches()
                .is_some_and(|patches| patches.planes * operand.depth_granule() < self.nest.size(axis))
        };
        if operands().any(|operand| operand.depth != axis || operand.inner_products().is_some()) {
            return Err(Unsupported::new("its products differ in their K"));
        }
        if self.nest.ranged().contains(axis) {
            return Err(Unsupported::new("a run decides its K"));
        }
        if operands().any(Operand::needs_whole_depth) {
            return Err(Unsupported::new("an operand is reduced along K"));
        }
        if self.products.group_width().is_some() || operands().any(is_cut_short) {
            return Err(Unsupported::new("its convolution is grouped"));
        }
        let sums = self.nest.points(self.products.axes - self.batch);
        Ok(Seam {
            axis,
            granule: self.products.chains.iter().map(Chain::chunk_granule).fold(1, num_integer::lcm),
            lanes: Some(self.products.column),
            busy_cores: self.nest.points(self.batch) * sums.div_ceil(AMPLE_TILE),
            useful_parts: self.nest.size(axis) / SHORTEST_PART,
        })
    }

    fn read_tiling(&self, numbers: &mut &[usize]) -> Option<Config> {
        Some(Tiling::from_numbers(self, numbers)?.to_config(self))
    }

    fn write_tiling(&self, config: &Config) -> Option<Vec<usize>> {
        Tiling::from_config(self, config)
            .ok()
            .filter(|tiling| !tiling.is_flat)
            .map(|tiling| tiling.to_numbers())
    }
}
