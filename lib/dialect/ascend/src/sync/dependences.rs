//! Finds the orders that a kernel's accesses need.
//!
//! A conflict belongs to the innermost block that holds both accesses, and a nested loop or branch
//! counts there as one statement. So every flag is set and waited for once in each execution of one
//! block, and stays balanced whatever the trip counts and conditions are.

use ge_isa::{Pipe, Space};
use indexmap::IndexMap;
use itertools::{Itertools, iproduct};

use super::plan::{Access, BlockId, Buffer, Effect, Order, Outline, Place};

/// For each block, the orders that it needs. Of those with the same wait, only the strongest.
pub fn find(outline: &Outline) -> Vec<Vec<Order>> {
    let mut by_buffer: Vec<Vec<Located>> = outline.buffers.iter().map(|_| Vec::new()).collect();
    for access in &outline.accesses {
        let mut path = outline.ancestors(access.place).collect_vec();
        path.reverse();
        by_buffer[access.buffer.0].push(Located { access, path });
    }

    let mut finder = Finder { outline, strongest: vec![IndexMap::new(); outline.blocks.len()] };
    for (a, b) in iproduct!(0..by_buffer.len(), 0..by_buffer.len()) {
        if a == b || share_memory(&outline.buffers[a], &outline.buffers[b]) {
            for (earlier, later) in iproduct!(&by_buffer[a], &by_buffer[b]) {
                finder.visit(earlier, later);
            }
        }
    }
    finder.strongest.into_iter().map(|orders| orders.into_values().collect()).collect()
}

struct Located<'a> {
    access: &'a Access,
    /// The statements that hold the access, from the outside in.
    path: Vec<Place>,
}

struct Finder<'a> {
    outline: &'a Outline,
    strongest: Vec<IndexMap<(Pipe, Pipe, usize), Order>>,
}

impl Finder<'_> {
    /// Orders each execution of `later` after all previous executions of `earlier`.
    fn visit(&mut self, earlier: &Located, later: &Located) {
        let (first, second) = (earlier.access, later.access);
        if !conflict(first, second) {
            return;
        }
        let shared_blocks = earlier.path.iter().zip(&later.path).take_while(|(a, b)| a.block == b.block);
        let depth = shared_blocks.count() - 1;
        let order_at = |depth: usize, distance: usize| Order {
            from: first.pipe,
            to: second.pipe,
            set_gap: earlier.path[depth].statement + 1,
            wait_gap: later.path[depth].statement,
            distance,
        };

        if earlier.path[depth].statement < later.path[depth].statement {
            // This covers earlier executions too, since a set follows all of its pipe's work.
            self.require(earlier.path[depth].block, order_at(depth, 0));
        } else if let Some((depth, distance)) = self.carrier(&earlier.path[..=depth], first, second) {
            self.require(earlier.path[depth].block, order_at(depth, distance));
        }
    }

    /// The innermost block of `path` whose executions conflict, and how far apart those are.
    fn carrier(&self, path: &[Place], first: &Access, second: &Access) -> Option<(usize, usize)> {
        let buffer = &self.outline.buffers[first.buffer.0];
        let is_loop = |place: &Place| self.outline.block(place.block).is_loop;
        let innermost_loop = path.iter().rposition(is_loop)?;
        let allocation =
            path.iter().position(|place| first.buffer == second.buffer && place.block == buffer.block);
        match allocation {
            Some(depth) if depth >= innermost_loop => Some((depth, buffer.slots)),
            _ => Some((innermost_loop, 1)),
        }
    }

    fn require(&mut self, block: BlockId, order: Order) {
        if self.outline.drains_within(block, &order) {
            return;
        }
        let known = self.strongest[block.0].entry((order.from, order.to, order.wait_gap)).or_insert(order);
        let nearer = order.distance < known.distance;
        if nearer || (order.distance == known.distance && order.set_gap > known.set_gap) {
            *known = order;
        }
    }
}

fn share_memory(a: &Buffer, b: &Buffer) -> bool {
    let overlap = a.addresses.start < b.addresses.end && b.addresses.start < a.addresses.end;
    a.space == b.space && a.space != Space::Gm && overlap
}

fn conflict(first: &Access, second: &Access) -> bool {
    let commute = first.effect == second.effect && first.effect != Effect::Write;
    let ordered_by_pipe =
        first.pipe == second.pipe && (first.pipe == Pipe::S || second.effect == Effect::Accumulate);
    let apart = first.buffer == second.buffer && !first.span.may_overlap(second.span);
    !(commute || ordered_by_pipe || apart)
}
