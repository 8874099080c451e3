//! One pipe's clock, and why it stands still.

use super::recorder::Slot;
use crate::core_run::{STALLS, Stall};
use crate::time::later;

/// How DRAM has delayed the latest data on a pipe. Flags carry it, so that a wait can name its cause.
#[derive(Clone, Copy, Default)]
pub(super) struct DramDelay {
    cycles: f64,
    until: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Signal {
    pub at: f64,
    pub delay: DramDelay,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Lane {
    /// The ops that have been put in its queue, and those of them that have been played.
    pub issued: usize,
    pub played: usize,
    pub moves_played: usize,
    /// Whether its next op is a move that starts at `free_at`.
    pub is_at_move: bool,
    pub free_at: f64,
    /// When all results so far are visible.
    pub visible_at: f64,
    pub delay: DramDelay,
    /// Whether a flag has carried `delay`, so that the next move starts a new one.
    pub has_signalled: bool,
    pub stalls: [f64; STALLS],
}

impl Lane {
    #[inline]
    pub fn stand_until(&mut self, time: f64, reason: Stall) {
        let until = later(self.free_at, time);
        self.stalls[reason as usize] += until - self.free_at;
        self.free_at = until;
    }

    #[inline]
    pub fn occupy(&mut self, issued: f64, busy: f64, latency: f64) -> Slot {
        let (start, end) = (self.free_at, self.free_at + busy);
        (self.free_at, self.visible_at) = (end, later(self.visible_at, end + latency));
        Slot { issued, start, end, visible: end + latency }
    }

    #[inline]
    pub fn signal(&mut self) -> Signal {
        self.has_signalled = true;
        Signal { at: self.free_at, delay: self.delay }
    }

    /// The part of the wait in which the setter was waiting for DRAM counts as that.
    #[inline]
    pub fn wait_for(&mut self, Signal { at, delay }: Signal) {
        if delay.until > self.free_at {
            self.stand_until((self.free_at + delay.cycles).min(delay.until).min(at), Stall::Dram);
            self.delay = delay;
        }
        self.stand_until(at, Stall::Flag);
    }

    /// After a move's busy time. `penalty` is what a miss adds to its latency.
    #[inline]
    pub fn wait_for_dram(&mut self, arrival: f64, penalty: f64) {
        if std::mem::take(&mut self.has_signalled) {
            self.delay.cycles = 0.0;
        }
        let busy_until = self.free_at;
        self.stand_until(arrival, Stall::Dram);
        if self.free_at + penalty > busy_until {
            // The latencies of moves in a row overlap, so only the first penalty counts.
            let lost = self.free_at - busy_until + if self.delay.cycles == 0.0 { penalty } else { 0.0 };
            self.delay = DramDelay { cycles: self.delay.cycles + lost, until: self.free_at + penalty };
        }
    }
}
