//! Carries order between the cores of a group.

use ge_isa::Pipe;

use super::Checker;
use super::clock::{Knowledge, LastSet, merge};
use crate::fault::{Outcome, hazard};

impl Checker<'_> {
    /// A counter does not say which set has raised it, so a set that overtakes an earlier one of another
    /// pipe ends the wait that was meant for that.
    pub(super) fn cross_set(&mut self, id: usize) -> Outcome {
        let (pipe, known) = (self.pipe, self.clocks[self.pipe as usize]);
        let covers = std::array::from_fn(|other| known[other].min(self.last_global[other]));
        match self.last_sets[id].replace(LastSet { pipe, pc: self.pc, covers }) {
            Some(last)
                if last.pipe != Pipe::S && last.covers.iter().zip(known).any(|(&its, own)| its > own) =>
            {
                hazard!(
                    "pipe {pipe} may set counter {id} before pipe {} does{}, and so end the wait for that\n  \
                     help: give each pipe a counter of its own",
                    last.pipe,
                    self.place(Some(last.pc))
                )
            }
            _ => Ok(()),
        }
    }

    /// What the current `cross_set` carries.
    pub fn tell(&self) -> Knowledge {
        let mut known = self.others;
        known[self.member] = self.clocks[self.pipe as usize];
        known
    }

    /// Ends a `cross_wait`. That has held the scalar unit, so all that is issued later comes after it.
    pub fn learn(&mut self, known: Knowledge) {
        self.clocks.iter_mut().for_each(|clock| merge(clock, known[self.member]));
        self.others.iter_mut().zip(known).for_each(|(clock, carried)| merge(clock, carried));
    }
}
