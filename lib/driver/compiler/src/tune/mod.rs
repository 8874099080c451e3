//! Tries configs and fusion choices by running the model on the emulator.
//!
//! Every trial runs the whole model, so each kernel meets the L2 that it really will. One trial
//! gives all kernels their next candidate at once. A bank is adopted only if the whole model is
//! faster with it, passes the checker and gives the same outputs, so tuning never loses.

pub(crate) mod bank;

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
pub use bank::Bank;
use ge_ir::Module;
use ge_model::{Body, Model, Script};
use ge_ops::Computation;
use ge_reference::Difference;
use ge_runtime::{Arrays, Run, RunOptions, Session};
use ge_schedule::Config;
use ge_target::Target;
use ge_tensor::{Bindings, TensorType};
use indexmap::IndexMap;
use itertools::Itertools;

use self::bank::{Choice, Entry, key_of, open_kernels};
use crate::compare::{default_tolerance, is_within};
use crate::compilation::{Compilation, OnKernels};
use crate::pipeline::Phase;
use crate::specialise::OnFirstUse;
use crate::{CompileOptions, Compiler, source, stages};

/// How many configs of each kernel are tried, if time allows.
const CANDIDATES: usize = 24;
/// After this many rounds, the best config of each kernel is tried together with the others'.
const ROUNDS_BETWEEN_MERGES: usize = 4;
/// The rest of the budget is kept for fusion choices.
const SHARE_FOR_CONFIGS: f64 = 0.7;

/// When to end with the best that has been found.
#[derive(Clone, Copy)]
pub struct Budget<'a> {
    pub time: Duration,
    pub stop: &'a AtomicBool,
}

/// The result of [`Compiler::tune`], with the modelled time without the bank and with it.
pub struct Tuned {
    pub bank: Bank,
    pub before_us: f64,
    pub after_us: f64,
    pub trials: usize,
}

/// Equal kernels of the model, and their time in one trial.
struct Kernel {
    name: String,
    region: Computation,
    /// The settings that the user has fixed for all of them.
    pinned: Config,
    is_fused: bool,
    us: f64,
}

impl Kernel {
    /// The search's own choice comes first. A kernel that is split is also tried whole.
    fn candidates(&self, target: &Target, may_split: bool) -> Vec<Config> {
        let is_open = may_split && self.pinned.get(Config::SPLIT_K).is_none();
        let split = is_open
            .then(|| ge_schedule::best_split(&self.region, target, target.vector_cores(), &self.pinned));
        let plans = |fixed: &Config| {
            ge_schedule::alternatives(&self.region, target, target.vector_cores(), fixed, CANDIDATES)
                .unwrap_or_default()
        };
        let split = split.flatten().map(|split| plans(&self.pinned.clone().with(Config::SPLIT_K, split)));
        let all = split.into_iter().flatten().interleave(plans(&self.pinned));
        all.map(|plan| plan.config).take(CANDIDATES).collect()
    }
}

/// The kernels that one trial has compiled.
#[derive(Default)]
struct Seen {
    by_key: IndexMap<String, Kernel>,
    /// By name and the types of the results, as a kernel in a loop may be compiled for several sizes.
    keys: HashMap<(String, Vec<TensorType>), String>,
}

impl Seen {
    fn add(&mut self, module: &Module) {
        for (kernel, region) in open_kernels(module) {
            let (key, name) = (key_of(&region), kernel.kernel_name().to_owned());
            self.keys.insert((name.clone(), region.output_types().cloned().collect()), key.clone());
            let (pinned, is_fused) = (kernel.pinned(), kernel.rule().is_some());
            let new = Kernel { name, region, pinned: pinned.clone(), is_fused, us: 0.0 };
            let equal = self.by_key.entry(key).or_insert(new);
            equal.pinned =
                pinned.into_iter().filter(|(key, value)| equal.pinned.get(key) == Some(value)).collect();
        }
    }

    fn timed_by(mut self, run: &Run) -> IndexMap<String, Kernel> {
        for ran in &run.tasks {
            let results = ran.task.outputs.iter().map(|output| output.ty.clone()).collect();
            if let Some(key) = self.keys.get(&(ran.task.name.clone(), results)) {
                self.by_key[key].us += ran.duration_us();
            }
        }
        self.by_key
    }
}

struct Trial {
    bank: Bank,
    run: Run,
    /// By their keys.
    kernels: IndexMap<String, Kernel>,
}

struct Tuner<'a> {
    compilation: Compilation<'a>,
    script: Script,
    /// Whether data decides sizes, so that the script's segments are compiled as they run.
    is_staged: bool,
    model: Model,
    inputs: Option<Arrays>,
    budget: Budget<'a>,
    started: Instant,
    last_trial: Duration,
    trials: usize,
}

impl Compiler {
    /// Starts from the bank of `options`, if there is one. Without `inputs`, random data is used.
    pub fn tune(
        &self,
        path: &Path,
        options: &CompileOptions,
        inputs: Option<Arrays>,
        budget: Budget,
    ) -> Result<Tuned> {
        let started = Instant::now();
        let compiler = &self.sharing_kernels();
        let mut compilation =
            Compilation::new(compiler, CompileOptions { dump_ir: None, ..options.resolved()? })?;
        let mut module = source::read(self, path, &compilation.options, inputs.as_ref())?;
        let search = || {
            compilation.choose_target(&module)?;
            let model = compilation.fuse(&mut module)?;
            ensure!(
                !ge_task::has_tasks(&module) && model.inputs.iter().all(|input| input.ty.is_fixed()),
                "tuning needs a model with fixed shapes for its inputs, which is not yet planned\n  \
                 help: give one shape with --input-shape or --inputs. For gears, tune each in turn, with --tuning"
            );
            let (is_staged, last_trial) = (!stages::is_fixed(module.main()?), Duration::ZERO);
            let script = if is_staged {
                compilation.leave_open(&module, &model.inputs)?
            } else {
                stages::whole(&module)?
            };
            Tuner { compilation, script, is_staged, model, inputs, budget, started, last_trial, trials: 0 }
                .search()
        };
        search().with_context(|| path.display().to_string())
    }
}

impl Tuner<'_> {
    fn search(mut self) -> Result<Tuned> {
        let start = self.compilation.bank.take().unwrap_or_else(|| Bank::new(&self.compilation.target));
        let mut best = self.try_bank(Bank::new(&self.compilation.target), false)?;
        let before_us = best.run.time_us;
        if start.kernel_count() > 0 {
            // What the bank says about other models stays in any case.
            best.bank = start.clone();
            best.bank.kernels.retain(|key, _| !best.kernels.contains_key(key));
            self.adopt_if_better(start, &mut best);
        }
        self.search_configs(&mut best);
        self.search_fusions(&mut best);
        Ok(Tuned { bank: best.bank, before_us, after_us: best.run.time_us, trials: self.trials })
    }

    /// Whether two more trials fit: one to explore and one to confirm.
    fn has_time(&self, share: f64) -> bool {
        let needed = self.started.elapsed() + 2 * self.last_trial;
        !self.budget.stop.load(Ordering::SeqCst) && needed <= self.budget.time.mul_f64(share)
    }

    fn search_configs(&mut self, best: &mut Trial) {
        let (target, kernels) = (&self.compilation.target, best.kernels.iter().collect_vec());
        let steps = self.compilation.pipeline.steps(Phase::PlanMemory..=Phase::PlanMemory).collect_vec();
        let may_split = steps.iter().any(|(_, step)| step.pass.name() == ge_kernel::SPLIT_REDUCTIONS.name());
        let search = |&(key, kernel): &(&String, &Kernel)| {
            let configs = if self.has_time(SHARE_FOR_CONFIGS) {
                kernel.candidates(target, may_split)
            } else {
                Vec::new()
            };
            let entries = configs
                .into_iter()
                .map(|config| Entry { example: kernel.name.clone(), choice: Choice::Config(config) });
            (key.clone(), entries.collect_vec())
        };
        let candidates: Vec<_> = kernels.iter().map(search).collect();
        let rounds = candidates.iter().map(|(_, entries)| entries.len()).max().unwrap_or(0);

        let mut fastest: HashMap<_, _> =
            best.kernels.iter().map(|(key, kernel)| (key.clone(), kernel.us)).collect();
        let (mut merged, mut is_news) = (best.bank.clone(), false);
        for round in 1..rounds {
            let mut bank = merged.clone();
            bank.kernels.extend(
                candidates.iter().filter_map(|(key, all)| Some((key.clone(), all.get(round)?.clone()))),
            );
            for (key, kernel) in self.explore(bank.clone(), false).into_iter().flat_map(|trial| trial.kernels)
            {
                if let (Some(entry), Some(us)) = (bank.kernels.get(&key), fastest.get_mut(&key))
                    && kernel.us < *us
                {
                    (*us, is_news) = (kernel.us, true);
                    merged.kernels.insert(key, entry.clone());
                }
            }
            let is_last = round + 1 == rounds || !self.has_time(SHARE_FOR_CONFIGS);
            if (is_last || round % ROUNDS_BETWEEN_MERGES == 0) && std::mem::take(&mut is_news) {
                self.adopt_if_better(merged.clone(), best);
            }
            if is_last {
                break;
            }
        }
    }

    /// Takes each fused kernel apart in turn, the costliest first.
    fn search_fusions(&mut self, best: &mut Trial) {
        let fused = best.kernels.iter().filter(|(_, kernel)| kernel.is_fused);
        let fused = fused.sorted_by(|(_, a), (_, b)| b.us.total_cmp(&a.us));
        for (key, example) in fused.map(|(key, kernel)| (key.clone(), kernel.name.clone())).collect_vec() {
            if !self.has_time(1.0) {
                break;
            }
            let mut bank = best.bank.clone();
            bank.kernels.insert(key, Entry { example, choice: Choice::Unfuse });
            if self.explore(bank.clone(), false).is_some_and(|trial| trial.run.time_us < best.run.time_us) {
                self.adopt_if_better(bank, best);
            }
        }
    }

    fn adopt_if_better(&mut self, bank: Bank, best: &mut Trial) {
        let Some(trial) = self.explore(bank, true) else { return };
        let tolerance = default_tolerance(&self.model, self.compilation.options.precision);
        let mut pairs = trial.run.outputs.values().zip(best.run.outputs.values());
        let agrees = pairs.all(|(new, old)| is_within(Difference::between(new, old).max_error, tolerance));
        if agrees && trial.run.time_us < best.run.time_us {
            tracing::info!(target: "tune", "{:.1} µs after {} trials", trial.run.time_us, self.trials);
            *best = trial;
        }
    }

    /// A choice that cannot be compiled or run is simply not taken.
    fn explore(&mut self, bank: Bank, check: bool) -> Option<Trial> {
        self.try_bank(bank, check)
            .inspect_err(|error| tracing::info!(target: "tune", "a trial failed: {error:#}"))
            .ok()
    }

    fn try_bank(&mut self, bank: Bank, check: bool) -> Result<Trial> {
        let (started, compilation) = (Instant::now(), &mut self.compilation);
        self.trials += 1;
        let left = self.budget.time.saturating_sub(self.started.elapsed()).as_secs();
        compilation.activity = format!("trial {}, at most {left} s left: ", self.trials);

        let seen = Arc::new(Mutex::new(Seen::default()));
        let shared = seen.clone();
        let note: OnKernels =
            Arc::new(move |module| shared.lock().unwrap_or_else(PoisonError::into_inner).add(module));
        let body = if self.is_staged {
            Body::Open(Script { bank: Some(bank.to_json()), ..self.script.clone() })
        } else {
            (compilation.bank, compilation.on_kernels) = (Some(bank.clone()), Some(note.clone()));
            let module = compilation.instantiate(&self.script, &self.script.segments[0], &Bindings::new())?;
            Body::Fixed(compilation.finish(module)?)
        };
        let model = Arc::new(Model { body, ..self.model.clone() });
        let inputs = match &self.inputs {
            Some(inputs) => inputs,
            None => self.inputs.insert(ge_runtime::random_inputs(&model)?),
        };
        let mut specialiser = OnFirstUse::new(compilation.compiler, model.target.clone(), None);
        specialiser.on_kernels = Some(note);
        compilation.progress("running");
        let run = Session::new(model, RunOptions { check, ..RunOptions::default() }, Box::new(specialiser))?
            .run(inputs)?;
        let kernels =
            std::mem::take(&mut *seen.lock().unwrap_or_else(PoisonError::into_inner)).timed_by(&run);
        self.last_trial = started.elapsed();
        Ok(Trial { bank, run, kernels })
    }
}
