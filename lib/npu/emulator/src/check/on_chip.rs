//! Checks accesses to a core's own buffers, with a shadow for each 32-byte block.

use std::ops::Range;

use ge_isa::{Access, BLOCK_BYTES, Footprint, Pipe, Space};

use super::clock::Clock;
use super::shadows::Shadow;
use super::{Checker, verb};
use crate::PIPES;
use crate::fault::{Outcome, hazard};

impl Checker<'_> {
    /// Checks and records an access of the current instruction, which lies in bounds.
    pub fn on_chip(&mut self, address: u64, footprint: &Footprint) -> Outcome {
        let mut verdict = Ok(());
        footprint.for_each_run(|offset| {
            let first = (address + offset) as usize / BLOCK_BYTES;
            if verdict.is_ok() {
                let blocks = first..first + footprint.bytes as usize / BLOCK_BYTES;
                verdict = self.blocks(footprint.space, blocks, footprint.access);
            }
        });
        verdict
    }

    /// The same for the one block of UB that holds `address`.
    pub fn ub_block(&mut self, address: u64, access: Access) -> Outcome {
        let block = address as usize / BLOCK_BYTES;
        self.blocks(Space::Ub, block..block + 1, access)
    }

    #[inline]
    fn blocks(&mut self, space: Space, blocks: Range<usize>, access: Access) -> Outcome {
        let (pipe, now, first_stamp) = (self.pipe as usize, self.shadows.now, self.first_stamp);
        let mut known = self.clocks[pipe];
        if self.accumulates && space == Space::L0c {
            known[pipe] = now;
        }
        let mut rest = &mut self.shadows.spaces[space as usize][blocks.clone()];
        while let Some((shadow, later)) = rest.split_first_mut() {
            let before = *shadow;
            // An instruction does not race with itself.
            let mut wrong = (shadow.write > known[shadow.writer as usize]) & (shadow.write != now);
            match access {
                Access::Read => wrong |= shadow.write <= first_stamp,
                Access::Write => {
                    (0..PIPES).for_each(|reader| wrong |= shadow.read_before(reader, now) > known[reader])
                }
            }
            if wrong {
                let block = blocks.end - 1 - later.len();
                return self.report(space, block, access, before, known);
            }
            match access {
                // The write covers the earlier reads, since it is ordered after them.
                Access::Write => *shadow = Shadow { write: now, writer: pipe as u32, ..Shadow::default() },
                Access::Read => {
                    shadow.displaced_read = shadow.read_before(pipe, now);
                    shadow.reads[pipe] = now;
                }
            }
            // Neighbours mostly have the same past, and so the same verdict.
            let after = *shadow;
            let alike =
                later.iter_mut().take_while(|next| **next == before).map(|next| *next = after).count();
            rest = &mut later[alike..];
        }
        Ok(())
    }

    #[cold]
    fn report(&self, space: Space, block: usize, access: Access, shadow: Shadow, known: Clock) -> Outcome {
        let byte = self.task.names.byte(self.pc, space, (block * BLOCK_BYTES) as u64);
        let this = format!("pipe {} {} {byte}", self.pipe, verb(access));
        let write = (shadow.writer as usize, shadow.write, Access::Write);
        let reads =
            (0..PIPES).map(|reader| (reader, shadow.read_before(reader, self.shadows.now), Access::Read));
        let mut earlier = [write].into_iter().chain(reads.filter(|_| access == Access::Write));
        match earlier.find(|&(pipe, stamp, _)| stamp > known[pipe] && stamp != self.shadows.now) {
            Some((pipe, stamp, access)) => {
                hazard!("{this}, {}", self.unordered(Pipe::ALL[pipe], self.pc_of(stamp), access))
            }
            None => hazard!("{this}, which nothing wrote"),
        }
    }
}
