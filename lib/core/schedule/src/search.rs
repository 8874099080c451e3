//! Generates the configs that a kernel's stages offer, plays each through the pipes, and ranks them.

use ge_target::{Takes, Target};
use itertools::Itertools;

use crate::Schedule;
use crate::kernel::{Kernel, Settings};
use crate::program::{Estimate, estimate, sync_all_cycles};
use crate::stage::MARGIN_DIVISOR;
use crate::stage::{Stage, Terms};
use crate::tile::{self, DEFAULT_STAGES, joint_needs};
use crate::{Config, Unsupported};

/// One way to run a region, and what it is estimated to cost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub schedule: Schedule,
    pub cores: usize,
    /// What `cores` counts on a split chip.
    pub takes: Takes,
    /// All of the schedule's settings, `cores` among them.
    pub config: Config,
    /// The tile sizes and loop orders of `config`, as [`generate`](crate::generate) takes them. A split
    /// kernel has none.
    pub tiling: Vec<u32>,
    /// For a split kernel's partial results, and for rings. It is an argument after the outputs.
    pub workspace_bytes: usize,
    /// From the first instruction, until the slowest core has ended and DRAM has served its lines.
    pub cycles: u64,
    /// What the cores move to and from GM.
    pub gm_bytes: u64,
    /// What misses in L2: see [`Region`].
    pub dram_bytes: u64,
}

impl Plan {
    /// The task's time, without its launch.
    pub fn total_cycles(&self, target: &Target) -> u64 {
        self.cycles + target.startup_cycles(self.takes, self.cores)
    }
}

/// The deepest pipeline that is tried unasked.
const DEEPEST_TRIED: usize = 4;
/// A deeper one must save this share of the time.
const LEAST_GAIN: f64 = 0.02;

/// One stage under one config.
#[derive(Clone)]
struct Trial {
    config: Config,
    needs: (Takes, usize),
    estimate: Estimate,
    ring_bytes: usize,
    /// Whether a loop loads tiles, so that `stages` counts.
    is_pipelined: bool,
}

/// A trial of each stage.
struct Choice {
    trials: Vec<Trial>,
    stages: usize,
}

impl Choice {
    fn needs(&self) -> (Takes, usize) {
        self.trials.iter().map(|trial| trial.needs).reduce(joint_needs).unwrap_or((Takes::default(), 1))
    }

    fn sum(&self, of: fn(&Estimate) -> u64) -> u64 {
        self.trials.iter().map(|trial| of(&trial.estimate)).sum()
    }
}

pub struct Search<'a> {
    kernel: &'a Kernel,
    target: &'a Target,
    /// Whether the operands are too small to push each other out, however the loops go.
    stays_in_l2: bool,
}

impl<'a> Search<'a> {
    pub fn new(kernel: &'a Kernel, target: &'a Target) -> Self {
        let bytes = kernel.arguments.iter().map(tile::Tile::bytes).fold(0, usize::saturating_add);
        Self { kernel, target, stays_in_l2: bytes <= target.l2_bytes() / 2 }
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
        let uncached = self.kernel.arguments.iter().filter(|tile| tile.is_uncached);
        let mut terms = Terms {
            target,
            cores: settings.cores.unwrap_or(max_cores.clamp(1, self.kernel.most_cores(target))),
            needs_all_cores: settings.cores.is_some(),
            stages: settings.stages.unwrap_or(DEFAULT_STAGES),
            dram_cycles: uncached.map(|tile| tile.bytes() as u64).fold(0, u64::saturating_add)
                / target.dram_rate,
            breadth,
            fixed,
        };
        let mut choices = self.choices(&settings, terms, count)?;
        if !terms.needs_all_cores {
            self.spare_cores(&mut choices, &settings, &mut terms, count);
        }
        if settings.stages.is_none() {
            self.deepen(&mut choices, terms);
        }
        Ok(choices.into_iter().map(|choice| self.plan(choice)).collect())
    }

    fn choices(&self, settings: &Settings, terms: Terms, count: usize) -> Result<Vec<Choice>, Unsupported> {
        let stages = self.kernel.stages.iter().zip(&settings.parts);
        let offers: Vec<_> = stages
            .map(|(stage, fixed)| {
                self.trials(stage.as_ref(), Terms { fixed, ..self.terms_of(stage.as_ref(), terms) })
            })
            .try_collect()?;

        let slowest = offers.iter().position_max_by_key(|trials| trials[0].estimate.cycles);
        let pick = |rank: usize| {
            let own = |(index, trials): (usize, &'_ Vec<Trial>)| {
                trials[if Some(index) == slowest { rank } else { 0 }].clone()
            };
            Choice { trials: offers.iter().enumerate().map(own).collect(), stages: terms.stages }
        };
        let ranks = 0..slowest.map_or(1, |index| offers[index].len());
        let choices = ranks.take(count.max(1)).map(pick).collect_vec();
        let used = choices[0].needs().1;
        if terms.needs_all_cores && used != terms.cores {
            let rule = format!("cannot hold: its tiles are shared among {used}");
            return Err(terms.fixed.refuse(Config::CORES, rule));
        }
        if terms.stages > DEFAULT_STAGES && !choices[0].trials.iter().any(|trial| trial.is_pipelined) {
            return Err(terms.fixed.refuse(Config::STAGES, "cannot hold: it has no loop that loads tiles"));
        }
        Ok(choices)
    }

    fn terms_of<'t>(&self, stage: &dyn Stage, terms: Terms<'t>) -> Terms<'t> {
        Terms { cores: self.kernel.cores_of(stage, terms.cores, self.target), ..terms }
    }

    /// Where each core adds to a task's start-up, searches again with fewer.
    fn spare_cores(&self, choices: &mut Vec<Choice>, settings: &Settings, terms: &mut Terms, count: usize) {
        let (takes, used) = choices[0].needs();
        let each = self.target.startup_cycles(takes, 2) - self.target.startup_cycles(takes, 1);
        let work = choices[0].sum(|estimate| estimate.busy_cycles) * used as u64;
        let Some(square) = work.checked_div(each) else { return };
        // One more core saves as much as it costs here, or DRAM has long set the pace.
        let dram_cycles = choices[0].sum(|estimate| estimate.dram_bytes) / self.target.dram_rate;
        let enough = (square.isqrt() + 1).min((3 * work).div_ceil((2 * dram_cycles).max(1))).max(1) as usize;
        let mut improves = |cores: usize| {
            let fewer = Some(Terms { cores, ..*terms }).filter(|_| (1..used).contains(&cores));
            let found = fewer.and_then(|fewer| self.choices(settings, fewer, count).ok());
            let better = found.filter(|found| self.merit(&found[0]) < self.merit(&choices[0]));
            better.map(|found| (*choices, terms.cores) = (found, cores)).is_some()
        };
        // That leaves latencies out, so more may be better still.
        let more = enough + enough.div_ceil(2);
        match [enough, more].map(&mut improves) {
            [true, false] => improves(2 * enough / 3),
            _ => improves(more + more.div_ceil(2)),
        };
    }

    /// Puts the best tiles first again with each further stage of pipelining that pays.
    fn deepen(&self, choices: &mut Vec<Choice>, terms: Terms) {
        for stages in DEFAULT_STAGES + 1..=DEEPEST_TRIED {
            let deeper = self.kernel.stages.iter().zip(&choices[0].trials).map(|(stage, trial)| {
                let terms = Terms { stages, ..self.terms_of(stage.as_ref(), terms) };
                match trial.is_pipelined {
                    true => self.try_out(stage.as_ref(), trial.config.clone(), terms),
                    false => Ok(trial.clone()),
                }
            });
            let Ok(trials) = deeper.try_collect() else { return };
            let choice = Choice { trials, stages };
            if self.merit(&choice) as f64 >= self.merit(&choices[0]) as f64 * (1.0 - LEAST_GAIN) {
                return;
            }
            choices.insert(0, choice);
        }
    }

    /// Less is better.
    fn merit(&self, choice: &Choice) -> u64 {
        let (takes, cores) = choice.needs();
        choice.sum(cost) + self.target.startup_cycles(takes, cores)
    }

    fn plan(&self, choice: Choice) -> Plan {
        let waits = if self.kernel.split_k > 1 { choice.trials.len() as u64 - 1 } else { 0 };
        let (takes, cores) = choice.needs();
        Plan {
            schedule: self.kernel.schedule,
            cores,
            takes,
            tiling: self.kernel.tiling(choice.trials.iter().map(|trial| &trial.config)),
            workspace_bytes: self
                .kernel
                .workspace_bytes(choice.trials.iter().map(|trial| trial.ring_bytes).sum()),
            cycles: choice.sum(|estimate| estimate.cycles) + waits * sync_all_cycles(self.target),
            gm_bytes: choice.sum(|estimate| estimate.gm_bytes),
            dram_bytes: choice.sum(|estimate| estimate.dram_bytes),
            config: self.kernel.config(
                choice.trials.into_iter().map(|trial| trial.config),
                choice.stages,
                cores,
            ),
        }
    }

    /// The configs that a stage offers and that fit, the best first. If none does, the last one's reason
    /// is the error.
    fn trials(&self, stage: &dyn Stage, terms: Terms) -> Result<Vec<Trial>, Unsupported> {
        let (mut trials, mut failure) = (Vec::new(), None);
        let merit =
            |trial: &Trial| cost(&trial.estimate) + self.target.startup_cycles(trial.needs.0, trial.needs.1);
        let mut try_out = |mut config: Config| {
            config.extend(terms.fixed.clone());
            let is_same = |trial: &&Trial| !terms.fixed.is_empty() && trial.config == config;
            if let Some(known) = trials.iter().find(is_same) {
                return Some(merit(known));
            }
            trials.push(self.try_out(stage, config, terms).map_err(|reason| failure = Some(reason)).ok()?);
            trials.last().map(merit)
        };
        if !terms.fixed.is_empty() && terms.fixed.iter().count() == stage.keys().len() {
            try_out(stage.keys().into_iter().map(|key| (key, 0)).collect());
        } else {
            if let Some(likely) = self.kernel.at_likely_sizes(stage).filter(|_| terms.fixed.is_empty()) {
                likely.search(terms, &mut try_out)?;
            }
            stage.search(terms, &mut try_out)?;
        }
        let mut prefer = |holds: &dyn Fn(&Trial) -> bool| {
            if trials.iter().any(holds) {
                trials.retain(holds);
            }
        };
        prefer(&|trial| !terms.needs_all_cores || trial.needs.1 == terms.cores);
        prefer(&|trial| terms.stages <= DEFAULT_STAGES || trial.is_pipelined);
        trials.sort_by_key(merit);
        if trials.is_empty() {
            return Err(failure.unwrap_or_else(|| Unsupported::new("no tiling fits on chip")));
        }
        Ok(trials)
    }

    fn try_out(&self, stage: &dyn Stage, config: Config, terms: Terms) -> Result<Trial, Unsupported> {
        let mut b =
            tile::Builder::with_sizes(self.kernel.arguments.clone(), self.kernel.sizes.clone(), terms.stages);
        stage.generate(&mut b, self.target, &config, terms.cores)?;
        let mut tiles = b.finish();
        let is_pipelined = tiles.prepare(self.kernel.tensors(), self.target)?;
        let needs = tiles.needs(self.target);
        let program = tile::lower(&tiles, self.target, needs.1)?;
        program.check_room(self.target)?;
        let refetched_bytes = if self.stays_in_l2 { 0 } else { stage.refetched_bytes(self.target, &config) };
        let estimate = estimate(&program, self.target, refetched_bytes);
        Ok(Trial { config, needs, estimate, ring_bytes: tiles.ring_room, is_pipelined })
    }
}

fn cost(estimate: &Estimate) -> u64 {
    estimate.cycles + estimate.busy_cycles / MARGIN_DIVISOR
}
