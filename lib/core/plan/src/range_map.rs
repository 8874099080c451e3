//! A value for each byte of an address space, stored as runs.

use std::collections::BTreeMap;
use std::ops::Range;

/// Each entry holds from its key up to the next key.
pub struct RangeMap<T>(BTreeMap<u64, T>);

impl<T: Clone + Default> Default for RangeMap<T> {
    fn default() -> Self {
        Self(BTreeMap::from([(0, T::default())]))
    }
}

impl<T: Clone> RangeMap<T> {
    /// The runs that make up `range`.
    pub fn runs(&mut self, range: Range<u64>) -> impl Iterator<Item = &mut T> {
        self.split_at(range.start);
        self.split_at(range.end);
        self.0.range_mut(range).map(|(_, value)| value)
    }

    /// Sets all of `range` to `value`, and returns the runs that were there.
    pub fn replace(&mut self, range: Range<u64>, value: T) -> Vec<T> {
        if range.is_empty() {
            return Vec::new();
        }
        self.split_at(range.start);
        self.split_at(range.end);
        let replaced = self.0.extract_if(range.clone(), |_, _| true).map(|(_, old)| old).collect();
        self.0.insert(range.start, value);
        replaced
    }

    fn split_at(&mut self, address: u64) {
        let (&start, value) = self.0.range(..=address).next_back().expect("a run starts at zero");
        if start != address {
            self.0.insert(address, value.clone());
        }
    }
}
