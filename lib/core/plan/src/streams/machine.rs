//! The chip as the stream assignment sees it, and what a task takes of it.

const VECTORS_A_CORE: usize = 2;

/// What the stream assignment needs to know of a chip. Times are in any one unit.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// Each has one Cube and two Vector cores, if tasks ask for those.
    pub cores: usize,
    /// What each task on the cores costs its stream before it starts.
    pub launch: f64,
}

/// What a task occupies while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// So many of the chip's cores, each whole.
    Cores(usize),
    /// So many of their Cube cores, which leaves the Vector cores to others.
    Cubes(usize),
    Vectors(usize),
    /// The host runs one task at a time.
    Host,
    /// So does the link to the host.
    Link,
}

impl Engine {
    /// The Cube cores and the Vector cores that it occupies.
    pub(super) fn cores(self) -> [usize; 2] {
        match self {
            Self::Cores(count) => [count.max(1), VECTORS_A_CORE * count.max(1)],
            Self::Cubes(count) => [count.max(1), 0],
            Self::Vectors(count) => [0, count.max(1)],
            Self::Host | Self::Link => [0, 0],
        }
    }
}

/// The estimate for one task.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub engine: Engine,
    /// Its time when it runs alone.
    pub time: f64,
    /// The time for which it needs all of the memory bandwidth, which tasks share.
    pub memory_time: f64,
}
