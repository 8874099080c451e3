//! Modelled times. They are cycles, and DRAM makes them fractions.

/// The time of what has not been played yet.
pub(crate) const UNKNOWN: f64 = f64::INFINITY;

/// As `f64::max`, and quicker, since no time is NaN.
#[inline]
pub(crate) fn later(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}
