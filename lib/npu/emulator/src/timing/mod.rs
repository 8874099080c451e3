//! When each instruction starts and ends. Values play no part here.
//!
//! A core that runs writes a `script`. Later the scripts of a task's cores are played on their
//! `pipes`, in step with those of other tasks: moves reach L2 in the order in which they start.
//! Times are cycles, and DRAM makes them fractions.

mod copy;
mod pipes;
mod script;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use ge_target::{Costs, Target};

pub use self::copy::Copied;
use self::pipes::{Halt, Pipes};
pub(crate) use self::script::{Scribe, Script, flag_index};
use crate::l2::L2;
use crate::run::KernelRun;

/// Why a pipe stands still.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    /// It waits for lines that missed L2, or for a flag from a pipe that does.
    Dram,
    /// It waits for another pipe's flag, or the scalar unit does.
    Flag,
    /// The scalar unit is held by a full queue, and so issues nothing.
    Queue,
    /// The scalar unit is still computing its next instruction.
    Scalar,
    /// A `barrier` or a `set_flag` waits for the pipe's own results.
    Latency,
    /// The core is at a `sync_all`.
    Cores,
}

impl Stall {
    /// In the order of `self as usize`.
    pub const ALL: [Self; 6] =
        [Self::Dram, Self::Flag, Self::Queue, Self::Scalar, Self::Latency, Self::Cores];
}

/// The number of reasons. Arrays of this length are indexed by `Stall as usize`.
pub const STALLS: usize = Stall::ALL.len();

/// As `f64::max`, and quicker, since no time is NaN.
#[inline]
pub(crate) fn later(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// A task on the chip's timeline. Its owner plays each move when no other task has an earlier one.
pub struct Playback {
    run: KernelRun,
    costs: Costs,
    cores: Vec<Pipes>,
    /// The start of each core's next move, whose bits order as it does, and that core.
    moves: BinaryHeap<Reverse<(u64, usize)>>,
    at_sync_all: usize,
    last_arrival: f64,
    start: f64,
    end: f64,
}

impl Playback {
    /// Starts a task at the cycle `start`, which is not negative.
    pub fn start(mut run: KernelRun, target: &Target, start: f64) -> Self {
        let (costs, trace) = (target.costs.clone(), run.trace);
        let cores = run.scripts.drain(..).zip(run.cores.drain(..));
        let cores = cores.map(|(script, core)| Pipes::new(script, core, trace, &costs, start)).collect();
        run.dram_bytes = 0;
        let moves = BinaryHeap::new();
        let mut playback =
            Self { run, costs, cores, moves, at_sync_all: 0, last_arrival: start, start, end: start };
        playback.advance_all();
        playback.meet();
        playback
    }

    /// When the next move starts, unless all have been played.
    #[inline]
    pub fn next_move(&self) -> Option<f64> {
        self.moves.peek().map(|&Reverse((bits, _))| f64::from_bits(bits))
    }

    /// Plays that move, and then each next one that starts before `horizon`.
    pub fn play(&mut self, l2: &mut L2, horizon: f64) {
        loop {
            let Some(mut first) = self.moves.peek_mut() else { return };
            let number = first.0.1;
            let served = self.cores[number].play_move(l2, &self.costs);
            self.run.dram_bytes += served.dram_bytes;
            self.end = later(self.end, served.served_at);
            match self.cores[number].advance(&self.costs) {
                Halt::Move(at) => {
                    first.0.0 = at.to_bits();
                    drop(first);
                }
                halt => {
                    PeekMut::pop(first);
                    self.note(number, halt);
                    self.meet();
                }
            }
            if self.next_move().is_none_or(|at| at >= horizon) {
                return;
            }
        }
    }

    /// Once all moves have been played: when the slowest core has ended, and DRAM has served its lines.
    pub fn end(&self) -> f64 {
        self.end
    }

    /// The run with its times, once all moves have been played.
    pub fn finish(self) -> KernelRun {
        let (cores, scripts) = self.cores.into_iter().map(Pipes::finish).unzip();
        KernelRun { cores, scripts, duration: self.end - self.start, ..self.run }
    }

    fn advance_all(&mut self) {
        for number in 0..self.cores.len() {
            let halt = self.cores[number].advance(&self.costs);
            self.note(number, halt);
        }
    }

    fn note(&mut self, core: usize, halt: Halt) {
        match halt {
            Halt::Move(at) => self.moves.push(Reverse((at.to_bits(), core))),
            Halt::SyncAll(at) => {
                (self.at_sync_all, self.last_arrival) = (self.at_sync_all + 1, later(self.last_arrival, at))
            }
            Halt::Ended(at) => self.end = later(self.end, at),
        }
    }

    /// Lets the cores go on, as often as all are at a `sync_all`.
    fn meet(&mut self) {
        while self.at_sync_all == self.cores.len().max(1) {
            self.at_sync_all = 0;
            let at = self.last_arrival + self.costs.sync_all_latency as f64;
            self.cores.iter_mut().for_each(|core| core.pass_sync_all(at));
            self.advance_all();
        }
    }
}
