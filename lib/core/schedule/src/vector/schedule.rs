//! The Vector schedule: each core takes tiles of the outputs in turn.

use std::cmp::Reverse;

use ge_isa::{Space, block_lanes};
use ge_target::Target;
use itertools::Itertools;
use num_integer::gcd;

use super::emitter::Emitter;
use super::select::Selection;
use super::steps::{StepId, Steps};
use crate::config::{Key, Setting};
use crate::nest::{Axis, AxisSet, Nest};
use crate::stage::{Seam, Stage, Terms, TryOut, are_within, given};
use crate::tile::{Builder, DEFAULT_STAGES, TILE_SIDE};
use crate::view::Frame;
use crate::{Config, Unsupported};

/// How many tile sizes are tried, from the largest that fits down.
const SIZES_TRIED: usize = 4;
/// A smaller tile is all latency.
const SMALLEST_TILE: usize = 512;
/// No tile takes less of UB than this for each of its elements.
const LEAST_BYTES_PER_ELEMENT: usize = 4;
/// A part of a reduction with fewer elements does not pay for the wait.
const SMALLEST_PART: usize = 8192;
const LANE_AXIS: &str = "lane_axis";
/// The `lane_axis` of a tile whose every element has a block of its own.
const NO_LANES: &str = "none";
const LOOKUP: &str = "lookup";
const BY_ROWS: &str = "rows";
const ON_CHIP: &str = "on_chip";

pub struct VectorStage {
    nest: Nest,
    /// The axes that a tile can divide, each with its key: the output's from the outermost in, and then
    /// those that only reductions run over.
    tiled: Vec<(Axis, Key)>,
    steps: Steps,
    stores: Vec<StepId>,
    /// The sizes of the tables that it looks up in UB.
    tables: Vec<usize>,
    /// The same stage with such tables, in place of a move for each short row.
    on_chip: Option<Box<Self>>,
}

impl VectorStage {
    pub fn new(nest: Nest) -> Result<Self, Unsupported> {
        let has_lookups = nest.loads().any(|access| access.lookup.is_some());
        let on_chip = has_lookups.then(|| Self::select(nest.clone(), Some(Vec::new())).ok()).flatten();
        let on_chip = on_chip.filter(|stage| !stage.tables.is_empty()).map(Box::new);
        Ok(Self { on_chip, ..Self::select(nest, None)? })
    }

    fn select(nest: Nest, tables: Option<Vec<usize>>) -> Result<Self, Unsupported> {
        let mut selection = Selection::new(&nest);
        selection.tables = tables;
        let stores = selection.stores()?;
        let (steps, tables) = (selection.steps, selection.tables.unwrap_or_default());
        let parts = nest.split.iter().map(|split| split.parts).collect::<AxisSet>();
        let axes = ((nest.parallel | steps.reduced()) - parts).iter().filter(|&axis| nest.size(axis) > 1);
        let place = |&axis: &Axis| {
            let mut stores =
                nest.stores.iter().map(|store| &store.access).filter(|_| nest.parallel.contains(axis));
            Reverse(stores.next().map(|access| access.reach(axis)))
        };
        let tiled =
            axes.sorted_by_key(place).enumerate().map(|(index, axis)| (axis, format!("tile_{index}").into()));
        Ok(Self { tiled: tiled.collect(), steps, stores, nest, tables, on_chip: None })
    }

    /// The way to look up that `config` names, if it does.
    fn given_lookup(&self, config: &Config) -> Result<Option<&Self>, Unsupported> {
        match (config.get(LOOKUP), &self.on_chip) {
            (None, _) => Ok(None),
            (Some(Setting::Word(word)), _) if word == BY_ROWS => Ok(Some(self)),
            (Some(Setting::Word(word)), Some(on_chip)) if word == ON_CHIP => Ok(Some(on_chip)),
            _ => Err(config.refuse(LOOKUP, format!("must be {BY_ROWS} or {ON_CHIP}"))),
        }
    }

    /// The extents of a tile that takes everything. Each part of a split has code of its own.
    fn whole(&self) -> Vec<usize> {
        let mut extents = self.nest.sizes.clone();
        self.nest.split.iter().for_each(|split| extents[split.parts.0] = 1);
        extents
    }

    fn config(&self, lane: Axis, extents: &[usize]) -> Config {
        let lane = self.tiled.iter().position(|own| own.0 == lane).map_or(NO_LANES.into(), Setting::Number);
        let lookup =
            if self.tables.is_empty() { self.on_chip.as_ref().map(|_| BY_ROWS) } else { Some(ON_CHIP) };
        self.tiled
            .iter()
            .map(|(axis, key)| (key.clone(), extents[axis.0].into()))
            .chain([(LANE_AXIS.into(), lane)])
            .chain(lookup.map(|way| (LOOKUP.into(), way.into())))
            .collect()
    }

    fn given_frame(&self, config: &Config) -> Result<Option<Frame>, Unsupported> {
        let lane = match config.get(LANE_AXIS) {
            None => return Ok(None),
            Some(Setting::Word(word)) if word == NO_LANES => Axis::UNIT,
            Some(Setting::Number(index)) if *index < self.tiled.len() => self.tiled[*index].0,
            Some(_) => {
                return Err(
                    config.refuse(LANE_AXIS, format!("must be {NO_LANES}, or below {}", self.tiled.len()))
                );
            }
        };
        self.steps
            .frame(lane, &[])
            .map(Some)
            .map_err(|why| config.refuse(LANE_AXIS, format!("cannot hold: {why}")))
    }

    /// The whole tile with the extents that `config` gives, and the axes that it gives none for.
    fn given_extents(&self, config: &Config) -> Result<(Vec<usize>, AxisSet), Unsupported> {
        let (mut extents, mut free) = (self.whole(), AxisSet::EMPTY);
        for (axis, key) in &self.tiled {
            let size = self.nest.size(*axis);
            let least = if self.steps.ranked().contains(*axis) { size } else { 1 };
            match config.number(key, least..=size)? {
                Some(extent) => extents[axis.0] = extent,
                None if least > 1 => {}
                None => free = free | *axis,
            }
        }
        Ok((extents, free))
    }

    fn tiling(&self, config: &Config) -> Result<(Frame, Vec<usize>), Unsupported> {
        let (frame, (extents, free)) =
            (given(LANE_AXIS, self.given_frame(config))?, self.given_extents(config)?);
        for (axis, key) in &self.tiled {
            let (extent, size, granule) = (extents[axis.0], self.nest.size(*axis), granule(&frame, *axis));
            if free.contains(*axis) {
                return Err(config.refuse(key, "is not given"));
            }
            if extent < size && !extent.is_multiple_of(granule) {
                return Err(config.refuse(key, format!("must be a multiple of {granule}, or all {size}")));
            }
            // Running totals are handed on from each tile to the very next.
            let others = (self.nest.parallel | self.steps.reduced()) - self.shared() - *axis;
            let is_divided = |axis: Axis| extents[axis.0] < self.nest.size(axis);
            if self.steps.scanned().contains(*axis) && extent < size && others.iter().any(is_divided) {
                return Err(
                    config.refuse(key, format!("must be all {size}, or the only sequential axis in parts"))
                );
            }
        }
        Ok((frame, extents))
    }

    /// The axes that are shared among the cores.
    fn shared(&self) -> AxisSet {
        self.nest.parallel - self.steps.reduced() - self.steps.scanned() - self.steps.ranked()
    }

    /// How many tiles of these `extents` there are to share.
    fn tiles(&self, extents: &[usize]) -> usize {
        self.shared().iter().map(|axis| self.nest.size(axis).div_ceil(extents[axis.0])).product()
    }

    fn frames(&self) -> Result<Vec<Frame>, Unsupported> {
        let contiguous = self.steps.accesses().filter_map(|access| access.contiguous_axis());
        let longest = self.nest.parallel.iter().max_by_key(|&axis| self.nest.size(axis));
        let is_tiled = |axis: &Axis| *axis == Axis::UNIT || self.tiled.iter().any(|own| own.0 == *axis);
        let frames: Vec<_> = contiguous
            .chain(longest)
            .filter(is_tiled)
            .unique()
            .filter_map(|lane| self.steps.frame(lane, &[]).ok())
            .collect();
        if frames.is_empty() { Ok(vec![self.steps.frame(Axis::UNIT, &[])?]) } else { Ok(frames) }
    }

    /// One core's share of the work, as a box. Of the `free` axes, the outer are divided first.
    fn share(&self, mut extents: Vec<usize>, free: AxisSet, frame: &Frame, cores: usize) -> Vec<usize> {
        let shared = frame
            .rows
            .iter()
            .copied()
            .chain([frame.lane])
            .filter(|&axis| (self.shared() & free).contains(axis))
            .collect_vec();
        let steps = |extents: &[usize], axis: Axis| extents[axis.0].div_ceil(granule(frame, axis));
        let mut left = (cores / self.tiles(&extents)).max(1);
        for &axis in &shared {
            let steps = steps(&extents, axis);
            let parts = if steps >= 6 * left { left } else { gcd(steps, left) };
            self.divide(&mut extents, frame, axis, parts);
            left /= parts;
        }
        if let Some(&axis) = shared.iter().max_by_key(|&&axis| steps(&extents, axis)) {
            self.divide(&mut extents, frame, axis, left);
        }
        extents
    }

    /// Divides the axes of `order`, one after another, until a tile has at most `budget` elements.
    fn shrink(&self, mut extents: Vec<usize>, frame: &Frame, order: &[Axis], budget: usize) -> Vec<usize> {
        let contiguous: AxisSet =
            self.steps.accesses().filter_map(|access| access.contiguous_axis()).collect();
        // The first round keeps enough of each contiguous axis for its bursts to be long.
        for least in [4 * frame.padding, 1] {
            for &axis in order {
                let most_parts =
                    if contiguous.contains(axis) { (extents[axis.0] / least).max(1) } else { usize::MAX };
                let parts = self.elements(&extents, frame).div_ceil(budget).min(most_parts);
                self.divide(&mut extents, frame, axis, parts);
            }
        }
        extents
    }

    /// An axis that some operand is contiguous along is kept in whole tiles of a transposition, if it can be.
    fn divide(&self, extents: &mut [usize], frame: &Frame, axis: Axis, parts: usize) {
        let (extent, part) = (extents[axis.0], extents[axis.0].div_ceil(parts));
        let is_turned = part >= TILE_SIDE
            && self.steps.accesses().any(|access| access.contiguous_axis() == Some(axis))
            && self
                .steps
                .accesses()
                .any(|access| access.contiguous_axis() != Some(axis) && access.axes().contains(axis));
        let granule = granule(frame, axis).max(if is_turned { TILE_SIDE } else { 1 });
        extents[axis.0] = part.next_multiple_of(granule).min(extent);
    }

    /// The size of the largest value in a tile.
    fn elements(&self, extents: &[usize], frame: &Frame) -> usize {
        let size = |axes: AxisSet| -> usize {
            axes.iter().map(|axis| extents[axis.0].next_multiple_of(granule(frame, axis))).product()
        };
        self.steps.iter().map(|(_, step)| step.axes).dedup().map(size).max().unwrap_or(1)
    }

    /// The orders in which to divide axes: with the reduced ones left whole for as long as possible,
    /// and as GM has them.
    fn orders(&self, frame: &Frame, free: AxisSet) -> Vec<Vec<Axis>> {
        let natural =
            frame.rows.iter().copied().chain([frame.lane]).filter(|&axis| free.contains(axis)).collect_vec();
        let reduced_last =
            natural.iter().copied().sorted_by_key(|&axis| !self.shared().contains(axis)).collect();
        [reduced_last, natural].into_iter().dedup().collect()
    }

    fn offer(&self, terms: Terms, try_out: TryOut) -> Result<(), Unsupported> {
        let (largest, free) = self.given_extents(terms.fixed)?;
        for frame in self.given_frame(terms.fixed)?.map_or_else(|| self.frames(), |frame| Ok(vec![frame]))? {
            let share = self.share(largest.clone(), free, &frame, terms.cores);
            for order in self.orders(&frame, free) {
                let mut budget = self
                    .elements(&share, &frame)
                    .min(terms.target.capacity(Space::Ub) / LEAST_BYTES_PER_ELEMENT);
                // A pipeline needs a loop, and a number of cores as many tiles, however small that makes them.
                let is_asked_for_more = terms.needs_all_cores || terms.stages > DEFAULT_STAGES;
                let smallest = if is_asked_for_more { 1 } else { SMALLEST_TILE };
                let (mut fitted, mut previous) = (0, Vec::new());
                while budget > 0 && fitted < SIZES_TRIED && (fitted == 0 || budget >= smallest) {
                    let extents = self.shrink(share.clone(), &frame, &order, budget);
                    if extents != previous {
                        fitted += usize::from(try_out(self.config(frame.lane, &extents)).is_some());
                    }
                    (budget, previous) = (budget / 2, extents);
                }
            }
        }
        Ok(())
    }

    fn emit(&self, b: &mut Builder, config: &Config, cores: usize) -> Result<(), Unsupported> {
        let (frame, extents) = self.tiling(config)?;
        let lane = frame.lane;
        let tile = |axes: AxisSet| {
            let ordered = frame.rows.iter().copied().chain([lane]).filter(|&axis| axes.contains(axis));
            ordered.map(|axis| (axis, extents[axis.0])).collect_vec()
        };
        let mut chunked = tile(self.steps.reduced());
        chunked.retain(|&(axis, extent)| extent < self.nest.size(axis));
        let (shared, own) = (tile(self.shared()), tile(self.nest.parallel - self.shared()));
        let used = self.tiles(&extents).min(cores);

        let mut emitter = Emitter::new(&self.steps, &frame, &chunked, &self.stores);
        b.nest(&self.nest, &self.tables, used, |b, core| {
            b.share_tiles(&shared, core, used, |b| {
                b.for_each_tile(&own, |b| match self.nest.split {
                    Some(split) => b.in_part(split, &mut |b| emitter.evaluate(b, &self.stores)),
                    None => emitter.evaluate(b, &self.stores),
                });
            });
        })
    }
}

fn granule(frame: &Frame, axis: Axis) -> usize {
    if axis == frame.lane { frame.padding } else { 1 }
}

impl Stage for VectorStage {
    fn nest(&self) -> &Nest {
        &self.nest
    }

    fn needs_cube(&self) -> bool {
        self.steps.accesses().any(|access| access.image.is_some())
    }

    fn keys(&self) -> Vec<Key> {
        let lookup = self.on_chip.iter().map(|_| LOOKUP.into());
        self.tiled.iter().map(|own| own.1.clone()).chain([LANE_AXIS.into()]).chain(lookup).collect()
    }

    fn search(&self, terms: Terms, try_out: TryOut) -> Result<(), Unsupported> {
        match self.given_lookup(terms.fixed)? {
            Some(way) => way.offer(terms, try_out),
            None => [self]
                .into_iter()
                .chain(self.on_chip.as_deref())
                .try_for_each(|way| way.offer(terms, try_out)),
        }
    }

    fn generate(
        &self,
        b: &mut Builder,
        _: &Target,
        config: &Config,
        cores: usize,
    ) -> Result<(), Unsupported> {
        self.given_lookup(config)?.unwrap_or(self).emit(b, config, cores)
    }

    fn seam(&self) -> Result<Seam, Unsupported> {
        if self.steps.iter().any(|(_, step)| step.action.is_in_order()) {
            return Err(Unsupported::new("it takes its elements in order"));
        }
        let axis = self.steps.reduced().iter().max_by_key(|&axis| self.nest.size(axis));
        let axis = axis.ok_or_else(|| Unsupported::new("it has no reduction"))?;
        let blocked =
            self.steps.accesses().filter(|access| access.blocked.is_some_and(|blocked| blocked.axis == axis));
        let lanes = self.steps.accesses().find_map(|access| access.contiguous_axis());
        // Cores that share the lanes move short bursts.
        let lanes_shared = lanes.is_some_and(|lanes| self.shared().contains(lanes));
        let results = self.nest.points(self.shared());
        Ok(Seam {
            axis,
            granule: blocked.map(|access| block_lanes(access.dtype)).fold(1, usize::max),
            lanes,
            busy_cores: if lanes_shared { results.div_ceil(SMALLEST_TILE / 4) } else { results },
            useful_parts: (self.nest.points(self.shared() | self.steps.reduced()) / SMALLEST_PART)
                .min(self.nest.size(axis)),
        })
    }

    /// The lane axis comes first. It is counted on past the last axis for lookups in UB.
    fn read_tiling(&self, numbers: &mut &[usize]) -> Option<Config> {
        let (&lane, extents) = numbers.split_off(..1 + self.nest.sizes.len())?.split_first()?;
        let way = [Some(self), self.on_chip.as_deref()].into_iter().nth(lane / extents.len())??;
        are_within(&self.nest, extents).then(|| way.config(Axis(lane % extents.len()), extents))
    }

    fn write_tiling(&self, config: &Config) -> Option<Vec<usize>> {
        let way = self.given_lookup(config).ok()?.unwrap_or(self);
        let (frame, extents) = way.tiling(config).ok()?;
        let lane = frame.lane.0 + if way.tables.is_empty() { 0 } else { extents.len() };
        Some([lane].into_iter().chain(extents).collect())
    }
}
