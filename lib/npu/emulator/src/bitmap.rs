//! Sets of bytes, with a bit for each.

use std::ops::Range;

/// The 64-bit words that hold the bits of `range`, each with the mask of those bits.
#[inline]
pub(super) fn words(range: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    let indices = if range.is_empty() { 0..0 } else { range.start / 64..range.end.div_ceil(64) };
    indices.map(move |word| {
        let below = range.start.saturating_sub(word * 64);
        let above = (word * 64 + 64).saturating_sub(range.end);
        (word, (u64::MAX << below) & (u64::MAX >> above))
    })
}

/// A set of the bytes of one region.
pub(crate) struct Bitmap(Vec<u64>);

impl Bitmap {
    pub fn new(bytes: usize) -> Self {
        Self(vec![0; bytes.div_ceil(64)])
    }

    pub fn set(&mut self, range: Range<usize>, value: bool) {
        for (word, mask) in words(range) {
            // Leaving a word alone where possible leaves its page uncommitted.
            let changed = if value { !self.0[word] & mask } else { self.0[word] & mask };
            if changed != 0 {
                self.0[word] ^= changed;
            }
        }
    }

    pub fn first_absent(&self, range: Range<usize>) -> Option<usize> {
        let mut absent = words(range).map(|(word, mask)| (word, mask & !self.0[word]));
        absent.find(|&(_, bits)| bits != 0).map(|(word, bits)| word * 64 + bits.trailing_zeros() as usize)
    }

    pub(super) fn word(&self, index: usize) -> u64 {
        self.0[index]
    }
}
