//! The attention schedule: two products with a softmax between them, in one pass over the keys.
//!
//! For each tile of queries it keeps the largest score so far, the sum of the weights and the
//! weighted sum of the values, and rescales the sums whenever the largest score grows. So the scores
//! never leave the chip. Blocks of keys that a causal mask hides are skipped, and with few queries the cores can
//! share the keys.

mod causal;
mod parts;
mod pattern;
mod running;

use ge_isa::{FRACTAL_ROWS, Space};
use ge_target::Target;
use itertools::{Itertools, iproduct};

use self::causal::Causal;
pub use self::pattern::{Pattern, is_attention};
use self::running::{Running, Update};
use crate::config::Key;
use crate::cube::accumulator::{Accumulator, SUM_BYTES, longest_step, multiply};
use crate::cube::drain::most_sums_in_ub;
use crate::cube::fetch::{Fetcher, Room};
use crate::cube::operand::Operand;
use crate::cube::patches::InL1;
use crate::cube::tiling::{PROLOGUE_SLICE, TILE};
use crate::nest::{Axis, AxisSet, Kind, Nest, Workspace};
use crate::stage::{Seam, Stage, Terms, TryOut, given, rows_of, rows_setting};
use crate::tile::Builder;
use crate::{Config, Unsupported};

/// The tiles that are tried: queries in fractals, and keys as a share of all of them or as a number.
const QUERY_FRACTALS: [usize; 12] = [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32];
const KEY_PARTS: [usize; 6] = [1, 2, 3, 4, 6, 8];
const KEY_BLOCKS: [usize; 6] = [512, 384, 256, 128, 64, 16];
/// A prologue's slice, as a share of the most scores that UB holds.
const PROLOGUE_SHARE: usize = 16;
/// For ranking tilings: the scores that the Vector unit handles in a cycle, and a block's latencies.
const SCORES_PER_CYCLE: usize = 6;
const BLOCK_LATENCY: usize = 1200;
/// A smaller share of the keys does not pay for the wait.
const FEWEST_KEYS_A_CORE: usize = 128;

pub struct AttentionStage {
    nest: Nest,
    queries: Operand,
    keys: Operand,
    /// The weights, which the schedule makes itself.
    weights: Operand,
    values: Operand,
    key: Axis,
    /// The axis of the values that reaches the result.
    feature: Axis,
    /// The parallel axes along which a tile has one entry.
    batch: AxisSet,
    causal: Option<Causal>,
    running: Running,
}

impl AttentionStage {
    pub fn new(nest: Nest) -> Result<Self, Unsupported> {
        let pattern = Pattern::find(&nest)
            .ok_or_else(|| Unsupported::new("its two products do not form an attention"))?;
        let (scores, result, key) = (nest.node(pattern.scores), nest.node(pattern.result), pattern.key);
        let Kind::Contract(depth) = scores.kind else { unreachable!("the pattern's scores are a product") };
        let [left, right] = [0, 1].map(|side| nest.node(scores.inputs[side]).axes - depth);
        let value_axes = nest.node(result.inputs[1]).axes - key;
        if key != Axis::UNIT && (left.contains(key) || !right.contains(key)) {
            return Err(Unsupported::new("its softmax does not run along the columns of the scores"));
        }
        let queries = Operand::new(&nest, scores.inputs[0], depth, left - right - value_axes, true)?;
        let keys = Operand::new(&nest, scores.inputs[1], depth, key.into(), false)?;
        let values =
            Operand::new(&nest, result.inputs[1], key, value_axes - nest.node(pattern.logits).axes, false)?;
        let feature = values.rows.first().copied().unwrap_or(Axis::UNIT);
        let weights = Operand::supplied(values.dtype, queries.rows.clone(), key);
        let causal = Causal::find(&nest, &pattern);
        let running = Running::new(&nest, &pattern, causal.as_ref(), &queries.rows, feature)?;
        let tiled = queries.rows.iter().copied().collect::<AxisSet>() | feature;
        if !nest.parallel.covers(result.axes) || values.needs_whole_depth() {
            return Err(Unsupported::new("it reduces across queries or keys"));
        }
        Ok(Self {
            batch: nest.parallel - tiled,
            nest,
            queries,
            keys,
            weights,
            values,
            key,
            feature,
            causal,
            running,
        })
    }

    fn query_sizes(&self) -> Vec<usize> {
        self.queries.rows.iter().map(|&axis| self.nest.size(axis)).collect()
    }

    /// What the innermost axis of a tile of queries must be a multiple of, unless it is whole.
    fn query_granule(&self) -> usize {
        FRACTAL_ROWS.max(self.queries.row_granule())
    }

    /// The extents of about `length` queries: inner axes are whole, and one is divided.
    fn query_extents(&self, length: usize) -> Vec<usize> {
        let (mut room, mut extents) = (length, Vec::new());
        for size in self.query_sizes().into_iter().rev() {
            let granule = if extents.is_empty() { self.query_granule() } else { 1 };
            let extent = size.div_ceil(size.div_ceil(room)).next_multiple_of(granule).min(size);
            room = if extent == size { (room / size).max(1) } else { 1 };
            extents.insert(0, extent);
        }
        extents
    }

    fn tile(&self, queries: &[usize]) -> Vec<(Axis, usize)> {
        let rows = self.queries.rows.iter().copied().zip(queries.iter().copied());
        self.batch.iter().map(|axis| (axis, 1)).chain(rows).collect()
    }

    fn tiles(&self, queries: &[usize]) -> usize {
        self.tile(queries).iter().map(|&(axis, extent)| self.nest.size(axis).div_ceil(extent)).product()
    }

    fn config(&self, queries: &[usize], block: usize, slice: usize) -> Config {
        self.keys()
            .into_iter()
            .zip([rows_setting(&self.nest, queries, &self.query_sizes()), block.into(), slice.into()])
            .collect()
    }

    fn given_queries(&self, config: &Config) -> Result<Option<Vec<usize>>, Unsupported> {
        let (sizes, granule) = (self.query_sizes(), self.query_granule());
        let queries = rows_of(config, TILE[0], &sizes)?;
        match queries.as_ref().and_then(|queries| queries.last().zip(sizes.last())) {
            Some((extent, size)) if extent < size && !extent.is_multiple_of(granule) => {
                Err(config.refuse(TILE[0], format!("must be a multiple of {granule}, or all {size}")))
            }
            _ => Ok(queries),
        }
    }

    fn given_block(&self, config: &Config) -> Result<Option<usize>, Unsupported> {
        let (size, granule) = (self.nest.size(self.key), self.key_granule());
        match config.number(TILE[1], 1..=size)? {
            Some(block) if block < size && !block.is_multiple_of(granule) => {
                Err(config.refuse(TILE[1], format!("must be a multiple of {granule}, or all {size}")))
            }
            block => Ok(block),
        }
    }

    /// The queries of a tile, the keys of a block, and the most elements that a prologue computes at a time.
    fn tiling(&self, config: &Config) -> Result<(Vec<usize>, usize, usize), Unsupported> {
        let slice = config.number(PROLOGUE_SLICE, 0..=u32::MAX as usize)?.unwrap_or(0);
        Ok((given(TILE[0], self.given_queries(config))?, given(TILE[1], self.given_block(config))?, slice))
    }

    /// Whether the blocks of keys that a tile takes are known only as it runs.
    fn has_run_time_blocks(&self) -> bool {
        self.causal.is_some() || self.nest.split.is_some() || self.nest.ranged().contains(self.key)
    }

    /// Runs `body` on each block of keys that the current tile of queries sees. The parts of a split take
    /// them in turn, so that they share few keys as well as many.
    fn for_each_block(&self, b: &mut Builder, block: usize, body: &mut dyn FnMut(&mut Builder)) {
        let all = b.span(self.key).clone();
        if !self.has_run_time_blocks() || (block == all.extent && self.nest.split.is_none()) {
            return b.for_each_chunk(&[(self.key, block)], body);
        }
        let seen =
            self.causal.as_ref().map_or(all.valid.clone(), |causal| causal.keys_seen(b).min(&all.valid));
        let (part, parts) = self
            .nest
            .split
            .map_or((0.into(), 1), |split| (b.span(split.parts).origin.clone(), b.size(split.parts)));
        b.share(&seen.div_ceil(block), &part, parts, |b, index| {
            b.bind(self.key, all.part(index, block));
            body(b);
        });
    }

    fn key_granule(&self) -> usize {
        [FRACTAL_ROWS, self.keys.row_granule(), self.values.depth_granule(), self.running.padding()]
            .into_iter()
            .fold(1, usize::max)
    }
}

/// The state of generating one program.
struct Generation<'a> {
    stage: &'a AttentionStage,
    /// Of the keys and the values.
    fetchers: [Fetcher<'a>; 2],
    /// The steps of the depth, for the two products.
    steps: [usize; 2],
    sum_slots: usize,
}

impl Generation<'_> {
    /// Takes in the current block of keys.
    fn block(&mut self, b: &mut Builder, queries: &InL1, update: &Update) {
        let stage = self.stage;
        let [keys, values] = self.fetchers.each_mut().map(|fetcher| {
            b.hoisted(b.home(fetcher.operand.axes | stage.key), |b| fetcher.fetch(b, stage.key, None))
        });
        let mut weigher = update.weigher(b);
        let scores = Accumulator::new(b, &stage.queries, stage.key, self.sum_slots);
        multiply(b, (&stage.queries, queries), &[(&stage.keys, &keys, &scores)], self.steps[0], &0.into());
        let weights = update.weigh(b, &mut weigher, &scores, stage.causal.as_ref());
        let weights = stage.weights.take_from_ub(b, &weights);
        let sums = Accumulator::new(b, &stage.weights, stage.feature, 1);
        let start = b.span(stage.key).origin.clone();
        multiply(b, (&stage.weights, &weights), &[(&stage.values, &values, &sums)], self.steps[1], &start);
        update.add(b, &mut weigher, &sums);
    }
}

impl Stage for AttentionStage {
    fn nest(&self) -> &Nest {
        &self.nest
    }

    fn keys(&self) -> Vec<Key> {
        let has_prologue =
            [&self.queries, &self.keys, &self.values].iter().any(|operand| operand.prologue().is_some());
        TILE.into_iter().chain(has_prologue.then_some(PROLOGUE_SLICE)).map(Key::from).collect()
    }

    fn search(&self, terms: Terms, try_out: TryOut) -> Result<(), Unsupported> {
        let (size, most_scores) = (self.nest.size(self.key), most_sums_in_ub(terms.target));
        let tiles = match self.given_queries(terms.fixed)? {
            Some(queries) => vec![queries],
            None => QUERY_FRACTALS
                .iter()
                .map(|fractals| self.query_extents(fractals * FRACTAL_ROWS))
                .unique()
                .collect(),
        };
        let shares = self.nest.split.map_or(1, |split| self.nest.size(split.parts));
        let blocks = KEY_PARTS.into_iter().map(|parts| size.div_ceil(parts * shares)).chain(KEY_BLOCKS);
        let blocks = blocks.map(|block| block.next_multiple_of(self.key_granule()).min(size)).unique();
        let blocks = self.given_block(terms.fixed)?.map_or_else(|| blocks.collect_vec(), |block| vec![block]);
        let rough = |queries: &[usize], block: usize| {
            let (rows, tiles) = (queries.iter().product::<usize>(), self.tiles(queries));
            let elements = rows.max(2 * FRACTAL_ROWS) * (block + self.nest.size(self.feature));
            let cycles = tiles.div_ceil(terms.cores)
                * size.div_ceil(block * shares)
                * (elements / SCORES_PER_CYCLE + BLOCK_LATENCY);
            (terms.needs_all_cores && tiles < terms.cores, cycles)
        };
        // What is fixed is tried in any case, so that a refusal names the memory.
        let may_fit = |(queries, block): &(Vec<usize>, usize)| {
            queries.iter().product::<usize>() * block <= most_scores || !terms.fixed.is_empty()
        };
        let ranked = iproduct!(tiles, blocks)
            .filter(may_fit)
            .sorted_by_cached_key(|(queries, block)| rough(queries, *block));
        let configs =
            ranked.map(|(queries, block)| self.config(&queries, block, most_scores / PROLOGUE_SHARE));
        configs.filter_map(try_out).take(terms.breadth).for_each(drop);
        Ok(())
    }

    fn generate(
        &self,
        b: &mut Builder,
        target: &Target,
        config: &Config,
        cores: usize,
    ) -> Result<(), Unsupported> {
        let ((queries, block, slice), size) = (self.tiling(config)?, self.nest.size(self.key));
        let (rows, features) = (queries.iter().product(), self.nest.size(self.feature));
        // A shorter last block has code and buffers of its own.
        let copies = if size.is_multiple_of(block) || self.has_run_time_blocks() { 1 } else { 2 };
        let room = [Space::L0a, Space::L0b].map(|space| target.capacity(space) / (2 * copies));
        let step = |columns: usize, dtype| {
            longest_step(room, [rows, columns], dtype)
                .ok_or_else(|| Unsupported::new("its tiles do not fit in L0A and L0B"))
        };
        let steps = [step(block, self.keys.dtype)?, step(features, self.values.dtype)?];
        let padded = |length: usize| length.next_multiple_of(FRACTAL_ROWS);
        let doubled_sums = copies * padded(rows) * (2 * padded(block) + padded(features));
        let sum_slots = if doubled_sums * SUM_BYTES <= target.capacity(Space::L0c) { 2 } else { 1 };
        let fetchers =
            [&self.keys, &self.values].map(|operand| Fetcher::new(operand, Room::new(target, slice)));
        let mut generation = Generation { stage: self, fetchers, steps, sum_slots };
        let used = self.tiles(&queries).min(cores);
        b.nest(&self.nest, &[], used, |b, core| {
            let tile = self.tile(&queries);
            let tiles = b.tiles(&tile);
            b.share(&tiles, core, used, |b, index| {
                // Later queries see more keys, so they go first.
                b.narrow_each(&tile, &if self.causal.is_some() { &tiles - 1 - index } else { index.clone() });
                let queries = Fetcher::new(&self.queries, Room::new(target, slice)).fetch(b, self.key, None);
                let update = self.running.start(b, block == size && self.nest.split.is_none());
                self.for_each_block(b, block, &mut |b| generation.block(b, &queries, &update));
                update.finish(b);
            });
        })
    }

    fn seam(&self) -> Result<Seam, Unsupported> {
        let (rows, keys) = (self.query_sizes().iter().product::<usize>(), self.nest.size(self.key));
        Ok(Seam {
            axis: self.key,
            granule: 1,
            lanes: Some(self.feature),
            busy_cores: self.nest.points(self.batch) * rows.div_ceil(FRACTAL_ROWS),
            useful_parts: keys / FEWEST_KEYS_A_CORE,
        })
    }

    fn split(&self, _: &Seam, length: usize, workspace: &mut Workspace) -> Result<Vec<Nest>, Unsupported> {
        parts::split(&self.nest, self.feature, self.nest.size(self.key).div_ceil(length), workspace)
    }

    fn read_tiling(&self, numbers: &mut &[usize]) -> Option<Config> {
        let &[length @ (1..), block, slice] = numbers.split_off(..3)? else { return None };
        Some(self.config(&self.query_extents(length), block, slice))
    }

    fn write_tiling(&self, config: &Config) -> Option<Vec<usize>> {
        let (queries, block, slice) = self.tiling(config).ok()?;
        Some(vec![queries.iter().product(), block, slice])
    }
}
