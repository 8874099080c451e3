//! A `task.program` as plain data, which is what the passes work on.

mod check;
mod memory;
mod merge;
mod ordering;

use std::ops::Range;

use ge_collective::Algorithm;
use ge_model::{Parallel, SourceNode};
use ge_schedule::Config;
use ge_target::Takes;
use ge_tensor::{DType, Dim, TensorType};

pub use memory::ALIGNMENT;
pub use merge::Merger;

/// The most streams that compute. Collectives take one more.
pub const MAX_STREAMS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    pub buffers: Vec<Buffer>,
    /// In issue order, with markers where branches and loops begin and end.
    pub tasks: Vec<Task>,
    pub outputs: Vec<View>,
    /// Whether every buffer has its offset. The passes leave such a program as it is.
    pub placed: bool,
    pub parallel: Option<Parallel>,
}

/// An index into [`Program::buffers`].
pub type BufferId = usize;

#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    pub name: String,
    pub ty: TensorType,
    pub home: Home,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Home {
    Input(usize),
    /// An input that stays in GM from run to run, and that tasks may write.
    State(usize),
    /// An index into the constants that were read with the program.
    Weight(usize),
    Planned(Area),
}

/// Memory in which the planner gives buffers their offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Area {
    Arena,
    /// GM that holds the model's outputs, and so outlives the run.
    Output,
    Host,
    /// Of a [`Home::State`]. The planner places nothing there.
    State,
}

/// A tensor that lies in a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub name: String,
    pub ty: TensorType,
    pub buffer: BufferId,
    pub offset: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub name: String,
    pub nodes: Vec<SourceNode>,
    pub work: Work,
    pub inputs: Vec<View>,
    pub outputs: Vec<View>,
    pub workspace: Option<View>,
    pub stream: usize,
    /// The earlier tasks whose events it waits for.
    pub waits: Vec<usize>,
    /// The symbol of the super kernel that carries it out.
    pub super_kernel: Option<String>,
    /// Of a loop's first marker, if it is known.
    pub trips: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    Launch(Launch),
    Host(Call),
    Copy,
    /// Copies its first input to the row of its output that the second names.
    CopyRow,
    /// Reads its one input into L2.
    Prefetch,
    /// Averages its one output in place.
    AllReduce(Algorithm),
    /// All streams meet at a marker. Its input, if it has one, is the condition that it tests.
    Marker(Marker),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    If,
    Else,
    EndIf,
    While,
    EndWhile,
}

/// A use of a kernel's definition.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub kernel: String,
    pub rule: Option<String>,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub call: Call,
    pub schedule: String,
    pub cores: usize,
    pub takes: Takes,
    /// With `cores`. Empty while the kernel is a `kernel.fused`, which is the config's home until then.
    pub config: Config,
    /// What version 1 has in its place.
    pub tiling: Vec<u32>,
    pub cycles: Option<u64>,
    /// What it takes after its buffers.
    pub sizes: Vec<Dim>,
}

/// The size of a tensor's room, which it is known to have.
pub fn bytes_of(ty: &TensorType) -> u64 {
    ty.room_bytes().expect("a program's sizes are bounded") as u64
}

impl Home {
    /// That of an argument of the model's function.
    pub fn of_argument(function: ge_ir::func::Func, index: usize) -> Self {
        if ge_graph::is_state(function, index) { Self::State(index) } else { Self::Input(index) }
    }

    /// `None` for an input or a weight, which tasks only read.
    pub fn area(self) -> Option<Area> {
        match self {
            Self::Planned(area) => Some(area),
            Self::State(_) => Some(Area::State),
            Self::Input(_) | Self::Weight(_) => None,
        }
    }
}

impl Buffer {
    pub fn bytes(&self) -> u64 {
        bytes_of(&self.ty)
    }
}

impl View {
    pub fn bytes(&self) -> u64 {
        bytes_of(&self.ty)
    }

    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.bytes())
    }

    pub fn overlaps(&self, other: &View) -> bool {
        self.buffer == other.buffer && self.offset.max(other.offset) < self.range().end.min(other.range().end)
    }
}

impl Task {
    pub fn new(name: String, work: Work, inputs: Vec<View>, outputs: Vec<View>) -> Self {
        let (nodes, workspace, waits, super_kernel, trips) = Default::default();
        Self { name, nodes, work, inputs, outputs, workspace, stream: 0, waits, super_kernel, trips }
    }

    /// A marker, with the condition that it tests if any.
    pub fn at(marker: Marker, condition: Vec<View>) -> Self {
        let name = match marker {
            Marker::If | Marker::Else | Marker::EndIf => "task.if",
            Marker::While | Marker::EndWhile => "task.while",
        };
        Self::new(name.to_owned(), Work::Marker(marker), condition, Vec::new())
    }

    pub fn copy(name: String, from: View, to: View) -> Self {
        Self::new(name, Work::Copy, vec![from], vec![to])
    }

    pub fn marker(&self) -> Option<Marker> {
        match self.work {
            Work::Marker(marker) => Some(marker),
            _ => None,
        }
    }

    /// The kernel that it runs, on the NPU or the host.
    pub fn call(&self) -> Option<&Call> {
        match &self.work {
            Work::Launch(Launch { call, .. }) | Work::Host(call) => Some(call),
            _ => None,
        }
    }

    /// Those that its kernel takes at run time.
    pub fn sizes(&self) -> &[Dim] {
        if let Work::Launch(launch) = &self.work { &launch.sizes } else { &[] }
    }

    pub fn written(&self) -> impl Iterator<Item = &View> {
        self.outputs.iter().chain(&self.workspace)
    }

    pub fn views(&self) -> impl Iterator<Item = &View> {
        self.inputs.iter().chain(self.written())
    }
}

impl Program {
    /// Adds a buffer, and returns the view of all of it.
    pub fn add_buffer(&mut self, name: String, ty: TensorType, home: Home) -> View {
        self.buffers.push(Buffer { name, ty, home, offset: 0 });
        self.whole(self.buffers.len() - 1)
    }

    /// Adds the scratch memory of a kernel that needs any.
    pub fn add_workspace(&mut self, task: &str, bytes: u64) -> Option<View> {
        let ty = TensorType::new(DType::U8, [bytes as usize]);
        (bytes > 0).then(|| self.add_buffer(format!("{task} workspace"), ty, Home::Planned(Area::Arena)))
    }

    pub fn whole(&self, buffer: BufferId) -> View {
        let Buffer { name, ty, .. } = self.buffers[buffer].clone();
        View { name, ty, buffer, offset: 0 }
    }

    pub fn is_whole(&self, view: &View) -> bool {
        view.offset == 0 && view.bytes() == self.buffers[view.buffer].bytes()
    }

    /// Where a view lies, unless that is in an input or a weight.
    pub fn area(&self, view: &View) -> Option<Area> {
        self.buffers[view.buffer].home.area()
    }

    /// Whether the host does the task, or takes part in it.
    pub fn involves_host(&self, task: &Task) -> bool {
        match task.work {
            Work::Host(_) => true,
            Work::Copy => task.views().any(|view| self.area(view) == Some(Area::Host)),
            _ => false,
        }
    }

    pub fn views_mut(&mut self) -> impl Iterator<Item = &mut View> {
        let of_tasks = self.tasks.iter_mut();
        let of_tasks = of_tasks
            .flat_map(|task| task.inputs.iter_mut().chain(&mut task.outputs).chain(&mut task.workspace));
        of_tasks.chain(&mut self.outputs)
    }
}
