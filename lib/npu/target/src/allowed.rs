//! The ranges of the numbers in a target file.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use toml::Value;

/// The values that a key may take.
pub(crate) enum Allowed {
    Whole(RangeInclusive<i64>),
    Real(RangeInclusive<f64>),
}

impl Allowed {
    pub fn check(&self, key: &str, value: &Value) -> Result<()> {
        let (is_allowed, wanted) = match self {
            Self::Whole(range) => (
                value.as_integer().is_some_and(|number| range.contains(&number)),
                format!("a whole number from {} to {}", range.start(), range.end()),
            ),
            Self::Real(range) => {
                let number = value.as_float().or(value.as_integer().map(|whole| whole as f64));
                let wanted = format!("a number from {} to {}", range.start(), range.end());
                (number.is_some_and(|number| range.contains(&number)), wanted)
            }
        };
        ensure!(is_allowed, "{key} is {value}\n  help: it must be {wanted}");
        Ok(())
    }
}
