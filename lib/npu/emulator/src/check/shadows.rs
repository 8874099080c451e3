//! The latest accesses to each 32-byte block of a core's own buffers.

use ge_isa::{BLOCK_BYTES, Space};
use ge_target::Target;

use super::clock::{Clock, Stamp};

/// The instructions whose addresses are kept, to name the earlier side of a hazard.
pub(super) const HISTORY: usize = 1 << 14;

/// The latest write to a block, and each pipe's latest read of it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Shadow {
    pub reads: Clock,
    /// What the latest reader had in `reads` before.
    pub displaced_read: Stamp,
    pub write: Stamp,
    pub writer: u32,
}

impl Shadow {
    /// A pipe's latest read before the instruction `now`, which may read what it writes.
    #[inline]
    pub fn read_before(&self, pipe: usize, now: Stamp) -> Stamp {
        if self.reads[pipe] == now { self.displaced_read } else { self.reads[pipe] }
    }
}

/// The shadows of all buffers. They outlive a task, so that starting one need not clear them.
pub(crate) struct Shadows {
    pub(super) spaces: Vec<Vec<Shadow>>,
    /// The stamp of the current instruction.
    pub(super) now: Stamp,
    /// The address of each recent instruction, by its stamp.
    pub(super) history: Box<[u32; HISTORY]>,
}

impl Shadows {
    pub fn new(target: &Target) -> Self {
        let blocks = |space| if space == Space::Gm { 0 } else { target.capacity(space) / BLOCK_BYTES };
        let spaces = Space::ALL.iter().map(|&space| vec![Shadow::default(); blocks(space)]).collect();
        Self { spaces, now: 0, history: Box::new([0; HISTORY]) }
    }

    /// Returns the last stamp before the task. Leaves it most of the stamps.
    pub(super) fn start_task(&mut self) -> Stamp {
        if self.now > Stamp::MAX / 16 {
            self.spaces.iter_mut().for_each(|space| space.fill(Shadow::default()));
            self.now = 0;
        }
        self.now
    }
}
