//! Times scripts on a model of the pipes. Dependences are taken by whole buffers, as the flags will be.

use std::collections::VecDeque;

use ge_isa::{Access, COUNTERS, Instr, Pipe};
use ge_target::Target;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::dram::Dram;
use super::unroll::{Event, ISSUE_INSTRUCTIONS, PIPES, Script, Uncached, Work};

/// From the last core's arrival.
pub fn sync_all_cycles(target: &Target) -> u64 {
    let cost = target.cost(&Instr::<(), u64>::SyncAll {});
    cost.busy + cost.latency
}

const S: usize = Pipe::S as usize;
const MTE2: usize = Pipe::Mte2 as usize;
/// Keeps the play linear in a long run of loads.
const MOST_TOGETHER: usize = 16;

pub struct Misses {
    /// By argument, for a first touch.
    pub fresh: FxHashMap<usize, Miss>,
    pub repeated: Miss,
}

/// How some moves miss in L2.
#[derive(Clone, Copy, Default)]
pub struct Miss {
    /// What DRAM serves to the whole chip, for each byte that the played core moves.
    pub bytes: f64,
    /// Of all cores' moves. The others find lines that some core has asked for.
    pub share: f64,
}

/// For each counter, when the signals arrive that have not been awaited.
type Signals = [VecDeque<u64>; COUNTERS];

/// When the last of one or two scripts ends.
pub fn play(scripts: &[Script], misses: &Misses, target: &Target) -> u64 {
    let mut players = scripts.iter().map(|script| Player::new(script, misses, target)).collect_vec();
    let mut signals: [Signals; 2] = Default::default();
    while players.iter().any(|player| player.next_event().is_some()) {
        let mut has_played = false;
        for player in &mut players {
            let [inbox, outbox] = &mut signals;
            has_played |= player.advance(inbox, outbox);
            signals.swap(0, 1);
        }
        if has_played {
            continue;
        }
        // Both stand at a sync_all, or a program that was written by hand is out of step.
        let end = players.iter().map(Player::drained).max().unwrap_or(0) + sync_all_cycles(target);
        for player in &mut players {
            if matches!(player.next_event(), Some(Event::SyncAll)) {
                player.queues[S].free = end - player.skipped;
            }
            player.next += 1;
        }
    }
    let end = players.iter().map(|player| player.skipped + player.latest()).max().unwrap_or(0);
    end + players.iter().map(|player| player.skipped_jointly).max().unwrap_or(0)
}

#[derive(Clone, Copy, Default)]
struct Queue {
    free: u64,
    visible: u64,
    issued: usize,
}

/// When each pipe's last access to a slot was complete.
#[derive(Clone, Copy, Default)]
struct Uses {
    written: [u64; PIPES],
    read: [u64; PIPES],
}

/// Its times leave out the iterations that were not played.
struct Player<'a> {
    script: &'a Script,
    misses: &'a Misses,
    target: &'a Target,
    next: usize,
    queues: [Queue; PIPES],
    /// When each pipe's latest instructions started, as a ring.
    starts: Vec<u64>,
    uses: Vec<Uses>,
    /// The slots of the latest loads, if no other work came between them. Such loads share one flag.
    loaded_together: Vec<usize>,
    dram: Dram,
    /// The time of the iterations that only this core has left out.
    skipped: u64,
    /// That of those which both have, and which so is no part of the times that they tell each other.
    skipped_jointly: u64,
    /// How many loads have waited for DRAM.
    missed_loads: usize,
    /// The start of each open sample.
    samples: Vec<Progress>,
}

struct Progress {
    elapsed: u64,
    /// When the pipe that loads is free.
    loaded: u64,
    missed_loads: usize,
}

impl<'a> Player<'a> {
    fn new(script: &'a Script, misses: &'a Misses, target: &'a Target) -> Self {
        Self {
            script,
            misses,
            target,
            next: 0,
            queues: [Queue::default(); PIPES],
            starts: vec![0; PIPES * target.costs.queue_depth],
            uses: vec![Uses::default(); script.slots],
            loaded_together: Vec::new(),
            dram: Dram::default(),
            skipped: 0,
            skipped_jointly: 0,
            missed_loads: 0,
            samples: Vec::new(),
        }
    }

    fn next_event(&self) -> Option<&'a Event> {
        self.script.events.get(self.next)
    }

    fn drained(&self) -> u64 {
        self.skipped + self.queues.iter().map(|queue| queue.visible.max(queue.free)).max().unwrap_or(0)
    }

    fn latest(&self) -> u64 {
        (self.drained() - self.skipped).max(self.dram.idle_from())
    }

    fn progress(&self) -> Progress {
        let skipped = self.skipped + self.skipped_jointly;
        Progress {
            elapsed: skipped + self.latest(),
            loaded: skipped + self.queues[MTE2].free,
            missed_loads: self.missed_loads,
        }
    }

    /// The time of so many `more` samples like the one that ends now.
    fn extrapolate(&mut self, more: f64) -> u64 {
        let (start, end) = (self.samples.pop().expect("a sample starts before it ends"), self.progress());
        let scaled = |cycles: u64| (cycles as f64 * more) as u64;
        let cycles = scaled(end.elapsed - start.elapsed);
        // Behind a pipe that is busy for long, a few loads seem to take no time, and yet all of them may.
        // A wait for DRAM is left out of this, since it may be for writes that do not repeat.
        if end.missed_loads == start.missed_loads {
            self.queues[MTE2].free += scaled(end.loaded - start.loaded).saturating_sub(cycles);
        }
        cycles
    }

    /// Plays until it needs another core. Returns whether it played anything.
    fn advance(&mut self, inbox: &mut Signals, outbox: &mut Signals) -> bool {
        let first = self.next;
        while let Some(event) = self.next_event() {
            match *event {
                Event::Work(ref work) => self.run(work),
                Event::FlagLoads => {
                    self.flag(Pipe::Mte2);
                    self.loaded_together.clear();
                }
                Event::DrainPipes => self.queues[S].free = self.drained() - self.skipped,
                Event::SyncAll => break,
                Event::Signal(pipe, counter) => {
                    self.flag(pipe);
                    let latency = self.target.cost(&Instr::<(), u64>::CrossSet { pipe, id: 0 }).latency;
                    let sent = self.queues[pipe as usize].free.max(self.queues[S].free);
                    outbox[counter % COUNTERS].push_back(self.skipped + sent + latency);
                }
                Event::Await(counter) => {
                    let Some(arrival) = inbox[counter % COUNTERS].pop_front() else { break };
                    self.queues[S].free = self.queues[S].free.max(arrival.saturating_sub(self.skipped));
                }
                Event::StartSample => self.samples.push(self.progress()),
                Event::EndSample { more, is_joint } => {
                    let cycles = self.extrapolate(more);
                    *(if is_joint { &mut self.skipped_jointly } else { &mut self.skipped }) += cycles;
                }
            }
            self.next += 1;
        }
        self.next > first
    }

    /// Setting a flag holds a pipe until its results are visible.
    fn flag(&mut self, pipe: Pipe) {
        let queue = &mut self.queues[pipe as usize];
        queue.free = queue.free.max(queue.visible);
    }

    /// When the accesses that `work` conflicts with are complete.
    fn wait(&mut self, pipe: Pipe, work: &Work) -> u64 {
        let mut ready = 0;
        for &(slot, access) in &self.script.touched[work.touched.clone()] {
            let uses = &self.uses[slot];
            for (other, queue) in self.queues.iter_mut().enumerate() {
                let done =
                    uses.written[other].max(if access == Access::Write { uses.read[other] } else { 0 });
                if done > 0 && (other != pipe as usize || !matches!(pipe, Pipe::M | Pipe::S)) {
                    // The flag or barrier holds the other pipe until its results are visible.
                    queue.free = queue.free.max(done);
                    ready = ready.max(done + 2 * self.target.costs.flag_cycles);
                }
            }
        }
        ready
    }

    /// When `work` frees its pipe, and its latency from then.
    fn through_dram(&mut self, work: &Work, start: u64) -> (u64, u64) {
        let in_l2 = (start + work.busy, work.latency);
        let Some(Uncached { argument, access, is_fresh }) = work.uncached else { return in_l2 };
        let miss = if is_fresh { self.misses.fresh[&argument] } else { self.misses.repeated };
        if miss.bytes == 0.0 || work.gm_bytes == 0 {
            return in_l2;
        }
        let own = work.gm_bytes as f64 / self.target.dram_rate as f64;
        if access == Access::Write {
            self.dram.write(start, own * miss.bytes);
            return in_l2;
        }
        self.missed_loads += 1;
        // Cores that read the same lines wait for them together, and so stay in step.
        let share = miss.share.min(1.0);
        let arrival = self.dram.read(start, own * miss.bytes, own * (miss.bytes - 1.0) * share);
        let penalty = self.target.costs.gm_miss_latency.saturating_sub(work.latency) as f64 * share;
        (in_l2.0.max(arrival), work.latency + penalty as u64)
    }

    fn run(&mut self, work: &Work) {
        let Some(pipe) = work.pipe else { return };
        let (costs, ready) = (&self.target.costs, self.wait(pipe, work));
        let mut scalar = self.queues[S].free + ISSUE_INSTRUCTIONS * costs.scalar_cycles;
        let start = ready.max(scalar).max(self.queues[pipe as usize].free);
        let (end, latency) = self.through_dram(work, start);
        let (queue, done) = (&mut self.queues[pipe as usize], end + latency);
        (queue.free, queue.visible) = (end, queue.visible.max(done));
        if pipe == Pipe::S {
            scalar = end;
        } else {
            // Each piece of work comes with a wait or a barrier, and off the Vector pipe with a flag.
            let (entries, depth) =
                (work.instructions + if pipe == Pipe::V { 1 } else { 2 }, costs.queue_depth);
            for entry in entries.saturating_sub(2 * depth as u64)..entries {
                let place = &mut self.starts[pipe as usize * depth + queue.issued];
                scalar = (scalar + 2 * costs.scalar_cycles).max(*place);
                *place = start + (end - start) * entry.saturating_sub(1) / work.instructions.max(1);
                queue.issued = if queue.issued + 1 == depth { 0 } else { queue.issued + 1 };
            }
        }
        // These pipes hand each buffer back with a flag of its own.
        if matches!(pipe, Pipe::M | Pipe::Mte3 | Pipe::Fix) {
            queue.free = done + 2 * costs.flag_cycles;
        }
        self.queues[S].free = scalar;
        if pipe != Pipe::Mte2 || self.loaded_together.len() >= MOST_TOGETHER {
            self.loaded_together.clear();
        }
        self.loaded_together.iter().for_each(|&slot| self.uses[slot].written[MTE2] = done);
        for &(slot, access) in &self.script.touched[work.touched.clone()] {
            self.loaded_together.extend((pipe == Pipe::Mte2 && access == Access::Write).then_some(slot));
            let uses = &mut self.uses[slot];
            (if access == Access::Write { &mut uses.written } else { &mut uses.read })[pipe as usize] = done;
        }
    }
}
