//! One region's schedule and config: the search, its refusals, and the record on a kernel.

use anyhow::{Error, Result, anyhow, bail, ensure};
use ge_ops::Op;
use ge_schedule::scalar::{self, ScalarPlan};
use ge_schedule::{Config, Plan, Region, Schedule, Unsupported};
use ge_target::{Takes, Target};

use crate::{Fused, ScheduleKind};

const DEPTH_TILE: &str = "tile_k";
/// How much longer a loop's first trip may take for the sake of the others.
const FIRST_TRIP_SLACK: f64 = 1.25;

pub enum Decision {
    Tiled(Plan),
    Scalar(ScalarPlan, Unsupported),
}

impl Decision {
    /// Searches for what `fixed` leaves open. A setting that cannot hold is an error.
    pub fn search(region: Region, target: &Target, max_cores: usize, fixed: &Config) -> Result<Self> {
        let unsupported = match ge_schedule::configure(region, target, max_cores, fixed) {
            Ok(plan) => return Ok(Self::Tiled(plan)),
            Err(unsupported) if fixed.is_empty() => unsupported,
            Err(broken) => match ge_schedule::configure(region, target, max_cores, &Config::default()) {
                Ok(usual) => return Err(refusal(fixed, &broken, &usual)),
                Err(unsupported) => unsupported,
            },
        };
        let cores = only_cores(fixed, max_cores, &format!("has the scalar schedule ({unsupported})"))?;
        let mut plan = scalar::plan(region.computation, cores.unwrap_or(max_cores))?;
        let each = target.startup_cycles(Takes::Vector, 2) - target.startup_cycles(Takes::Vector, 1);
        if let Some(cores) = cores {
            ensure!(plan.cores == cores, "cores={cores} cannot hold: the kernel has work for {}", plan.cores);
        } else if let Some(square) = plan.cycles.saturating_mul(plan.cores as u64).checked_div(each) {
            // Beyond this, a core adds more to the start-up than it saves.
            plan = scalar::plan(region.computation, plan.cores.min(square.isqrt() as usize))?;
        }
        Ok(Self::Scalar(plan, unsupported))
    }

    /// Prefers to load a matmul's weights in one piece, since a super kernel then keeps them for the next trip.
    pub fn search_for_loop(
        region: Region,
        target: &Target,
        max_cores: usize,
        fixed: &Config,
    ) -> Result<Self> {
        let (usual, graph) = (Self::search(region, target, max_cores, fixed)?, region.computation);
        let product = graph.nodes.iter().find(|node| matches!(node.op, Op::MatMul { .. }));
        let depth = product.and_then(|node| graph.ty(node.inputs[0]).shape.last()?.as_fixed());
        let (Self::Tiled(plan), Some(depth), None) = (&usual, depth, fixed.get(DEPTH_TILE)) else {
            return Ok(usual);
        };
        let whole = ge_schedule::configure(region, target, max_cores, &fixed.clone().with(DEPTH_TILE, depth));
        Ok(whole
            .ok()
            .filter(|whole| whole.cycles as f64 <= plan.cycles as f64 * FIRST_TRIP_SLACK)
            .map_or(usual, Self::Tiled))
    }

    pub fn record(&self, kernel: Fused, pinned: &Config) {
        match self {
            Self::Tiled(plan) => {
                kernel.set_schedule(plan.schedule.into()).set_config(&plan.config, pinned);
                kernel.set_workspace_bytes(plan.workspace_bytes).remove_attribute("reason");
                kernel.set_cycles(plan.cycles).set_gm_bytes(plan.gm_bytes).set_takes(plan.takes);
            }
            Self::Scalar(plan, unsupported) => {
                let operands = plan.region.inputs.iter().chain(plan.region.output_types());
                let bytes = operands.filter_map(|ty| ty.room_bytes()).fold(0, usize::saturating_add);
                kernel.set_schedule(ScheduleKind::Scalar).set_reason(&unsupported.reason);
                kernel.set_config(&Config::default().with(Config::CORES, plan.cores), pinned);
                kernel.set_workspace_bytes(plan.workspace_bytes);
                kernel.set_cycles(plan.cycles).set_gm_bytes(bytes as u64).set_takes(Takes::Vector);
            }
        }
    }
}

fn refusal(fixed: &Config, broken: &Unsupported, usual: &Plan) -> Error {
    anyhow!(
        "{broken}\n  fixed: {fixed}\n  \
         help: change a setting, or leave it to the search, which by itself gives {}",
        usual.config
    )
}

/// For a kernel whose only setting is `cores`. `why` follows "the kernel".
pub fn only_cores(config: &Config, most: usize, why: &str) -> Result<Option<usize>> {
    if let Some((key, _)) = config.iter().find(|&(key, _)| key != Config::CORES) {
        bail!("there is no setting {key}, since the kernel {why}\n  help: only `cores` can be set for it");
    }
    Ok(config.number(Config::CORES, 1..=most)?)
}

impl From<Schedule> for ScheduleKind {
    fn from(schedule: Schedule) -> Self {
        match schedule {
            Schedule::Vector => Self::Vector,
            Schedule::Cube => Self::Cube,
            Schedule::Attention => Self::Attention,
        }
    }
}

impl ScheduleKind {
    /// `None` for the kinds that have no tiles.
    pub fn tiled(self) -> Option<Schedule> {
        match self {
            Self::Vector => Some(Schedule::Vector),
            Self::Cube => Some(Schedule::Cube),
            Self::Attention => Some(Schedule::Attention),
            Self::Scalar | Self::Custom => None,
        }
    }
}
