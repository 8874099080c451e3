//! A closed formula for a tiling's time. It only has to put the best tilings near the top.

use ge_isa::{BLOCK_BYTES, Instr, Space, block_lanes};
use ge_target::Target;

use super::sides::{Panel, Side};
use super::vector_work::VectorWork;
use crate::cube::CubeStage;
use crate::cube::accumulator::{SUM_BYTES, longest_step};
use crate::cube::fetch::Room;
use crate::cube::operand::Operand;
use crate::cube::products::{Chain, Products};
use crate::cube::tiling::{COLUMNS, ChainTiling, ROWS, Residence, Wishes};
use crate::nest::Axis;
use crate::stage::MARGIN_DIVISOR;
use crate::vector::steps::Action;

/// What a step of the depth costs its pipes in flags and latencies.
const STEP_OVERHEAD: f64 = 16.0;
/// The share of L2 that a loop can count on.
const USABLE_L2: f64 = 0.9;

/// A shape of tile, with a loop order and a grid.
pub struct Candidate<'a> {
    pub sides: [&'a Side; 2],
    /// The side whose tiles the outer loop goes through.
    pub outer: usize,
    pub is_flat: bool,
    /// For the outer and the inner loop: the cores that share it, and the iterations of each.
    pub grid: [usize; 2],
    pub rounds: [usize; 2],
    /// For each side, whether its operands stay in L1 from one tile to the next.
    pub kept: [bool; 2],
}

impl Candidate<'_> {
    fn tiles_per_core(&self) -> f64 {
        self.rounds[0] as f64 * self.rounds[1] as f64
    }

    /// About what one core loads.
    pub fn loaded_bytes(&self) -> f64 {
        let times = |side: usize| if self.kept[side] { self.rounds[0] as f64 } else { self.tiles_per_core() };
        [ROWS, COLUMNS].into_iter().map(|side| times(side) * self.sides[side].l1_bytes()).sum()
    }

    fn sums(&self) -> f64 {
        (self.sides[ROWS].length * self.sides[COLUMNS].length) as f64
    }
}

/// How long each resource is busy.
#[derive(Default)]
struct Busy {
    /// The Cube, and the loads into L0, for one tile.
    cube: f64,
    feed: f64,
    /// The loads from GM for all of a core's tiles, and those of them that nothing overlaps.
    loads: f64,
    exposed: f64,
    /// The matmuls that follow the last load.
    last: f64,
}

pub struct Rough<'a> {
    stage: &'a CubeStage,
    target: &'a Target,
    pub wishes: &'a Wishes,
    /// The slots of a streamed operand.
    stages: f64,
    pub batch: usize,
    products: usize,
    /// The products that prologues start from.
    inner_products: usize,
    chunk_granules: Vec<usize>,
    epilogue: VectorWork,
    /// The bytes of GM that the epilogue reads and writes for each sum.
    read_bytes: f64,
    written_bytes: f64,
}

impl<'a> Rough<'a> {
    pub fn new(stage: &'a CubeStage, target: &'a Target, wishes: &'a Wishes, stages: usize) -> Self {
        let sums = stage.epilogue[stage.products.chains[0].products[0].given].axes - Axis::UNIT;
        let (mut read_bytes, mut written_bytes) = (0.0, 0.0);
        for (_, step) in stage.epilogue.iter().filter(|(_, step)| step.axes.covers(sums)) {
            match &step.action {
                Action::Load(access) => read_bytes += access.dtype.bytes() as f64,
                Action::Store(access) => written_bytes += access.dtype.bytes() as f64,
                _ => {}
            }
        }
        Self {
            stage,
            target,
            wishes,
            stages: stages as f64,
            batch: stage.nest.points(stage.batch),
            products: stage.products.count(),
            inner_products: stage
                .products
                .operands()
                .filter_map(Operand::inner_products)
                .map(Products::count)
                .sum(),
            chunk_granules: stage.products.chains.iter().map(Chain::chunk_granule).collect(),
            epilogue: VectorWork::of(&stage.epilogue),
            read_bytes,
            written_bytes,
        }
    }

    fn latency(&self) -> f64 {
        self.target.costs.gm_latency as f64
    }

    /// What inner products leave of an L0 memory.
    fn l0_room(&self, space: Space) -> usize {
        self.target.capacity(space) / if self.inner_products > 0 { Room::INNER_SHARE } else { 1 }
    }

    /// The most columns that inner products can have, which is the longest chunk of the depth.
    fn most_inner_columns(&self, candidate: &Candidate) -> usize {
        let rows = candidate.sides[ROWS].length;
        let each =
            (self.l0_room(Space::L0c) / (rows * SUM_BYTES)).min(self.l0_room(Space::L0b) / (2 * BLOCK_BYTES));
        each.checked_div(self.inner_products).unwrap_or(usize::MAX)
    }

    /// How many such tiles L0C holds, up to 2. It is 0 if those that are wished for do not fit.
    pub fn sum_slots(&self, [rows, columns]: [&Side; 2]) -> usize {
        let most = self.l0_room(Space::L0c) / (rows.length * columns.length * SUM_BYTES * self.products);
        self.wishes.sum_slots.map_or(most.min(2), |slots| if slots <= most { slots } else { 0 })
    }

    /// How chain number `index` walks its depth, if its operands fit.
    pub fn chain_tiling(&self, candidate: &Candidate, index: usize) -> Option<ChainTiling> {
        let (chain, chains) = (&self.stage.products.chains[index], self.stage.products.chains.len());
        let wishes = &self.wishes.chains[index];
        let is_whole = [ROWS, COLUMNS].map(|side| match wishes.residence[side] {
            Some(residence) => residence != Residence::Streamed,
            None => candidate.kept[side] || chain.side(side).any(Operand::needs_whole_depth),
        });
        let [whole, streamed]: [Panel; 2] = [true, false].map(|wanted| {
            let sides = [ROWS, COLUMNS].into_iter().filter(|&side| is_whole[side] == wanted);
            sides.map(|side| candidate.sides[side].panels[index]).sum()
        });
        let room = (self.target.capacity(Space::L1) / chains) as f64;
        let slots = if 2.0 * whole.l1_bytes + streamed.l1_bytes.min(room / 4.0) <= room { 2 } else { 1 };
        let spare = room - slots as f64 * whole.l1_bytes;

        let (depth, granule) = (self.stage.nest.size(chain.lhs.depth), self.chunk_granules[index]);
        let granules = depth.div_ceil(granule);
        let most_granules =
            (spare / (self.stages * streamed.l1_bytes).max(1.0) * (depth as f64 / granule as f64)) as usize;
        let most_granules = most_granules.min(self.most_inner_columns(candidate) / granule);
        let group = chain.lhs.inner_group_width();
        let most_granules = most_granules
            .min(group.map_or(usize::MAX, |width| if is_whole[ROWS] { 0 } else { width / granule }));
        let least = wishes.chunk.or(wishes.step).unwrap_or(1).min(depth);
        if most_granules < least / granule || most_granules == 0 {
            return None;
        }
        // More chunks start the Cube sooner, but each costs a latency.
        let ideal =
            (streamed.load_cycles / (self.latency() * candidate.tiles_per_core())).sqrt().round() as usize;
        let chunks = ideal.max(granules.div_ceil(most_granules));
        let chunk = (granules.div_ceil(chunks) * granule).max(least.next_multiple_of(granule)).min(depth);
        let chunk = wishes.chunk.unwrap_or(chunk);

        let l0 = [self.l0_room(Space::L0a) / chains, self.l0_room(Space::L0b) / self.products];
        let longest = longest_step(l0, candidate.sides.map(|side| side.length), chain.lhs.dtype)?;
        let step = chunk.div_ceil(chunk.div_ceil(longest)).next_multiple_of(block_lanes(chain.lhs.dtype));
        let step = Some(wishes.step.unwrap_or(step)).filter(|&step| step <= longest)?;
        let residence =
            is_whole.map(|whole| if whole { Residence::Whole { slots } } else { Residence::Streamed });
        Some(ChainTiling { chunk, step, residence })
    }

    /// How many times a core loads the whole of one side's operands.
    fn load_count(&self, candidate: &Candidate, chain: &Chain, side: usize) -> f64 {
        let follows_inner_loop =
            candidate.outer == ROWS && side == ROWS && self.stage.products.group_width().is_some();
        if !candidate.kept[side] || follows_inner_loop {
            candidate.tiles_per_core()
        } else if side == candidate.outer
            || chain.side(side).any(|operand| operand.axes.meets(self.stage.batch))
        {
            candidate.rounds[0] as f64
        } else {
            1.0
        }
    }

    fn add_chain(&self, busy: &mut Busy, candidate: &Candidate, index: usize) -> Option<()> {
        let (chain, tiling) = (&self.stage.products.chains[index], self.chain_tiling(candidate, index)?);
        let (depth, dtype) = (self.stage.nest.size(chain.lhs.depth), chain.lhs.dtype);
        let ([m, n], k) = (candidate.sides.map(|side| side.length as u64), depth as u64);
        let (dst, src, src_stride, transposed) = ((), (), 0, false);
        let cycles = |instr: Instr<(), u64>| self.target.cost(&instr).busy as f64;
        let (products, chunks) = (chain.products.len() as f64, depth.div_ceil(tiling.chunk) as f64);
        let overhead = chunks * tiling.chunk.div_ceil(tiling.step) as f64 * STEP_OVERHEAD;
        busy.cube +=
            overhead + products * cycles(Instr::Mmad { dtype, dst, a: (), b: (), m, k, n, accumulate: 0 });
        busy.feed +=
            overhead + cycles(Instr::LoadA { dtype, transposed, dst, src, rows: m, depth: k, src_stride });
        busy.feed +=
            products * cycles(Instr::LoadB { dtype, transposed, dst, src, rows: n, depth: k, src_stride });

        busy.last = busy.cube.max(busy.feed) / if candidate.kept == [true; 2] { 1.0 } else { chunks };
        if candidate.kept != [true; 2] {
            busy.loads += candidate.tiles_per_core() * chunks * self.latency();
        }
        for side in [ROWS, COLUMNS] {
            let (count, each) =
                (self.load_count(candidate, chain, side), candidate.sides[side].panels[index].load_cycles);
            busy.loads += count * each;
            busy.exposed += match tiling.residence[side] {
                Residence::Streamed => each / chunks,
                Residence::Whole { slots: 1 } => each * count,
                Residence::Whole { .. } => each,
            };
        }
        Some(())
    }

    /// The operands take DRAM so many `dram_cycles`, if each is read once.
    pub fn cycles(&self, candidate: &Candidate, dram_cycles: u64) -> Option<f64> {
        let mut busy = Busy { exposed: self.latency(), ..Busy::default() };
        for index in 0..self.stage.products.chains.len() {
            self.add_chain(&mut busy, candidate, index)?;
        }
        let (target, tiles, sums) = (self.target, candidate.tiles_per_core(), candidate.sums());
        let vector = sums * self.epilogue.per_element + self.epilogue.latency;
        let store = sums * self.written_bytes / target.gm_write_rate as f64 + self.latency();
        let loads =
            busy.loads + tiles * (sums * self.read_bytes / target.gm_read_rate as f64 + self.latency());
        let (product, epilogue) = (busy.cube.max(busy.feed), vector.max(store));
        let period =
            if self.sum_slots(candidate.sides) == 2 { product.max(epilogue) } else { product + epilogue };
        let core = (busy.exposed + (tiles - 1.0) * period + product).max(loads) + vector + store;
        let dram = dram_cycles as f64 + self.refetched_bytes(candidate) / target.dram_rate as f64;
        Some(core.max(dram + busy.last + vector + store) + core / MARGIN_DIVISOR as f64)
    }

    /// What the loops read again after L2 has lost it.
    pub fn refetched_bytes(&self, candidate: &Candidate) -> f64 {
        let order = [candidate.outer, 1 - candidate.outer];
        let ([outer, inner], [keeps_outer, keeps_inner]) =
            (order.map(|side| candidate.sides[side]), order.map(|side| candidate.kept[side]));
        // The cores of a flat loop are at work on a run of tiles.
        let cores = candidate.grid[0];
        let grid = if candidate.is_flat {
            [cores.div_ceil(inner.tiles), cores.min(inner.tiles)]
        } else {
            candidate.grid
        };
        let [outer_cores, inner_cores] = grid.map(|cores| cores as f64);
        let per_inner_tile =
            inner.l1_bytes() + outer_cores * candidate.sums() * (self.read_bytes + self.written_bytes);
        let overflows = |inner_tiles: f64| {
            outer_cores * outer.l1_bytes() + inner_tiles * per_inner_tile
                > USABLE_L2 * self.target.l2_bytes() as f64
        };
        let mut bytes = 0.0;
        if !keeps_inner && overflows(inner.tiles as f64) {
            let passes = outer.tiles.div_ceil(grid[0]);
            bytes += (passes - 1) as f64 * inner.tiles as f64 * inner.l1_bytes();
        }
        if !keeps_outer && overflows(inner_cores) {
            bytes += (inner.tiles.div_ceil(grid[1]) - 1) as f64 * outer.tiles as f64 * outer.l1_bytes();
        }
        bytes * self.batch as f64
    }
}
