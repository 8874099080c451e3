//! What runs for one concrete set of shapes: tasks on streams, and the memory that they use.

use std::sync::Arc;

use ge_collective::{Algorithm, Topology};
use ge_ops::Computation;
use ge_schedule::Config;
use ge_target::Takes;
use ge_tensor::{Dim, TensorType};
use serde::{Deserialize, Serialize};

/// The planned IR as plain data. Each size in it is fixed or has a range, and each tensor lies in its
/// [room](TensorType::room).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskList {
    pub inputs: Vec<TensorType>,
    /// An output may lie anywhere in GM: it may be an input, a weight or part of a bucket.
    pub outputs: Vec<Operand>,
    /// In issue order, which is also a valid order to run them in one by one.
    pub steps: Vec<Step>,
    pub memory: MemoryPlan,
    pub parallel: Option<Parallel>,
}

/// How a task list runs on several devices. Its own shapes are those of one rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parallel {
    pub topology: Topology,
    /// The inputs that hold a batch for each rank, one after another along axis 0.
    pub sharded: Vec<usize>,
    /// The outputs that are the same on every rank. The others are joined along axis 0.
    pub averaged: Vec<usize>,
}

/// One entry of a task list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Task(Arc<Task>),
    /// `event` happens once all that came earlier on `stream` has ended.
    Record {
        stream: usize,
        event: usize,
    },
    /// What comes later on `stream` waits for the latest [`Step::Record`] of `event`.
    Wait {
        stream: usize,
        event: usize,
    },
    /// All streams meet, the host reads the bool at `condition`, and they meet again afterwards.
    Branch {
        condition: Address,
        then: Vec<Step>,
        otherwise: Vec<Step>,
    },
    /// Before each round all streams meet and the host reads the bool at `condition`.
    While {
        condition: Address,
        body: Vec<Step>,
    },
    SuperKernel(SuperKernel),
}

/// One launch of a program that carries out many tasks. It takes all cores, and is called with each task's
/// inputs, outputs and workspace in turn, and then with each distinct size that they take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SuperKernel {
    pub symbol: String,
    pub stream: usize,
    /// Launches and copies within GM. The program decides their order, and how often each runs.
    pub tasks: Vec<Arc<Task>>,
}

/// A kernel launch, a host computation, a copy, a collective or a prefetch, on one stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub name: String,
    pub stream: usize,
    /// The source nodes whose work it does. Empty if it only converts what the compiler chose.
    pub nodes: Vec<SourceNode>,
    /// The fusion rule that made it.
    pub rule: Option<String>,
    /// Why it is on the host, or scalar.
    pub reason: Option<String>,
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Operand>,
    pub action: Action,
}

/// A node of the user's model, by the name and op type that it has there.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceNode {
    pub name: String,
    pub op_type: String,
}

/// What a task does with its operands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Launch(Launch),
    /// Evaluates the computation on the host. Its operands lie in host memory or are weights.
    Host(Computation),
    /// Copies each input to the output of the same index: within GM, or to or from the host.
    /// With two inputs and one output, copies the first to the row of the output that the second names.
    Copy,
    /// Replaces the one output, which is also the one input, by its mean over all ranks.
    AllReduce {
        algorithm: Algorithm,
    },
    /// Calls the user's own function on the host. Its operands lie as for `Host`.
    Custom(CustomOp),
    /// Reads the one input into L2.
    Prefetch,
}

/// What carries a task out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Engine {
    #[default]
    Npu,
    Host,
    Copy,
    Collective,
    Prefetch,
}

/// An op that the program which runs the model must implement.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CustomOp {
    pub op_type: String,
    pub domain: String,
    /// The node's attributes, as a JSON object.
    pub settings: String,
}

/// Calls `symbol(core, inputs..., outputs..., workspace, sizes...)` on each of `cores` cores. One that
/// takes sizes gets a workspace only if it has one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub symbol: String,
    pub cores: usize,
    /// What `cores` counts on a split chip.
    #[serde(default, skip_serializing_if = "Takes::is_default")]
    pub takes: Takes,
    pub workspace: Option<Address>,
    pub workspace_bytes: u64,
    /// vector, cube, attention, scalar or custom.
    pub schedule: String,
    /// The schedule's settings, `cores` among them. Empty in a file of version 1.
    #[serde(default)]
    pub config: Config,
    /// The same as version 1 gave them, where that is possible.
    pub tiling: Vec<u32>,
    /// The cost model's cycles for the slowest core.
    pub estimated_cycles: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<Dim>,
}

/// A tensor at its planned place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operand {
    /// The source tensor, or else the node that made it.
    pub name: String,
    pub ty: TensorType,
    pub address: Address,
}

/// A number of bytes into a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    pub region: Region,
    pub offset: u64,
}

/// Memory that the runtime places. Each region starts on a line of L2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Region {
    /// Read-only, like the weights, unless it is state.
    Input(usize),
    /// Holds the model's outputs, which do not count towards the arena.
    Output,
    /// An index into the weights that come with the task list.
    Weight(usize),
    Arena,
    /// The host's counterpart of the arena, and the only region outside GM.
    Host,
}

/// The size of each region that a run must allocate, and how the arena is used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MemoryPlan {
    pub arena_bytes: u64,
    pub output_bytes: u64,
    pub host_bytes: u64,
    pub bytes_without_reuse: u64,
    /// The peak of live bytes, and the index of the task where it is reached.
    pub lower_bound_bytes: u64,
    pub peak_task: Option<usize>,
    /// The arena's buffers. Tensors that alias are one buffer.
    pub buffers: Vec<Buffer>,
}

/// `first` and `last` index [`TaskList::tasks`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buffer {
    pub name: String,
    pub offset: u64,
    pub bytes: u64,
    pub first: usize,
    pub last: usize,
}

impl TaskList {
    /// Every task in issue order, those inside branches and loops included.
    pub fn tasks(&self) -> Vec<&Arc<Task>> {
        self.tasks_and_super_kernels().into_iter().map(|(task, _)| task).collect()
    }

    /// The same, each with the number of its super kernel.
    pub fn tasks_and_super_kernels(&self) -> Vec<(&Arc<Task>, Option<usize>)> {
        let (mut tasks, mut numbers) = (Vec::new(), 0..);
        visit(&self.steps, &mut |step| match step {
            Step::Task(task) => tasks.push((task, None)),
            Step::SuperKernel(joined) => {
                tasks.extend(joined.tasks.iter().zip(std::iter::repeat(numbers.next())))
            }
            _ => {}
        });
        tasks
    }

    /// In issue order.
    pub fn super_kernels(&self) -> Vec<&SuperKernel> {
        let mut found = Vec::new();
        visit(&self.steps, &mut |step| {
            found.extend(if let Step::SuperKernel(joined) = step { Some(joined) } else { None })
        });
        found
    }
}

/// Visits each step, and then those that it holds.
fn visit<'a>(steps: &'a [Step], each: &mut impl FnMut(&'a Step)) {
    for step in steps {
        each(step);
        match step {
            Step::Branch { then, otherwise, .. } => {
                [then, otherwise].into_iter().for_each(|side| visit(side, each))
            }
            Step::While { body, .. } => visit(body, each),
            _ => {}
        }
    }
}

impl Task {
    pub fn engine(&self) -> Engine {
        match self.action {
            Action::Launch(_) => Engine::Npu,
            Action::Host(_) | Action::Custom(_) => Engine::Host,
            Action::Copy => Engine::Copy,
            Action::AllReduce { .. } => Engine::Collective,
            Action::Prefetch => Engine::Prefetch,
        }
    }

    pub fn launch(&self) -> Option<&Launch> {
        match &self.action {
            Action::Launch(launch) => Some(launch),
            _ => None,
        }
    }

    /// The payload of a copy, a collective or a prefetch.
    pub fn payload_bytes(&self) -> u64 {
        match (&self.action, self.row_copy()) {
            (_, Some([row, ..])) => row.bytes(),
            (Action::Copy | Action::AllReduce { .. }, _) => self.outputs.iter().map(Operand::bytes).sum(),
            (Action::Prefetch, _) => self.inputs.iter().map(Operand::bytes).sum(),
            _ => 0,
        }
    }

    /// The row, its index and the table, if the task copies one row into a table.
    pub fn row_copy(&self) -> Option<[&Operand; 3]> {
        match (&self.action, &self.inputs[..], &self.outputs[..]) {
            (Action::Copy, [row, index], [table]) => Some([row, index, table]),
            _ => None,
        }
    }

    /// Whether `name` is the task's own, or that of one of its source nodes.
    pub fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.nodes.iter().any(|node| node.name == name)
    }
}

impl Operand {
    /// Of its room, padding included.
    pub fn bytes(&self) -> u64 {
        self.ty.room_bytes().unwrap_or(0) as u64
    }
}
