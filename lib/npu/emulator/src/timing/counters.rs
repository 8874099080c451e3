//! When the counters of a group change.

use ge_isa::{COUNTERS, MAX_COUNT};

use crate::roster::partners;
use crate::time::{UNKNOWN, later};

/// One member's uses of one id, in issue order.
#[derive(Clone, Default)]
struct Uses {
    /// When each set reaches its partners.
    sets: Vec<f64>,
    /// When each wait ends. It ends with the set of the same number, even if a later one has overtaken that.
    waits: Vec<f64>,
}

/// A counter that has gone past its limit.
pub(super) struct Overflow {
    pub setter: usize,
    pub waiter: usize,
    pub id: usize,
    pub at: f64,
}

pub(super) struct Counters {
    /// By member. A core alone has none.
    uses: Vec<[Uses; COUNTERS]>,
    /// Whether a set has been played since this was last cleared.
    pub have_changed: bool,
}

impl Counters {
    pub fn new(members: usize) -> Self {
        Self { uses: vec![Default::default(); if members > 1 { members } else { 0 }], have_changed: false }
    }

    pub fn set(&mut self, member: usize, id: u8, number: u32, at: f64) {
        let sets = &mut self.uses[member][usize::from(id)].sets;
        sets.resize(sets.len().max(number as usize + 1), UNKNOWN);
        sets[number as usize] = at;
        self.have_changed = true;
    }

    /// When a wait that starts `now` ends, unless its sets have not been played yet.
    pub fn wait(&mut self, member: usize, id: u8, now: f64) -> Option<f64> {
        let id = usize::from(id);
        let number = self.uses[member][id].waits.len();
        let arrival = |setter: usize| self.uses[setter][id].sets.get(number).copied().unwrap_or(UNKNOWN);
        let end = Some(partners(member).map(arrival).fold(now, later)).filter(|&end| end != UNKNOWN)?;
        self.uses[member][id].waits.push(end);
        Some(end)
    }

    /// The earliest, once all has been played.
    pub fn overflow(&mut self) -> Option<Overflow> {
        self.uses.iter_mut().flatten().for_each(|uses| uses.sets.sort_by(f64::total_cmp));
        let pairs =
            (0..self.uses.len()).flat_map(|setter| partners(setter).map(move |waiter| (setter, waiter)));
        let overflows = itertools::iproduct!(pairs, 0..COUNTERS).filter_map(|((setter, waiter), id)| {
            let (sets, waits) = (&self.uses[setter][id].sets, &self.uses[waiter][id].waits);
            let has_no_room = |&(wait, at): &(usize, &f64)| waits.get(wait).is_none_or(|end| end > at);
            let (_, &at) = sets.iter().skip(MAX_COUNT).enumerate().find(has_no_room)?;
            Some(Overflow { setter, waiter, id, at })
        });
        overflows.min_by(|a, b| a.at.total_cmp(&b.at))
    }
}
