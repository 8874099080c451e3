//! Loop axes, and affine expressions over them.

use std::ops::{Add, BitAnd, BitOr, Mul, Sub};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Axis(pub usize);

impl Axis {
    /// Has size 1 and is in no index. It stands in where a schedule needs an axis and has none.
    pub const UNIT: Self = Self(0);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AxisSet(u64);

impl AxisSet {
    pub const CAPACITY: usize = u64::BITS as usize;
    pub const EMPTY: Self = Self(0);

    pub fn contains(self, axis: Axis) -> bool {
        self.0 >> axis.0 & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn covers(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Axis> + Clone {
        let end = Self::CAPACITY - self.0.leading_zeros() as usize;
        (0..end).map(Axis).filter(move |&axis| self.contains(axis))
    }
}

impl From<Axis> for AxisSet {
    fn from(axis: Axis) -> Self {
        Self(1 << axis.0)
    }
}

impl<T: Into<AxisSet>> FromIterator<T> for AxisSet {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        items.into_iter().fold(Self::EMPTY, |set, item| set | item)
    }
}

impl<T: Into<AxisSet>> BitOr<T> for AxisSet {
    type Output = Self;
    fn bitor(self, other: T) -> Self {
        Self(self.0 | other.into().0)
    }
}

impl BitAnd for AxisSet {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl<T: Into<AxisSet>> Sub<T> for AxisSet {
    type Output = Self;
    fn sub(self, other: T) -> Self {
        Self(self.0 & !other.into().0)
    }
}

/// `constant + Σ coefficient * axis`, in a canonical form.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Index {
    pub constant: i64,
    terms: Vec<(Axis, i64)>,
}

impl Index {
    pub fn new(constant: i64, terms: impl IntoIterator<Item = (Axis, i64)>) -> Self {
        let mut terms: Vec<_> = terms.into_iter().collect();
        terms.sort_unstable();
        terms.dedup_by(|later, earlier| {
            let same = later.0 == earlier.0;
            if same {
                earlier.1 += later.1;
            }
            same
        });
        terms.retain(|&(_, coefficient)| coefficient != 0);
        Self { constant, terms }
    }

    pub fn terms(&self) -> impl Iterator<Item = (Axis, i64)> + '_ {
        self.terms.iter().copied()
    }

    pub fn axes(&self) -> AxisSet {
        self.terms().map(|(axis, _)| axis).collect()
    }

    pub fn coefficient(&self, axis: Axis) -> i64 {
        self.terms().find(|term| term.0 == axis).map_or(0, |term| term.1)
    }

    pub fn without(&self, axis: Axis) -> Self {
        Self::new(self.constant, self.terms().filter(|term| term.0 != axis))
    }

    pub fn substitute(&self, axis: Axis, value: &Self) -> Self {
        self.without(axis) + value.clone() * self.coefficient(axis)
    }

    /// The least and the greatest value, when each axis runs from 0 up to its size.
    pub fn range(&self, size: impl Fn(Axis) -> usize) -> (i64, i64) {
        self.terms().fold((self.constant, self.constant), |(low, high), (axis, coefficient)| {
            let reach = coefficient * (size(axis) as i64 - 1);
            (low + reach.min(0), high + reach.max(0))
        })
    }
}

impl From<Axis> for Index {
    fn from(axis: Axis) -> Self {
        Self::new(0, [(axis, 1)])
    }
}

impl Add for Index {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self::new(self.constant + other.constant, self.terms.into_iter().chain(other.terms))
    }
}

impl Add<i64> for Index {
    type Output = Self;
    fn add(self, constant: i64) -> Self {
        Self { constant: self.constant + constant, terms: self.terms }
    }
}

impl Mul<i64> for Index {
    type Output = Self;
    fn mul(self, factor: i64) -> Self {
        Self::new(
            self.constant * factor,
            self.terms().map(|(axis, coefficient)| (axis, coefficient * factor)),
        )
    }
}
