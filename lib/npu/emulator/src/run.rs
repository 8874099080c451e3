//! What a launch reports.

use std::ops::Range;

use ge_target::{CoreKind, Takes};
use itertools::Itertools;

use crate::PIPES;
use crate::check::Intervals;
use crate::core::{Finished, Team};
use crate::fault::Fault;
use crate::roster::Roster;
use crate::super_kernel::MemberRun;
use crate::timing::{STALLS, Script, Stall};
use crate::trace::{Event, Trace};

/// What one core did in a task. Times are cycles from its first instruction, after any start-up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CoreRun {
    /// `None` on a coupled chip.
    pub kind: Option<CoreKind>,
    /// When its last result became visible.
    pub cycles: u64,
    /// How long each pipe was busy. Waiting does not count.
    pub busy: [u64; PIPES],
    /// How long each pipe stood still for each reason, before its last instruction ended.
    pub stalls: [[u64; STALLS]; PIPES],
    /// The instructions that it executed, of all kinds.
    pub instructions: u64,
    /// With [`crate::Trace::Spans`], when each pipe but the scalar one was busy. Where there are
    /// very many spans, those that lie closest are joined.
    pub spans: [Vec<Range<u64>>; PIPES],
    /// For each of those spans, the main reason for the gap before it.
    pub gaps: [Vec<Stall>; PIPES],
    /// With [`crate::Trace::Instructions`], its first NPU instructions.
    pub events: Vec<Event>,
    /// The NPU instructions that `events` had no room for.
    pub events_left_out: u64,
}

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
    /// With what its cores leave, now that all have ended.
    pub(crate) fn with_teams(mut self, teams: Vec<Team>) -> Self {
        let cores = teams.into_iter().flat_map(Team::into_finished);
        for (_, core) in cores.sorted_by_key(|(number, _)| *number) {
            self.add_core(core);
        }
        self
    }

    pub(crate) fn add_core(&mut self, core: Finished) {
        for (member, stretch) in self.members.iter_mut().zip(&core.script.stretches) {
            member.gm_bytes += stretch.gm_bytes;
            member.cube_macs += stretch.cube_macs;
        }
        self.gm_bytes += core.gm_bytes;
        self.cube_macs += core.cube_macs;
        self.scripts.push(core.script);
        self.cores.push(core.run);
    }

    /// What it takes of a chip, and how many of those.
    pub fn takes(&self) -> (Takes, usize) {
        (self.roster.takes.unwrap_or_default(), self.roster.teams)
    }

    /// The cycles of the slowest core.
    pub fn cycles(&self) -> u64 {
        self.cores.iter().map(|core| core.cycles).max().unwrap_or(0)
    }
}

/// The global memory that one instruction touched: `count` bursts, `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Move {
    pub address: u64,
    pub bytes: u64,
    pub count: u64,
    pub stride: u64,
}

impl Move {
    pub fn single(address: u64, bytes: u64) -> Self {
        Self { address, bytes, count: 1, stride: bytes }
    }

    /// From the start of the first burst to the end of the last.
    pub fn extent(self) -> Range<u64> {
        self.address..self.address + self.count.saturating_sub(1) * self.stride + self.bytes
    }

    pub fn bursts(self) -> impl Iterator<Item = Range<u64>> {
        let starts = (0..self.count).map(move |burst| self.address + burst * self.stride);
        starts.map(move |start| start..start + self.bytes)
    }

    /// Whether a burst shares a byte with `range`.
    pub fn overlaps(self, range: &Range<u64>) -> bool {
        let ended_before = match range.start.checked_sub(self.address + self.bytes) {
            Some(distance) => distance / self.stride.max(1) + 1,
            None => 0,
        };
        ended_before < self.count && self.address + ended_before * self.stride < range.end
    }
}
