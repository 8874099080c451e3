//! A model that is ready to run, any number of times.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use ge_emulator::Chip;
use ge_model::{Body, CustomOp, Executable, Model, Script, Segment, Task};
use ge_tensor::{Bindings, Tensor};
use itertools::Itertools;

use crate::device::{Device, Loaded, row_major};
use crate::inputs::{bind_shapes, conform_inputs, pick_gear};
use crate::parallel::{Job, Ranks, shard};
use crate::script::{Interpreter, Specialisations};
use crate::{Arrays, DeviceState, Run};

/// What a session records and checks. None of it changes a result or a modelled time.
#[derive(Clone, Default)]
pub struct RunOptions {
    /// Look for hazards: what a real chip would get wrong in silence.
    pub check: bool,
    /// Host threads for the emulated cores. The default is all that the host has.
    pub threads: Option<usize>,
    /// Record when each pipe is busy.
    pub pipe_spans: bool,
    /// Record each instruction of the tasks that answer to this name.
    pub trace: Option<String>,
    /// Keep every task's outputs.
    pub keep_results: bool,
    /// Called after each task.
    pub on_task: Option<Arc<OnTask>>,
    /// Needed if the model has custom ops that run on the host.
    pub host_ops: Option<Arc<dyn HostOps>>,
}

/// The caller's implementations of custom ops, on row-major tensors.
pub trait HostOps: Send + Sync {
    fn call(&self, op: &CustomOp, inputs: &[Tensor]) -> Result<Vec<Tensor>>;
}

type OnTask = dyn Fn(&Task) + Send + Sync;

/// Compiles a segment of an open model, once its sizes are known.
pub trait Specialiser: Send {
    fn specialise(&mut self, script: &Script, segment: &Segment, sizes: &Bindings) -> Result<Executable>;
}

/// Keeps a model's decoded code, what was compiled for new shapes, and one copy of its state, from run to run.
pub struct Session {
    model: Arc<Model>,
    engines: Engines,
    /// One for each of the model's executables.
    loaded: Vec<Loaded>,
    specialisations: Specialisations,
    state: DeviceState,
}

/// What runs task lists.
pub struct Engines {
    pub chip: Chip,
    pub options: RunOptions,
}

impl Engines {
    /// Runs one task list. `inputs` have its types.
    pub fn execute(
        &mut self,
        model: &Model,
        loaded: &Loaded,
        inputs: &[Tensor],
    ) -> Result<(Vec<Tensor>, Run)> {
        let mut device = Device::new(model, loaded, &self.options, inputs)?;
        device.steps(&mut self.chip, &loaded.executable.tasks.steps)?;
        device.finish()
    }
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

/// The index of the executable that takes one device's `inputs`.
pub(crate) fn executable_for(model: &Model, inputs: &[Tensor]) -> Result<usize> {
    match &model.body {
        Body::Gears(gears) => pick_gear(&model.inputs, gears, inputs),
        Body::Ranged(ranged) => {
            DeviceState::default().choose(model, ranged, inputs).map(|choice| choice.variant)
        }
        _ => bind_shapes(&model.inputs, inputs).map(|_| 0),
    }
}
