//! Ranks the Cube's tilings by a closed formula, so that only the best few need generating.

use ge_isa::{BLOCK_BYTES, FRACTAL_BYTES, FRACTAL_ROWS, REPEAT_BYTES, Space};
use ge_target::{GM_LATENCY, Target};
use ge_tensor::DType;
use itertools::{Itertools, iproduct};

use super::accumulator::longest_step;
use super::operand::{Operand, Source};
use super::tiling::{ChainTiling, Residence, Tiling};
use super::{Chain, CubeStage, patches};
use crate::nest::Axis;
use crate::stage::Choice;
use crate::vector::steps::{Action, Steps};
use crate::vector::view::block_lanes;

/// The most rows or columns in a tile.
const LONGEST_SIDE: usize = 1024;
/// What a step of the depth costs its pipes in flags and latencies.
const STEP_OVERHEAD: f64 = 16.0;
const VECTOR_LATENCY: f64 = 26.0;

/// One operand's tile, for all of the depth.
#[derive(Clone, Copy)]
struct Panel {
    l1_bytes: f64,
    load_cycles: f64,
}

/// The rows or the columns of a tile.
struct Side {
    extents: Vec<(Axis, usize)>,
    tiles: usize,
    /// In L0, so a multiple of 16.
    length: usize,
    /// For each chain, its operands on this side.
    panels: Vec<Panel>,
}

struct Ranked<'a> {
    cycles: f64,
    sides: [&'a Side; 2],
    columns_outside: bool,
    grid: [usize; 2],
    kept: [bool; 2],
    refetched_bytes: u64,
}

struct Search<'a> {
    stage: &'a CubeStage,
    target: &'a Target,
    batch: usize,
    products: usize,
    /// The epilogue's cycles for each sum, and its latency.
    epilogue: (f64, f64),
    /// The bytes of GM that the epilogue reads and writes for each sum.
    epilogue_bytes: [f64; 2],
    granules: Vec<usize>,
}

pub fn search(
    stage: &CubeStage,
    target: &Target,
    cores: usize,
    breadth: usize,
    try_out: &mut dyn FnMut(Choice) -> bool,
) {
    let search = Search::new(stage, target);
    let (rows, columns) = (search.sides(&stage.rows, 0), search.sides(&[stage.column], 1));
    let mut ranked = Vec::new();
    for sides in iproduct!(&rows, &columns).map(|(rows, columns)| [rows, columns]) {
        if search.sum_bytes(sides) <= target.capacity(Space::L0c) {
            let mut variants = search.variants(sides, cores);
            variants.sort_by(|a, b| a.cycles.total_cmp(&b.cycles));
            ranked.extend(variants.into_iter().take(2));
        }
    }
    ranked.sort_by(|a, b| a.cycles.total_cmp(&b.cycles));
    ranked.iter().filter(|ranked| search.offer(ranked, try_out)).take(breadth).count();
}

/// Roughly, the Vector unit's cycles for each element of the largest tile, and the sum of its latencies.
fn vector_work(steps: &Steps) -> (f64, f64) {
    let widest = steps.iter().map(|(_, step)| step.axes.iter().count()).max().unwrap_or(0);
    let computed = || {
        steps
            .iter()
            .map(|(_, step)| step)
            .filter(|step| !matches!(step.action, Action::Load(_) | Action::Store(_)))
    };
    let full = computed().filter(|step| step.axes.iter().count() == widest);
    (
        full.map(|step| 1.6 * step.dtype.bytes() as f64 / REPEAT_BYTES as f64).sum(),
        computed().count() as f64 * VECTOR_LATENCY,
    )
}

impl<'a> Search<'a> {
    fn new(stage: &'a CubeStage, target: &'a Target) -> Self {
        let sums = stage.epilogue[stage.chains[0].products[0].1].axes - Axis::UNIT;
        let moved = |is_store: bool| -> f64 {
            let bytes = stage.epilogue.iter().filter_map(|(_, step)| match &step.action {
                Action::Load(access) if !is_store && step.axes.covers(sums) => Some(access.dtype.bytes()),
                Action::Store(access) if is_store && step.axes.covers(sums) => Some(access.dtype.bytes()),
                _ => None,
            });
            bytes.sum::<usize>() as f64
        };
        Self {
            stage,
            target,
            batch: stage.nest.points(stage.batch),
            products: stage.chains.iter().map(|chain| chain.products.len()).sum(),
            epilogue: vector_work(&stage.epilogue),
            epilogue_bytes: [moved(false), moved(true)],
            granules: stage.chains.iter().map(Chain::chunk_granule).collect(),
        }
    }

    /// The ways to take a run of `axes`: one axis is divided, those inside it are whole.
    fn sides(&self, axes: &[Axis], which: usize) -> Vec<Side> {
        let size = |axis: Axis| self.stage.nest.size(axis);
        let mut tiles: Vec<Vec<usize>> = vec![axes.iter().map(|&axis| size(axis)).collect()];
        for (index, &axis) in axes.iter().enumerate() {
            let inner = tiles[0][index + 1..].iter().product::<usize>();
            let granule = self.stage.granule(axis).max(if inner == 1 { FRACTAL_ROWS } else { 1 });
            // Lengths get sparser as they grow.
            let lengths = std::iter::successors(Some(1), |&fractals| Some(fractals + 1 + fractals / 8));
            for length in lengths
                .map(|fractals| fractals * FRACTAL_ROWS)
                .take_while(|&length| length < LONGEST_SIDE)
                .chain([LONGEST_SIDE / 2, LONGEST_SIDE])
            {
                let parts = size(axis).div_ceil((length / inner).max(1));
                let even = size(axis).div_ceil(parts).next_multiple_of(granule);
                for extent in [even, self.stage.granule(axis)].into_iter().filter(|_| inner <= length) {
                    if extent > 1 || inner > 1 {
                        tiles.push(
                            [vec![1; index], vec![extent.min(size(axis))], tiles[0][index + 1..].to_vec()]
                                .concat(),
                        );
                    }
                }
            }
        }
        let side = |extents: Vec<usize>| self.side(axes.iter().copied().zip(extents).collect(), which);
        tiles.into_iter().unique().filter_map(side).collect()
    }

    fn side(&self, extents: Vec<(Axis, usize)>, which: usize) -> Option<Side> {
        let stage = self.stage;
        let extent = |axis: Axis| extents.iter().find(|dim| dim.0 == axis).map_or(1, |dim| dim.1);
        let operands = |chain: &'a Chain| {
            chain.operands().enumerate().filter(|operand| operand.0.min(1) == which).map(|operand| operand.1)
        };
        let length =
            stage.chains.iter().flat_map(operands).map(|operand| operand.row_strides(extent).1).max()?;
        if length > LONGEST_SIDE || !extents.iter().all(|&(axis, extent)| stage.allows_extent(axis, extent)) {
            return None;
        }
        let add = |a: Panel, b: Panel| Panel {
            l1_bytes: a.l1_bytes + b.l1_bytes,
            load_cycles: a.load_cycles + b.load_cycles,
        };
        Some(Side {
            tiles: extents.iter().map(|&(axis, extent)| stage.nest.size(axis).div_ceil(extent)).product(),
            length: length.next_multiple_of(FRACTAL_ROWS),
            panels: stage
                .chains
                .iter()
                .filter_map(|chain| operands(chain).map(|operand| self.panel(operand, &extent)).reduce(add))
                .collect(),
            extents,
        })
    }

    fn panel(&self, operand: &Operand, extent: &impl Fn(Axis) -> usize) -> Panel {
        let nest = &self.stage.nest;
        let burst = |bytes: usize| {
            bytes.next_multiple_of(BLOCK_BYTES).div_ceil(self.target.gm_read_rate as usize) as f64
        };
        let (depth, size, c0) = (nest.size(operand.depth), operand.dtype.bytes(), block_lanes(operand.dtype));
        let rows: usize = operand.rows.iter().map(|&axis| extent(axis)).product();
        let bytes = if operand.transposed {
            rows.next_multiple_of(c0) * depth
        } else {
            rows * depth.next_multiple_of(c0)
        } * size;
        let (l1_bytes, load_cycles) = match &operand.source {
            Source::Patches(patches) => {
                let pixels = patches.pixels(extent);
                let [height, width] =
                    patches::footprint(patches, pixels, patches.pixels(|axis| nest.size(axis)));
                let lines = rows / (pixels[0] * pixels[1]) * depth / operand.depth_granule() * height;
                (lines * width * BLOCK_BYTES, lines as f64 * burst(width * BLOCK_BYTES))
            }
            Source::Stored(access) if access.blocked.is_some() => {
                (bytes, depth.div_ceil(c0) as f64 * burst(rows * BLOCK_BYTES))
            }
            Source::Stored(_) if operand.transposed => (bytes, 1.4 * depth as f64 * burst(rows * size)),
            Source::Stored(_) => (bytes, 1.4 * rows as f64 * burst(depth * size)),
            Source::Supplied => (bytes, 0.0),
            Source::Computed { steps, .. } => {
                (bytes, burst(bytes) + vector_work(steps).0 * (rows * depth) as f64)
            }
        };
        Panel { l1_bytes: l1_bytes as f64, load_cycles }
    }

    fn sum_bytes(&self, [rows, columns]: [&Side; 2]) -> usize {
        rows.length * columns.length * 4 * self.products
    }

    fn variants<'s>(&self, sides: [&'s Side; 2], cores: usize) -> Vec<Ranked<'s>> {
        let mut variants = Vec::new();
        for columns_outside in [false, true] {
            let (outer, inner) = (usize::from(columns_outside), usize::from(!columns_outside));
            let tiles = [self.batch * sides[outer].tiles, sides[inner].tiles];
            // A grid uses no more cores than shorten its longest run of tiles.
            let fewest = |tiles: usize, cores: usize| tiles.div_ceil(tiles.div_ceil(cores));
            let grids = (1..=cores.min(tiles[0]))
                .map(|first| [fewest(tiles[0], cores / (cores / first)), fewest(tiles[1], cores / first)]);
            for grid in grids.dedup() {
                let rounds = [0, 1].map(|level| tiles[level].div_ceil(grid[level]));
                for (keep_outer, keep_inner) in [(false, false), (true, false), (false, true), (true, true)] {
                    // Keeping an operand pays only if it is used again.
                    let pays = (!keep_outer || rounds[1] > 1)
                        && (!keep_inner || sides[inner].tiles == 1 && rounds[0] > 1);
                    let kept =
                        if columns_outside { [keep_inner, keep_outer] } else { [keep_outer, keep_inner] };
                    let mut ranked =
                        Ranked { cycles: 0.0, sides, columns_outside, grid, kept, refetched_bytes: 0 };
                    if pays && let Some(cycles) = self.cycles(&ranked, rounds) {
                        ranked.refetched_bytes = self.refetched_bytes(&ranked, rounds);
                        ranked.cycles = cycles
                            .max(ranked.refetched_bytes as f64 / self.target.dram_rate as f64 + cycles / 4.0);
                        variants.push(ranked);
                    }
                }
            }
        }
        variants
    }

    /// How many times a core loads one side's whole operands.
    fn loads(&self, ranked: &Ranked, rounds: [usize; 2], side: usize) -> usize {
        let varies_with_batch = || {
            self.stage
                .chains
                .iter()
                .flat_map(Chain::operands)
                .nth(side)
                .is_some_and(|operand| operand.axes.meets(self.stage.batch))
        };
        if !ranked.kept[side] || side == 0 && self.stage.group_width().is_some() && !ranked.columns_outside {
            rounds[0] * rounds[1]
        } else if side == usize::from(ranked.columns_outside) || varies_with_batch() {
            rounds[0]
        } else {
            1
        }
    }

    /// How one chain walks its depth, with `tiles` tiles on each core.
    fn chain_tiling(&self, ranked: &Ranked, index: usize, tiles: usize) -> Option<ChainTiling> {
        let (chain, chains) = (&self.stage.chains[index], self.stage.chains.len());
        let (depth, dtype, granule) =
            (self.stage.nest.size(chain.lhs.depth), chain.lhs.dtype, self.granules[index]);
        let panels = ranked.sides.map(|side| side.panels[index]);
        let whole = [
            ranked.kept[0] || chain.lhs.needs_whole_depth(),
            ranked.kept[1] || chain.products.iter().any(|product| product.0.needs_whole_depth()),
        ];
        let total = |kept: bool, of: fn(&Panel) -> f64| -> f64 {
            (0..2).filter(|&side| whole[side] == kept).map(|side| of(&panels[side])).sum()
        };
        let (kept_bytes, streamed_bytes) =
            (total(true, |panel| panel.l1_bytes), total(false, |panel| panel.l1_bytes));
        let room = (self.target.capacity(Space::L1) / chains) as f64;
        let slots = if 2.0 * kept_bytes + streamed_bytes.min(room / 4.0) <= room { 2 } else { 1 };
        let left = room - slots as f64 * kept_bytes;
        let units = depth.div_ceil(granule);
        let most_units = if streamed_bytes > 0.0 {
            (left / (2.0 * streamed_bytes) * (depth as f64 / granule as f64)) as usize
        } else {
            units
        };
        if left < 0.0 || most_units == 0 {
            return None;
        }
        // More chunks start the Cube sooner, but each costs a latency.
        let wanted = (total(false, |panel| panel.load_cycles) / (GM_LATENCY as f64 * tiles as f64))
            .sqrt()
            .round() as usize;
        let chunk = (units.div_ceil(wanted.max(units.div_ceil(most_units))) * granule).min(depth);
        let l0 =
            [self.target.capacity(Space::L0a) / chains, self.target.capacity(Space::L0b) / self.products];
        let longest = longest_step(l0, ranked.sides.map(|side| side.length), dtype, block_lanes(dtype));
        let step = chunk.div_ceil(chunk.div_ceil(longest.max(1))).next_multiple_of(block_lanes(dtype));
        let residence =
            whole.map(|whole| if whole { Residence::Whole { slots } } else { Residence::Streamed });
        (longest > 0).then_some(ChainTiling { chunk, step, residence })
    }

    fn cycles(&self, ranked: &Ranked, rounds: [usize; 2]) -> Option<f64> {
        let (target, latency, tiles) = (self.target, GM_LATENCY as f64, (rounds[0] * rounds[1]) as f64);
        let [m, n] = ranked.sides.map(|side| (side.length / FRACTAL_ROWS) as f64);
        let sums = m * n * (FRACTAL_ROWS * FRACTAL_ROWS) as f64;
        let (mut cube, mut feed, mut loads, mut start) = (0.0, 0.0, 0.0, latency);
        for (index, chain) in self.stage.chains.iter().enumerate() {
            let tiling = self.chain_tiling(ranked, index, rounds[0] * rounds[1])?;
            let (depth, products) = (self.stage.nest.size(chain.lhs.depth), chain.products.len() as f64);
            let blocks = depth.div_ceil(block_lanes(chain.lhs.dtype)) as f64;
            let chunks = depth.div_ceil(tiling.chunk) as f64;
            let overhead = chunks * tiling.chunk.div_ceil(tiling.step) as f64 * STEP_OVERHEAD;
            let to_l0 = FRACTAL_BYTES as f64
                * (m / target.l1_to_l0a_rate as f64 + products * n / target.l1_to_l0b_rate as f64);
            cube +=
                blocks * m * n * products * if chain.lhs.dtype == DType::F32 { 2.0 } else { 1.0 } + overhead;
            feed += blocks * to_l0 + overhead;
            loads += if ranked.kept == [true; 2] { 0.0 } else { tiles * chunks * latency };
            for side in 0..2 {
                let (times, cycles) =
                    (self.loads(ranked, rounds, side) as f64, ranked.sides[side].panels[index].load_cycles);
                loads += times * cycles;
                start += match tiling.residence[side] {
                    Residence::Streamed => cycles / chunks,
                    Residence::Whole { slots } => cycles * if slots == 1 { times } else { 1.0 },
                };
            }
        }
        let vector = sums * self.epilogue.0 + self.epilogue.1;
        let store = sums * self.epilogue_bytes[1] / target.gm_write_rate as f64 + latency;
        loads += tiles * (sums * self.epilogue_bytes[0] / target.gm_read_rate as f64 + latency);
        let overlaps = 2 * self.sum_bytes(ranked.sides) <= target.capacity(Space::L0c);
        let (product, epilogue) = (cube.max(feed), vector.max(store));
        let period = if overlaps { product.max(epilogue) } else { product + epilogue };
        Some(start + ((tiles - 1.0) * period + product).max(loads - start) + vector + store)
    }

    /// What the loops read again after L2 has lost it.
    fn refetched_bytes(&self, ranked: &Ranked, rounds: [usize; 2]) -> u64 {
        let order = if ranked.columns_outside { [1, 0] } else { [0, 1] };
        let [outer, inner] = order.map(|side| ranked.sides[side]);
        let [outer_panel, inner_panel] =
            [outer, inner].map(|side| side.panels.iter().map(|panel| panel.l1_bytes).sum::<f64>());
        let [outer_cores, inner_cores] = ranked.grid.map(|cores| cores as f64);
        let results = (outer.length * inner.length) as f64
            * (self.epilogue_bytes[0] + self.epilogue_bytes[1])
            * outer_cores;
        let l2 = 0.9 * self.target.l2_bytes() as f64;
        let mut bytes = 0.0;
        if outer_cores * outer_panel + inner.tiles as f64 * (inner_panel + results) > l2
            && !ranked.kept[order[1]]
        {
            bytes += (outer.tiles.div_ceil(ranked.grid[0]) - 1) as f64 * inner.tiles as f64 * inner_panel;
        }
        if outer_cores * outer_panel + inner_cores * (inner_panel + results) > l2 && !ranked.kept[order[0]] {
            bytes += (rounds[1] - 1) as f64 * outer.tiles as f64 * outer_panel;
        }
        (bytes * self.batch as f64) as u64
    }

    /// Completes a ranked tiling with the largest slices that fit in UB, and says whether any did.
    fn offer(&self, ranked: &Ranked, try_out: &mut dyn FnMut(Choice) -> bool) -> bool {
        let stage = self.stage;
        let mut extents = stage.nest.sizes.clone();
        let tiled = ranked.sides.iter().flat_map(|side| side.extents.iter().copied());
        stage
            .batch
            .iter()
            .map(|axis| (axis, 1))
            .chain(tiled)
            .for_each(|(axis, extent)| extents[axis.0] = extent);
        let tiles = (self.batch * ranked.sides[0].tiles * ranked.sides[1].tiles)
            .div_ceil(ranked.grid[0] * ranked.grid[1]);
        let Some(chains) =
            (0..stage.chains.len()).map(|index| self.chain_tiling(ranked, index, tiles)).collect()
        else {
            return false;
        };
        let sum_slots =
            if 2 * self.sum_bytes(ranked.sides) <= self.target.capacity(Space::L0c) { 2 } else { 1 };
        let (columns_outside, grid) = (ranked.columns_outside, ranked.grid);
        let mut tiling = Tiling {
            slice: extents.clone(),
            extents,
            columns_outside,
            grid,
            sum_slots,
            prologue_slice: 0,
            chains,
        };

        let has_prologue = stage
            .chains
            .iter()
            .flat_map(Chain::operands)
            .any(|operand| matches!(operand.source, Source::Computed { .. }));
        let (mut budget, mut fitted, mut previous) = (self.target.capacity(Space::Ub) / 6, 0, None);
        while fitted < 2 && budget >= FRACTAL_ROWS * FRACTAL_ROWS {
            tiling.prologue_slice = if has_prologue { budget / 2 } else { 0 };
            if let Some(slice) = self.slice(&tiling.extents, budget) {
                tiling.slice = slice;
                let numbers = tiling.encode();
                if previous.replace(numbers.clone()).is_none_or(|previous| previous != numbers) {
                    fitted += usize::from(try_out(Choice {
                        tiling: numbers,
                        cores: tiling.cores(),
                        refetched_bytes: ranked.refetched_bytes,
                    }));
                }
            }
            budget /= 2;
        }
        fitted > 0
    }

    /// The largest slice of up to `budget` sums, and of those the one with the longest bursts.
    fn slice(&self, extents: &[usize], budget: usize) -> Option<Vec<usize>> {
        let stage = self.stage;
        let parts = |axis: Axis, granule: usize| {
            let extent = extents[axis.0];
            (1..=extent.min(32))
                .chain([extent])
                .map(move |parts| extent.div_ceil(parts).next_multiple_of(granule).min(extent))
                .dedup()
        };
        let mut row_slices = vec![extents.to_vec()];
        for (index, &axis) in stage.rows.iter().enumerate() {
            for extent in parts(axis, 1).chain(parts(axis, super::accumulator::DRAIN_ROWS)) {
                let mut slice = extents.to_vec();
                stage.rows[..index].iter().for_each(|outer| slice[outer.0] = 1);
                slice[axis.0] = extent;
                row_slices.extend(stage.allows_slice(extents, &slice).then_some(slice));
            }
        }
        let with_columns = |slice: &[usize], columns: usize| {
            let mut slice = slice.to_vec();
            slice[stage.column.0] = columns;
            slice
        };
        let rows = |slice: &[usize]| stage.rows.iter().map(|axis| slice[axis.0]).product::<usize>();
        let columns = parts(stage.column, FRACTAL_ROWS)
            .filter(|&columns| stage.allows_slice(extents, &with_columns(extents, columns)));
        let pairs = columns.filter_map(|columns| {
            let slice = row_slices
                .iter()
                .filter(|slice| rows(slice) * columns <= budget)
                .max_by_key(|slice| rows(slice))?;
            Some((slice, columns))
        });
        let worth = |&(slice, columns): &(&Vec<usize>, usize)| {
            let burst = if stage.frame.grouped { rows(slice) * FRACTAL_ROWS } else { columns };
            rows(slice) * columns * burst / (burst + 2 * BLOCK_BYTES)
        };
        pairs.max_by_key(worth).map(|(slice, columns)| with_columns(slice, columns))
    }
}
