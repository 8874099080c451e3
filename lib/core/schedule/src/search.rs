//! Generates the configs that a kernel's stages offer, plays each through the pipes, and ranks them.

use ge_ops::Computation;
use ge_target::Target;
use ge_tensor::Layout;
use itertools::Itertools;

use crate::kernel::Kernel;
use crate::program::{estimate, sync_all_cycles};
use crate::stage::{Stage, Terms};
use crate::tile::{self, DEFAULT_STAGES};
use crate::{Config, Plan, Unsupported};

/// The deepest pipeline that is tried unasked.
const DEEPEST_TRIED: usize = 4;
/// A deeper one must save this share of the time.
const LEAST_GAIN: f64 = 0.02;

/// One stage under one config.
#[derive(Clone)]
struct Trial {
    config: Config,
    cores: usize,
    cycles: u64,
    gm_bytes: u64,
    refetched_bytes: u64,
    /// Whether a loop loads tiles, so that `stages` counts.
    is_pipelined: bool,
}

pub struct Search<'a> {
    kernel: &'a Kernel,
    target: &'a Target,
    /// The operand bytes that are not in L2 when the kernel starts.
    cold_bytes: u64,
    /// Whether the operands are too small to push each other out, however the loops go.
    stays_in_l2: bool,
}

impl<'a> Search<'a> {
    pub fn new(region: &Computation, kernel: &'a Kernel, target: &'a Target) -> Self {
        let bytes = kernel.arguments.iter().map(tile::Tile::bytes).fold(0, usize::saturating_add);
        Self {
            kernel,
            target,
            cold_bytes: cold_bytes(region, target),
            stays_in_l2: bytes <= target.l2_bytes() / 2,
        }
    }

    pub fn best(&self, max_cores: usize, fixed: &Config, breadth: usize) -> Result<Plan, Unsupported> {
        Ok(self.ranked(max_cores, fixed, breadth, 1)?.swap_remove(0))
    }

    /// About `count` plans that differ in the config of the slowest stage, the best first. There is at
    /// least one.
    pub fn ranked(
        &self,
        max_cores: usize,
        fixed: &Config,
        breadth: usize,
        count: usize,
    ) -> Result<Vec<Plan>, Unsupported> {
        let (target, settings) = (self.target, self.kernel.settings(self.target, fixed)?);
        let terms = Terms {
            target,
            cores: settings.cores.unwrap_or(max_cores.clamp(1, target.cores)),
            needs_all_cores: settings.cores.is_some(),
            stages: settings.stages.unwrap_or(DEFAULT_STAGES),
            breadth,
            fixed,
        };
        let stages = self.kernel.stages.iter().zip(&settings.parts);
        let choices: Vec<_> = stages
            .map(|(stage, fixed)| self.trials(stage.as_ref(), Terms { fixed, ..terms }))
            .try_collect()?;

        let slowest = choices.iter().position_max_by_key(|trials| trials[0].cycles);
        let pick = |rank: usize| {
            let own = |(index, trials): (usize, &'_ Vec<Trial>)| {
                trials[if Some(index) == slowest { rank } else { 0 }].clone()
            };
            choices.iter().enumerate().map(own).collect_vec()
        };
        let best = pick(0);
        let used = best.iter().map(|trial| trial.cores).max().unwrap_or(1);
        if terms.needs_all_cores && used != terms.cores {
            return Err(
                fixed.refuse(Config::CORES, format!("cannot hold: its tiles are shared among {used}"))
            );
        }
        if terms.stages > DEFAULT_STAGES && !best.iter().any(|trial| trial.is_pipelined) {
            return Err(fixed.refuse(Config::STAGES, "cannot hold: it has no loop that loads tiles"));
        }
        let ranks = 0..slowest.map_or(1, |index| choices[index].len());
        let mut plans =
            ranks.take(count.max(1)).map(|rank| self.plan(pick(rank), terms.stages)).collect_vec();
        if settings.stages.is_none() {
            self.deepen(&mut plans, best, terms);
        }
        Ok(plans)
    }

    /// Puts the `best` tiles first again with each further stage of pipelining that pays.
    fn deepen(&self, plans: &mut Vec<Plan>, mut best: Vec<Trial>, terms: Terms) {
        for stages in DEFAULT_STAGES + 1..=DEEPEST_TRIED {
            for (stage, trial) in
                self.kernel.stages.iter().zip(&mut best).filter(|(_, trial)| trial.is_pipelined)
            {
                let Ok(deeper) =
                    self.try_out(stage.as_ref(), trial.config.clone(), Terms { stages, ..terms })
                else {
                    return;
                };
                *trial = deeper;
            }
            let plan = self.plan(best.clone(), stages);
            let [new, old] = [&plan, &plans[0]].map(|plan| self.merit(plan.cycles, plan.dram_bytes) as f64);
            if new >= old * (1.0 - LEAST_GAIN) {
                return;
            }
            plans.insert(0, plan);
        }
    }

    /// Less is better. Where DRAM decides the time, cores that finish early still leave a margin.
    fn merit(&self, cycles: u64, dram_bytes: u64) -> u64 {
        cycles.max(dram_bytes / self.target.dram_rate) + cycles / 8
    }

    fn plan(&self, trials: Vec<Trial>, stages: usize) -> Plan {
        let sum = |of: fn(&Trial) -> u64| trials.iter().map(of).sum::<u64>();
        let waits = if self.kernel.split_k > 1 { trials.len() as u64 - 1 } else { 0 };
        let cores = trials.iter().map(|trial| trial.cores).max().unwrap_or(1);
        let gm_bytes = sum(|trial| trial.gm_bytes);
        Plan {
            schedule: self.kernel.schedule,
            cores,
            tiling: self.kernel.tiling(trials.iter().map(|trial| &trial.config)),
            workspace_bytes: self.kernel.workspace_bytes(),
            cycles: sum(|trial| trial.cycles) + waits * sync_all_cycles(self.target),
            gm_bytes,
            dram_bytes: sum(|trial| trial.refetched_bytes) + self.cold_bytes.min(gm_bytes),
            config: self.kernel.config(trials.into_iter().map(|trial| trial.config), stages, cores),
        }
    }

    /// The configs that a stage offers and that fit, the best first. If none does, the last one's reason
    /// is the error.
    fn trials(&self, stage: &dyn Stage, terms: Terms) -> Result<Vec<Trial>, Unsupported> {
        let (mut trials, mut failure) = (Vec::new(), None);
        let mut try_out = |mut config: Config| {
            config.extend(terms.fixed.clone());
            let is_same = |trial: &&Trial| !terms.fixed.is_empty() && trial.config == config;
            if let Some(known) = trials.iter().find(is_same) {
                return Some(known.cycles);
            }
            let trial = self.try_out(stage, config, terms).map_err(|reason| failure = Some(reason)).ok()?;
            let cycles = trial.cycles;
            trials.push(trial);
            Some(cycles)
        };
        if !terms.fixed.is_empty() && terms.fixed.iter().count() == stage.keys().len() {
            try_out(stage.keys().into_iter().map(|key| (key, 0)).collect());
        } else {
            stage.search(terms, &mut try_out)?;
        }
        let mut prefer = |holds: &dyn Fn(&Trial) -> bool| {
            if trials.iter().any(holds) {
                trials.retain(holds);
            }
        };
        prefer(&|trial| !terms.needs_all_cores || trial.cores == terms.cores);
        prefer(&|trial| terms.stages <= DEFAULT_STAGES || trial.is_pipelined);
        trials.sort_by_key(|trial| self.merit(trial.cycles, self.cold_bytes + trial.refetched_bytes));
        if trials.is_empty() {
            return Err(failure.unwrap_or_else(|| Unsupported::new("no tiling fits on chip")));
        }
        Ok(trials)
    }

    fn try_out(&self, stage: &dyn Stage, config: Config, terms: Terms) -> Result<Trial, Unsupported> {
        let mut b = tile::Builder::new(self.kernel.arguments.clone(), terms.stages);
        stage.generate(&mut b, self.target, &config, terms.cores)?;
        let mut tiles = b.finish();
        let (cores, is_pipelined) = (tiles.cores(), tile::pipeline_loops(&mut tiles));
        tile::expand_maps(&mut tiles);
        let program = tile::lower(&tiles, cores)?;
        program.check_room(self.target)?;
        let estimate = estimate(&program, self.target);
        Ok(Trial {
            cores,
            cycles: estimate.cycles,
            gm_bytes: estimate.gm_bytes * cores as u64,
            refetched_bytes: if self.stays_in_l2 { 0 } else { stage.refetched_bytes(self.target, &config) },
            is_pipelined,
            config,
        })
    }
}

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
