//! Runs a data-parallel model: all ranks in this process, or this process's rank over MPI.

mod batch;
mod timing;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ge_collective::{Algorithm, Mpi, Schedule, Topology, average, average_over_mpi};
use ge_model::{Action, Executable, Model, Parallel, Step, Task};
use ge_tensor::Tensor;
use itertools::Itertools;

use crate::device::Engines;
use crate::device::{Device, Loaded, row_major};
use crate::engine::Effort;
use crate::log::phases;
use crate::timeline::{Collective, Work};
use crate::{Communication, RankSpan};
use crate::{Run, RunOptions};
pub use batch::{shard, whole_batch_type};

/// Which ranks of a data-parallel model this process emulates.
#[derive(Clone, Copy, Default)]
pub enum Ranks<'a> {
    #[default]
    All,
    /// The one that MPI gives it. Only rank 0's run has outputs.
    Own(&'a Mpi),
    /// Rank 0, for its time alone. Collectives cost what they would, and the run has no outputs.
    TimingOnly,
}

impl Ranks<'_> {
    /// The ranks to emulate, out of `count`.
    pub(crate) fn local(self, count: usize) -> Result<Vec<usize>> {
        Ok(match self {
            Self::All => (0..count).collect(),
            Self::TimingOnly => vec![0],
            Self::Own(mpi) => {
                let size = mpi.size();
                ensure!(
                    size == count,
                    "MPI's world size is {size}, but the model's number of ranks is {count}\n  \
                     help: use mpirun -n {count}, or compile with --data-parallel {size}"
                );
                vec![mpi.rank()]
            }
        })
    }
}

/// What one rank adds to the result of a job.
struct Share {
    spans: Vec<RankSpan>,
    /// The outputs that are not averaged.
    outputs: Vec<Tensor>,
}

/// The ranks that run in this process.
pub struct Job<'a> {
    pub model: &'a Model,
    pub loaded: &'a Loaded,
    pub parallel: &'a Parallel,
    pub ranks: Ranks<'a>,
}

impl Job<'_> {
    /// Runs the ranks in step. `inputs` has each local rank's number and tensors.
    pub fn execute(
        &self,
        engines: &mut Engines,
        inputs: &[(usize, Vec<Tensor>)],
    ) -> Result<(Vec<Tensor>, Run)> {
        if let Ranks::Own(mpi) = self.ranks {
            ensure_one_model(&self.loaded.executable, mpi)?;
        }
        let Engines { chip, options } = engines;
        // Only rank 0's tasks are reported, so the others need keep nothing.
        let unobserved =
            RunOptions { keep_results: false, pipe_spans: false, trace: None, ..options.clone() };
        let mut devices = Vec::new();
        for (rank, tensors) in inputs {
            devices.push(Device::new(
                self.model,
                self.loaded,
                if *rank == 0 { options } else { &unobserved },
                tensors,
            )?);
        }
        let ranks = inputs.iter().map(|&(rank, _)| rank).collect_vec();
        for phase in phases(&self.loaded.executable.tasks.steps) {
            devices.iter_mut().for_each(|device| device.announce(phase));
            for step in phase {
                if let Step::Task(task) = step
                    && let Action::AllReduce { algorithm } = task.action
                {
                    self.all_reduce(task, algorithm, &mut devices, &ranks)?;
                    continue;
                }
                for (device, rank) in devices.iter_mut().zip(&ranks) {
                    device.step(chip, step).with_context(|| format!("rank {rank}"))?;
                }
            }
        }
        self.collect(devices)
    }

    fn all_reduce(
        &self,
        task: &Arc<Task>,
        algorithm: Algorithm,
        devices: &mut [Device],
        ranks: &[usize],
    ) -> Result<()> {
        let operand = task.outputs.first().context("internal error: a collective has no operand")?;
        let (dtype, bytes) = (operand.ty.dtype, operand.bytes() as usize);
        let schedule = Schedule::with_costs(
            &self.model.target.costs,
            algorithm,
            self.topology(),
            bytes / dtype.bytes(),
            dtype.bytes(),
        );
        let read = |device: &Device| device.regions.read(operand.address, bytes).map(<[u8]>::to_vec);
        let mut data: Vec<_> = devices.iter().map(read).try_collect()?;
        match self.ranks {
            Ranks::All => average(&schedule, dtype, &mut data)?,
            Ranks::Own(mpi) => average_over_mpi(&schedule, dtype, &mut data[0], mpi)?,
            Ranks::TimingOnly => {}
        }
        for (device, data, &rank) in itertools::izip!(devices, data, ranks) {
            device.regions.write(operand.address, &data)?;
            let address = device.regions.resolve(operand.address)?;
            let work = Work::Collective(Collective { address, steps: schedule.steps_of(rank) });
            device.log_task(task, Effort::of_operands(task, &device.regions, work)?)?;
        }
        Ok(())
    }

    /// The first local rank's run, with the outputs and the timelines of all ranks.
    fn collect(&self, devices: Vec<Device>) -> Result<(Vec<Tensor>, Run)> {
        let (mut first, mut shares) = (None, Vec::new());
        for device in devices {
            let (outputs, run) = device.finish()?;
            let own = outputs.iter().enumerate().filter(|(index, _)| !self.parallel.averaged.contains(index));
            let spans = run.tasks.iter().map(RankSpan::of).collect();
            shares.push(Share { spans, outputs: own.map(|(_, output)| row_major(output)).collect() });
            first.get_or_insert((outputs, run));
        }
        let (outputs, mut run) = first.context("internal error: no rank ran")?;
        if let Ranks::Own(mpi) = self.ranks {
            shares = gather(&shares[0], mpi)?;
        }
        let (timelines, own_outputs): (Vec<_>, Vec<_>) =
            shares.into_iter().map(|share| (share.spans, share.outputs)).unzip();
        let has_all_ranks = timelines.len() == self.topology().ranks();
        timing::align(&mut run, timelines);
        run.communication =
            Some(Communication::of(&run, self.topology().ranks(), matches!(self.ranks, Ranks::TimingOnly)));
        let outputs =
            if has_all_ranks { batch::join(self.parallel, outputs, &own_outputs)? } else { Vec::new() };
        Ok((outputs, run))
    }

    fn topology(&self) -> &Topology {
        &self.parallel.topology
    }
}

/// Ranks that disagree on their collectives would wait for each other for ever.
fn ensure_one_model(executable: &Executable, mpi: &Mpi) -> Result<()> {
    let mut hasher = DefaultHasher::new();
    serde_json::to_vec(&executable.tasks)?.hash(&mut hasher);
    let fingerprints = mpi.gather(&hasher.finish().to_le_bytes())?;
    match fingerprints.iter().position(|fingerprint| *fingerprint != fingerprints[0]) {
        Some(rank) => anyhow::bail!(
            "rank {rank} runs another model than rank 0\n  help: give all ranks the same file, shapes and options"
        ),
        None => Ok(()),
    }
}

/// Gives rank 0 every rank's share, and the others none.
fn gather(own: &Share, mpi: &Mpi) -> Result<Vec<Share>> {
    let mut shares = Vec::new();
    for spans in mpi.gather(&serde_json::to_vec(&own.spans)?)? {
        shares.push(Share { spans: serde_json::from_slice(&spans)?, outputs: Vec::new() });
    }
    for output in &own.outputs {
        for (share, bytes) in shares.iter_mut().zip(mpi.gather(&output.bytes())?) {
            share.outputs.push(Tensor::from_bytes(output.dtype(), output.shape(), bytes)?);
        }
    }
    Ok(shares)
}
