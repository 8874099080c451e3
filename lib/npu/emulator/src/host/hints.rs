//! Memory for the host to fetch while the Cube multiplies, which leaves its loads mostly idle.

use crate::gm_move::Move;

/// A hint has the host fetch so many bytes: two lines of its cache.
pub(crate) const HINT_BYTES: usize = 128;
/// More would push each other out of the host's second cache.
const MOST_HINTS: usize = (256 << 10) / HINT_BYTES;

/// Addresses on the host, which are never read through.
#[derive(Default)]
pub(crate) struct Hints {
    addresses: Vec<usize>,
    taken: usize,
}

impl Hints {
    /// Adds some bursts, in place of whatever a multiply since the last ones has left.
    pub fn add(&mut self, on_host: Move) {
        if std::mem::take(&mut self.taken) > 0 {
            self.addresses.clear();
        }
        for burst in on_host.bursts() {
            let addresses = (burst.start as usize..burst.end as usize).step_by(HINT_BYTES);
            self.addresses.extend(addresses.take(MOST_HINTS - self.addresses.len()));
        }
    }

    /// The next ones, up to so many.
    #[inline]
    pub fn take(&mut self, most: usize) -> &[usize] {
        let first = self.taken;
        self.taken = self.addresses.len().min(first + most);
        &self.addresses[first..self.taken]
    }
}
