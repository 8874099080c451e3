//! The attention schedule: two products with a softmax between them, in one pass over the keys.
//!
//! For each tile of queries it keeps the largest score so far, the sum of the weights and the
//! weighted sum of the values, and rescales the sums whenever the largest score grows. So the scores
//! never leave the chip.
//!
//! A tiling is the queries in a tile, the keys in a block, and the most elements that a prologue
//! computes at a time.

mod pattern;
mod running;

use ge_isa::{FRACTAL_ROWS, Space};
use ge_target::Target;
use itertools::{Itertools, iproduct};

use self::pattern::Pattern;
pub use self::pattern::is_attention;
use self::running::{Running, Update};
use crate::Unsupported;
use crate::cube::accumulator::{Accumulator, SUM_BYTES, longest_step, multiply};
use crate::cube::drain::most_sums_in_ub;
use crate::cube::fetch::{Fetcher, InL1, Room};
use crate::cube::operand::Operand;
use crate::nest::{Axis, AxisSet, Kind, Nest};
use crate::program::{Builder, Var};
use crate::stage::{Choice, Stage, TryOut};

/// The tiles that are tried: queries in fractals, and keys as a share of all of them or as a number.
const QUERY_FRACTALS: [usize; 12] = [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32];
const KEY_PARTS: [usize; 6] = [1, 2, 3, 4, 6, 8];
const KEY_BLOCKS: [usize; 6] = [512, 384, 256, 128, 64, 16];
/// A prologue's slice, as a share of the most scores that UB holds.
const PROLOGUE_SHARE: usize = 16;
/// For ranking tilings: the scores that the Vector unit handles in a cycle, and a block's latencies.
const SCORES_PER_CYCLE: usize = 6;
const BLOCK_LATENCY: usize = 1200;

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
        let queries = Operand::new(&nest, scores.inputs[0], depth, left - right - value_axes, usize::MAX)?;
        let keys = Operand::new(&nest, scores.inputs[1], depth, key.into(), 1)?;
        let values =
            Operand::new(&nest, result.inputs[1], key, value_axes - nest.node(pattern.logits).axes, 1)?;
        let feature = values.rows.first().copied().unwrap_or(Axis::UNIT);
        let weights = Operand::supplied(values.dtype, queries.rows.clone(), key);
        let running = Running::new(&nest, &pattern, &queries.rows, feature)?;
        let tiled = queries.rows.iter().copied().collect::<AxisSet>() | feature;
        if !nest.parallel.covers(result.axes) || values.needs_whole_depth() {
            return Err(Unsupported::new("it reduces across queries or keys"));
        }
        Ok(Self { batch: nest.parallel - tiled, nest, queries, keys, weights, values, key, feature, running })
    }

    /// A tile of about `length` queries: inner axes are whole, and one is divided.
    fn query_tile(&self, length: usize) -> Vec<(Axis, usize)> {
        let mut room = length;
        let mut tile = Vec::new();
        for &axis in self.queries.rows.iter().rev() {
            let size = self.nest.size(axis);
            let granule = if tile.is_empty() { FRACTAL_ROWS.max(self.queries.row_granule()) } else { 1 };
            let extent = size.div_ceil(size.div_ceil(room)).next_multiple_of(granule).min(size);
            room = if extent == size { (room / size).max(1) } else { 1 };
            tile.insert(0, (axis, extent));
        }
        self.batch.iter().map(|axis| (axis, 1)).chain(tile).collect()
    }

    fn tiles(&self, tile: &[(Axis, usize)]) -> usize {
        tile.iter().map(|&(axis, extent)| self.nest.size(axis).div_ceil(extent)).product()
    }

    fn key_granule(&self) -> usize {
        [FRACTAL_ROWS, self.keys.row_granule(), self.values.depth_granule(), self.running.padding()]
            .into_iter()
            .fold(1, usize::max)
    }
}

fn rows(tile: &[(Axis, usize)]) -> usize {
    tile.iter().map(|dim| dim.1).product()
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
            b.hoisted(b.home(fetcher.operand.axes | stage.key), |b| fetcher.fetch(b, stage.key, 2))
        });
        let mut weigher = update.weigher(b);
        let scores = Accumulator::new(b, &stage.queries, stage.key, self.sum_slots);
        multiply(b, (&stage.queries, queries), &[(&stage.keys, &keys, &scores)], self.steps[0], &0.into());
        let weights = update.weigh(b, &mut weigher, &scores);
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

    fn tiling_len(&self) -> usize {
        3
    }

    fn search(
        &self,
        target: &Target,
        cores: usize,
        breadth: usize,
        try_out: TryOut,
    ) -> Result<(), Unsupported> {
        let (size, most_scores) = (self.nest.size(self.key), most_sums_in_ub(target));
        let lengths = QUERY_FRACTALS.into_iter().map(|fractals| fractals * FRACTAL_ROWS);
        let tiles =
            lengths.map(|length| (length, self.query_tile(length))).unique_by(|(_, tile)| tile.clone());
        let blocks = KEY_PARTS.into_iter().map(|parts| size.div_ceil(parts)).chain(KEY_BLOCKS);
        let blocks =
            blocks.map(|block| block.next_multiple_of(self.key_granule()).min(size)).unique().collect_vec();
        let rough = |tile: &[(Axis, usize)], block: usize| {
            let elements = rows(tile).max(2 * FRACTAL_ROWS) * (block + self.nest.size(self.feature));
            self.tiles(tile).div_ceil(cores)
                * size.div_ceil(block)
                * (elements / SCORES_PER_CYCLE + BLOCK_LATENCY)
        };
        let fitting = iproduct!(tiles, blocks).filter(|((_, tile), block)| rows(tile) * block <= most_scores);
        let choices = fitting.sorted_by_cached_key(|((_, tile), block)| rough(tile, *block)).map(
            |((length, tile), block)| Choice {
                tiling: vec![length, block, most_scores / PROLOGUE_SHARE],
                cores: self.tiles(&tile).min(cores),
                refetched_bytes: 0,
            },
        );
        choices.map(try_out).filter(|&fits| fits).take(breadth).for_each(drop);
        Ok(())
    }

    fn generate(
        &self,
        b: &mut Builder,
        target: &Target,
        tiling: &[usize],
        cores: usize,
    ) -> Result<(), Unsupported> {
        let (&[length, block, slice], size) =
            (tiling.first_chunk().ok_or_else(Unsupported::bad_tiling)?, self.nest.size(self.key));
        if length == 0
            || !(1..=size).contains(&block)
            || (block < size && !block.is_multiple_of(self.key_granule()))
        {
            return Err(Unsupported::bad_tiling());
        }
        let tile = self.query_tile(length);
        let (rows, features) = (rows(&tile), self.nest.size(self.feature));
        // A shorter last block has code and buffers of its own.
        let copies = if size.is_multiple_of(block) { 1 } else { 2 };
        let room = [Space::L0a, Space::L0b].map(|space| target.capacity(space) / (2 * copies));
        let step = |columns: usize, dtype| {
            longest_step(room, [rows, columns], dtype)
                .ok_or_else(|| Unsupported::new("its heads are too wide for L0"))
        };
        let steps = [step(block, self.keys.dtype)?, step(features, self.values.dtype)?];
        let padded = |length: usize| length.next_multiple_of(FRACTAL_ROWS);
        let doubled_sums = copies * padded(rows) * (2 * padded(block) + padded(features));
        let sum_slots = if doubled_sums * SUM_BYTES <= target.capacity(Space::L0c) { 2 } else { 1 };
        let fetchers =
            [&self.keys, &self.values].map(|operand| Fetcher::new(operand, Room::new(target, slice)));
        let mut generation = Generation { stage: self, fetchers, steps, sum_slots };
        let used = self.tiles(&tile).min(cores);
        b.stage(target, &self.nest.sizes, used, cores, |b| {
            b.share_tiles(&tile, &Var::CORE.into(), used, |b| {
                let queries = Fetcher::new(&self.queries, Room::new(target, slice)).fetch(b, self.key, 2);
                let update = self.running.start(b, block == size);
                b.for_each_chunk(&[(self.key, block)], &mut |b| generation.block(b, &queries, &update));
                update.finish(b);
            });
        })
    }
}
