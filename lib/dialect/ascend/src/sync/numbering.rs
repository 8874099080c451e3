//! Gives flags their ids.
//!
//! A carried flag is set once for each id before the outermost loop around it, and waited for once
//! more after that loop. In between it passes from one execution of its block to the next, so the
//! pipes keep overlapping when an outer loop moves on.

use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};

use itertools::Itertools;

use super::plan::{BlockId, ENTRY, Flag, Order, Outline, Place};

/// Where ids run out, `orders` are replaced by stronger ones that need fewer.
pub fn number(outline: &Outline, orders: &mut [Vec<Order>], ids_per_pair: usize) -> Vec<Flag> {
    let clock = Clock::new(outline);
    loop {
        match try_numbering(outline, &clock, orders, ids_per_pair.max(1)) {
            Ok(flags) => return flags,
            Err(rivals) => relieve(outline, orders, &rivals),
        }
    }
}

/// Fails with the flags that compete for the same ids.
fn try_numbering(
    outline: &Outline,
    clock: &Clock,
    orders: &[Vec<Order>],
    ids_per_pair: usize,
) -> Result<Vec<Flag>, Vec<Flag>> {
    let mut flags = with_lifetimes(outline, orders);
    // Flags with several ids go first, while runs of ids are still free.
    flags.sort_by_key(|flag| (Reverse(flag.order.distance), *clock.live(flag).start()));
    for index in 0..flags.len() {
        let flag = &flags[index];
        let live = clock.live(flag);
        let competes = |other: &&Flag| {
            let other_live = clock.live(other);
            let overlap = live.start() <= other_live.end() && other_live.start() <= live.end();
            (other.order.from, other.order.to) == (flag.order.from, flag.order.to) && overlap
        };
        let rivals = flags[..index].iter().filter(competes).collect_vec();
        let width = ids(flag).len();
        let is_free = |id: usize| id < ids_per_pair && rivals.iter().all(|rival| !ids(rival).contains(&id));
        match (0..ids_per_pair).find(|&first| (first..first + width).all(is_free)) {
            Some(first_id) => flags[index].first_id = first_id,
            None => return Err(rivals.into_iter().chain([flag]).cloned().collect()),
        }
    }
    Ok(flags)
}

fn ids(flag: &Flag) -> Range<usize> {
    flag.first_id..flag.first_id + flag.order.distance.max(1)
}

fn with_lifetimes(outline: &Outline, orders: &[Vec<Order>]) -> Vec<Flag> {
    let all = || orders.iter().enumerate().flat_map(|(id, all)| all.iter().map(move |o| (BlockId(id), *o)));
    let carrying_loop = |block, order: Order| outermost_loop(outline, block).filter(|_| order.distance > 0);
    let loops = all().filter_map(|(block, order)| carrying_loop(block, order)).collect_vec();
    // A set waits for its pipe's earlier work, so priming early keeps the loop from waiting for it.
    let lifetime = |place: Place| {
        let before =
            loops.iter().filter(|other| other.block == place.block && other.statement < place.statement);
        let start = before.map(|other| other.statement + 1).max().unwrap_or(0);
        (place.block, start..place.statement + 1)
    };
    all()
        .map(|(block, order)| Flag {
            block,
            order,
            first_id: 0,
            lifetime: carrying_loop(block, order).map(lifetime),
        })
        .collect()
}

fn outermost_loop(outline: &Outline, block: BlockId) -> Option<Place> {
    let blocks = outline.ancestors(Place { block, statement: 0 }).map(|place| outline.block(place.block));
    blocks.filter(|block| block.is_loop).last()?.parent
}

/// Frees at least one id among `rivals`, at the least loss of overlap.
fn relieve(outline: &Outline, orders: &mut [Vec<Order>], rivals: &[Flag]) {
    let depth = |flag: &Flag| outline.ancestors(Place { block: flag.block, statement: 0 }).count();
    let mergeable = |(a, b): &(&Flag, &Flag)| {
        let same_wait = a.order.wait_gap == b.order.wait_gap;
        let both_carried = a.order.distance > 0 && b.order.distance > 0;
        a.block == b.block && (same_wait || both_carried)
    };
    let outermost_first = || rivals.iter().sorted_by_key(|flag| depth(flag));

    if let Some((a, b)) = outermost_first().tuple_combinations().find(mergeable) {
        let orders = &mut orders[a.block.0];
        orders.retain(|&order| order != a.order && order != b.order);
        orders.push(merged(a.order, b.order));
    } else if let Some(flag) = outermost_first().find(|flag| flag.order.set_gap != flag.order.wait_gap) {
        // Set right before its wait, a flag holds its id for an instant.
        let orders = &mut orders[flag.block.0];
        orders.retain(|&order| order != flag.order);
        orders.push(Order { set_gap: flag.order.wait_gap, distance: 0, ..flag.order });
    } else {
        unreachable!("flags that last an instant compete only within one gap, where they merge");
    }
}

fn merged(a: Order, b: Order) -> Order {
    match (a.distance, b.distance) {
        (0, 1..) => a,
        (1.., 0) => b,
        _ => Order {
            set_gap: a.set_gap.max(b.set_gap),
            wait_gap: a.wait_gap.min(b.wait_gap),
            distance: a.distance.min(b.distance),
            ..a
        },
    }
}

/// Numbers all gaps in the order of the program's text.
struct Clock {
    gaps: Vec<Vec<usize>>,
}

impl Clock {
    fn new(outline: &Outline) -> Self {
        let mut children = vec![Vec::new(); outline.blocks.len()];
        for (id, block) in outline.blocks.iter().enumerate() {
            if let Some(parent) = block.parent {
                children[parent.block.0].push((parent.statement, BlockId(id)));
            }
        }
        let mut clock = Self { gaps: vec![Vec::new(); outline.blocks.len()] };
        clock.visit(outline, &children, ENTRY, &mut 0);
        clock
    }

    fn visit(
        &mut self,
        outline: &Outline,
        children: &[Vec<(usize, BlockId)>],
        block: BlockId,
        now: &mut usize,
    ) {
        for gap in 0..=outline.block(block).statements {
            self.gaps[block.0].push(*now);
            *now += 2;
            for &(_, child) in children[block.0].iter().filter(|(statement, _)| *statement == gap) {
                self.visit(outline, children, child, now);
            }
        }
    }

    /// A gap has two ticks. Only priming takes the second, so it may reuse ids that the gap frees.
    fn live(&self, flag: &Flag) -> RangeInclusive<usize> {
        match &flag.lifetime {
            Some((block, gaps)) => self.gaps[block.0][gaps.start] + 1..=self.gaps[block.0][gaps.end],
            None => {
                self.gaps[flag.block.0][flag.order.set_gap]..=self.gaps[flag.block.0][flag.order.wait_gap]
            }
        }
    }
}
