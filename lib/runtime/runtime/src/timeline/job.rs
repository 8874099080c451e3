//! What goes onto the timeline, and when it ran.

use std::ops::Range;

use ge_collective::RankStep;
use ge_emulator::{CoreRun, Fault, KernelRun};

/// A task's place among the others.
#[derive(Clone)]
pub struct Job {
    pub stream: usize,
    /// Earlier jobs that must end first.
    pub after: Vec<usize>,
    /// The host runs it, so it needs no dispatch, and ends a sunk run for whatever waits for it.
    pub by_host: bool,
}

/// What a task asks of the chip.
pub enum Work {
    /// It needs neither cores nor L2.
    Pause {
        microseconds: f64,
    },
    Cores(Box<KernelRun>),
    Collective(Collective),
    Prefetch(Range<u64>),
}

/// One rank's part in a collective on the data at `address`.
pub struct Collective {
    pub address: u64,
    pub steps: Vec<RankStep>,
}

/// When and where a task ran.
#[derive(Default)]
pub struct Span {
    pub start_us: f64,
    pub end_us: f64,
    pub placed_on: Vec<usize>,
    pub cores: Vec<CoreRun>,
    pub gm_bytes: u64,
    pub dram_bytes: u64,
    pub cube_macs: u64,
    pub trap: Option<Fault>,
    /// Of a super kernel, one for each task that it carried out.
    pub members: Vec<Span>,
}
