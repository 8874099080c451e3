//! Vector clocks: what is known to be complete.

use ge_isa::Pipe;

use crate::PIPES;
use crate::roster::GROUP;

pub(super) type Stamp = u32;
pub(super) type Clock = [Stamp; PIPES];

/// For each member of a group, what is known to be complete there.
pub(crate) type Knowledge = [Clock; GROUP];

/// The latest `cross_set` of a counter.
#[derive(Clone, Copy)]
pub(super) struct LastSet {
    pub pipe: Pipe,
    pub pc: u64,
    /// The accesses to global memory that it vouches for.
    pub covers: Clock,
}

#[inline]
pub(super) fn merge(clock: &mut Clock, carried: Clock) {
    clock.iter_mut().zip(carried).for_each(|(known, carried)| *known = carried.max(*known));
}
