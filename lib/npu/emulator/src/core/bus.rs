//! The scalar unit's loads and stores: in its constants, the stack, UB and global memory.

use ge_isa::memory_map::{MAX_GM_BYTES, STACK_BASE, UB_BASE};
use ge_isa::{Access, CoreKind};
use ge_target::L2_LINE_BYTES;

use super::Core;
use crate::fault::{Outcome, trap};
use crate::gm_move::Move;
use crate::scalar::Bus;

/// So many of a core's scalar accesses to global memory each look L2 up.
const EXACT_ACCESSES: u64 = 1 << 12;

impl Core<'_> {
    /// Makes the current scalar instruction take `cycles`.
    #[inline]
    fn lengthen_to(&mut self, cycles: u64) {
        self.scribe.advance(cycles.saturating_sub(self.task.target.costs.scalar_cycles));
    }

    /// Counts and checks a scalar access to global memory.
    fn admit_scalar(&mut self, pc: u64, moved: Move, access: Access) -> Outcome {
        self.watchdog.count_issue();
        self.watchdog.count_gm_access(moved.bytes, access);
        self.finished.gm_bytes += moved.bytes;
        let target = self.task.target;
        self.scalar_accesses += 1;
        if self.scalar_accesses <= EXACT_ACCESSES || self.scalar_lines.insert(moved.address / L2_LINE_BYTES) {
            let extra = target.costs.scalar_gm_cycles.saturating_sub(target.costs.scalar_cycles);
            self.scribe.scalar_move(moved, access, extra);
            if self.scalar_lines.len() as u64 * L2_LINE_BYTES >= target.l2_bytes() as u64 {
                self.scalar_lines.clear();
            }
        } else {
            self.lengthen_to(target.costs.scalar_gm_cycles);
        }
        let Some(checker) = &mut self.checker else { return Ok(()) };
        checker.begin_scalar(pc)?;
        checker.own_buffer(0, moved.extent(), access)?;
        checker.global(moved, access)
    }

    /// The bytes that a scalar access reaches in the stack or in UB.
    #[inline]
    fn on_chip<const N: usize>(&mut self, pc: u64, address: u64, access: Access) -> Outcome<&mut [u8; N]> {
        self.lengthen_to(self.task.target.costs.scalar_on_chip_cycles);
        let in_stack = address >= STACK_BASE;
        if !in_stack && self.kind == Some(CoreKind::Cube) {
            trap!(
                "address {address:#x} is out of bounds: a Cube core's scalar unit reaches only its stack and GM"
            );
        }
        let offset = address.wrapping_sub(if in_stack { STACK_BASE } else { UB_BASE });
        let window = if in_stack { &mut *self.stack } else { self.buffers.ub_mut() };
        let Some(bytes) = window.get_mut(offset as usize..).and_then(<[u8]>::first_chunk_mut) else {
            trap!("address {address:#x} is out of bounds");
        };
        if !in_stack && let Some(checker) = &mut self.checker {
            checker.begin_scalar(pc)?;
            checker.own_buffer(0, offset..offset + N as u64, access)?;
            checker.ub_block(offset, access)?;
        }
        Ok(bytes)
    }
}

fn check_alignment(address: u64, bytes: usize) -> Outcome {
    if !address.is_multiple_of(bytes as u64) {
        trap!("address {address:#x} is out of alignment for {bytes} bytes");
    }
    Ok(())
}

impl Bus for Core<'_> {
    #[inline]
    fn load<const N: usize>(&mut self, pc: u64, address: u64) -> Outcome<[u8; N]> {
        check_alignment(address, N)?;
        if address >= MAX_GM_BYTES {
            let mut bytes = [0; N];
            self.task.memory.window(address, N as u64, false)?.read(0, &mut bytes);
            self.admit_scalar(pc, Move::single(address, N as u64), Access::Read)?;
            return Ok(bytes);
        }
        if let Some(bytes) = self.task.code.bytes_at(address) {
            self.lengthen_to(self.task.target.costs.scalar_on_chip_cycles);
            return Ok(bytes);
        }
        self.on_chip(pc, address, Access::Read).copied()
    }

    #[inline]
    fn store<const N: usize>(&mut self, pc: u64, address: u64, bytes: [u8; N]) -> Outcome {
        check_alignment(address, N)?;
        if address >= MAX_GM_BYTES {
            self.task.memory.window(address, N as u64, true)?.write(0, &bytes);
            return self.admit_scalar(pc, Move::single(address, N as u64), Access::Write);
        }
        *self.on_chip(pc, address, Access::Write)? = bytes;
        Ok(())
    }
}
