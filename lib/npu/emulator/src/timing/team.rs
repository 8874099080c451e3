//! Plays the cores that counters join, as far as they can go without L2.

use ge_target::Costs;

use super::counters::Counters;
use super::pipes::{Halt, Pipes};
use crate::roster::GROUP;
use crate::time::later;

pub(super) struct Team {
    /// By member.
    pub cores: Vec<Pipes>,
    pub counters: Counters,
    halts: [Halt; GROUP],
}

impl Team {
    pub fn new(cores: Vec<Pipes>) -> Self {
        Self { counters: Counters::new(cores.len()), cores, halts: [Halt::Counter; GROUP] }
    }

    pub fn advance_all(&mut self, costs: &Costs) -> (Halt, usize) {
        self.counters.have_changed = true;
        self.advance(0, costs)
    }

    /// Plays one member, and the others if it lets them go on. Gives the team's halt, and the member
    /// whose move that is.
    #[inline]
    pub fn advance(&mut self, member: usize, costs: &Costs) -> (Halt, usize) {
        let halt = self.cores[member].advance(costs, &mut self.counters);
        if self.cores.len() == 1 {
            return (halt, 0);
        }
        self.halts[member] = halt;
        while std::mem::take(&mut self.counters.have_changed) {
            for (core, halt) in self.cores.iter_mut().zip(&mut self.halts) {
                *halt = core.advance(costs, &mut self.counters);
            }
        }
        self.halts.into_iter().zip(0..).fold((Halt::Counter, 0), |first, next| match (first.0, next.0) {
            (Halt::Move(a), Halt::Move(b)) if b < a => next,
            (Halt::Move(_), _) => first,
            (Halt::SyncAll(a), Halt::SyncAll(b)) => (Halt::SyncAll(later(a, b)), 0),
            (Halt::Ended(a), Halt::Ended(b)) => (Halt::Ended(later(a, b)), 0),
            _ => next,
        })
    }
}
