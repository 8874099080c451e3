//! The Cube schedule: products, each with any prologue, and one epilogue on their sums.
//!
//! The cores form a grid over two loops, one through the row tiles and one through the column tiles.
//! An operand either streams through L1 in chunks of the depth, or stays there whole while the loop
//! that it does not depend on runs.

pub mod accumulator;
pub mod drain;
pub mod fetch;
pub mod operand;
mod patches;
pub mod products;
mod search;
pub mod tiling;

use ge_target::Target;
use itertools::Itertools;

use self::fetch::Room;
use self::products::{Multiplier, Products};
use self::tiling::Tiling;
use crate::Unsupported;
use crate::nest::{Axis, AxisSet, Nest};
use crate::program::{Builder, Expr, Var};
use crate::stage::{Stage, TryOut};
use crate::vector::emitter::Emitter;
use crate::vector::lower::Lowering;
use crate::vector::steps::{StepId, Steps};
use crate::vector::view::Frame;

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
        let mut lowering = Lowering::new(&nest);
        let products = Products::find(&nest, nest.stores.iter().map(|store| store.value), &mut lowering)?;
        let products = products.ok_or_else(|| Unsupported::new("its product is not used"))?;
        let stores = lowering.stores()?;
        let epilogue = lowering.steps;
        let tiled = products.rows.iter().copied().collect::<AxisSet>() | products.column;
        if (products.axes - tiled).meets(epilogue.reduced()) {
            return Err(Unsupported::new("it reduces over a batch of products"));
        }
        let frame = epilogue.frame(products.column, &products.rows)?;
        let batch = nest.parallel - tiled - epilogue.reduced();
        Ok(Self { nest, products, batch, epilogue, stores, frame })
    }

    /// The axes of the outer and the inner loop over tiles.
    fn loops(&self, extents: &[usize], columns_outside: bool) -> [Vec<(Axis, usize)>; 2] {
        let (rows, columns) = (self.products.rows.clone(), vec![self.products.column]);
        let (outer, inner) = if columns_outside { (columns, rows) } else { (rows, columns) };
        let tile = |axes: Vec<Axis>| axes.into_iter().map(|axis| (axis, extents[axis.0])).collect();
        [tile(self.batch.iter().chain(outer).collect()), tile(inner)]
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

    fn tiling_len(&self) -> usize {
        Tiling::encoded_len(self)
    }

    fn search(
        &self,
        target: &Target,
        cores: usize,
        breadth: usize,
        try_out: TryOut,
    ) -> Result<(), Unsupported> {
        search::search(self, target, cores, breadth, try_out);
        Ok(())
    }

    fn generate(
        &self,
        b: &mut Builder,
        target: &Target,
        tiling: &[usize],
        cores: usize,
    ) -> Result<(), Unsupported> {
        let tiling = Tiling::decode(self, tiling)
            .filter(|tiling| tiling.cores() <= cores)
            .ok_or_else(Unsupported::bad_tiling)?;
        let mut multiplier = Multiplier::new(&self.products, Room::new(target, tiling.prologue_slice));
        let mut emitter = Emitter::new(&self.epilogue, &self.frame, &[], &self.stores);
        let ([outer, inner], core) =
            (self.loops(&tiling.extents, tiling.columns_outside), Expr::from(Var::CORE));
        b.stage(target, &self.nest.sizes, tiling.cores(), cores, |b| {
            b.share_tiles(&outer, &(&core / tiling.grid[1]), tiling.grid[0], |b| {
                b.share_tiles(&inner, &(&core % tiling.grid[1]), tiling.grid[1], |b| {
                    self.tile(b, &tiling, &mut multiplier, &mut emitter);
                });
            });
        })
    }
}
