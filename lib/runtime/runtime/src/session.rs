//! A model that is ready to run, any number of times.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use ge_emulator::Chip;
use ge_model::{Body, Model};
use itertools::Itertools;

use crate::device::Engines;
use crate::device::{Loaded, row_major};
use crate::dispatch::executable_for;
use crate::inputs::{bind_shapes, conform_inputs};
use crate::parallel::{Job, Ranks, shard};
use crate::script::{Interpreter, Specialisations};
use crate::{Arrays, DeviceState, Run};
use crate::{RunOptions, Specialiser};

/// Keeps a model's decoded code, what was compiled for new shapes, and one copy of its state, from run to run.
pub struct Session {
    model: Arc<Model>,
    engines: Engines,
    /// One for each of the model's executables.
    loaded: Vec<Loaded>,
    specialisations: Specialisations,
    state: DeviceState,
}

impl Session {
    /// Only a model with open shapes uses the specialiser.
    pub fn new(model: Arc<Model>, options: RunOptions, specialiser: Box<dyn Specialiser>) -> Result<Self> {
        let all_threads = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = options.threads.unwrap_or_else(all_threads);
        let chip_options = ge_emulator::Options { check: options.check, threads, ..Default::default() };
        Ok(Self {
            engines: Engines { chip: Chip::new(&model.target, chip_options), options },
            loaded: model.executables().iter().cloned().map(Loaded::new).try_collect()?,
            specialisations: Specialisations::new(specialiser),
            state: DeviceState::default(),
            model,
        })
    }

    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    /// Makes the model's state what it is before the first run.
    pub fn reset(&mut self) {
        self.state = DeviceState::default();
    }

    /// Goes on from another copy of the model's state, and gives up its own.
    pub fn swap_state(&mut self, state: &mut DeviceState) {
        std::mem::swap(&mut self.state, state);
    }

    /// Runs one inference. There must be one array for each of the model's inputs.
    pub fn run(&mut self, arrays: &Arrays) -> Result<Run> {
        self.run_ranks(arrays, Ranks::All)
    }

    /// As [`Self::run`], with every task's results and no other record.
    pub(crate) fn run_keeping_results(&mut self, arrays: &Arrays) -> Result<Run> {
        let host_ops = self.engines.options.host_ops.clone();
        let keeping = RunOptions { keep_results: true, host_ops, ..RunOptions::default() };
        let own = std::mem::replace(&mut self.engines.options, keeping);
        let run = self.run(arrays);
        self.engines.options = own;
        run
    }

    /// As [`Self::run`], for some of the ranks. A model for one device has only rank 0.
    pub fn run_ranks(&mut self, arrays: &Arrays, ranks: Ranks) -> Result<Run> {
        let (started, model) = (Instant::now(), &*self.model);
        let inputs = conform_inputs(&model.inputs, arrays)?;
        let local = ranks.local(model.parallel().map_or(1, |parallel| parallel.topology.ranks()))?;
        let (outputs, mut run) = match (&model.body, model.parallel()) {
            (Body::Open(script), _) => {
                let sizes = bind_shapes(&model.inputs, &inputs)?;
                Interpreter::new(model, script, &mut self.engines, &mut self.specialisations, sizes)
                    .run(inputs)?
            }
            (Body::Ranged(ranged), _) => {
                let choice = self.state.choose(model, ranged, &inputs)?;
                let loaded = &self.loaded[choice.variant];
                self.state.run(model, choice, (&mut self.engines, loaded), &inputs)?
            }
            (_, None) => {
                self.engines.execute(model, &self.loaded[executable_for(model, &inputs)?], &inputs)?
            }
            (_, Some(parallel)) => {
                let own = |rank| shard(parallel, &model.inputs, &inputs, rank).map(|tensors| (rank, tensors));
                let shards: Vec<_> = local.into_iter().map(own).try_collect()?;
                let loaded = &self.loaded[executable_for(model, &shards[0].1)?];
                Job { model, loaded, parallel, ranks }.execute(&mut self.engines, &shards)?
            }
        };
        let names = model.outputs.iter().map(|port| port.name.clone());
        run.outputs = names.zip(outputs.iter().map(row_major)).collect();
        run.wall_ms = started.elapsed().as_secs_f64() * 1e3 - run.specialise_ms;
        Ok(run)
    }
}
