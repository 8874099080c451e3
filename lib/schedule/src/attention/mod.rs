//! The attention schedule: two products with a softmax between them, in one pass over the keys.
//!
//! For each tile of queries it keeps the largest score so far, the sum of the weights and the
//! weighted sum of the values, and rescales the sums whenever the largest score grows. So the scores
//! never leave the chip.
//!
//! A tiling is the queries in a tile, the keys in a block, and the most elements that a prologue
//! computes at a time.

mod running;

use ge_isa::{FRACTAL_ROWS, Space};
use ge_ops::{Op, Predicate};
use ge_target::Target;
use itertools::{Itertools, iproduct};

use self::running::{Running, Update};
use crate::Unsupported;
use crate::cube::accumulator::{Accumulator, longest_step, multiply};
use crate::cube::operand::{Fetcher, InL1, Operand};
use crate::nest::{Axis, AxisSet, Kind, Nest, NodeId};
use crate::program::{Builder, Span, Var};
use crate::stage::{Choice, Stage};
use crate::vector::view::block_lanes;

/// The nodes of the pattern.
struct Pattern {
    scores: NodeId,
    /// The softmax's input.
    logits: NodeId,
    result: NodeId,
    /// Whether a row that is masked throughout gives zeros, and not NaN.
    zeroes_empty_rows: bool,
    key: Axis,
}

impl Pattern {
    fn find(nest: &Nest) -> Option<Self> {
        let ((scores, _), (result, key)) = nest.contractions().collect_tuple()?;
        let (mut weights, mut zeroes_empty_rows) = (nest.node(result).inputs[0], false);
        loop {
            let node = nest.node(weights);
            match &node.kind {
                Kind::Softmax(axis) if *axis == key => {
                    return Some(Self { scores, logits: node.inputs[0], result, zeroes_empty_rows, key });
                }
                Kind::Map(Op::Cast(to)) if to.is_float() => weights = node.inputs[0],
                Kind::Map(Op::Select) => {
                    let [test, zero] = [0, 1].map(|input| nest.node(node.inputs[input]));
                    weights = node.inputs[2];
                    let uncast = |id: NodeId| {
                        if matches!(nest.node(id).kind, Kind::Map(Op::Cast(to)) if to.is_float()) {
                            nest.node(id).inputs[0]
                        } else {
                            id
                        }
                    };
                    let is_nan = test.kind == Kind::Map(Op::Compare(Predicate::Ne))
                        && test.inputs.iter().all(|&input| uncast(input) == uncast(weights));
                    zeroes_empty_rows =
                        is_nan && matches!(zero.kind, Kind::Const(value) if value.as_f64() == 0.0);
                    zeroes_empty_rows.then_some(())?;
                }
                _ => return None,
            }
        }
    }
}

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
        if left.contains(key) || !right.contains(key) {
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
        try_out: &mut dyn FnMut(Choice) -> bool,
    ) -> Result<(), Unsupported> {
        let (size, room) = (self.nest.size(self.key), target.capacity(Space::Ub) / 6);
        let lengths = [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32].map(|fractals| fractals * FRACTAL_ROWS);
        let lengths = lengths.into_iter().unique_by(|&length| self.query_tile(length)).collect_vec();
        let blocks = [1, 2, 3, 4, 6, 8]
            .into_iter()
            .map(|parts| size.div_ceil(parts))
            .chain([512, 384, 256, 128, 64, 16]);
        let blocks =
            blocks.map(|block| block.next_multiple_of(self.key_granule()).min(size)).unique().collect_vec();
        // The Vector unit bounds attention: its work on the scores and the sums, and its latencies.
        let rough = |&(length, block): &(usize, usize)| {
            let tile = self.query_tile(length);
            let rows = tile.iter().map(|dim| dim.1).product::<usize>();
            let work = rows.max(FRACTAL_ROWS * 2) * (block + self.nest.size(self.feature)) / 6 + 1200;
            (rows * block <= room).then(|| self.tiles(&tile).div_ceil(cores) * size.div_ceil(block) * work)
        };
        let ranked = iproduct!(lengths, blocks).filter(|choice| rough(choice).is_some()).sorted_by_key(rough);
        let mut offer = |&(length, block): &(usize, usize)| {
            let cores = self.tiles(&self.query_tile(length)).min(cores);
            try_out(Choice { tiling: vec![length, block, room / 16], cores, refetched_bytes: 0 })
        };
        ranked.filter(|choice| offer(choice)).take(breadth).count();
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
        let rows = tile.iter().map(|dim| dim.1).product::<usize>();
        // A shorter last block has code and buffers of its own.
        let copies = if size.is_multiple_of(block) { 1 } else { 2 };
        let room = [Space::L0a, Space::L0b].map(|space| target.capacity(space) / (2 * copies));
        let step = |columns: usize, dtype| longest_step(room, [rows, columns], dtype, block_lanes(dtype));
        let steps = [step(block, self.keys.dtype), step(self.nest.size(self.feature), self.values.dtype)];
        if steps.contains(&0) {
            return Err(Unsupported::new("its heads are too wide for L0"));
        }
        let sum_bytes = rows.next_multiple_of(FRACTAL_ROWS)
            * (2 * block + self.nest.size(self.feature) + 3 * FRACTAL_ROWS)
            * 4;
        let sum_slots = if copies * sum_bytes <= target.capacity(Space::L0c) { 2 } else { 1 };
        let fetchers = [&self.keys, &self.values].map(|operand| Fetcher::new(operand, slice));
        let mut generation = Generation { stage: self, fetchers, steps, sum_slots };
        let used = self.tiles(&tile).min(cores);
        b.stage(target, &self.nest.sizes, (used, cores), |b| {
            b.share_tiles(&tile, &Var::CORE.into(), used, |b| {
                let queries = Fetcher::new(&self.queries, slice).fetch(b, self.key, 2);
                let update = self.running.start(b, block == size);
                for (start, count, extent) in
                    [(0, size / block, block), (size / block * block, copies - 1, size % block)]
                {
                    b.repeat(count, |b, index| {
                        if block < size {
                            b.bind(self.key, Span { origin: index * extent + start, ..Span::whole(extent) });
                        }
                        generation.block(b, &queries, &update);
                    });
                }
                update.finish(b);
            });
        })
    }
}
