//! The normal form of a symbolic size: a sum of products of atoms.

use std::collections::{BTreeMap, BTreeSet};

use num_integer::gcd;

use super::factor::Factor;
use super::{Dim, Repr, Symbol};

/// Long division gives up at a quotient of this many terms.
const MOST_TERMS: usize = 256;

/// A factor that algebra cannot take apart.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Atom {
    Symbol(Symbol),
    /// Rounds down.
    Div(Repr, Repr),
    Min(BTreeSet<Repr>),
    Max(BTreeSet<Repr>),
    /// A sum that stays in parentheses, because multiplying it out would give too long a formula.
    Sum(Repr),
    /// A product in floating point, rounded down.
    Scaled(Repr, Factor),
}

impl Atom {
    /// The expressions directly inside it.
    pub fn parts(&self) -> Vec<&Repr> {
        match self {
            Self::Symbol(_) => Vec::new(),
            Self::Div(dividend, divisor) => vec![dividend, divisor],
            Self::Min(parts) | Self::Max(parts) => parts.iter().collect(),
            Self::Sum(inner) | Self::Scaled(inner, _) => vec![inner],
        }
    }

    pub fn symbols(&self) -> Vec<Symbol> {
        match self {
            Self::Symbol(symbol) => vec![symbol.clone()],
            _ => self.parts().into_iter().flat_map(|part| Dim(part.clone()).symbols()).collect(),
        }
    }
}

/// Maps each sorted list of atoms to its factor, which is never zero.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Polynomial(BTreeMap<Vec<Atom>, i64>);

impl Polynomial {
    pub fn constant(value: i64) -> Self {
        Self::term(Vec::new(), value)
    }

    pub fn atom(atom: Atom) -> Self {
        Self::term(vec![atom], 1)
    }

    fn term(atoms: Vec<Atom>, factor: i64) -> Self {
        let mut polynomial = Self::default();
        polynomial.add_term(atoms, factor);
        polynomial
    }

    fn add_term(&mut self, atoms: Vec<Atom>, factor: i64) {
        let sum = self.0.remove(&atoms).unwrap_or(0).saturating_add(factor);
        if sum != 0 {
            self.0.insert(atoms, sum);
        }
    }

    pub fn terms(&self) -> impl DoubleEndedIterator<Item = (&[Atom], i64)> {
        self.0.iter().map(|(atoms, &factor)| (atoms.as_slice(), factor))
    }

    pub fn term_count(&self) -> usize {
        self.0.len()
    }

    pub fn atoms(&self) -> impl Iterator<Item = &Atom> {
        self.0.keys().flatten()
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.atoms().next().is_none().then(|| self.0.values().sum())
    }

    pub fn as_atom(&self) -> Option<&Atom> {
        match self.terms().next()? {
            ([atom], 1) if self.0.len() == 1 => Some(atom),
            _ => None,
        }
    }

    pub fn plus(mut self, other: &Self) -> Self {
        for (atoms, factor) in other.terms() {
            self.add_term(atoms.to_vec(), factor);
        }
        self
    }

    pub fn times(&self, other: &Self) -> Self {
        let mut product = Self::default();
        for (left, left_factor) in self.terms() {
            for (right, right_factor) in other.terms() {
                let mut atoms = [left, right].concat();
                atoms.sort();
                product.add_term(atoms, left_factor.saturating_mul(right_factor));
            }
        }
        product
    }

    /// Returns `(whole, rest, d)` such that `self / divisor` is `whole + rest / d`, in lowest terms.
    /// `divisor` must be positive.
    pub fn split_multiples(&self, divisor: i64) -> (Self, Self, i64) {
        let symbolic_factors = self.terms().filter(|(atoms, _)| !atoms.is_empty()).map(|(_, factor)| factor);
        let common = symbolic_factors.fold(divisor, gcd);
        let (mut whole, mut rest) = (Self::default(), Self::default());
        for (atoms, factor) in self.terms() {
            whole.add_term(atoms.to_vec(), factor.div_euclid(divisor));
            rest.add_term(atoms.to_vec(), factor.rem_euclid(divisor) / common);
        }
        (whole, rest, divisor / common)
    }

    /// Long division. Gives nothing unless the remainder is zero.
    pub fn div_exact(mut self, divisor: &Self) -> Option<Self> {
        let (divisor_atoms, divisor_factor) = divisor.leading_term()?;
        let mut quotient = Self::default();
        while let Some((atoms, factor)) = self.leading_term() {
            if factor.checked_rem(divisor_factor)? != 0 || quotient.term_count() == MOST_TERMS {
                return None;
            }
            let mut atoms = atoms.to_vec();
            for atom in divisor_atoms {
                atoms.remove(atoms.iter().position(|other| other == atom)?);
            }
            let factor = factor / divisor_factor;
            self = self.plus(&Self::term(atoms.clone(), factor.checked_neg()?).times(divisor));
            quotient.add_term(atoms, factor);
        }
        Some(quotient)
    }

    fn leading_term(&self) -> Option<(&[Atom], i64)> {
        self.terms().max_by_key(|&(atoms, _)| (atoms.len(), atoms))
    }
}
