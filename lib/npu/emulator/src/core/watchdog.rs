//! Tells a runaway loop from a long kernel.
//!
//! A kernel makes *progress* when it writes to global memory, until it has written far more than
//! there is room for. Between two such writes it may spend a bounded *effort*. Effort follows the
//! host's time rather than the chip's, so that any loop is stopped in seconds, on any target. It is
//! counted and not measured, so the outcome is the same on every host.

use ge_isa::{Access, BLOCK_BYTES, Pipe};

use crate::PIPES;
use crate::memory::Memory;

/// The unit of effort is a scalar instruction, a cycle of the Vector unit, or a block that a move
/// reads or writes. These are a cycle of the Cube, and what an NPU instruction or a scalar access
/// to global memory adds.
const CUBE_CYCLE_EFFORT: u64 = 16;
const ISSUE_EFFORT: u64 = 8;
/// A `sync_all` makes the host's threads meet, which takes as long as this many instructions.
const SYNC_ALL_INSTRUCTIONS: u64 = 1 << 15;
/// The same for a `cross_set` or a `cross_wait`, where a group's cores take turns.
const COUNTER_INSTRUCTIONS: u64 = 1 << 8;
/// How often a kernel may write all of the writable memory. A sort in place comes closest.
const MOST_REWRITES: u64 = 128;

/// Watches one core for one task.
pub(super) struct Watchdog {
    work_limit: u64,
    idle_limit: u64,
    instructions: u64,
    issues: u64,
    moved_bytes: u64,
    /// The bytes that may still be written as progress.
    room: u64,
    made_progress: bool,
    effort_at_progress: u64,
}

impl Watchdog {
    pub fn new(work_limit: u64, memory: &Memory) -> Self {
        Self {
            work_limit,
            // A reduction may read everything before it writes anything.
            idle_limit: (work_limit / 32).saturating_add(memory.total_bytes()),
            instructions: 0,
            issues: 0,
            moved_bytes: 0,
            room: memory.writable_bytes().saturating_mul(MOST_REWRITES),
            made_progress: false,
            effort_at_progress: 0,
        }
    }

    pub fn count_instructions(&mut self, count: u64) {
        self.instructions += count;
    }

    pub fn count_sync_all(&mut self) {
        self.instructions += SYNC_ALL_INSTRUCTIONS;
    }

    pub fn count_counter(&mut self) {
        self.instructions += COUNTER_INSTRUCTIONS;
    }

    /// Counts an NPU instruction, or a scalar access to global memory.
    #[inline]
    pub fn count_issue(&mut self) {
        self.issues += 1;
    }

    /// Counts all that an instruction on `pipe` reads and writes.
    #[inline]
    pub fn count_bytes(&mut self, pipe: Pipe, bytes: u64) {
        if matches!(pipe, Pipe::Mte1 | Pipe::Mte2 | Pipe::Mte3 | Pipe::Fix) {
            self.moved_bytes += bytes;
        }
    }

    #[inline]
    pub fn count_gm_access(&mut self, bytes: u64, access: Access) {
        if access == Access::Write {
            self.made_progress |= self.room > 0;
            self.room = self.room.saturating_sub(bytes);
        }
    }

    /// `kept_bytes` is the host memory that the core's script and atomic adds hold.
    pub fn sees_runaway(&mut self, busy: [u64; PIPES], kept_bytes: u64) -> bool {
        let (vector, cube) = (busy[Pipe::V as usize], busy[Pipe::M as usize]);
        let blocks = self.moved_bytes / BLOCK_BYTES as u64;
        let effort =
            self.instructions + ISSUE_EFFORT * self.issues + vector + CUBE_CYCLE_EFFORT * cube + blocks;
        if std::mem::take(&mut self.made_progress) {
            self.effort_at_progress = effort;
        }
        effort - self.effort_at_progress > self.idle_limit
            || self.instructions + vector + cube > self.work_limit
            || kept_bytes > self.work_limit / 64
    }
}
