//! Finds what a real chip would get wrong in silence: two accesses that nothing orders, of which
//! one writes; a read of bytes that nothing wrote; an access that leaves its own buffer; and a
//! result that is not wholly written.
//!
//! Each instruction gets a stamp, counting up in issue order. Each pipe has a vector clock: for
//! every pipe, the latest stamp that is known to be complete. Only flags, barriers, counters and
//! `sync_all` move clocks.

mod clock;
mod counters;
mod global;
mod meeting;
mod on_chip;
mod ownership;
mod shadows;
mod touched;

use ge_isa::source_map::Site;
use ge_isa::{Access, COUNTERS, Instr, Pipe};

pub(crate) use clock::Knowledge;
use clock::{Clock, LastSet, Stamp, merge};
pub(crate) use meeting::join_teams;
pub(crate) use ownership::{forget_stale_bytes, results_are_whole};
use shadows::HISTORY;
pub(crate) use shadows::Shadows;
pub(crate) use touched::Touched;

use crate::PIPES;
use crate::call::Names;
use crate::fault::{Outcome, trap};
use crate::script::flag_index;
use crate::task::Task;

/// Checks one core for one task.
pub(crate) struct Checker<'a> {
    task: &'a Task<'a>,
    shadows: Shadows,
    /// Stamps up to this one belong to earlier tasks.
    first_stamp: Stamp,
    clocks: [Clock; PIPES],
    /// The clock that each flag carries from its `set_flag` to its `wait_flag`.
    flags: Vec<Clock>,
    /// The names, the address, the site and the pipe of the current instruction.
    names: Names<'a>,
    pc: u64,
    site: Option<&'a Site>,
    pipe: Pipe,
    /// Whether the current instruction adds to a Cube tile or, atomically, to global memory.
    accumulates: bool,
    /// Its team's, while the core runs.
    touched: Touched,
    team: usize,
    member: usize,
    /// What all its pipes know of the other members.
    others: Knowledge,
    /// Each pipe's latest access to writable global memory.
    last_global: Clock,
    last_sets: [Option<LastSet>; COUNTERS],
}

impl<'a> Checker<'a> {
    pub fn new(mut shadows: Shadows, task: &'a Task<'a>, core: usize) -> Self {
        let (team, member) = task.roster.seat(core);
        let first_stamp = shadows.start_task();
        Self {
            task,
            shadows,
            first_stamp,
            clocks: [[first_stamp; PIPES]; PIPES],
            flags: vec![[0; PIPES]; task.target.flags * PIPES * PIPES],
            names: task.names,
            pc: 0,
            site: None,
            pipe: Pipe::S,
            accumulates: false,
            touched: Touched::default(),
            team,
            member,
            others: Knowledge::default(),
            last_global: Clock::default(),
            last_sets: [None; COUNTERS],
        }
    }

    /// Turns to another kernel of a super kernel.
    pub fn enter(&mut self, task: &'a Task<'a>) {
        self.task = task;
    }

    /// Starts on an NPU instruction, whose accesses follow.
    pub fn begin(&mut self, address: u64, instr: &Instr) -> Outcome {
        self.stamp(address, instr.pipe())?;
        let (pipe, now) = (self.pipe as usize, self.shadows.now);
        match *instr {
            Instr::Barrier { .. } => self.clocks[pipe][pipe] = now,
            Instr::SetFlag { from, to, id } => {
                self.clocks[pipe][pipe] = now;
                self.flags[flag_index(from, to, id)] = self.clocks[pipe];
            }
            Instr::WaitFlag { from, to, id } => {
                merge(&mut self.clocks[pipe], self.flags[flag_index(from, to, id)])
            }
            Instr::SyncAll {} | Instr::Mark { .. } => self.clocks = [[now; PIPES]; PIPES],
            Instr::CrossSet { id, .. } => {
                self.clocks[pipe][pipe] = now;
                self.cross_set(id as usize)?;
            }
            Instr::Mmad { accumulate, .. } | Instr::MmadI4 { accumulate, .. } => {
                self.accumulates = accumulate != 0
            }
            _ => self.accumulates = instr.atomic_type().is_some(),
        }
        Ok(())
    }

    /// Starts on a scalar load or store. The scalar unit ends each before it begins the next.
    #[inline]
    pub fn begin_scalar(&mut self, address: u64) -> Outcome {
        self.stamp(address, Pipe::S)?;
        self.clocks[Pipe::S as usize][Pipe::S as usize] = self.shadows.now;
        Ok(())
    }

    #[inline]
    fn stamp(&mut self, address: u64, pipe: Pipe) -> Outcome {
        if self.shadows.now == Stamp::MAX {
            trap!("runaway loop: the kernel makes more accesses than can be checked");
        }
        self.shadows.now += 1;
        self.shadows.history[self.shadows.now as usize % HISTORY] = address as u32;
        self.names = self.task.names_at(address);
        (self.pc, self.site, self.pipe) = (address, self.names.map.site_at(address), pipe);
        self.accumulates = false;
        Ok(())
    }

    /// The end of a hazard's message: the earlier access, and what would order it.
    #[cold]
    fn unordered(&self, pipe: Pipe, pc: Option<u64>, access: Access) -> String {
        let verb = if access == Access::Read { "reading" } else { "writing" };
        let remedy = if pipe == self.pipe {
            "barrier".to_owned()
        } else {
            format!("flag from {pipe} to {}", self.pipe)
        };
        format!("which pipe {pipe} may still be {verb}{}: no {remedy} orders them", self.place(pc))
    }

    /// Names an earlier instruction, if it is remembered.
    fn place(&self, pc: Option<u64>) -> String {
        let Task { names, code, .. } = self.task;
        pc.map(|pc| format!(" at {} ({})", names.instruction(pc), code.instruction_at(pc)))
            .unwrap_or_default()
    }

    fn pc_of(&self, stamp: Stamp) -> Option<u64> {
        let is_remembered = ((self.shadows.now - stamp) as usize) < HISTORY;
        is_remembered.then(|| self.shadows.history[stamp as usize % HISTORY].into())
    }

    /// Borrows the team's record, or gives it back.
    pub fn swap_touched(&mut self, touched: &mut Touched) {
        std::mem::swap(&mut self.touched, touched);
    }

    pub fn into_shadows(self) -> Shadows {
        self.shadows
    }
}

fn verb(access: Access) -> &'static str {
    if access == Access::Read { "reads" } else { "writes" }
}
