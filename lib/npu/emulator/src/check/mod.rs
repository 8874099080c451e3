//! Finds what a real chip would get wrong in silence: two accesses that nothing orders, of which
//! one writes, and reads of bytes that nothing wrote.
//!
//! Each instruction gets a stamp, counting up in issue order. Each pipe has a vector clock: for
//! every pipe, the latest stamp that is known to be complete. Only flags and barriers move clocks.

mod bitmap;
mod global;
mod intervals;
mod on_chip;

use ge_isa::{Access, Instr, Pipe};

pub(crate) use bitmap::Bitmap;
pub(crate) use global::{Touched, join_cores};
pub use intervals::Intervals;
pub(crate) use on_chip::Shadows;

use crate::PIPES;
use crate::core::Task;
use crate::fault::{Outcome, trap};
use crate::timing::flag_index;

type Stamp = u32;
type Clock = [Stamp; PIPES];

/// The instructions whose addresses are kept, to name the earlier side of a hazard.
const HISTORY: usize = 1 << 14;

/// Checks one core for one task.
pub(crate) struct Checker<'a> {
    task: &'a Task<'a>,
    shadows: &'a mut Shadows,
    /// Stamps up to this one belong to earlier tasks.
    first_stamp: Stamp,
    clocks: [Clock; PIPES],
    /// The clock that each flag carries from its `set_flag` to its `wait_flag`.
    flags: Vec<Clock>,
    /// The pipe of the current instruction.
    pipe: Pipe,
    /// Whether the current instruction adds to a Cube tile or, atomically, to global memory.
    accumulates: bool,
    global: global::Log,
}

impl<'a> Checker<'a> {
    pub fn new(shadows: &'a mut Shadows, task: &'a Task<'a>) -> Self {
        let first_stamp = shadows.start_task();
        Self {
            task,
            shadows,
            first_stamp,
            clocks: [[first_stamp; PIPES]; PIPES],
            flags: vec![[0; PIPES]; task.target.flags * PIPES * PIPES],
            pipe: Pipe::S,
            accumulates: false,
            global: global::Log::default(),
        }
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
                for (known, carried) in self.clocks[pipe].iter_mut().zip(self.flags[flag_index(from, to, id)])
                {
                    *known = carried.max(*known);
                }
            }
            Instr::Mmad { accumulate, .. } => self.accumulates = accumulate != 0,
            Instr::CopyOut { atomic, .. } => self.accumulates = atomic.is_some(),
            _ => {}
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
        self.pipe = pipe;
        self.accumulates = false;
        Ok(())
    }

    /// The end of a hazard's message: the earlier access, and what would order it.
    #[cold]
    fn unordered(&self, pipe: Pipe, stamp: Stamp, access: Access) -> String {
        let verb = if access == Access::Read { "reading" } else { "writing" };
        let remedy = if pipe == self.pipe {
            "barrier".to_owned()
        } else {
            format!("flag from {pipe} to {}", self.pipe)
        };
        let mut place = String::new();
        if ((self.shadows.now - stamp) as usize) < HISTORY {
            let address = self.shadows.history[stamp as usize % HISTORY];
            place = format!(" at {address:#x} ({})", self.task.code.instruction_at(address.into()));
        }
        format!("which pipe {pipe} may still be {verb}{place}: no {remedy} orders them")
    }

    /// The global memory that the core touched.
    pub fn finish(self) -> Touched {
        self.global.touched
    }
}

fn verb(access: Access) -> &'static str {
    if access == Access::Read { "reads" } else { "writes" }
}
