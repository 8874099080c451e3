//! The shared cache and the DRAM behind it. The cache is fully associative, and least recently used
//! lines leave first. DRAM is one queue of lines, served in order.

use std::ops::Range;

use ge_isa::Access;
use ge_target::{L2_LINE_BYTES, Target};
use rustc_hash::FxHashMap;

use crate::gm_move::Move;
use crate::memory::split;
use crate::time::later;

const LINE: usize = L2_LINE_BYTES as usize;

/// The state of L2 and of DRAM's queue. It holds no data. Times are cycles, and never go back.
pub struct L2 {
    pub(crate) target: Target,
    /// The lines of each region of memory.
    regions: FxHashMap<usize, Vec<Line>>,
    order: UseOrder,
    /// What DRAM takes for a line.
    line_cycles: f64,
    /// When DRAM will have served all that is in its queue.
    idle_at: f64,
    /// When the last task that [`Self::time`] played has ended.
    pub(crate) last_end: f64,
}

#[derive(Clone, Copy, Default)]
struct Line {
    last_used: usize,
    /// A line that a write has brought in can be read at once.
    arrives_at: f64,
}

/// What became of a move's lines. A time that is in the past may be given as 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Served {
    /// Those that missed.
    pub dram_bytes: u64,
    /// When DRAM has served those.
    pub served_at: f64,
    /// When all can be read, those that another move is fetching included.
    pub arrived_at: f64,
}

/// Uses are numbered from 1. A line is cached if its last use is no older than `oldest`, so
/// evicting needs no list of lines: it only moves `oldest` past one use that is still a last one.
struct UseOrder {
    free_lines: usize,
    now: usize,
    oldest: usize,
    /// A bit for each use, set while no later use of its line has come.
    is_last: Vec<u64>,
}

impl UseOrder {
    fn new(capacity: usize) -> Self {
        Self { free_lines: capacity, now: 0, oldest: 1, is_last: vec![0] }
    }

    /// Uses a line, and says whether it missed.
    #[inline]
    fn touch(&mut self, last_used: &mut usize) -> bool {
        let missed = *last_used < self.oldest;
        if !missed {
            self.is_last[*last_used / 64] &= !(1 << (*last_used % 64));
        } else if self.free_lines > 0 {
            self.free_lines -= 1;
        } else {
            self.evict();
        }
        self.now += 1;
        if self.now.is_multiple_of(64) {
            self.is_last.push(0);
        }
        self.is_last[self.now / 64] |= 1 << (self.now % 64);
        *last_used = self.now;
        missed
    }

    #[inline]
    fn evict(&mut self) {
        loop {
            let later = self.is_last[self.oldest / 64] >> (self.oldest % 64);
            if later != 0 {
                self.oldest += later.trailing_zeros() as usize + 1;
                return;
            }
            self.oldest = (self.oldest + 1).next_multiple_of(64);
        }
    }
}

impl L2 {
    /// An empty cache.
    pub fn new(target: &Target) -> Self {
        Self {
            target: target.clone(),
            regions: FxHashMap::default(),
            order: UseOrder::new(target.l2_bytes() / LINE),
            line_cycles: LINE as f64 / target.dram_rate as f64,
            idle_at: 0.0,
            last_end: 0.0,
        }
    }

    /// Looks up bytes of global memory that something other than a core starts to move `now`.
    pub fn transfer(&mut self, bytes: Range<u64>, access: Access, now: f64) -> Served {
        if bytes.is_empty() {
            return Served::default();
        }
        self.look_up(&[Move::single(bytes.start, bytes.end - bytes.start)], access, now)
    }

    /// Each line that misses joins DRAM's queue.
    pub(crate) fn look_up(&mut self, moves: &[Move], access: Access, now: f64) -> Served {
        let (mut misses, mut served_at, mut arrived_at) = (0, later(self.idle_at, now), 0.0);
        for moved in moves {
            let (region, offset) = split(moved.address);
            let (mut bytes, mut count, stride) =
                (moved.bytes as usize, moved.count as usize, moved.stride as usize);
            let extent = (count - 1) * stride + bytes;
            // Gaps that are shorter than a line skip none.
            if stride < bytes + LINE {
                (bytes, count) = (extent, 1);
            }
            let lines = self.regions.entry(region).or_default();
            let needed = (offset + extent).div_ceil(LINE);
            if lines.len() < needed {
                lines.resize(needed, Line::default());
            }
            for start in (0..count).map(|burst| offset + burst * stride) {
                for line in &mut lines[start / LINE..(start + bytes).div_ceil(LINE)] {
                    if self.order.touch(&mut line.last_used) {
                        misses += 1;
                        served_at += self.line_cycles;
                        line.arrives_at = if access == Access::Read { served_at } else { 0.0 };
                    }
                    arrived_at = later(arrived_at, line.arrives_at);
                }
            }
        }
        if misses == 0 {
            return Served { arrived_at, ..Served::default() };
        }
        self.idle_at = served_at;
        Served { dram_bytes: misses * L2_LINE_BYTES, served_at, arrived_at }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_list_in_order_of_use() {
        let (mut order, mut last_used, mut list) = (UseOrder::new(8), [0; 20], Vec::new());
        for step in 0..5000_usize {
            let line = step.wrapping_mul(step).wrapping_mul(2_654_435_761) / 977
                % if step / 300 % 2 == 0 { 20 } else { 3 };
            let cached = list.contains(&line);
            list.retain(|&other| other != line);
            list.insert(0, line);
            list.truncate(8);
            assert_eq!(order.touch(&mut last_used[line]), !cached, "step {step}");
        }
    }
}
