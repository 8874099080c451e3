//! A kernel's settings, by name: `tile_m=128,order=mn,stages=3`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use crate::Unsupported;

pub type Key = Cow<'static, str>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(untagged)]
pub enum Setting {
    Number(usize),
    Word(String),
}

/// Some or all of a schedule's settings. Their order is for readers, and does not count.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub struct Config(IndexMap<Key, Setting, FxBuildHasher>);

impl Config {
    /// The keys that every schedule has.
    pub const CORES: &'static str = "cores";
    pub const STAGES: &'static str = "stages";
    pub const SPLIT_K: &'static str = "split_k";

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Setting)> {
        self.0.iter().map(|(key, value)| (key.as_ref(), value))
    }

    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.0.get(key)
    }

    pub fn set(&mut self, key: impl Into<Key>, value: impl Into<Setting>) {
        self.0.insert(key.into(), value.into());
    }

    #[must_use]
    pub fn with(mut self, key: impl Into<Key>, value: impl Into<Setting>) -> Self {
        self.set(key, value);
        self
    }

    pub fn remove(&mut self, key: &str) -> Option<Setting> {
        self.0.shift_remove(key)
    }

    /// The setting `key`, if it is given. It must be a number in `range`.
    pub fn number(
        &self,
        key: &str,
        range: std::ops::RangeInclusive<usize>,
    ) -> Result<Option<usize>, Unsupported> {
        match self.get(key) {
            None => Ok(None),
            Some(Setting::Number(number)) if range.contains(number) => Ok(Some(*number)),
            Some(_) if range.start() == range.end() => {
                Err(self.refuse(key, format!("must be {}", range.end())))
            }
            Some(_) => {
                Err(self.refuse(key, format!("must be a number from {} to {}", range.start(), range.end())))
            }
        }
    }

    /// Says that the setting `key` breaks `rule`, which is worded to follow it.
    pub fn refuse(&self, key: &str, rule: impl fmt::Display) -> Unsupported {
        match self.get(key) {
            Some(value) => Unsupported::new(format!("{key}={value} {rule}")),
            None => Unsupported::new(format!("{key} {rule}")),
        }
    }
}

impl std::hash::Hash for Config {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.iter().sorted_by_key(|entry| entry.0).for_each(|entry| entry.hash(state));
    }
}

impl<K: Into<Key>, V: Into<Setting>> FromIterator<(K, V)> for Config {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(settings: I) -> Self {
        Self(settings.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl IntoIterator for Config {
    type Item = (Key, Setting);
    type IntoIter = indexmap::map::IntoIter<Key, Setting>;
    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// A later setting takes the place of an earlier one.
impl Extend<(Key, Setting)> for Config {
    fn extend<I: IntoIterator<Item = (Key, Setting)>>(&mut self, settings: I) {
        self.0.extend(settings);
    }
}

impl FromStr for Config {
    type Err = Unsupported;

    /// Letter case and spaces do not count.
    fn from_str(text: &str) -> Result<Self, Unsupported> {
        let mut config = Self::default();
        for pair in text.to_lowercase().split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
            let parts = pair.split_once('=').map(|(key, value)| (key.trim(), value.trim()));
            let Some((key, value)) = parts.filter(|(key, value)| !key.is_empty() && !value.is_empty()) else {
                return Err(Unsupported::new(format!("{pair:?} is not a setting such as tile_m=128")));
            };
            if config.get(key).is_some() {
                return Err(Unsupported::new(format!("{key} is given twice")));
            }
            config.set(key.to_owned(), value.parse().map_or_else(|_| value.into(), Setting::Number));
        }
        Ok(config)
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.iter().format_with(",", |(key, value), f| f(&format_args!("{key}={value}"))))
    }
}

impl From<usize> for Setting {
    fn from(number: usize) -> Self {
        Self::Number(number)
    }
}

impl From<&str> for Setting {
    fn from(word: &str) -> Self {
        Self::Word(word.to_owned())
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Word(word) => word.fmt(f),
        }
    }
}
