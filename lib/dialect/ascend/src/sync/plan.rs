//! What the analysis is told about a kernel, and what it decides.

use std::ops::Range;

use ge_isa::{Pipe, Space};

use super::span::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BufferId(pub usize);

/// The function's own block.
pub const ENTRY: BlockId = BlockId(0);

/// A kernel without its arithmetic. Blocks come after their parents, and accesses in program order.
#[derive(Debug, Default)]
pub struct Outline {
    pub blocks: Vec<Block>,
    pub buffers: Vec<Buffer>,
    pub accesses: Vec<Access>,
    /// Each `sync_all`, which orders all that comes before it and all that comes after.
    pub drains: Vec<Place>,
    /// Whether the kernel's own block is a branch for each kind of core. No flag can order those.
    pub is_for_groups: bool,
}

#[derive(Debug)]
pub struct Block {
    /// The loop or branch that holds this block.
    pub parent: Option<Place>,
    pub is_loop: bool,
    /// Instructions, batches, loops and branches.
    pub statements: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub block: BlockId,
    pub statement: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Buffer {
    pub space: Space,
    /// Each execution of this block takes the next slot.
    pub block: BlockId,
    pub slots: usize,
    /// What all slots cover. Empty if the buffer shares its memory with no other.
    pub addresses: Range<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Read,
    Write,
    /// An `mmad` that adds to its tile, which the Cube orders after the previous one.
    Accumulate,
    /// A move to GM. Two of these are taken to write different bytes.
    Output,
    /// An atomic add in GM. Two of these may come in either order.
    AtomicAdd,
}

#[derive(Debug)]
pub struct Access {
    pub place: Place,
    pub pipe: Pipe,
    pub buffer: BufferId,
    /// How many executions of the buffer's block ago the slot was taken.
    pub lag: usize,
    pub effect: Effect,
    /// Covers every execution.
    pub span: Span,
}

/// Pipe `to` does not pass `wait_gap` of a block until `from` has finished all that came before
/// `set_gap`, `distance` executions of the block earlier. Gap `n` follows `n` statements.
///
/// With distance 0, `set_gap <= wait_gap`. Otherwise the order is *carried*. As a flag, it then waits
/// first and sets later in each execution, and needs one id for each unit of distance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Order {
    pub from: Pipe,
    pub to: Pipe,
    pub set_gap: usize,
    pub wait_gap: usize,
    pub distance: usize,
}

#[derive(Clone, Debug)]
pub struct Flag {
    pub block: BlockId,
    pub order: Order,
    pub first_id: usize,
    /// For a flag that is carried between executions: the gaps in which it is first set and last
    /// waited for.
    pub lifetime: Option<(BlockId, Range<usize>)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Barrier {
    pub pipe: Pipe,
    pub before: Place,
}

/// In each gap between statements come, in this order: sets, waits that drain carried flags, other
/// waits, sets that prime carried flags, and barriers.
#[derive(Debug)]
pub struct Plan {
    pub flags: Vec<Flag>,
    pub barriers: Vec<Barrier>,
}

impl Outline {
    pub fn block(&self, id: BlockId) -> &Block {
        &self.blocks[id.0]
    }

    /// `place`, then the statements that hold it, from the inside out.
    pub fn ancestors(&self, place: Place) -> impl Iterator<Item = Place> {
        std::iter::successors(Some(place), |place| self.block(place.block).parent)
    }

    /// Whether a `sync_all` of the block always comes between the order's set and its wait.
    pub fn drains_within(&self, block: BlockId, order: &Order) -> bool {
        self.drains.iter().filter(|drain| drain.block == block).any(|drain| {
            let (follows_set, precedes_wait) =
                (drain.statement >= order.set_gap, drain.statement < order.wait_gap);
            match order.distance {
                0 => follows_set && precedes_wait,
                1 => follows_set || precedes_wait,
                _ => true,
            }
        })
    }
}
