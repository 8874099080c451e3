//! Plays one core's script on its pipes.
//!
//! Each pipe goes on as far as the core's own times decide. It stops at a move, since what L2 holds
//! then depends on other cores. So pipes stand at different times, and the earliest move is the next.

use ge_isa::{Access, Pipe};
use ge_target::Costs;

use super::counters::Counters;
use super::lane::{DramDelay, Lane, Signal};
use super::recorder::{Recorder, Slot};
use crate::PIPES;
use crate::core_run::{CoreRun, STALLS, Stall};
use crate::l2::{L2, Served};
use crate::script::{Kind, Op, Script};
use crate::time::{UNKNOWN, later};
use crate::trace::Trace;

const S: usize = Pipe::S as usize;

/// Why a core cannot be played further.
#[derive(Clone, Copy)]
pub(super) enum Halt {
    /// Its next move starts at this time.
    Move(f64),
    /// It has reached a `sync_all` with its pipes drained at this time.
    SyncAll(f64),
    /// It waits for a `cross_set` that has not been played yet.
    Counter,
    Ended(f64),
}

/// A place in a queue.
#[derive(Clone, Copy)]
struct Entry {
    op: u32,
    /// When its op could start, for all that the scalar unit did. Once played, when it left the queue.
    time: f64,
    /// The scalar unit's latest stall before it issued the op, which has delayed this pipe too.
    held_by: Stall,
    held_until: f64,
}

pub(super) struct Pipes {
    script: Script,
    /// Its place in its team.
    member: usize,
    start: f64,
    /// The op that the scalar unit has reached, and whether it has done the work before that.
    next: usize,
    has_worked: bool,
    held: (Stall, f64),
    lanes: [Lane; PIPES],
    /// A ring for each pipe.
    entries: Vec<Entry>,
    ring: usize,
    signals: Vec<Signal>,
    recorder: Recorder,
    /// In a super kernel, the marks that it has passed, and the events before the last.
    marks: usize,
    earlier_events: usize,
}

impl Pipes {
    pub fn new(member: usize, script: Script, run: CoreRun, trace: Trace, costs: &Costs, start: f64) -> Self {
        let ring = costs.queue_depth.next_power_of_two();
        let unused = Entry { op: 0, time: start, held_by: Stall::Scalar, held_until: start };
        Self {
            member,
            start,
            next: 0,
            has_worked: false,
            held: (Stall::Scalar, start),
            lanes: [Lane { free_at: start, visible_at: start, ..Lane::default() }; PIPES],
            entries: vec![unused; PIPES * ring],
            ring,
            signals: vec![Signal { at: UNKNOWN, delay: DramDelay::default() }; script.sets as usize],
            recorder: Recorder::new(trace, run, start),
            marks: 0,
            earlier_events: 0,
            script,
        }
    }

    /// Plays all that needs no other core.
    pub fn advance(&mut self, costs: &Costs, counters: &mut Counters) -> Halt {
        loop {
            self.issue(costs, counters);
            let mut has_played = false;
            for pipe in 1..PIPES {
                has_played |= self.drain(pipe, costs, counters);
            }
            if !has_played {
                break;
            }
        }
        if let Some(pipe) = self.next_move() {
            return Halt::Move(self.lanes[pipe].free_at);
        }
        match self.script.ops.get(self.next) {
            Some(Op { kind: Kind::SyncAll, .. }) => Halt::SyncAll(self.drained_at()),
            Some(_) => Halt::Counter,
            None => Halt::Ended(self.drained_at()),
        }
    }

    /// The pipe whose move starts first. Of several, the first.
    #[inline]
    fn next_move(&self) -> Option<usize> {
        let at_move = (0..PIPES).filter(|&pipe| self.lanes[pipe].is_at_move);
        at_move.reduce(|a, b| if self.lanes[b].free_at < self.lanes[a].free_at { b } else { a })
    }

    fn drained_at(&self) -> f64 {
        self.lanes.iter().map(|lane| lane.visible_at).fold(self.lanes[S].free_at, later)
    }

    #[inline]
    fn entry(&mut self, pipe: usize, number: usize) -> &mut Entry {
        &mut self.entries[pipe * self.ring + (number & (self.ring - 1))]
    }

    /// Lets the scalar unit go on, until it needs a time that is not known yet.
    #[inline]
    fn issue(&mut self, costs: &Costs, counters: &mut Counters) {
        while let Some(&op) = self.script.ops.get(self.next) {
            if !self.has_worked {
                self.lanes[S].free_at += f64::from(op.scalar_cycles);
            }
            let is_issued = if op.pipe == Pipe::S {
                self.run_in_place(op, costs, counters)
            } else {
                self.enqueue(op, costs)
            };
            self.has_worked = !is_issued;
            if !is_issued {
                return;
            }
            self.next += 1;
        }
    }

    #[inline]
    fn enqueue(&mut self, op: Op, costs: &Costs) -> bool {
        let pipe = op.pipe as usize;
        let Lane { issued, played, .. } = self.lanes[pipe];
        if issued - played == costs.queue_depth {
            return false;
        }
        let has_room = self.entry(pipe, issued.wrapping_sub(costs.queue_depth)).time;
        self.hold_scalar_unit(has_room, Stall::Queue);
        self.lanes[S].free_at += costs.scalar_cycles as f64;
        let (held_by, held_until) = self.held;
        *self.entry(pipe, issued) =
            Entry { op: self.next as u32, time: self.lanes[S].free_at, held_by, held_until };
        self.lanes[pipe].issued += 1;
        true
    }

    fn run_in_place(&mut self, op: Op, costs: &Costs, counters: &mut Counters) -> bool {
        let (issued, mut latency) = (self.lanes[S].free_at, 0.0);
        match op.kind {
            Kind::Work { busy, .. } => {
                self.lanes[S].free_at += f64::from(busy);
                return true;
            }
            Kind::Move { .. } => {
                self.lanes[S].is_at_move = true;
                return false;
            }
            Kind::SyncAll => return false,
            Kind::Mark if self.lanes.iter().any(|lane| lane.played < lane.issued) => return false,
            Kind::Mark => self.pass_mark(),
            Kind::Wait(set) => {
                let signal = self.signals[set as usize];
                if signal.at == UNKNOWN {
                    return false;
                }
                if signal.at > issued {
                    self.lanes[S].wait_for(signal);
                    self.held = (Stall::Flag, signal.at);
                }
            }
            Kind::CrossWait(id) => match counters.wait(self.member, id, issued) {
                Some(end) => self.hold_scalar_unit(end, Stall::Cores),
                None => return false,
            },
            Kind::CrossSet { latency: cycles, .. } => latency = cycles.into(),
            Kind::Set(_) | Kind::Barrier => {}
        }
        let slot = self.lanes[S].occupy(issued, costs.flag_cycles as f64, latency);
        self.signal(S, op.kind, slot, counters);
        self.record(self.next, slot);
        true
    }

    /// Passes on what an op that has just been played sets.
    #[inline]
    fn signal(&mut self, pipe: usize, kind: Kind, slot: Slot, counters: &mut Counters) {
        match kind {
            Kind::Set(set) => self.signals[set as usize] = self.lanes[pipe].signal(),
            Kind::CrossSet { id, number, .. } => counters.set(self.member, id, number, slot.visible),
            _ => {}
        }
    }

    #[inline]
    fn hold_scalar_unit(&mut self, until: f64, reason: Stall) {
        if until > self.lanes[S].free_at {
            self.lanes[S].stand_until(until, reason);
            self.held = (reason, until);
        }
    }

    /// Plays a pipe's queue as far as possible. Returns whether it played anything.
    #[inline]
    fn drain(&mut self, pipe: usize, costs: &Costs, counters: &mut Counters) -> bool {
        let first = self.lanes[pipe].played;
        while self.lanes[pipe].played < self.lanes[pipe].issued && !self.lanes[pipe].is_at_move {
            let entry = *self.entry(pipe, self.lanes[pipe].played);
            let (lane, kind) = (&mut self.lanes[pipe], self.script.ops[entry.op as usize].kind);
            let (mut busy, mut latency) = (costs.flag_cycles as f64, 0.0);
            match kind {
                Kind::Work { busy: cycles, latency: more } => (busy, latency) = (cycles.into(), more.into()),
                Kind::Move { .. } => lane.is_at_move = true,
                Kind::Wait(set) => match self.signals[set as usize] {
                    Signal { at: UNKNOWN, .. } => break,
                    signal if signal.at >= entry.time => lane.wait_for(signal),
                    _ => {}
                },
                Kind::Set(_) | Kind::Barrier => lane.stand_until(lane.visible_at, Stall::Latency),
                Kind::CrossSet { latency: cycles, .. } => {
                    lane.stand_until(lane.visible_at, Stall::Latency);
                    latency = cycles.into();
                }
                Kind::SyncAll | Kind::Mark | Kind::CrossWait(_) => unreachable!("the scalar unit runs it"),
            }
            if entry.time > lane.free_at {
                lane.stand_until(entry.held_until, entry.held_by);
                lane.stand_until(entry.time, Stall::Scalar);
            }
            if lane.is_at_move {
                break;
            }
            let slot = lane.occupy(entry.time - costs.scalar_cycles as f64, busy, latency);
            self.signal(pipe, kind, slot, counters);
            self.record(entry.op as usize, slot);
            self.leave_queue(pipe);
        }
        self.lanes[pipe].played > first
    }

    #[inline]
    fn leave_queue(&mut self, pipe: usize) {
        let Lane { played, free_at, .. } = self.lanes[pipe];
        self.entry(pipe, played).time = free_at;
        self.lanes[pipe].played += 1;
    }

    /// Takes the move that [`Self::advance`] has stopped at through L2.
    pub fn play_move(&mut self, l2: &mut L2, costs: &Costs) -> Served {
        let pipe = self.next_move().expect("the core has halted at a move");
        let entry = *self.entry(pipe, self.lanes[pipe].played);
        let index = if pipe == S { self.next } else { entry.op as usize };
        let Kind::Move { access, busy, moves } = self.script.ops[index].kind else {
            unreachable!("a pipe halts only at a move")
        };
        let lane = &mut self.lanes[pipe];
        let moved = &self.script.moves[pipe][lane.moves_played..][..moves as usize];
        let served = l2.look_up(moved, access, lane.free_at);
        if let Some(mark) = self.marks.checked_sub(1) {
            self.script.stretches[mark].dram_bytes += served.dram_bytes;
        }
        (lane.moves_played, lane.is_at_move) = (lane.moves_played + moved.len(), false);

        let reads = access == Access::Read;
        let arrival = if reads { served.arrived_at } else { 0.0 };
        let usual = if pipe == S { costs.scalar_gm_cycles } else { costs.gm_latency };
        let penalty =
            if reads && served.dram_bytes > 0 { costs.gm_miss_latency.saturating_sub(usual) } else { 0 };
        if pipe == S {
            let start = lane.free_at;
            self.hold_scalar_unit(later(start, arrival) + penalty as f64, Stall::Dram);
            self.lanes[S].free_at += f64::from(busy);
            (self.next, self.has_worked) = (self.next + 1, false);
            return served;
        }
        let mut slot = lane.occupy(entry.time - costs.scalar_cycles as f64, busy.into(), 0.0);
        self.record_span(pipe, slot);
        let lane = &mut self.lanes[pipe];
        lane.wait_for_dram(arrival, penalty as f64);
        slot.visible = lane.free_at + (usual + penalty) as f64;
        lane.visible_at = later(lane.visible_at, slot.visible);
        self.record_event(index, slot);
        self.leave_queue(pipe);
        served
    }

    /// Lets the core go on from its `sync_all`.
    pub fn pass_sync_all(&mut self, at: f64) {
        let (issued, start) = (self.lanes[S].free_at, self.drained_at());
        self.hold_scalar_unit(at, Stall::Cores);
        self.record(self.next, Slot { issued, start, end: start, visible: at });
        (self.next, self.has_worked) = (self.next + 1, false);
    }

    #[inline]
    fn record(&mut self, op: usize, slot: Slot) {
        if self.recorder.level == Trace::Off {
            return;
        }
        if let Op { pipe, kind: Kind::Work { .. }, .. } = self.script.ops[op] {
            self.record_span(pipe as usize, slot);
        }
        self.record_event(op, slot);
    }

    #[inline]
    fn record_span(&mut self, pipe: usize, slot: Slot) {
        if self.recorder.level != Trace::Off {
            self.recorder.add_span(pipe, slot, &self.lanes[pipe].stalls);
        }
    }

    #[inline]
    fn record_event(&mut self, op: usize, slot: Slot) {
        if let Ok(event) = self.script.traced.binary_search(&op) {
            self.recorder.time_event(event - self.earlier_events, slot);
        }
    }

    /// Ends the current stretch once the pipes are drained, and starts the next.
    fn pass_mark(&mut self) {
        self.hold_scalar_unit(self.drained_at(), Stall::Latency);
        self.end_stretch();
        self.start = self.lanes[S].free_at;
        for lane in &mut self.lanes {
            (lane.free_at, lane.stalls) = (self.start, [0.0; STALLS]);
        }
        let next = &mut self.script.stretches[self.marks];
        let run = next.run.as_deref_mut().map(std::mem::take).unwrap_or_default();
        self.recorder = Recorder::new(self.recorder.level, run, self.start);
        (next.start, self.marks) = (self.start, self.marks + 1);
    }

    fn end_stretch(&mut self) {
        let Some(mark) = self.marks.checked_sub(1) else { return };
        let (end, run) = (self.drained_at(), self.take_run());
        let stretch = &mut self.script.stretches[mark];
        self.earlier_events += stretch.events;
        stretch.end = end;
        if let Some(own) = &mut stretch.run {
            **own = run;
        }
    }

    fn take_run(&mut self) -> CoreRun {
        let cycles = (self.drained_at() - self.start).round() as u64;
        let stalls = self.lanes.map(|lane| lane.stalls.map(|cycles| cycles.round() as u64));
        CoreRun { cycles, stalls, ..std::mem::take(&mut self.recorder.run) }
    }

    pub fn finish(mut self) -> (CoreRun, Script) {
        self.end_stretch();
        (self.take_run(), self.script)
    }
}
