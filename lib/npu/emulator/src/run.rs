//! What a launch reports.

use ge_target::Takes;

use crate::core_run::CoreRun;
use crate::fault::Fault;
use crate::intervals::Intervals;
use crate::roster::Roster;
use crate::script::Script;
use crate::trace::Trace;

/// What a task did. Its times, and what crossed DRAM, are 0 until it has been timed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KernelRun {
    /// In the order of their numbers.
    pub cores: Vec<CoreRun>,
    /// The bytes that the cores moved to and from global memory.
    pub gm_bytes: u64,
    /// The bytes of the lines that missed L2.
    pub dram_bytes: u64,
    /// The cycles until the slowest core had ended, and DRAM had served those lines. Start-up counts.
    pub duration: f64,
    /// The Cube's multiply-adds, padding included.
    pub cube_macs: u64,
    /// With checking, the bytes of writable global memory that were read.
    pub reads: Intervals,
    /// With checking, the bytes that were written or added to.
    pub writes: Intervals,
    /// A trap that only timing shows: a counter went past its limit.
    pub late_trap: Option<Fault>,
    /// Of a super kernel, in the order in which they ran. Its `cores` then say nothing.
    pub members: Vec<MemberRun>,
    pub(crate) roster: Roster,
    /// One for each core.
    pub(crate) scripts: Vec<Script>,
    pub(crate) trace: Trace,
}

impl KernelRun {
    /// What it takes of a chip, and how many of those.
    pub fn takes(&self) -> (Takes, usize) {
        (self.roster.takes.unwrap_or_default(), self.roster.teams)
    }

    /// The cycles of the slowest core.
    pub fn cycles(&self) -> u64 {
        self.cores.iter().map(|core| core.cycles).max().unwrap_or(0)
    }
}

/// What one execution of a member did, from its mark to the next.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemberRun {
    pub member: usize,
    /// In cycles from the task's start.
    pub start: f64,
    pub end: f64,
    /// The cores that took part, each with its number in the task.
    pub cores: Vec<(usize, CoreRun)>,
    pub gm_bytes: u64,
    pub dram_bytes: u64,
    pub cube_macs: u64,
}
