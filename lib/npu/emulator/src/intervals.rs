//! Exact sets of addresses.

use std::ops::Range;

/// A set of bytes of global memory, as sorted ranges that neither touch nor overlap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Intervals(Vec<Range<u64>>);

impl Intervals {
    /// The ranges, in order.
    pub fn ranges(&self) -> &[Range<u64>] {
        &self.0
    }

    /// The first range that both sets hold.
    pub fn overlap(&self, other: &Self) -> Option<Range<u64>> {
        let (few, many) =
            if self.0.len() <= other.0.len() { (&self.0, &other.0) } else { (&other.0, &self.0) };
        few.iter().find_map(|range| {
            let next = many.get(many.partition_point(|earlier| earlier.end <= range.start))?;
            (next.start < range.end).then(|| next.start.max(range.start)..next.end.min(range.end))
        })
    }

    /// The parts of `within` that the set does not hold, in order.
    pub(crate) fn gaps(&self, within: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let Range { start, end } = within;
        let later = &self.0[self.0.partition_point(|range| range.end <= start)..];
        let held = &later[..later.partition_point(|range| range.start < end)];
        let starts = [start].into_iter().chain(held.iter().map(|range| range.end));
        let ends = held.iter().map(|range| range.start).chain([end]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty())
    }

    pub(crate) fn include(&mut self, other: Self) {
        *self = if self.0.is_empty() { other } else { self.0.drain(..).chain(other.0).collect() };
    }

    /// Adds a range that starts no earlier than any before it.
    #[inline]
    pub(super) fn append(&mut self, range: Range<u64>) {
        match self.0.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => self.0.push(range),
        }
    }
}

impl FromIterator<Range<u64>> for Intervals {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_by_key(|range| range.start);
        let mut set = Self::default();
        ranges.into_iter().for_each(|range| set.append(range));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_ranges_do_not_overlap() {
        let even: Intervals = [20..30, 0..5, 5..10].into_iter().collect();
        assert_eq!(even.ranges(), [0..10, 20..30]);
        assert_eq!(even.overlap(&[10..20, 30..40].into_iter().collect()), None);
        assert_eq!(even.overlap(&[10..22, 30..40].into_iter().collect()), Some(20..22));
        assert!(even.gaps(5..35).eq([10..20, 30..35]));
        assert_eq!(even.gaps(20..30).next(), None);
    }
}
