//! What one inference gave.

use std::sync::Arc;

use ge_emulator::CoreRun;
use ge_isa::Pipe;
use ge_model::{MemoryPlan, Task};
use ge_target::Target;
use ge_tensor::Tensor;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// Tensors by the names of the model's inputs or outputs.
pub type Arrays = IndexMap<String, Tensor>;

/// The outputs of one inference, and the timeline that it took.
#[derive(Default)]
pub struct Run {
    pub outputs: Arrays,
    /// Those that ran, in issue order.
    pub tasks: Vec<TaskRun>,
    /// Its task numbers index `tasks`.
    pub memory: MemoryPlan,
    /// Modelled.
    pub time_us: f64,
    /// The host's time, without compiling.
    pub wall_ms: f64,
    /// How many segments were compiled for new shapes, and the host's time for that.
    pub specialised: usize,
    pub specialise_ms: f64,
    /// For a data-parallel model, whose `tasks` are rank 0's.
    pub communication: Option<Communication>,
    /// The timelines of rank 1 and up.
    pub other_ranks: Vec<Vec<RankSpan>>,
    /// How many were launched.
    pub super_kernels: usize,
    /// Of a model with ranged sizes: the index of the one that ran.
    pub variant: Option<usize>,
}

/// One execution of a task. A task in a loop has one for each round.
pub struct TaskRun {
    pub task: Arc<Task>,
    /// Its launch comes before the start.
    pub start_us: f64,
    pub end_us: f64,
    /// Empty off the NPU.
    pub cores: Vec<CoreRun>,
    /// The chip's core that each of those ran on.
    pub placed_on: Vec<usize>,
    pub gm_bytes: u64,
    pub dram_bytes: u64,
    pub cube_macs: u64,
    /// Its outputs, if [`crate::RunOptions::keep_results`] is set.
    pub results: Vec<Tensor>,
    /// The number of the launch that it was a part of, if that was a super kernel's.
    pub super_kernel: Option<usize>,
}

/// A task on the timeline of one rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankSpan {
    pub name: String,
    pub stream: usize,
    pub is_collective: bool,
    pub start_us: f64,
    pub end_us: f64,
}

/// What the collectives of one step cost rank 0.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Communication {
    pub ranks: usize,
    /// Whether only rank 0 was emulated, and no data was exchanged.
    pub timing_only: bool,
    pub total_us: f64,
    /// The part of that during which the rank still had other work.
    pub hidden_us: f64,
}

impl TaskRun {
    /// A record with no time and no counts.
    pub fn new(task: &Arc<Task>) -> Self {
        Self {
            task: task.clone(),
            start_us: 0.0,
            end_us: 0.0,
            cores: Vec::new(),
            placed_on: Vec::new(),
            gm_bytes: 0,
            dram_bytes: 0,
            cube_macs: 0,
            results: Vec::new(),
            super_kernel: None,
        }
    }

    pub fn duration_us(&self) -> f64 {
        self.end_us - self.start_us
    }

    /// What passes between its start and its first instruction.
    pub fn startup_us(&self, target: &Target) -> f64 {
        self.task
            .launch()
            .filter(|_| self.super_kernel.is_none())
            .map_or(0.0, |launch| target.microseconds(target.startup_cycles(launch.takes, launch.cores)))
    }

    /// The cycles of the slowest core.
    pub fn cycles(&self) -> u64 {
        self.cores.iter().map(|core| core.cycles).max().unwrap_or(0)
    }

    /// The busiest pipe of any core, or `None` if DRAM is busier, and the cycles that it takes alone.
    pub fn bottleneck(&self, target: &Target) -> (Option<Pipe>, u64) {
        let pipes = self.cores.iter().flat_map(|core| Pipe::ALL.iter().copied().map(Some).zip(core.busy));
        pipes.fold(
            (None, self.dram_bytes / target.dram_rate),
            |most, next| if next.1 > most.1 { next } else { most },
        )
    }
}

impl Run {
    /// Adds a run that starts when this one has ended, and uses the same arena again.
    pub(crate) fn append(&mut self, later: Self) {
        let (shift, memory) = (self.tasks.len(), &mut self.memory);
        memory.arena_bytes = memory.arena_bytes.max(later.memory.arena_bytes);
        memory.bytes_without_reuse += later.memory.bytes_without_reuse;
        if later.memory.lower_bound_bytes > memory.lower_bound_bytes {
            memory.lower_bound_bytes = later.memory.lower_bound_bytes;
            memory.peak_task = later.memory.peak_task.map(|task| task + shift);
        }
        for mut buffer in later.memory.buffers {
            buffer.first += shift;
            buffer.last += shift;
            memory.buffers.push(buffer);
        }
        for mut task in later.tasks {
            task.start_us += self.time_us;
            task.end_us += self.time_us;
            task.super_kernel = task.super_kernel.map(|number| number + self.super_kernels);
            self.tasks.push(task);
        }
        self.super_kernels += later.super_kernels;
        self.time_us += later.time_us;
    }
}
