//! Issues one NPU instruction: checks it, notes its cost and carries it out.

use ge_isa::{Access, Footprint, Instr, OPERAND_WORDS, Oversized, Space, block_lanes};

use super::{Core, Pause};
use crate::execute::Units;
use crate::fault::{Fault, Outcome, trap, trap_with};
use crate::gm_move::Move;
use crate::rules;
use crate::trace::{Event, MOST_EVENTS, Trace};

impl Core<'_> {
    #[inline(never)]
    pub(super) fn issue(&mut self, address: u64, blank: &Instr, words: &[u64; OPERAND_WORDS]) -> Outcome {
        let instr = &blank.with_operands(words);
        rules::check_operands(instr, self.task.target)?;
        self.scribe.issue(instr)?;
        if self.task.trace == Trace::Instructions && !matches!(instr, Instr::Mark { .. }) {
            self.add_event(address, instr);
        }
        self.watchdog.count_issue();
        if let Some(checker) = &mut self.checker {
            checker.begin(address, instr)?;
        }
        match *instr {
            Instr::SetFlag { .. } | Instr::WaitFlag { .. } | Instr::Barrier { .. } => return Ok(()),
            Instr::SyncAll {} => {
                self.pause = Some(Pause::SyncAll);
                self.watchdog.count_sync_all();
                return Ok(());
            }
            Instr::Mark { kernel, takes_part } => {
                self.pause = Some(Pause::Mark { kernel: kernel as usize, takes_part: takes_part != 0 });
                self.watchdog.count_sync_all();
                return Ok(());
            }
            Instr::CrossSet { id, .. } => return self.pause_at_counter(Pause::Set(id as usize)),
            Instr::CrossWait { id } => return self.pause_at_counter(Pause::Wait(id as usize)),
            Instr::Fail { code, value, limit } => return Err(failure(code, value as i64, limit as i64)),
            Instr::Mmad { dtype, m, k, n, .. } | Instr::MmadBias { dtype, m, k, n, .. } => {
                self.count_macs(m, k.next_multiple_of(block_lanes(dtype) as u64), n);
            }
            Instr::MmadI4 { m, k, n, .. } => self.count_macs(m, k.next_multiple_of(64), n),
            _ => {}
        }

        let (mut verdict, mut writes, mut uses_l1, mut bytes) = (Ok(()), false, false, 0);
        instr.footprints(|&address, footprint| {
            writes |= footprint.access == Access::Write;
            uses_l1 |= footprint.space == Space::L1;
            bytes += footprint.total_bytes();
            if verdict.is_ok() {
                verdict = self.admit(address, &footprint);
            }
        });
        // Leaving a buffer is the cause of any hazard that it leads to.
        if let Some(checker) = &self.checker
            && !verdict.as_ref().is_err_and(|fault| matches!(**fault, Fault::Trap(_)))
        {
            checker.own_buffers(instr)?;
        }
        verdict?;
        if !writes {
            return Ok(());
        }
        self.watchdog.count_bytes(instr.pipe(), bytes);
        let (host, memory, mut other_reads) = (self.task.host, self.task.memory, Vec::new());
        let mut units = Units { host, memory, buffers: &mut self.buffers, other_reads: &mut other_reads };
        if uses_l1 && units.bypass_l1(instr) {
            return Ok(());
        }
        let checker = &mut self.checker;
        units.execute(instr, &mut self.sums, &mut |address| match checker {
            Some(checker) => checker.gathered(address),
            None => Ok(()),
        })?;
        if instr.atomic_type().is_some() {
            // Each keeps a copy of what it adds, so a whole interval of them could fill the host.
            self.watch_for_runaway()?;
        }
        other_reads.into_iter().try_for_each(|moved| self.admit_move(moved, Access::Read))
    }

    fn count_macs(&mut self, m: u64, padded_k: u64, n: u64) {
        self.finished.cube_macs += m.next_multiple_of(16) * padded_k * n.next_multiple_of(16);
    }

    fn pause_at_counter(&mut self, pause: Pause) -> Outcome {
        if !self.task.roster.has_groups() {
            trap!("only a task that takes whole groups has counters");
        }
        self.pause = Some(pause);
        self.watchdog.count_counter();
        Ok(())
    }

    /// Its times come when the script is played.
    fn add_event(&mut self, address: u64, instr: &Instr) {
        let run = &mut self.finished.run;
        if run.events.len() < MOST_EVENTS {
            run.events.push(Event { address, instr: *instr, issued: 0, busy: 0..0, visible: 0 });
            self.scribe.trace();
        } else {
            run.events_left_out += 1;
        }
    }

    /// Lets an access through if it breaks no rule, and counts it.
    #[inline(never)]
    pub(super) fn admit(&mut self, address: u64, footprint: &Footprint) -> Outcome {
        if footprint.space != Space::Gm {
            rules::check_on_chip(address, footprint, self.task.target)?;
            return self.checker.as_mut().map_or(Ok(()), |checker| checker.on_chip(address, footprint));
        }
        let writes = footprint.access == Access::Write;
        self.task.memory.window(address, footprint.extent(), writes)?;
        let Footprint { offset, bytes, inner, outer, access, .. } = *footprint;
        let starts = (0..outer.count).map(|step| address + offset + step * outer.stride);
        let mut moves =
            starts.map(|address| Move { address, bytes, count: inner.count, stride: inner.stride });
        moves.try_for_each(|moved| self.admit_move(moved, access))
    }

    pub(super) fn admit_move(&mut self, moved: Move, access: Access) -> Outcome {
        self.watchdog.count_gm_access(moved.bytes * moved.count, access);
        self.finished.gm_bytes += moved.bytes * moved.count;
        self.scribe.add_move(moved, access);
        self.checker.as_mut().map_or(Ok(()), |checker| checker.global(moved, access))
    }
}

/// What a `fail` means: wrong data, or an operand that the program computed wrongly.
#[cold]
fn failure(code: u64, value: i64, limit: i64) -> Box<Fault> {
    match Oversized::from_code(code).and_then(Oversized::name) {
        Some(operand) => trap_with(format_args!("{operand} is {value}, but must be from 0 to {limit}")),
        None => Box::new(Fault::Fail { code, value, limit }),
    }
}
