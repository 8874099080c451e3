//! Gives flags their ids.
//!
//! A carried flag is set once for each id before the outermost loop around it, and waited for once
//! more after that loop. In between it passes from one execution of its block to the next, so the
//! pipes keep overlapping when an outer loop moves on.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::{Range, RangeInclusive};

use itertools::Itertools;

use super::plan::{BlockId, ENTRY, Flag, Order, Outline, Place};

/// Up to this distance a carried flag keeps pipes working side by side. More only lets one run further ahead.
const OVERLAPPING_DISTANCE: usize = 2;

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
    // For each pair of pipes and each id, the flags that hold it, by the end of their lives.
    let mut holders: HashMap<_, Vec<BTreeMap<usize, usize>>> = HashMap::new();
    for index in 0..flags.len() {
        let flag = &flags[index];
        let live = clock.live(flag);
        let holders = holders
            .entry((flag.order.from, flag.order.to))
            .or_insert_with(|| vec![BTreeMap::new(); ids_per_pair]);
        let rivals_for = |id: usize| {
            let unfinished = holders[id].range(live.start()..).map(|(_, &other)| other);
            unfinished.take_while(|&other| clock.live(&flags[other]).start() <= live.end())
        };
        let width = ids(flag).len();
        let is_free = |id: usize| id < ids_per_pair && rivals_for(id).next().is_none();
        let Some(first_id) = (0..ids_per_pair).find(|&first| (first..first + width).all(is_free)) else {
            let rivals: BTreeSet<_> = (0..ids_per_pair).flat_map(rivals_for).chain([index]).collect();
            return Err(rivals.into_iter().map(|rival| flags[rival].clone()).collect());
        };
        flags[index].first_id = first_id;
        for id in ids(&flags[index]) {
            holders[id].insert(*live.end(), index);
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
    let loops = all().filter_map(|(block, order)| carrying_loop(block, order));
    let loops: BTreeSet<_> = loops.map(|place| (place.block, place.statement)).collect();
    // A set waits for its pipe's earlier work, so priming early keeps the loop from waiting for it.
    let lifetime = |Place { block, statement }| {
        let previous = loops.range((block, 0)..(block, statement)).next_back();
        (block, previous.map_or(0, |(_, previous)| previous + 1)..statement + 1)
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
    let longest = outermost_first().min_by_key(|flag| Reverse(flag.order.distance));

    if let Some(flag) = longest.filter(|flag| flag.order.distance > OVERLAPPING_DISTANCE) {
        for order in orders[flag.block.0].iter_mut().filter(|order| **order == flag.order) {
            order.distance -= 1;
        }
    } else if let Some((a, b)) = outermost_first().tuple_combinations().find(mergeable) {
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
        let mut unvisited = children[block.0].iter().peekable();
        for gap in 0..=outline.block(block).statements {
            self.gaps[block.0].push(*now);
            *now += 2;
            while let Some(&(_, child)) = unvisited.next_if(|(statement, _)| *statement == gap) {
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
