//! Which bytes of a buffer an instruction may touch.

/// `count` runs of `width` bytes, `period` apart, the first at `start`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u64,
    pub width: u64,
    pub period: u64,
    pub count: u64,
}

impl Span {
    pub const EVERYTHING: Self = Self::dense(0, u64::MAX);

    pub const fn dense(start: u64, bytes: u64) -> Self {
        Self { start, width: bytes, period: 0, count: 1 }
    }

    pub fn end(self) -> u64 {
        let last_run = self.period.saturating_mul(self.count.saturating_sub(1));
        self.start.saturating_add(last_run).saturating_add(self.width)
    }

    /// False only if the spans surely share no byte.
    pub fn may_overlap(self, other: Self) -> bool {
        let apart = self.end() <= other.start || other.end() <= self.start;
        !apart && !self.interleaves(other) && !other.interleaves(self)
    }

    /// Whether every run of `other` falls in a gap of `self`, as other columns of the same rows do.
    fn interleaves(self, other: Self) -> bool {
        let period = self.period;
        if period == 0 || (other.count > 1 && !other.period.is_multiple_of(period)) {
            return false;
        }
        let phase = (other.start % period + period - self.start % period) % period;
        phase >= self.width && phase.saturating_add(other.width) <= period
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use itertools::iproduct;

    use super::*;

    fn bytes(span: Span) -> HashSet<u64> {
        iproduct!(0..span.count, 0..span.width).map(|(run, i)| span.start + run * span.period + i).collect()
    }

    #[test]
    fn no_overlap_is_missed() {
        let spans: Vec<_> = iproduct!(0..5, 1..4, [0, 2, 4, 6], 1..4)
            .map(|(start, width, period, count)| Span { start, width, period, count })
            .map(|span| (span, bytes(span)))
            .collect();
        for ((a, a_bytes), (b, b_bytes)) in iproduct!(&spans, &spans) {
            assert!(a.may_overlap(*b) || a_bytes.is_disjoint(b_bytes), "{a:?} {b:?}");
        }
    }

    #[test]
    fn columns_of_the_same_rows_are_apart() {
        let left = Span { start: 0, width: 256, period: 320, count: 8 };
        let right = Span { start: 256, width: 64, period: 320, count: 8 };
        assert!(!left.may_overlap(right));
    }
}
