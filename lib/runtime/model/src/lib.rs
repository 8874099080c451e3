//! A compiled model, and the `.gom` file that stores it.

mod file;
mod ranged;
mod script;
mod tasks;
mod validate;

use ge_target::Target;
use ge_tensor::{Bytes, Tensor, TensorType};
use serde::{Deserialize, Serialize};

pub use ge_schedule::{Config, Setting};
pub use ranged::{Ranged, SizeCheck, State};
pub use script::{Block, Definition, Kernel, Script, Segment, Slot, Source, Stage, Work};
pub use tasks::{
    Action, Address, Buffer, CustomOp, Engine, Launch, MemoryPlan, Operand, Parallel, Region, SourceNode,
    Step, SuperKernel, Task, TaskList,
};
pub use validate::check_row_copy;

/// All that a run needs, and all that a report says about the compilation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    #[serde(with = "file::target_as_toml")]
    pub target: Target,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// How many nodes the user's model had.
    pub source_nodes: usize,
    pub not_fused: Vec<NotFused>,
    pub rule_counts: Vec<RuleCount>,
    /// Whether it computes in 16 bits where the source model has 32. Version 1 did not record that.
    #[serde(default)]
    pub narrowed: bool,
    /// Whether a run of tasks goes to the device in one dispatch.
    pub sink: bool,
    pub body: Body,
}

/// One of the model's inputs or outputs. Its shape may hold symbols.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    pub ty: TensorType,
    #[serde(default)]
    pub aipp: Option<ge_aipp::Role>,
}

impl Port {
    /// A port that has nothing to do with AIPP.
    pub fn new(name: impl Into<String>, ty: TensorType) -> Self {
        Self { name: name.into(), ty, aipp: None }
    }
}

/// Why two neighbouring source nodes are in different kernels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NotFused {
    pub producer: String,
    pub consumer: String,
    pub reason: String,
}

/// How often a fusion rule's pattern matched, and how many kernels have its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleCount {
    pub rule: String,
    pub matches: usize,
    pub kernels: usize,
}

/// The work itself, in the form that the model's shapes allow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Body {
    Fixed(Executable),
    /// A run must match the inputs of one of these.
    Gears(Vec<Executable>),
    /// Some shapes are known only during a run.
    Open(Script),
    /// Each open size has a range, or there is state.
    Ranged(Ranged),
}

/// All that is needed to run one concrete set of shapes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Executable {
    pub tasks: TaskList,
    /// The kernels, as an ELF file.
    #[serde(skip)]
    pub code: Bytes,
    #[serde(skip)]
    pub weights: Vec<Tensor>,
}

impl Model {
    /// What was compiled ahead of time: one, one for each gear or variant, or none.
    pub fn executables(&self) -> &[Executable] {
        match &self.body {
            Body::Fixed(executable) => std::slice::from_ref(executable),
            Body::Gears(gears) | Body::Ranged(Ranged { variants: gears, .. }) => gears,
            Body::Open(_) => &[],
        }
    }

    /// What it keeps on the device from run to run.
    pub fn state(&self) -> &[State] {
        if let Body::Ranged(ranged) = &self.body { &ranged.state } else { &[] }
    }

    /// The source nodes of each kernel. With gears, of the first.
    pub fn node_groups(&self) -> Vec<&[SourceNode]> {
        match &self.body {
            Body::Open(script) => script.kernels.iter().map(|kernel| &kernel.nodes[..]).collect(),
            _ => {
                let tasks = self.executables().iter().take(1).flat_map(|executable| executable.tasks.tasks());
                tasks.map(|task| &task.nodes[..]).collect()
            }
        }
    }

    /// How it runs on several devices, which is the same for every gear.
    pub fn parallel(&self) -> Option<&Parallel> {
        self.executables().first()?.tasks.parallel.as_ref()
    }

    /// A weight that several gears share counts once.
    pub fn weights_bytes(&self) -> u64 {
        let mut seen = std::collections::HashSet::new();
        let weights = self.weight_lists().into_iter().flatten();
        let distinct = weights.filter(|weight| seen.insert(file::identity(weight.stored_bytes())));
        distinct.map(|weight| weight.byte_len() as u64).fold(0, u64::saturating_add)
    }

    fn weight_lists(&self) -> Vec<&[Tensor]> {
        match &self.body {
            Body::Open(script) => vec![&script.weights],
            _ => self.executables().iter().map(|executable| &executable.weights[..]).collect(),
        }
    }
}
