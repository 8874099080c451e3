//! Conditions on sizes, which may stay undecided until the symbols have values.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use ge_tensor::{Bindings, Dim, Symbol};

use crate::Predicate;

/// The predicate must hold for at least one pair of sizes.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Requirement {
    pub predicate: Predicate,
    pub pairs: Vec<(Dim, Dim)>,
    /// What is wrong if it holds for none.
    pub complaint: String,
}

impl Requirement {
    /// Whether it holds for some values of its symbols, as far as their ranges show.
    pub fn may_hold(&self) -> bool {
        self.pairs.iter().any(|(a, b)| may_hold(self.predicate, a, b))
    }

    /// Whether the ranges of its symbols prove it.
    pub fn always_holds(&self) -> bool {
        self.pairs.iter().any(|(a, b)| always_holds(self.predicate, a, b))
    }

    pub fn symbols(&self) -> BTreeSet<Symbol> {
        self.pairs.iter().flat_map(|(a, b)| [a, b]).flat_map(Dim::symbols).collect()
    }

    /// What is left of it with these sizes. Fails if they break it.
    pub fn check(&self, sizes: &Bindings) -> Result<Self> {
        let rest = self.substitute(sizes);
        if rest.may_hold() {
            return Ok(rest);
        }
        let value = |symbol: Symbol| Some(format!("{} is {}", symbol.name, sizes.get(&symbol.name)?));
        let values: Vec<_> = self.symbols().into_iter().filter_map(value).collect();
        let when = if values.is_empty() { String::new() } else { format!(", when {}", values.join(" and ")) };
        bail!("{}{when}", self.complaint)
    }

    #[must_use]
    pub fn substitute(&self, bindings: &Bindings) -> Self {
        let pairs = self.pairs.iter().map(|(a, b)| (a.substitute(bindings), b.substitute(bindings)));
        Self { predicate: self.predicate, pairs: pairs.collect(), complaint: self.complaint.clone() }
    }
}

fn may_hold(predicate: Predicate, a: &Dim, b: &Dim) -> bool {
    match predicate {
        Predicate::Eq => a == b || a.may_equal(b),
        Predicate::Ne => a != b,
        Predicate::Lt => !b.always_le(a),
        Predicate::Le => !b.always_lt(a),
        Predicate::Gt => !a.always_le(b),
        Predicate::Ge => !a.always_lt(b),
    }
}

fn always_holds(predicate: Predicate, a: &Dim, b: &Dim) -> bool {
    match predicate {
        Predicate::Eq => a == b,
        Predicate::Ne => !a.may_equal(b),
        Predicate::Lt => (a + 1).always_le(b),
        Predicate::Le => a.always_le(b),
        Predicate::Gt => (b + 1).always_le(a),
        Predicate::Ge => b.always_le(a),
    }
}

/// Makes a shape rule's comparisons. Each fails if it can never hold.
#[derive(Default)]
pub(crate) struct Checks {
    /// Those that depend on the symbols' values, if the caller wants them.
    undecided: Option<Vec<Requirement>>,
}

impl Checks {
    /// What `rule` leaves undecided.
    pub fn undecided_by(rule: impl FnOnce(&mut Self) -> Result<()>) -> Result<Vec<Requirement>> {
        let mut checks = Self { undecided: Some(Vec::new()) };
        rule(&mut checks)?;
        Ok(checks.undecided.unwrap_or_default())
    }

    pub fn any(
        &mut self,
        predicate: Predicate,
        pairs: &[(&Dim, &Dim)],
        complaint: impl FnOnce() -> String,
    ) -> Result<()> {
        let possible = || pairs.iter().filter(|(a, b)| may_hold(predicate, a, b));
        if possible().next().is_none() {
            bail!(complaint());
        }
        if let Some(undecided) = &mut self.undecided
            && !pairs.iter().any(|(a, b)| always_holds(predicate, a, b))
        {
            let pairs = possible().map(|&(a, b)| (a.clone(), b.clone())).collect();
            undecided.push(Requirement { predicate, pairs, complaint: complaint() });
        }
        Ok(())
    }

    pub fn equal(&mut self, a: &Dim, b: &Dim, complaint: impl FnOnce() -> String) -> Result<()> {
        self.any(Predicate::Eq, &[(a, b)], complaint)
    }

    pub fn at_most(&mut self, a: &Dim, b: &Dim, complaint: impl FnOnce() -> String) -> Result<()> {
        self.any(Predicate::Le, &[(a, b)], complaint)
    }

    pub fn same_shape(&mut self, a: &[Dim], b: &[Dim], complaint: impl Fn() -> String) -> Result<()> {
        if a.len() != b.len() {
            bail!(complaint());
        }
        a.iter().zip(b).try_for_each(|(a, b)| self.equal(a, b, &complaint))
    }
}
