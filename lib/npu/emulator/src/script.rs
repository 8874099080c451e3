//! All that timing needs to know of what a core executed.

use ge_isa::{Access, COUNTERS, Instr, Pipe};
use ge_target::Target;

use crate::PIPES;
use crate::core_run::CoreRun;
use crate::fault::{Outcome, trap};
use crate::gm_move::Move;

/// Most scripts of small tasks then never grow.
const USUAL_OPS: usize = 512;

/// The number of a flag among all those of a core.
pub(crate) fn flag_index(from: Pipe, to: Pipe, id: u64) -> usize {
    (id as usize * PIPES + from as usize) * PIPES + to as usize
}

/// An NPU instruction or a scalar access to global memory. There are millions, so it is small.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Op {
    /// What the scalar unit does first.
    pub scalar_cycles: u16,
    pub pipe: Pipe,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Work {
        busy: u32,
        latency: u32,
    },
    /// Work that takes the next `moves` of its pipe through L2.
    Move {
        access: Access,
        busy: u32,
        moves: u32,
    },
    /// A core's sets are numbered, and a wait has the number of the set that it ends with.
    Set(u32),
    Wait(u32),
    /// The sets of each counter are numbered in issue order.
    CrossSet {
        id: u8,
        number: u32,
        latency: u32,
    },
    CrossWait(u8),
    Barrier,
    SyncAll,
    Mark,
}

/// What a core of a super kernel did from one mark to the next.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Stretch {
    /// `None` if it took no part in that kernel.
    pub run: Option<Box<CoreRun>>,
    /// How many of the script's events are its own.
    pub events: usize,
    pub gm_bytes: u64,
    pub cube_macs: u64,
    // The rest comes when it is played.
    pub dram_bytes: u64,
    pub start: f64,
    pub end: f64,
}

/// One core's part in one task, in issue order.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Script {
    pub(crate) ops: Vec<Op>,
    pub(crate) moves: [Vec<Move>; PIPES],
    pub(crate) sets: u32,
    /// The op of each event that was recorded.
    pub(crate) traced: Vec<usize>,
    /// How long each pipe works, which no waiting changes.
    pub busy: [u64; PIPES],
    /// One for each mark.
    pub stretches: Vec<Stretch>,
}

/// Writes a script while a core runs.
pub(crate) struct Scribe<'a> {
    target: &'a Target,
    script: Script,
    /// The scalar unit's work since the last op.
    scalar_cycles: u64,
    /// For each flag that is set, the number of that set.
    flags: Vec<Option<u32>>,
    cross_sets: [u32; COUNTERS],
}

impl<'a> Scribe<'a> {
    pub fn new(target: &'a Target) -> Self {
        let flags = vec![None; target.flags * PIPES * PIPES];
        let script = Script { ops: Vec::with_capacity(USUAL_OPS), ..Script::default() };
        Self { target, script, scalar_cycles: 0, flags, cross_sets: [0; COUNTERS] }
    }

    /// Lets the scalar unit work.
    #[inline]
    pub fn advance(&mut self, cycles: u64) {
        self.scalar_cycles += cycles;
    }

    #[inline]
    pub fn issue(&mut self, instr: &Instr) -> Outcome {
        let (pipe, cost) = (instr.pipe(), self.target.cost(instr));
        let kind = match *instr {
            Instr::WaitFlag { from, to, id } => match self.flags[flag_index(from, to, id)].take() {
                Some(set) => Kind::Wait(set),
                None => trap!("this wait can never end: flag {id} from {from} to {to} has not been set"),
            },
            Instr::SetFlag { from, to, id } => {
                if self.flags[flag_index(from, to, id)].replace(self.script.sets).is_some() {
                    trap!("flag {id} from {from} to {to} is still set");
                }
                self.script.sets += 1;
                Kind::Set(self.script.sets - 1)
            }
            Instr::CrossSet { id, .. } => {
                let number = self.cross_sets[id as usize];
                self.cross_sets[id as usize] += 1;
                Kind::CrossSet { id: id as u8, number, latency: cost.latency as u32 }
            }
            Instr::CrossWait { id } => Kind::CrossWait(id as u8),
            Instr::Barrier { .. } => Kind::Barrier,
            Instr::SyncAll {} => Kind::SyncAll,
            Instr::Mark { .. } => Kind::Mark,
            _ => match (cost.busy.try_into(), cost.latency.try_into()) {
                (Ok(busy), Ok(latency)) => Kind::Work { busy, latency },
                _ => trap!("it would take {} cycles, and at most 2^32 can be timed", cost.busy),
            },
        };
        self.push(pipe, kind);
        self.script.busy[pipe as usize] += cost.busy;
        if pipe != Pipe::S {
            self.script.busy[Pipe::S as usize] += self.target.costs.scalar_cycles;
        }
        Ok(())
    }

    /// Adds to the global memory that the last instruction touches.
    #[inline]
    pub fn add_move(&mut self, moved: Move, access: Access) {
        let op = self.script.ops.last_mut().expect("an instruction has been issued");
        op.kind = match op.kind {
            Kind::Work { busy, .. } => Kind::Move { access, busy, moves: 1 },
            Kind::Move { busy, moves, .. } => Kind::Move { access, busy, moves: moves + 1 },
            other => unreachable!("{other:?} touches no memory"),
        };
        self.script.moves[op.pipe as usize].push(moved);
    }

    /// A scalar load or store that looks up L2, and lasts `cycles` longer than other instructions.
    pub fn scalar_move(&mut self, moved: Move, access: Access, cycles: u64) {
        self.work_on_scalar_unit(cycles);
        self.add_move(moved, access);
    }

    pub fn add_stretch(&mut self, stretch: Stretch) {
        self.script.stretches.push(stretch);
    }

    /// Notes that the last instruction has an event.
    pub fn trace(&mut self) {
        self.script.traced.push(self.script.ops.len() - 1);
    }

    #[inline]
    fn push(&mut self, pipe: Pipe, kind: Kind) {
        if self.scalar_cycles > u16::MAX.into() {
            self.flush();
        }
        let cycles = std::mem::take(&mut self.scalar_cycles);
        self.script.busy[Pipe::S as usize] += cycles;
        self.script.ops.push(Op { scalar_cycles: cycles as u16, pipe, kind });
    }

    /// Gives the scalar unit's work ops of its own.
    #[cold]
    fn flush(&mut self) {
        let mut left = std::mem::take(&mut self.scalar_cycles);
        while left > 0 {
            let part = left.min(u32::MAX.into());
            self.work_on_scalar_unit(part);
            left -= part;
        }
    }

    fn work_on_scalar_unit(&mut self, cycles: u64) {
        self.push(Pipe::S, Kind::Work { busy: cycles as u32, latency: 0 });
        self.script.busy[Pipe::S as usize] += cycles;
    }

    pub fn busy(&self) -> [u64; PIPES] {
        let mut busy = self.script.busy;
        busy[Pipe::S as usize] += self.scalar_cycles;
        busy
    }

    /// The host memory that the script takes.
    pub fn bytes(&self) -> usize {
        let Script { ops, moves, .. } = &self.script;
        size_of_val(&ops[..]) + moves.iter().map(|moves| size_of_val(&moves[..])).sum::<usize>()
    }

    pub fn finish(mut self) -> Script {
        self.flush();
        self.script
    }
}
