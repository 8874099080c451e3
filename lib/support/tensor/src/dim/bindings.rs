//! The values that symbols have in one run.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{Dim, Symbol};

/// A number for each of some symbols, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bindings(BTreeMap<String, i64>);

impl Bindings {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn get(&self, name: &str) -> Option<i64> {
        self.0.get(name).copied()
    }

    /// Sets a symbol without any check, replacing an earlier value.
    pub fn insert(&mut self, name: &str, value: i64) {
        self.0.insert(name.to_owned(), value);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        self.0.iter().map(|(name, &value)| (name.as_str(), value))
    }

    /// Sets a symbol, unless the value is outside its range or contradicts an earlier one.
    pub fn bind(&mut self, symbol: &Symbol, value: i64) -> Result<()> {
        let Symbol { name, min, max } = symbol;
        ensure!((min..=max).contains(&&value), "{name} is {value}, outside its range {min}~{max}");
        if let Some(earlier) = self.get(name) {
            ensure!(earlier == value, "{name} is {value} here, but {earlier} elsewhere");
        }
        self.insert(name, value);
        Ok(())
    }

    /// Learns the symbols of `declared` from a real shape, and checks its other sizes.
    pub fn match_shape(&mut self, declared: &[Dim], actual: &[usize]) -> Result<()> {
        ensure!(declared.len() == actual.len(), "the rank is {}, not {}", actual.len(), declared.len());
        for (dim, &size) in declared.iter().zip(actual) {
            if let Some(symbol) = dim.as_symbol() {
                self.bind(symbol, size as i64)?;
            }
        }
        for (axis, (dim, &size)) in declared.iter().zip(actual).enumerate() {
            let expected = dim.substitute(self);
            if !expected.may_equal(size) {
                bail!("axis {axis} has size {size}, not {expected}");
            }
        }
        Ok(())
    }
}

impl<S: Into<String>> FromIterator<(S, i64)> for Bindings {
    fn from_iter<I: IntoIterator<Item = (S, i64)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}
