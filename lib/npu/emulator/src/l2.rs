//! The shared cache: fully associative, and least recently used lines leave first.

use ge_target::{L2_LINE_BYTES, Target};
use rustc_hash::FxHashMap;

use crate::memory::split;
use crate::run::{KernelRun, Move};

const LINE: usize = L2_LINE_BYTES as usize;

/// The state of L2. It holds no data, and only counts misses.
pub struct L2 {
    /// For each region of memory, when each of its lines was last used.
    last_used: FxHashMap<usize, Vec<usize>>,
    order: UseOrder,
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
        Self { last_used: FxHashMap::default(), order: UseOrder::new(target.l2_bytes() / LINE) }
    }

    /// Replays a task's moves, one from each core in turn. Returns the bytes that cross DRAM.
    pub fn replay(&mut self, run: &KernelRun) -> u64 {
        let longest = run.moves.iter().map(Vec::len).max().unwrap_or(0);
        let mut misses = 0;
        for turn in 0..longest {
            for moves in &run.moves {
                misses += moves.get(turn).map_or(0, |&next| self.replay_move(next));
            }
        }
        misses * L2_LINE_BYTES
    }

    fn replay_move(&mut self, moved: Move) -> u64 {
        let (region, offset) = split(moved.address);
        let (mut bytes, mut count, stride) =
            (moved.bytes as usize, moved.count as usize, moved.stride as usize);
        let extent = (count - 1) * stride + bytes;
        // Gaps that are shorter than a line skip none.
        if stride < bytes + LINE {
            (bytes, count) = (extent, 1);
        }
        let lines = self.last_used.entry(region).or_default();
        let needed = (offset + extent).div_ceil(LINE);
        if lines.len() < needed {
            lines.resize(needed, 0);
        }
        let mut misses = 0;
        for start in (0..count).map(|burst| offset + burst * stride) {
            for last_used in &mut lines[start / LINE..(start + bytes).div_ceil(LINE)] {
                misses += u64::from(self.order.touch(last_used));
            }
        }
        misses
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
