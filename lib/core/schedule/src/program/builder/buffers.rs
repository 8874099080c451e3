//! A program's on-chip buffers: those that pass data between pipes, and temporaries that are reused.

use ge_isa::{BLOCK_BYTES, Space};
use ge_target::Target;

use super::Builder;
use crate::Unsupported;
use crate::program::{Address, Base, Buffer, BufferId, Expr, Statement};

/// Whether all the slots of `buffers` fit side by side.
pub(super) fn check_room(buffers: &[Buffer], target: &Target) -> Result<(), Unsupported> {
    for &space in Space::ALL {
        let here = buffers.iter().filter(|buffer| buffer.space == space);
        if here.map(|buffer| buffer.bytes * buffer.slots).sum::<usize>() > target.capacity(space) {
            let space = space.to_string().to_uppercase();
            return Err(Unsupported::new(format!("its tiles do not fit in {space}")));
        }
    }
    Ok(())
}

impl Builder {
    /// A buffer that passes data between pipes. Inside a loop it gets `slots` copies.
    pub fn alloc(&mut self, space: Space, bytes: usize, slots: usize) -> Address {
        let slots = if self.levels.iter().any(|level| level.repeats) { slots } else { 1 };
        let id = self.declare(space, bytes, slots);
        self.push(Statement::Alloc(id));
        Base::Buffer(id).into()
    }

    fn declare(&mut self, space: Space, bytes: usize, slots: usize) -> BufferId {
        self.buffers.push(Buffer { space, bytes: bytes.next_multiple_of(space.alignment()), slots });
        BufferId(self.buffers.len() - 1)
    }

    /// A UB buffer that lasts until it is released or the current scope ends.
    pub fn temporary(&mut self, bytes: usize) -> Address {
        let bytes = bytes.next_multiple_of(BLOCK_BYTES);
        let free = self
            .levels
            .iter()
            .enumerate()
            .flat_map(|(depth, level)| level.free.iter().map(move |&id| (depth, id)));
        let size = |id: BufferId| self.buffers[id.0].bytes;
        let closest = free
            .filter(|&(_, id)| size(id) <= 4 * bytes && bytes <= 4 * size(id))
            .min_by_key(|&(_, id)| (size(id) < bytes, size(id).abs_diff(bytes)));
        let id = if let Some((depth, id)) = closest {
            self.levels[depth].free.retain(|&other| other != id);
            self.buffers[id.0].bytes = self.buffers[id.0].bytes.max(bytes);
            id
        } else {
            let id = self.declare(Space::Ub, bytes, 1);
            self.temporaries.push(id);
            self.levels[0].statements.push(Statement::Alloc(id));
            id
        };
        self.level().taken.push(id);
        Base::Buffer(id).into()
    }

    /// Whether `address` starts a buffer that is made for passing data between pipes.
    pub fn is_passed_on(&self, address: &Address) -> bool {
        address.offset == Expr::Const(0)
            && matches!(address.base, Base::Buffer(id) if !self.temporaries.contains(&id))
    }

    /// Whether `address` is in a temporary that the current scope holds.
    pub fn holds(&self, address: &Address) -> bool {
        matches!(address.base, Base::Buffer(id) if self.levels[self.levels.len() - 1].taken.contains(&id))
    }

    /// Frees `address` for reuse, if it is in a temporary that the current scope holds.
    pub fn release(&mut self, address: &Address) {
        if let (true, Base::Buffer(id)) = (self.holds(address), address.base) {
            let level = self.level();
            level.taken.retain(|&other| other != id);
            level.free.push(id);
        }
    }
}
