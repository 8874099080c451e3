//! Sizes that may be unknown until run time.
//!
//! A [`Dim`] is kept as a polynomial in normal form, so expressions that are equal by algebra
//! compare equal, except for products of very long sums. Arithmetic saturates, which lets a later size
//! check refuse an absurd tensor.

mod bindings;
mod bounds;
mod factor;
mod polynomial;
mod text;

use std::collections::BTreeSet;
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

pub use bindings::Bindings;
use polynomial::{Atom, Polynomial};
use serde::{Deserialize, Serialize};

/// A product of sums is multiplied out only if that adds at most this much to the formula's size.
const MOST_GROWTH: usize = 2048;

/// A named size, with the range that it must lie in. Both ends are included.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol {
    pub name: Arc<str>,
    pub min: i64,
    pub max: i64,
}

impl Symbol {
    /// The upper end of a symbol that was given no range.
    pub const DEFAULT_MAX: i64 = i32::MAX as i64;

    /// Whether its range has an upper end.
    pub fn is_bounded(&self) -> bool {
        self.max < Self::DEFAULT_MAX
    }
}

/// A whole number, or an expression over symbols. It may be negative, as an offset can be.
///
/// `{}` prints it for people, and `{:#}` adds the symbols' ranges so that it parses back.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Dim(Repr);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Repr {
    Fixed(i64),
    /// Never a constant.
    Symbolic(Arc<Polynomial>),
}

impl Dim {
    pub const ZERO: Self = Self::int(0);
    pub const ONE: Self = Self::int(1);

    /// A size that is known.
    pub const fn int(value: i64) -> Self {
        Self(Repr::Fixed(value))
    }

    /// A symbol that may be any size, zero included.
    pub fn symbol(name: &str) -> Self {
        Self::ranged(name, 0, Symbol::DEFAULT_MAX)
    }

    /// A symbol from `min` to `max`, both included.
    pub fn ranged(name: &str, min: i64, max: i64) -> Self {
        Symbol { name: name.into(), min, max }.into()
    }

    /// The value, if it is known and not negative.
    pub fn as_fixed(&self) -> Option<usize> {
        self.as_int().and_then(|value| value.try_into().ok())
    }

    /// The value, if it is known.
    pub fn as_int(&self) -> Option<i64> {
        match self.0 {
            Repr::Fixed(value) => Some(value),
            Repr::Symbolic(_) => None,
        }
    }

    /// Nothing for a formula, even one over a single symbol.
    pub fn as_symbol(&self) -> Option<&Symbol> {
        match self.as_atom()? {
            Atom::Symbol(symbol) => Some(symbol),
            _ => None,
        }
    }

    /// False for a symbol, whatever its range. See also [`Self::may_equal`].
    pub fn is_one(&self) -> bool {
        self.as_int() == Some(1)
    }

    pub fn is_zero(&self) -> bool {
        self.as_int() == Some(0)
    }

    pub fn symbols(&self) -> BTreeSet<Symbol> {
        let Repr::Symbolic(polynomial) = &self.0 else {
            return BTreeSet::new();
        };
        polynomial.atoms().flat_map(Atom::symbols).collect()
    }

    /// How many symbols and functions its text holds. Working on it takes time in proportion.
    pub fn formula_size(&self) -> usize {
        let Repr::Symbolic(polynomial) = &self.0 else { return 0 };
        let inside = polynomial.atoms().flat_map(Atom::parts).map(|part| Self(part.clone()).formula_size());
        polynomial.atoms().count() + inside.sum::<usize>()
    }

    /// How deeply the parentheses of its text nest.
    pub fn formula_depth(&self) -> usize {
        let Repr::Symbolic(polynomial) = &self.0 else { return 0 };
        let inside = polynomial.atoms().flat_map(Atom::parts);
        inside.map(|part| Self(part.clone()).formula_depth() + 1).max().unwrap_or(0)
    }

    /// Division that rounds down. Dividing by zero gives zero.
    pub fn div_floor(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        match (self.as_int(), divisor.as_int()) {
            (_, Some(0)) => return Self::ZERO,
            (_, Some(constant)) if constant < 0 => return (-self).div_floor(-divisor),
            (Some(dividend), Some(constant)) => return Self::int(dividend.div_euclid(constant)),
            (_, Some(constant)) => return self.div_positive(constant),
            _ => {}
        }
        match self.polynomial().div_exact(&divisor.polynomial()) {
            Some(quotient) => quotient.into(),
            None => Atom::Div(self.0.clone(), divisor.0).into(),
        }
    }

    fn div_positive(&self, divisor: i64) -> Self {
        let (whole, rest, divisor) = self.polynomial().split_multiples(divisor);
        let rest = Self::from(rest);
        let (low, high) = rest.bounds();
        let fraction = if low.div_euclid(divisor) == high.div_euclid(divisor) {
            Self::int(low.div_euclid(divisor))
        } else {
            Atom::Div(rest.0, Repr::Fixed(divisor)).into()
        };
        Self::from(whole) + fraction
    }

    /// Division by a positive size that rounds up.
    pub fn div_ceil(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        (self + &divisor - 1).div_floor(divisor)
    }

    /// The remainder of [`Self::div_floor`], which has the divisor's sign.
    pub fn rem_floor(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        self - self.div_floor(&divisor) * divisor
    }

    /// Replaces the symbols that `value_of` knows, and simplifies.
    pub fn substitute_with(&self, value_of: &dyn Fn(&Symbol) -> Option<Self>) -> Self {
        let Repr::Symbolic(polynomial) = &self.0 else {
            return self.clone();
        };
        let part = |repr: &Repr| Self(repr.clone()).substitute_with(value_of);
        let atom = |atom: &Atom| match atom {
            Atom::Symbol(symbol) => value_of(symbol).unwrap_or_else(|| symbol.clone().into()),
            Atom::Div(dividend, divisor) => part(dividend).div_floor(part(divisor)),
            Atom::Min(parts) => parts.iter().map(part).fold(Self::int(i64::MAX), |a, b| a.min(b)),
            Atom::Max(parts) => parts.iter().map(part).fold(Self::int(i64::MIN), |a, b| a.max(b)),
            Atom::Sum(sum) => part(sum),
            Atom::Scaled(size, factor) => part(size).scaled(*factor),
        };
        polynomial.terms().map(|(atoms, factor)| atoms.iter().map(atom).product::<Self>() * factor).sum()
    }

    /// Symbols that are not bound stay as they are.
    pub fn substitute(&self, bindings: &Bindings) -> Self {
        self.substitute_with(&|symbol| bindings.get(&symbol.name).map(Self::int))
    }

    fn as_atom(&self) -> Option<&Atom> {
        match &self.0 {
            Repr::Fixed(_) => None,
            Repr::Symbolic(polynomial) => polynomial.as_atom(),
        }
    }

    fn polynomial(&self) -> Polynomial {
        match &self.0 {
            Repr::Fixed(value) => Polynomial::constant(*value),
            Repr::Symbolic(polynomial) => Polynomial::clone(polynomial),
        }
    }

    fn plus(&self, other: &Self) -> Self {
        match (self.as_int(), other.as_int()) {
            (Some(a), Some(b)) => Self::int(a.saturating_add(b)),
            _ => self.polynomial().plus(&other.polynomial()).into(),
        }
    }

    fn minus(&self, other: &Self) -> Self {
        self.plus(&-other)
    }

    fn times(&self, other: &Self) -> Self {
        if let (Some(a), Some(b)) = (self.as_int(), other.as_int()) {
            return Self::int(a.saturating_mul(b));
        }
        let (left, right) = (self.polynomial(), other.polynomial());
        // Multiplying out repeats each side once for each term of the other.
        let repeated =
            |dim: &Self, other: &Polynomial| dim.formula_size() * other.term_count().saturating_sub(1);
        let is_scaling = self.as_int().is_some() || other.as_int().is_some();
        if is_scaling || repeated(self, &right) + repeated(other, &left) <= MOST_GROWTH {
            return left.times(&right).into();
        }
        self.as_one_term().times(&other.as_one_term()).into()
    }

    fn as_one_term(&self) -> Polynomial {
        let polynomial = self.polynomial();
        if polynomial.term_count() > 1 { Polynomial::atom(Atom::Sum(self.0.clone())) } else { polynomial }
    }
}

impl From<Polynomial> for Dim {
    fn from(polynomial: Polynomial) -> Self {
        polynomial.as_constant().map_or_else(|| Self(Repr::Symbolic(Arc::new(polynomial))), Self::int)
    }
}

impl From<Atom> for Dim {
    fn from(atom: Atom) -> Self {
        Polynomial::atom(atom).into()
    }
}

impl From<Symbol> for Dim {
    fn from(symbol: Symbol) -> Self {
        Atom::Symbol(symbol).into()
    }
}

impl From<usize> for Dim {
    fn from(value: usize) -> Self {
        Self::int(value.try_into().unwrap_or(i64::MAX))
    }
}

impl From<i64> for Dim {
    fn from(value: i64) -> Self {
        Self::int(value)
    }
}

impl From<i32> for Dim {
    fn from(value: i32) -> Self {
        Self::int(value.into())
    }
}

impl From<&Self> for Dim {
    fn from(dim: &Self) -> Self {
        dim.clone()
    }
}

impl From<&usize> for Dim {
    fn from(value: &usize) -> Self {
        (*value).into()
    }
}

macro_rules! operator {
    ($operator:ident, $method:ident, $implementation:ident) => {
        impl<T: Into<Dim>> $operator<T> for &Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim {
                self.$implementation(&other.into())
            }
        }

        impl<T: Into<Dim>> $operator<T> for Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim {
                self.$implementation(&other.into())
            }
        }
    };
}

operator!(Add, add, plus);
operator!(Sub, sub, minus);
operator!(Mul, mul, times);

impl Neg for &Dim {
    type Output = Dim;
    fn neg(self) -> Dim {
        self.times(&Dim::int(-1))
    }
}

impl Neg for Dim {
    type Output = Self;
    fn neg(self) -> Self {
        -&self
    }
}

impl<T: Into<Dim>> std::iter::Sum<T> for Dim {
    fn sum<I: Iterator<Item = T>>(dims: I) -> Self {
        // Adding to a `Dim` copies all its terms, so those are gathered apart. Plain numbers allocate nothing.
        let (mut number, mut terms) = (Self::ZERO, Polynomial::default());
        for dim in dims.map(Into::<Self>::into) {
            match &dim.0 {
                Repr::Fixed(_) => number = number + dim,
                Repr::Symbolic(polynomial) => terms = terms.plus(polynomial),
            }
        }
        let terms = Self::from(terms);
        if number.is_zero() { terms } else { terms + number }
    }
}

impl<T: Into<Dim>> std::iter::Product<T> for Dim {
    fn product<I: Iterator<Item = T>>(dims: I) -> Self {
        dims.fold(Self::ONE, |product, dim| product * dim)
    }
}

/// Collects sizes into a shape: `dims([2, 3])`, or `dims(tensor.shape())`.
pub fn dims<T: Into<Dim>>(sizes: impl IntoIterator<Item = T>) -> Vec<Dim> {
    sizes.into_iter().map(Into::into).collect()
}

/// The shape as numbers, if it has no symbol.
pub fn fixed_dims(shape: &[Dim]) -> Option<Vec<usize>> {
    shape.iter().map(Dim::as_fixed).collect()
}

#[cfg(test)]
mod tests;
