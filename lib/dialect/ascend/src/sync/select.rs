//! Chooses few flags and barriers that give a block all the orders it needs.

use std::ops::Range;

use ge_isa::Pipe;
use itertools::Itertools;

use super::plan::{Order, Outline};

/// For each statement of a block, the gaps around the longest run of statements that holds it and
/// uses its pipe alone.
pub struct Runs(Vec<Range<usize>>);

pub fn runs(outline: &Outline) -> Vec<Runs> {
    let mut pipes: Vec<Vec<Vec<Pipe>>> =
        outline.blocks.iter().map(|block| vec![Vec::new(); block.statements]).collect();
    for access in &outline.accesses {
        for place in outline.ancestors(access.place) {
            let used = &mut pipes[place.block.0][place.statement];
            if !used.contains(&access.pipe) {
                used.push(access.pipe);
            }
        }
    }
    let of_block = |statements: &Vec<Vec<Pipe>>| {
        let mut runs = Vec::new();
        for run in statements.chunk_by(|a, b| a == b && a.len() == 1) {
            let gaps = runs.len()..runs.len() + run.len();
            runs.extend(std::iter::repeat_n(gaps, run.len()));
        }
        Runs(runs)
    };
    pipes.iter().map(of_block).collect()
}

/// The orders between different pipes that no others imply.
pub fn flags(needed: &[Order], runs: &Runs, ids_per_pair: usize) -> Vec<Order> {
    let statements = runs.0.len();
    let wanted = needed.iter().filter(|order| order.from != order.to).map(|&order| {
        // A flag can have no more sets under way than ids, so a later wait comes sooner.
        Order { distance: order.distance.min(ids_per_pair), ..grouped(order, runs) }
    });
    let (mut chosen, mut links) = (Vec::new(), Links::new(statements));
    // Only shorter orders can imply a longer one, so one pass from the shortest leaves none to spare.
    for mut order in
        wanted.sorted_by_key(|order| order.distance * statements + order.wait_gap - order.set_gap)
    {
        if !links.imply(order) {
            if order.distance > 0 {
                // The wait frees the id that the set then takes.
                order.set_gap = order.set_gap.max(order.wait_gap + 1);
            }
            chosen.push(order);
            links.add(order);
        }
    }
    chosen
}

/// Strengthens an order so that moves which stand together share a flag.
fn grouped(mut order: Order, runs: &Runs) -> Order {
    // A set holds these pipes for a whole trip to GM.
    if matches!(order.from, Pipe::Mte2 | Pipe::Mte3) {
        let end = runs.0[order.set_gap - 1].end;
        order.set_gap = if order.distance == 0 { end.min(order.wait_gap) } else { end };
    }
    // With a spare slot the earlier wait costs nothing.
    if order.distance > 1 && matches!(order.to, Pipe::Mte1 | Pipe::Mte2 | Pipe::Mte3) {
        order.wait_gap = runs.0[order.wait_gap].start;
    }
    order
}

/// Barriers, each as late as it can be, for the orders within one pipe that `flags` do not give.
pub fn barriers(needed: &[Order], flags: &[Order], statements: usize) -> Vec<Order> {
    let wanted = needed.iter().filter(|order| order.from == order.to);
    // A set holds its own pipe just as a barrier does.
    let holds =
        flags.iter().map(|flag| Order { to: flag.from, wait_gap: flag.set_gap, distance: 0, ..*flag });
    let (mut chosen, mut links) = (Vec::new(), Links::new(statements));
    holds.chain(flags.iter().copied()).for_each(|order| links.add(order));
    for &order in wanted.sorted_by_key(|order| (order.distance, order.wait_gap)) {
        if !links.imply(order) {
            let barrier = Order { set_gap: order.wait_gap, distance: 0, ..order };
            chosen.push(barrier);
            links.add(barrier);
        }
    }
    chosen
}

/// The orders that a block has so far, by the gap of their set.
struct Links(Vec<Vec<Order>>);

impl Links {
    fn new(statements: usize) -> Self {
        Self(vec![Vec::new(); statements + 1])
    }

    fn add(&mut self, order: Order) {
        self.0[order.set_gap].push(order);
    }

    /// Whether a chain of them leads from the set of `order` to its wait.
    fn imply(&self, order: Order) -> bool {
        // Time runs on through the block's executions. Each gap has one tick for its sets and then one
        // for its waits.
        let period = 2 * self.0.len();
        let set_tick = |order: &Order| 2 * order.set_gap;
        let wait_tick = |order: &Order| order.distance * period + 2 * order.wait_gap + 1;
        let deadline = wait_tick(&order);
        let usable = if order.distance == 0 { &self.0[order.set_gap..=order.wait_gap] } else { &self.0[..] };

        let mut informed = vec![(order.from, set_tick(&order))];
        let mut next = 0;
        while let Some(&(pipe, since)) = informed.get(next) {
            for link in usable.iter().flatten().filter(|link| link.from == pipe) {
                let executions_later = since.saturating_sub(set_tick(link)).div_ceil(period);
                let arrival = executions_later * period + wait_tick(link);
                if arrival > deadline {
                    continue;
                }
                if link.to == order.to {
                    return true;
                }
                if !informed.iter().any(|&(pipe, since)| pipe == link.to && since <= arrival) {
                    informed.push((link.to, arrival));
                }
            }
            next += 1;
        }
        false
    }
}
