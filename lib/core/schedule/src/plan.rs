//! Chooses a region's schedule and tiling, and generates its program.

use ge_ops::{Computation, Op};
use ge_target::Target;
use ge_tensor::Layout;
use itertools::Itertools;

use crate::Unsupported;
use crate::attention::{AttentionStage, is_attention};
use crate::cube::CubeStage;
use crate::nest::normalise;
use crate::program::{Builder, Program, estimate};
use crate::stage::{Choice, Stage};
use crate::vector::schedule::VectorStage;

/// How many tilings [`plan`] estimates, of those that a schedule ranks best.
const USUAL_BREADTH: usize = 8;

/// A way to generate tiled code. A region's ops decide which one it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Schedule {
    /// For a region with no product.
    Vector,
    /// For products and convolutions, with the ops before and after them.
    Cube,
    /// For two products with a softmax between them.
    Attention,
}

/// One way to run a region, and what it is estimated to cost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub schedule: Schedule,
    pub cores: usize,
    /// Tile sizes and loop orders, in a form that belongs to the schedule.
    pub tiling: Vec<u32>,
    /// The time of the slowest core.
    pub cycles: u64,
    /// What the cores move to and from GM.
    pub gm_bytes: u64,
    /// What misses in L2: packed weights, and other operands if they are too large to have stayed there.
    pub dram_bytes: u64,
}

impl Plan {
    /// The task's time, without its launch.
    pub fn total_cycles(&self, target: &Target) -> u64 {
        self.cycles.max(self.dram_bytes / target.dram_rate)
    }
}

/// The fastest way found to run `region` on up to `max_cores`.
pub fn plan(region: &Computation, target: &Target, max_cores: usize) -> Result<Plan, Unsupported> {
    Ok(ranked(region, target, max_cores, USUAL_BREADTH)?.swap_remove(0))
}

/// Up to `count` plans for a tuner to try, the one that [`plan`] gives first.
pub fn candidates(
    region: &Computation,
    target: &Target,
    max_cores: usize,
    count: usize,
) -> Result<Vec<Plan>, Unsupported> {
    let wider = ranked(region, target, max_cores, count.max(USUAL_BREADTH))?;
    let all = [plan(region, target, max_cores)?].into_iter().chain(wider);
    Ok(all.unique_by(|plan| plan.tiling.clone()).take(count).collect())
}

/// The program for a plan's `schedule`, `cores` and `tiling`.
pub fn generate(
    region: &Computation,
    target: &Target,
    schedule: Schedule,
    cores: usize,
    tiling: &[u32],
) -> Result<Program, Unsupported> {
    let (found, stages) = stages(region)?;
    let tiling = tiling.iter().map(|&number| number as usize).collect_vec();
    if found != schedule {
        return Err(Unsupported::new(format!("it needs the {found} schedule")));
    }
    if cores == 0 || tiling.len() != stages.iter().map(|stage| stage.tiling_len()).sum() {
        return Err(Unsupported::bad_tiling());
    }
    let (mut b, mut rest) = (Builder::new(), tiling.as_slice());
    for stage in &stages {
        let own = rest.split_off(..stage.tiling_len()).expect("the lengths add up");
        stage.generate(&mut b, target, own, cores)?;
    }
    Ok(b.finish())
}

pub(crate) fn stages(region: &Computation) -> Result<(Schedule, Vec<Box<dyn Stage>>), Unsupported> {
    let schedule = if !region.nodes.iter().any(|node| node.op.is_contraction()) {
        Schedule::Vector
    } else if is_attention(region) {
        Schedule::Attention
    } else {
        Schedule::Cube
    };
    let is_kept = |op: &Op| match op {
        Op::Softmax { .. } => schedule == Schedule::Attention,
        Op::Aipp { .. } => true,
        _ => *op == Op::Gelu { tanh: false },
    };
    let nests = normalise(&region.decompose(is_kept))?;
    if schedule != Schedule::Vector && nests.len() > 1 {
        return Err(Unsupported::new("a product's results do not form one box"));
    }
    let stage = |nest| -> Result<Box<dyn Stage>, Unsupported> {
        Ok(match schedule {
            Schedule::Vector => Box::new(VectorStage::new(nest)?),
            Schedule::Cube => Box::new(CubeStage::new(nest)?),
            Schedule::Attention => Box::new(AttentionStage::new(nest)?),
        })
    };
    Ok((schedule, nests.into_iter().map(stage).try_collect()?))
}

/// Plans that differ in the tiling of the slowest stage, the best first. There is at least one.
fn ranked(
    region: &Computation,
    target: &Target,
    max_cores: usize,
    breadth: usize,
) -> Result<Vec<Plan>, Unsupported> {
    let (schedule, stages) = stages(region)?;
    let cores = max_cores.clamp(1, target.cores);
    let cold_bytes = cold_bytes(region, target);
    let plans_of = |stage: &dyn Stage| -> Result<Vec<Plan>, Unsupported> {
        let mut plans = stage_plans(stage, schedule, target, cores, breadth)?;
        // Where DRAM decides the time, cores that finish early still leave a margin.
        plans.sort_by_key(|plan| {
            plan.cycles.max((cold_bytes + plan.dram_bytes) / target.dram_rate) + plan.cycles / 8
        });
        Ok(plans)
    };
    let choices: Vec<Vec<Plan>> = stages.iter().map(|stage| plans_of(stage.as_ref())).try_collect()?;

    let slowest = choices.iter().position_max_by_key(|plans| plans[0].cycles);
    let whole = |rank: usize| {
        let mut sum = Plan { schedule, cores: 1, tiling: Vec::new(), cycles: 0, gm_bytes: 0, dram_bytes: 0 };
        for (index, plans) in choices.iter().enumerate() {
            let part = &plans[if Some(index) == slowest { rank } else { 0 }];
            sum.cores = sum.cores.max(part.cores);
            sum.tiling.extend(&part.tiling);
            sum.cycles += part.cycles;
            sum.gm_bytes += part.gm_bytes;
            sum.dram_bytes += part.dram_bytes;
        }
        Plan { dram_bytes: sum.dram_bytes + cold_bytes.min(sum.gm_bytes), ..sum }
    };
    Ok((0..slowest.map_or(1, |index| choices[index].len())).map(whole).collect())
}

/// The tilings that a stage offers and that fit. If none does, the last one's reason is the error.
fn stage_plans(
    stage: &dyn Stage,
    schedule: Schedule,
    target: &Target,
    cores: usize,
    breadth: usize,
) -> Result<Vec<Plan>, Unsupported> {
    let mut plans = Vec::new();
    let mut failure = Unsupported::new("no tiling fits on chip");
    stage.search(target, cores, breadth, &mut |choice| {
        let outcome = try_out(stage, schedule, target, &choice);
        let fits = outcome.is_ok();
        match outcome {
            Ok(plan) => plans.push(plan),
            Err(reason) => failure = reason,
        }
        fits
    })?;
    if plans.is_empty() { Err(failure) } else { Ok(plans) }
}

fn try_out(
    stage: &dyn Stage,
    schedule: Schedule,
    target: &Target,
    choice: &Choice,
) -> Result<Plan, Unsupported> {
    let mut b = Builder::new();
    stage.generate(&mut b, target, &choice.tiling, choice.cores)?;
    let estimate = estimate(&b.finish(), target);
    Ok(Plan {
        schedule,
        cores: choice.cores,
        tiling: choice
            .tiling
            .iter()
            .map(|&number| u32::try_from(number))
            .try_collect()
            .map_err(|_| Unsupported::bad_tiling())?,
        cycles: estimate.cycles,
        gm_bytes: estimate.gm_bytes * choice.cores as u64,
        dram_bytes: choice.refetched_bytes,
    })
}

/// The operand bytes that are not in L2 when the kernel starts.
fn cold_bytes(region: &Computation, target: &Target) -> u64 {
    let (mut weights, mut others) = (0_u64, 0_u64);
    for ty in region.inputs.iter().chain(region.output_types()) {
        let sum = if matches!(ty.layout, Layout::FractalZ | Layout::FractalZn) {
            &mut weights
        } else {
            &mut others
        };
        *sum = sum.saturating_add(ty.bytes().unwrap_or(0) as u64);
    }
    weights.saturating_add(if others > target.l2_bytes() as u64 / 2 { others } else { 0 })
}
