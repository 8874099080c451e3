//! What the symbols' ranges prove about an expression.

use std::collections::BTreeSet;

use super::polynomial::Atom;
use super::{Dim, Repr};

type Interval = (i64, i64);

/// How many minima and maxima a proof may look into. Each one multiplies the cases to try.
const PROOF_DEPTH: usize = 6;

impl Dim {
    /// The value lies between these two, ends included. They need not be tight.
    pub fn bounds(&self) -> (i64, i64) {
        let polynomial = match &self.0 {
            Repr::Fixed(value) => return (*value, *value),
            Repr::Symbolic(polynomial) => polynomial,
        };
        let terms = polynomial.terms().map(|(atoms, factor)| {
            atoms.iter().map(atom_bounds).fold((factor, factor), |a, b| corners(a, b, i64::saturating_mul))
        });
        terms.fold((0, 0), |sum, term| (sum.0.saturating_add(term.0), sum.1.saturating_add(term.1)))
    }

    /// The most that it can be, if each of its symbols has an upper end.
    pub fn most(&self) -> Option<usize> {
        let is_bounded = self.as_int().is_some() || self.symbols().iter().all(super::Symbol::is_bounded);
        is_bounded.then(|| self.bounds().1.try_into().ok())?
    }

    /// True only if `self <= other` for every value of the symbols.
    pub fn always_le(&self, other: impl Into<Self>) -> bool {
        self.proves_le(&other.into(), PROOF_DEPTH)
    }

    fn proves_le(&self, other: &Self, depth: usize) -> bool {
        if self.bounds().1 <= other.bounds().0 || (other - self).bounds().0 >= 0 {
            return true;
        }
        let Some(depth) = depth.checked_sub(1) else { return false };
        let below_other = |part: &Repr| Self(part.clone()).proves_le(other, depth);
        let above_self = |part: &Repr| self.proves_le(&Self(part.clone()), depth);
        match (self.as_atom(), other.as_atom()) {
            (Some(Atom::Max(parts)), _) => parts.iter().all(below_other),
            (_, Some(Atom::Min(parts))) => parts.iter().all(above_self),
            (Some(Atom::Min(parts)), _) if parts.iter().any(below_other) => true,
            (_, Some(Atom::Max(parts))) => parts.iter().any(above_self),
            _ => false,
        }
    }

    /// True only if `self < other` for every value of the symbols.
    pub fn always_lt(&self, other: impl Into<Self>) -> bool {
        let other = other.into();
        self.bounds().1 < other.bounds().0 || (other - self).bounds().0 > 0
    }

    /// False only if the two differ for every value of the symbols.
    pub fn may_equal(&self, other: impl Into<Self>) -> bool {
        let other = other.into();
        !self.always_lt(&other) && !other.always_lt(self)
    }

    /// One of the two if the ranges decide which is smaller, and otherwise a formula.
    pub fn min(&self, other: impl Into<Self>) -> Self {
        let parts = [self.clone(), other.into()].into_iter().flat_map(|dim| match dim.as_atom() {
            Some(Atom::Min(parts)) => parts.iter().cloned().collect(),
            _ => vec![dim.0],
        });
        extreme(parts, |a, b| a.always_le(b), Atom::Min)
    }

    /// One of the two if the ranges decide which is larger, and otherwise a formula.
    pub fn max(&self, other: impl Into<Self>) -> Self {
        let parts = [self.clone(), other.into()].into_iter().flat_map(|dim| match dim.as_atom() {
            Some(Atom::Max(parts)) => parts.iter().cloned().collect(),
            _ => vec![dim.0],
        });
        extreme(parts, |a, b| b.always_le(a), Atom::Max)
    }
}

/// The minimum or maximum of `parts`, without those that another part always beats.
fn extreme(
    parts: impl Iterator<Item = Repr>,
    beats: impl Fn(&Dim, &Dim) -> bool,
    atom: fn(BTreeSet<Repr>) -> Atom,
) -> Dim {
    let mut kept: Vec<Dim> = Vec::new();
    for part in parts.map(Dim) {
        if !kept.iter().any(|other| beats(other, &part)) {
            kept.retain(|other| !beats(&part, other));
            kept.push(part);
        }
    }
    match kept.as_slice() {
        [only] => only.clone(),
        _ => atom(kept.into_iter().map(|dim| dim.0).collect()).into(),
    }
}

fn atom_bounds(atom: &Atom) -> Interval {
    let bounds = |part: &Repr| Dim(part.clone()).bounds();
    match atom {
        Atom::Symbol(symbol) => (symbol.min, symbol.max),
        Atom::Sum(sum) => bounds(sum),
        Atom::Scaled(size, factor) => {
            let (low, high) = bounds(size);
            (factor.apply(low), factor.apply(high))
        }
        Atom::Div(dividend, divisor) => match (bounds(dividend), bounds(divisor)) {
            (dividend, divisor) if divisor.0 > 0 => corners(dividend, divisor, i64::div_euclid),
            ((0.., high), (0, _)) => (0, high),
            ((low, high), _) => {
                let reach = low.saturating_abs().max(high.saturating_abs());
                (-reach, reach)
            }
        },
        Atom::Min(parts) => {
            parts.iter().map(bounds).fold((i64::MAX, i64::MAX), |a, b| (a.0.min(b.0), a.1.min(b.1)))
        }
        Atom::Max(parts) => {
            parts.iter().map(bounds).fold((i64::MIN, i64::MIN), |a, b| (a.0.max(b.0), a.1.max(b.1)))
        }
    }
}

/// The range of a function that is monotonic in each argument.
fn corners(a: Interval, b: Interval, function: fn(i64, i64) -> i64) -> Interval {
    let mut values = [function(a.0, b.0), function(a.0, b.1), function(a.1, b.0), function(a.1, b.1)];
    values.sort_unstable();
    (values[0], values[3])
}
