//! Finds the orders that a kernel's accesses need.
//!
//! A conflict belongs to the innermost block that holds both accesses, and a nested loop or branch
//! counts there as one statement. So every flag is set and waited for once in each execution of one
//! block, and stays balanced whatever the trip counts and conditions are.

use std::collections::BTreeMap;

use ge_isa::Pipe;
use indexmap::IndexSet;
use itertools::Itertools;

use super::plan::{Access, BlockId, Buffer, Effect, Order, Outline, Place};

/// For each block, the orders that it needs. Of those with the same wait, only the strongest.
pub fn find(outline: &Outline) -> Vec<Vec<Order>> {
    let (room_of, neighbours) = rooms(&outline.buffers);
    let mut by_room: Vec<BTreeMap<(Pipe, Effect), Vec<Located>>> =
        neighbours.iter().map(|_| BTreeMap::new()).collect();
    for access in &outline.accesses {
        let mut path = outline.ancestors(access.place).collect_vec();
        path.reverse();
        let alike = by_room[room_of[access.buffer.0]].entry((access.pipe, access.effect)).or_default();
        alike.push(Located { access, path });
    }

    let mut finder = Finder { outline, strongest: vec![BTreeMap::new(); outline.blocks.len()] };
    for (room, neighbours) in by_room.iter().zip(&neighbours) {
        for later in room.values().flatten() {
            for (&(pipe, effect), others) in neighbours.iter().flat_map(|&other| &by_room[other]) {
                if needs_order(pipe, effect, later.access) {
                    finder.visit_all(others, later);
                }
            }
        }
    }
    finder.strongest.into_iter().map(|orders| orders.into_values().collect()).collect()
}

/// A room is the memory of one buffer, or of all with the same addresses. Returns each buffer's room,
/// and for each room those that it overlaps, itself included.
fn rooms(buffers: &[Buffer]) -> (Vec<usize>, Vec<Vec<usize>>) {
    let mut rooms = IndexSet::new();
    let room_of = |(index, buffer): (usize, &Buffer)| {
        let owner = buffer.addresses.is_empty().then_some(index);
        rooms.insert_full((buffer.space, buffer.addresses.start, buffer.addresses.end, owner)).0
    };
    let room_of = buffers.iter().enumerate().map(room_of).collect();

    let mut neighbours = (0..rooms.len()).map(|room| vec![room]).collect_vec();
    let shared = (0..rooms.len()).filter(|&room| rooms[room].3.is_none());
    let by_start = shared.sorted_by_key(|&room| rooms[room]).collect_vec();
    for (position, &room) in by_start.iter().enumerate() {
        let (space, _, end, _) = rooms[room];
        let starts_inside = |&&other: &&usize| rooms[other].0 == space && rooms[other].1 < end;
        for &other in by_start[position + 1..].iter().take_while(starts_inside) {
            neighbours[room].push(other);
            neighbours[other].push(room);
        }
    }
    (room_of, neighbours)
}

struct Located<'a> {
    access: &'a Access,
    /// The statements that hold the access, from the outside in.
    path: Vec<Place>,
}

struct Finder<'a> {
    outline: &'a Outline,
    /// For each block, by the wait's gap and the two pipes.
    strongest: Vec<BTreeMap<(usize, Pipe, Pipe), Order>>,
}

impl Finder<'_> {
    /// Orders `later` after `others`, which are accesses of one pipe, in program order.
    fn visit_all(&mut self, others: &[Located], later: &Located) {
        let statement = later.path[0].statement;
        let (before, rest) =
            others.split_at(others.partition_point(|other| other.path[0].statement < statement));
        for earlier in rest.iter().take_while(|other| other.path[0].statement == statement) {
            self.visit(earlier, later);
        }
        // The kernel's own block runs once, so the last conflict there covers all before it.
        before.iter().rev().any(|earlier| self.visit(earlier, later));
    }

    /// Orders each execution of `later` after all previous executions of `earlier`, if they conflict.
    fn visit(&mut self, earlier: &Located, later: &Located) -> bool {
        let (first, second) = (earlier.access, later.access);
        let is_same_buffer = first.buffer == second.buffer;
        if is_same_buffer && !first.span.may_overlap(second.span) {
            return false;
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

        let shared = &earlier.path[..=depth];
        let found = if is_same_buffer && first.lag != second.lag {
            self.meeting(shared, first, second)
        } else if earlier.path[depth].statement < later.path[depth].statement {
            // This covers earlier executions too, since a set follows all of its pipe's work.
            Some((depth, 0))
        } else {
            self.carrier(shared, first, second)
        };
        let Some((depth, distance)) = found else { return false };
        self.require(earlier.path[depth].block, order_at(depth, distance));
        true
    }

    /// For accesses that take different slots of a buffer: the buffer's block in `path`, and how many of
    /// its executions pass until `second` takes the slot that `first` took.
    fn meeting(&self, path: &[Place], first: &Access, second: &Access) -> Option<(usize, usize)> {
        let buffer = &self.outline.buffers[first.buffer.0];
        let depth = path.iter().position(|place| place.block == buffer.block)?;
        let repeats = path[..=depth].iter().any(|place| self.outline.block(place.block).is_loop);
        repeats.then(|| (depth, (buffer.slots + second.lag - first.lag) % buffer.slots))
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
        let known = self.strongest[block.0].entry((order.wait_gap, order.from, order.to)).or_insert(order);
        let nearer = order.distance < known.distance;
        if nearer || (order.distance == known.distance && order.set_gap > known.set_gap) {
            *known = order;
        }
    }
}

/// Whether `second` must wait for an access of this kind to the same bytes.
fn needs_order(pipe: Pipe, effect: Effect, second: &Access) -> bool {
    let commute = effect == second.effect && effect != Effect::Write;
    let ordered_by_pipe = pipe == second.pipe && (pipe == Pipe::S || second.effect == Effect::Accumulate);
    !(commute || ordered_by_pipe)
}
