//! The Vector schedule: each core takes tiles of the outputs in turn.
//!
//! A tiling is the lane axis, and then the tile's extent along each axis of the nest.

use ge_target::Target;
use itertools::Itertools;
use num_integer::gcd;

use super::emitter::Emitter;
use super::lower::Lowering;
use super::steps::{StepId, Steps};
use super::view::Frame;
use crate::Unsupported;
use crate::nest::{Axis, AxisSet, Nest};
use crate::program::{Builder, Var};
use crate::stage::{Choice, Stage, TryOut, checked_extents};

/// How many tile sizes are tried, from the largest that fits down.
const SIZES_TRIED: usize = 4;
/// A smaller tile is all latency.
const SMALLEST_TILE: usize = 512;
/// No tile takes less of UB than this for each of its elements.
const LEAST_BYTES_PER_ELEMENT: usize = 4;

pub struct VectorStage {
    nest: Nest,
    steps: Steps,
    stores: Vec<StepId>,
}

impl VectorStage {
    pub fn new(nest: Nest) -> Result<Self, Unsupported> {
        let mut lowering = Lowering::new(&nest);
        let stores = lowering.stores()?;
        Ok(Self { steps: lowering.steps, stores, nest })
    }

    /// The axes that are shared among the cores.
    fn shared(&self) -> AxisSet {
        self.nest.parallel - self.steps.reduced()
    }

    /// How many tiles of these `extents` there are to share.
    fn tiles(&self, extents: &[usize]) -> usize {
        self.shared().iter().map(|axis| self.nest.size(axis).div_ceil(extents[axis.0])).product()
    }

    fn frames(&self) -> Result<Vec<Frame>, Unsupported> {
        let contiguous = self.steps.accesses().filter_map(|access| access.contiguous_axis());
        let longest = self.nest.parallel.iter().max_by_key(|&axis| self.nest.size(axis));
        let frames: Vec<_> =
            contiguous.chain(longest).unique().filter_map(|lane| self.steps.frame(lane, &[]).ok()).collect();
        if frames.is_empty() { Ok(vec![self.steps.frame(Axis::UNIT, &[])?]) } else { Ok(frames) }
    }

    /// One core's share of the work, as a box. Outer axes are divided first.
    fn share(&self, frame: &Frame, cores: usize) -> Vec<usize> {
        let mut extents = self.nest.sizes.clone();
        let shared = frame
            .rows
            .iter()
            .copied()
            .chain([frame.lane])
            .filter(|&axis| self.shared().contains(axis))
            .collect_vec();
        let steps = |extents: &[usize], axis: Axis| extents[axis.0].div_ceil(granule(frame, axis));
        let mut left = cores;
        for &axis in &shared {
            let steps = steps(&extents, axis);
            let parts = if steps >= 6 * left { left } else { gcd(steps, left) };
            divide(&mut extents, frame, axis, parts);
            left /= parts;
        }
        if let Some(&axis) = shared.iter().max_by_key(|&&axis| steps(&extents, axis)) {
            divide(&mut extents, frame, axis, left);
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
                divide(&mut extents, frame, axis, parts);
            }
        }
        extents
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
    fn orders(&self, frame: &Frame) -> Vec<Vec<Axis>> {
        let natural = frame.rows.iter().copied().chain([frame.lane]).collect_vec();
        let reduced_last =
            natural.iter().copied().sorted_by_key(|&axis| !self.shared().contains(axis)).collect();
        [reduced_last, natural].into_iter().dedup().collect()
    }
}

fn granule(frame: &Frame, axis: Axis) -> usize {
    if axis == frame.lane { frame.padding } else { 1 }
}

fn divide(extents: &mut [usize], frame: &Frame, axis: Axis, parts: usize) {
    let extent = &mut extents[axis.0];
    *extent = extent.div_ceil(parts).next_multiple_of(granule(frame, axis)).min(*extent);
}

impl Stage for VectorStage {
    fn nest(&self) -> &Nest {
        &self.nest
    }

    fn tiling_len(&self) -> usize {
        1 + self.nest.sizes.len()
    }

    fn search(&self, target: &Target, cores: usize, _: usize, try_out: TryOut) -> Result<(), Unsupported> {
        for frame in self.frames()? {
            let share = self.share(&frame, cores);
            for order in self.orders(&frame) {
                let mut budget = self
                    .elements(&share, &frame)
                    .min(target.capacity(ge_isa::Space::Ub) / LEAST_BYTES_PER_ELEMENT);
                let (mut fitted, mut previous) = (0, Vec::new());
                while budget > 0 && fitted < SIZES_TRIED && (fitted == 0 || budget >= SMALLEST_TILE) {
                    let extents = self.shrink(share.clone(), &frame, &order, budget);
                    if extents != previous {
                        let tiling = [frame.lane.0].into_iter().chain(extents.iter().copied()).collect();
                        fitted += usize::from(try_out(Choice {
                            tiling,
                            cores: self.tiles(&extents).min(cores),
                            refetched_bytes: 0,
                        }));
                    }
                    (budget, previous) = (budget / 2, extents);
                }
            }
        }
        Ok(())
    }

    fn generate(
        &self,
        b: &mut Builder,
        target: &Target,
        tiling: &[usize],
        cores: usize,
    ) -> Result<(), Unsupported> {
        let (lane, extents) = (Axis(tiling[0]), checked_extents(&self.nest, &tiling[1..])?);
        let lane_extent = extents.get(lane.0).ok_or_else(Unsupported::bad_tiling)?;
        let frame = self.steps.frame(lane, &[])?;
        if !lane_extent.is_multiple_of(frame.padding) && *lane_extent != self.nest.size(lane) {
            return Err(Unsupported::bad_tiling());
        }
        let tile = |axes: AxisSet| {
            let ordered = frame.rows.iter().copied().chain([lane]).filter(|&axis| axes.contains(axis));
            ordered.map(|axis| (axis, extents[axis.0])).collect_vec()
        };
        let mut chunked = tile(self.steps.reduced());
        chunked.retain(|&(axis, extent)| extent < self.nest.size(axis));
        let (shared, own) = (tile(self.shared()), tile(self.nest.parallel - self.shared()));
        let used = self.tiles(extents).min(cores);

        let mut emitter = Emitter::new(&self.steps, &frame, &chunked, &self.stores);
        b.stage(target, &self.nest.sizes, used, cores, |b| {
            b.share_tiles(&shared, &Var::CORE.into(), used, |b| {
                b.for_each_tile(&own, |b| emitter.evaluate(b, &self.stores));
            });
        })
    }
}
