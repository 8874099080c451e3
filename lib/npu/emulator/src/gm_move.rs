//! The bursts of one access to global memory.

use std::ops::Range;

/// The global memory that one instruction touched: `count` bursts, `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Move {
    pub address: u64,
    pub bytes: u64,
    pub count: u64,
    pub stride: u64,
}

impl Move {
    pub fn single(address: u64, bytes: u64) -> Self {
        Self { address, bytes, count: 1, stride: bytes }
    }

    /// From the start of the first burst to the end of the last.
    pub fn extent(self) -> Range<u64> {
        self.address..self.address + self.count.saturating_sub(1) * self.stride + self.bytes
    }

    pub fn bursts(self) -> impl Iterator<Item = Range<u64>> {
        let starts = (0..self.count).map(move |burst| self.address + burst * self.stride);
        starts.map(move |start| start..start + self.bytes)
    }

    /// Whether a burst shares a byte with `range`.
    pub fn overlaps(self, range: &Range<u64>) -> bool {
        let ended_before = match range.start.checked_sub(self.address + self.bytes) {
            Some(distance) => distance / self.stride.max(1) + 1,
            None => 0,
        };
        ended_before < self.count && self.address + ended_before * self.stride < range.end
    }
}
