//! Checks that each access stays inside its own buffer, and that a kernel writes all of its results.

use std::ops::Range;

use ge_isa::source_map::Buffer;
use ge_isa::{Access, Instr, Space};

use super::{Checker, verb};
use crate::call::{Operand, Role};
use crate::fault::{Outcome, hazard};
use crate::intervals::Intervals;
use crate::memory::Memory;

/// The position of `vgather`'s table among its addresses.
const GATHER_TABLE: usize = 1;

impl Checker<'_> {
    /// Checks the current instruction, whose accesses lie in bounds.
    pub fn own_buffers(&self, instr: &Instr) -> Outcome {
        if self.site.is_none() {
            return Ok(());
        }
        let mut operands = 0..;
        let numbered =
            instr.map(|&address, _, _| (operands.next().unwrap_or(0), address), |&integer| integer);
        let mut verdict = Ok(());
        numbered.footprints(|&(operand, address), footprint| {
            if verdict.is_ok() {
                let bytes =
                    address.saturating_add(footprint.offset)..address.saturating_add(footprint.extent());
                verdict = self.own_buffer(operand, bytes, footprint.access);
            }
        });
        verdict
    }

    /// Checks and records that the current `vgather` reads at `address`.
    pub fn gathered(&mut self, address: u64) -> Outcome {
        self.own_buffer(GATHER_TABLE, address..address + 1, Access::Read)?;
        self.ub_block(address, Access::Read)
    }

    /// Checks an access through one address operand of the current instruction.
    #[inline]
    pub fn own_buffer(&self, operand: usize, bytes: Range<u64>, access: Access) -> Outcome {
        let names = self.names;
        let Some(buffer) = self.site.and_then(|site| names.buffer_of(site, operand)) else { return Ok(()) };
        match names.room(buffer, bytes.start) {
            Some(room) if !holds(&room, &bytes) => self.report_leaving(buffer, room, bytes, access),
            _ => Ok(()),
        }
    }

    /// Where an instruction's buffer is not known, any of the kernel's will do.
    pub(super) fn some_operand(&self, bytes: Range<u64>, access: Access) -> Outcome {
        let operands = self.names.operands;
        if self.site.is_some() || operands.is_empty() || operands.iter().any(|own| holds(&own.bytes, &bytes))
        {
            return Ok(());
        }
        let (verb, count) = (verb(access), bytes.end - bytes.start);
        let first = self.names.byte(self.pc, Space::Gm, bytes.start);
        hazard!(
            "pipe {} {verb} {count} bytes from {first} on, which no buffer of the kernel holds",
            self.pipe
        )
    }

    #[cold]
    fn report_leaving(
        &self,
        buffer: &Buffer,
        room: Range<u64>,
        bytes: Range<u64>,
        access: Access,
    ) -> Outcome {
        let [start, end] = [bytes.start, bytes.end].map(|address| address.wrapping_sub(room.start) as i64);
        hazard!(
            "pipe {} leaves its buffer: it {} bytes {start} to {end} of {}, which has {} bytes at {}:{:#x}",
            self.pipe,
            verb(access),
            self.names.buffer(buffer),
            room.end - room.start,
            buffer.space(),
            room.start,
        )
    }
}

#[inline]
fn holds(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// What earlier tensors left in a kernel's results and workspace is stale, unless it works in place.
pub(crate) fn forget_stale_bytes(operands: &[Operand], memory: &Memory) {
    let is_input = |operand: &&Operand| matches!(operand.role, Role::Input(_));
    let inputs: Intervals = operands.iter().filter(is_input).map(|input| input.bytes.clone()).collect();
    for operand in operands {
        inputs.gaps(operand.bytes.clone()).for_each(|stale| memory.mark(stale, false));
    }
}

pub(crate) fn results_are_whole(operands: &[Operand], writes: &Intervals) -> Outcome {
    for Operand { role, bytes } in operands.iter().filter(|operand| matches!(operand.role, Role::Result(_))) {
        let Some(first) = writes.gaps(bytes.clone()).next() else { continue };
        let missing: u64 = writes.gaps(bytes.clone()).map(|gap| gap.end - gap.start).sum();
        hazard!(
            "it never wrote {missing} of the {} bytes of {role}, the first at gm:{:#x} (byte {})",
            bytes.end - bytes.start,
            first.start,
            first.start - bytes.start,
        );
    }
    Ok(())
}
