//! When each instruction of one core starts and ends. Values play no part here.

use ge_isa::{Instr, Pipe};
use ge_target::Target;

use crate::PIPES;
use crate::fault::{Outcome, trap};

/// The cycles at which an instruction passed each stage.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub issued: u64,
    pub start: u64,
    pub end: u64,
    pub visible: u64,
}

#[derive(Default)]
struct Queue {
    free_at: u64,
    /// When all results so far are visible.
    visible_at: u64,
    busy: u64,
    /// When each of the latest instructions left the queue, in a ring.
    left_at: Vec<u64>,
    next: usize,
}

/// The number of a flag among all those of a core.
pub(crate) fn flag_index(from: Pipe, to: Pipe, id: u64) -> usize {
    (id as usize * PIPES + from as usize) * PIPES + to as usize
}

pub(crate) struct Timing<'a> {
    target: &'a Target,
    /// The scalar unit's clock.
    now: u64,
    /// The part of `now` that it spent waiting.
    stalled: u64,
    queues: [Queue; PIPES],
    /// When each flag that is set was set.
    flags: Vec<Option<u64>>,
}

impl<'a> Timing<'a> {
    pub fn new(target: &'a Target) -> Self {
        let flags = vec![None; target.flags * PIPES * PIPES];
        let queue = |_| Queue { left_at: vec![0; target.costs.queue_depth], ..Queue::default() };
        Self { target, now: 0, stalled: 0, queues: std::array::from_fn(queue), flags }
    }

    /// Lets the scalar unit work.
    #[inline]
    pub fn advance(&mut self, cycles: u64) {
        self.now += cycles;
    }

    /// Issues an NPU instruction, which takes the scalar unit one cycle.
    #[inline]
    pub fn issue(&mut self, instr: &Instr) -> Outcome<Slot> {
        let pipe = instr.pipe();
        let ready = match *instr {
            Instr::WaitFlag { from, to, id } => match self.flags[flag_index(from, to, id)].take() {
                Some(set_at) => set_at,
                None => trap!("this wait can never end: flag {id} from {from} to {to} has not been set"),
            },
            Instr::SetFlag { .. } | Instr::Barrier { .. } => self.queues[pipe as usize].visible_at,
            Instr::SyncAll {} => self.cycles(),
            _ => 0,
        };
        let slot = if pipe == Pipe::S { self.run_in_place(instr, ready) } else { self.enqueue(instr, ready) };
        if let Instr::SetFlag { from, to, id } = *instr
            && self.flags[flag_index(from, to, id)].replace(slot.end).is_some()
        {
            trap!("flag {id} from {from} to {to} is still set");
        }
        Ok(slot)
    }

    pub fn stall_until(&mut self, cycle: u64) {
        self.stalled += cycle.saturating_sub(self.now);
        self.now = self.now.max(cycle);
    }

    fn run_in_place(&mut self, instr: &Instr, ready: u64) -> Slot {
        let issued = self.now;
        self.stall_until(ready);
        let start = self.now;
        self.now += self.target.cost(instr).busy;
        Slot { issued, start, end: self.now, visible: self.now }
    }

    #[inline]
    fn enqueue(&mut self, instr: &Instr, ready: u64) -> Slot {
        let (pipe, cost) = (instr.pipe() as usize, self.target.cost(instr));
        let place = self.queues[pipe].next;
        self.stall_until(self.queues[pipe].left_at[place]);
        let issued = self.now;
        self.now += self.target.costs.scalar_cycles;

        let queue = &mut self.queues[pipe];
        let start = self.now.max(queue.free_at).max(ready);
        let end = start + cost.busy;
        queue.free_at = end;
        queue.visible_at = queue.visible_at.max(end + cost.latency);
        queue.busy += cost.busy;
        queue.left_at[place] = end;
        queue.next = if place + 1 == queue.left_at.len() { 0 } else { place + 1 };
        Slot { issued, start, end, visible: end + cost.latency }
    }

    /// When everything issued so far has ended.
    pub fn cycles(&self) -> u64 {
        self.queues.iter().map(|queue| queue.visible_at).fold(self.now, u64::max)
    }

    pub fn busy(&self) -> [u64; PIPES] {
        let mut busy = self.queues.each_ref().map(|queue| queue.busy);
        busy[Pipe::S as usize] = self.now - self.stalled;
        busy
    }
}
