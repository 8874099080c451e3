//! Checks one team's accesses to global memory, byte for byte, as they come.

use ge_isa::{Access, Pipe, Space};

use super::Checker;
use super::touched::{Entry, PAGE_BYTES, Use};
use crate::bitmap::words;
use crate::fault::{Outcome, hazard};
use crate::gm_move::Move;
use crate::memory::split;

/// How many of each pipe's latest accesses are kept to be held against those of its own team.
const REMEMBERED: usize = 1 << 16;

impl Checker<'_> {
    /// Checks and records an access of the current instruction, which lies in bounds.
    pub fn global(&mut self, moved: Move, access: Access) -> Outcome {
        self.some_operand(moved.extent(), access)?;
        // Constants never race, and are all written.
        let Some(written_before) = self.task.memory.written(moved.address) else { return Ok(()) };
        let kind = match access {
            Access::Read => Use::Read,
            Access::Write if self.accumulates => Use::Add,
            Access::Write => Use::Write,
        };
        let mut own_accesses = 0;
        for burst in moved.bursts() {
            for start in (burst.start / PAGE_BYTES * PAGE_BYTES..burst.end).step_by(PAGE_BYTES as usize) {
                let page = self.touched.pages.entry(start).or_default();
                let within =
                    burst.start.saturating_sub(start) as usize..(burst.end - start).min(PAGE_BYTES) as usize;
                for (word, mask) in words(within) {
                    match kind {
                        Use::Add => {
                            own_accesses |= page.read[word] & mask;
                            page.added[word] |= mask;
                        }
                        Use::Write => {
                            own_accesses |= (page.read[word] | page.written[word]) & mask;
                            page.written[word] |= mask;
                        }
                        Use::Read => {
                            let written =
                                page.written[word] | written_before.word(split(start).1 / 64 + word);
                            let wrong = mask & (page.added[word] | !written);
                            if wrong != 0 {
                                let is_pending = page.added[word] & wrong & wrong.wrapping_neg() != 0;
                                return self.report_read(address_of(start, word, wrong), is_pending);
                            }
                            own_accesses |= page.written[word] & mask;
                            page.read[word] |= mask;
                        }
                    }
                }
            }
        }
        if own_accesses != 0 {
            self.check_order(moved, kind)?;
        }
        self.last_global[self.pipe as usize] = self.shadows.now;
        let recent = &mut self.touched.recent[self.member][self.pipe as usize];
        if recent.len() == REMEMBERED {
            recent.pop_front();
        }
        recent.push_back(Entry { moved, kind, stamp: self.shadows.now, pc: self.pc });
        Ok(())
    }

    #[cold]
    fn report_read(&self, address: u64, is_pending: bool) -> Outcome {
        let this = format!("pipe {} reads {}", self.pipe, self.task.names.byte(self.pc, Space::Gm, address));
        if is_pending {
            let place = self.place(self.touched.instruction_at(address, Use::Add).map(|(_, pc)| pc));
            hazard!("{this}, but the atomic add{place} reaches it only at the next sync_all");
        }
        if self.task.roster.has_groups() {
            let other = if self.member == 0 { "vector" } else { "cube" };
            hazard!(
                "{this}, which nothing wrote: it is stale, or a {other} core's write lacks a cross_set and a cross_wait"
            );
        }
        hazard!("{this}, which nothing wrote: it is stale, or another core's write lacks a sync_all")
    }

    fn check_order(&self, moved: Move, kind: Use) -> Outcome {
        let extent = moved.extent();
        for (member, pipes) in self.touched.recent.iter().enumerate() {
            let clock =
                if member == self.member { self.clocks[self.pipe as usize] } else { self.others[member] };
            for ((&pipe, recent), known) in Pipe::ALL.iter().zip(pipes).zip(clock) {
                let unordered = recent.iter().rev().take_while(|earlier| earlier.stamp > known);
                let near =
                    |earlier: &&Entry| kind.races_with(earlier.kind) && earlier.moved.overlaps(&extent);
                for earlier in unordered.filter(near) {
                    if let Some(burst) = moved.bursts().find(|burst| earlier.moved.overlaps(burst)) {
                        return self.report_race(burst.start, kind, member, pipe, earlier);
                    }
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn report_race(&self, address: u64, kind: Use, member: usize, pipe: Pipe, earlier: &Entry) -> Outcome {
        let this = format!(
            "pipe {} {} {}",
            self.pipe,
            kind.verb(),
            self.task.names.byte(self.pc, Space::Gm, address)
        );
        let access = if earlier.kind == Use::Read { Access::Read } else { Access::Write };
        if member == self.member {
            hazard!("{this}, {}", self.unordered(pipe, Some(earlier.pc), access));
        }
        let (roster, place) = (self.task.roster, self.place(Some(earlier.pc)));
        let core = roster.name(roster.core(self.team, member));
        hazard!(
            "{this}, which pipe {pipe} of {core} {}{place}: no cross_set and cross_wait order them",
            earlier.kind.verb()
        )
    }
}

pub(super) fn address_of(page: u64, word: usize, bits: u64) -> u64 {
    page + word as u64 * 64 + u64::from(bits.trailing_zeros())
}
