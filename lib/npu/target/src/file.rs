//! Target files: the built-in ones and a user's own.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ge_isa::memory_map::{MAX_BUFFER_BYTES, MAX_GM_BYTES};
use toml::{Table, Value};

use crate::allowed::Allowed::{self, Whole};
use crate::{Costs, Target};

/// Version 2 added the keys of [`Costs`] and of split chips. A file that says 1 may use them too.
const VERSION: i64 = 2;

const BUILT_IN: [(&str, &str); 5] = [
    ("ascend310", include_str!("../targets/ascend310.toml")),
    ("ascend310p", include_str!("../targets/ascend310p.toml")),
    ("ascend910", include_str!("../targets/ascend910.toml")),
    ("ascend910b1", include_str!("../targets/ascend910b1.toml")),
    ("ascend910b4", include_str!("../targets/ascend910b4.toml")),
];

const BUFFER_KIB: Allowed = Whole(8..=(MAX_BUFFER_BYTES >> 10) as i64);
const RATE: Allowed = Whole(1..=1 << 20);

/// The keys that hold numbers and have no default.
const NUMBERS: &[(&str, Allowed)] = &[
    ("cores", Whole(1..=256)),
    ("clock_mhz", Whole(1..=100_000)),
    ("flags", Whole(2..=64)),
    ("l0a_kib", BUFFER_KIB),
    ("l0b_kib", BUFFER_KIB),
    ("l0c_kib", BUFFER_KIB),
    ("l1_kib", BUFFER_KIB),
    ("ub_kib", BUFFER_KIB),
    ("l2_mib", Whole(1..=4096)),
    ("gm_mib", Whole(1..=(MAX_GM_BYTES >> 20) as i64)),
    ("dram_rate", RATE),
    ("gm_read_rate", RATE),
    ("gm_write_rate", RATE),
    ("l1_to_l0a_rate", RATE),
    ("l1_to_l0b_rate", RATE),
];

/// The same for what only a coupled chip has.
const COUPLED: &[(&str, Allowed)] =
    &[("l0c_to_ub_rate", RATE), ("l1_to_ub_rate", RATE), ("ub_to_l1_rate", RATE)];

/// The same for what only a split chip has.
const SPLIT: &[(&str, Allowed)] = &[
    ("bias_kib", Whole(1..=1024)),
    ("cube_gm_write_rate", RATE),
    ("l1_to_bias_rate", RATE),
    ("fix_read_rate", RATE),
    ("fix_to_l1_rate", RATE),
    ("cross_latency", Whole(0..=1_000_000)),
    ("startup_ns", Whole(0..=1_000_000_000)),
    ("startup_core_ns", Whole(0..=1_000_000_000)),
];
const SPLIT_KEY: &str = "split";

impl Default for Target {
    fn default() -> Self {
        Self::built_in(Self::DEFAULT_NAME).expect("the default target is built in")
    }
}

impl Target {
    /// The target that is used when none is named.
    const DEFAULT_NAME: &str = "ascend310p";

    /// The names of the built-in targets.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    /// The built-in target of this name, in any letter case.
    pub fn built_in(name: &str) -> Option<Self> {
        built_in_text(name).map(|text| Self::from_toml(text).expect("built-in targets are valid"))
    }

    /// What `--target` names: a built-in target or a TOML file.
    pub fn load(name_or_path: &str) -> Result<Self> {
        if let Some(target) = Self::built_in(name_or_path) {
            return Ok(target);
        }
        let path = Path::new(name_or_path);
        if !path.exists() && ge_files::extension(path) != "toml" {
            return Err(unknown_target(name_or_path, ", or the path of a TOML file"));
        }
        Self::from_toml(&ge_files::read_text(path)?).with_context(|| path.display().to_string())
    }

    /// Parses and validates a target file. Keys that it leaves out come from the target in `base`.
    pub fn from_toml(text: &str) -> Result<Self> {
        let mut table = parse(text)?;
        match table.remove("version") {
            None | Some(Value::Integer(1..=VERSION)) => {}
            Some(Value::Integer(newer)) if newer > VERSION => {
                bail!(
                    "target file version {newer} is newer than this GE reads ({VERSION})\n  help: update GE"
                )
            }
            Some(other) => bail!("version is {other}\n  help: write `version = {VERSION}`"),
        }
        if let Some(base) = table.remove("base") {
            let name = base.as_str().context("base must be the name of a built-in target, in quotes")?;
            let mut merged = parse(built_in_text(name).ok_or_else(|| unknown_target(name, ""))?)?;
            merged.remove("version");
            if let Some(&Value::Boolean(is_split)) = table.get(SPLIT_KEY) {
                let others = if is_split { COUPLED } else { SPLIT };
                merged.retain(|key, _| others.iter().all(|(other, _)| *other != key));
            }
            merged.insert("name".into(), format!("custom-{}", name.trim()).into());
            merged.extend(table);
            table = merged;
        }
        validate(&table)?;
        Ok(table.try_into()?)
    }

    /// A whole target file, which [`Self::from_toml`] reads back. It has the oldest version that
    /// can hold it.
    pub fn to_toml(&self) -> String {
        let version = if self.costs == Costs::default() && !self.is_split() { 1 } else { VERSION };
        format!("version = {version}\n{}", toml::to_string(self).expect("a target is a flat table"))
    }
}

fn built_in_text(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim())).map(|(_, text)| *text)
}

fn unknown_target(name: &str, alternative: &str) -> anyhow::Error {
    let known = Target::built_in_names().collect::<Vec<_>>().join(", ");
    anyhow!("unknown target {name:?}\n  help: use one of {known}{alternative}")
}

/// Parses TOML, with the keys in lower case.
fn parse(text: &str) -> Result<Table> {
    let parsed: Table = text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("line {}: {}", before.matches('\n').count() + 1, error.message().trim())
    })?;
    let mut table = Table::new();
    for (key, value) in parsed {
        ensure!(table.insert(key.to_lowercase(), value).is_none(), "{key} is given twice");
    }
    Ok(table)
}

fn validate(table: &Table) -> Result<()> {
    let numbers = || NUMBERS.iter().chain(COUPLED).chain(SPLIT).chain(Costs::KEYS);
    let known = || numbers().map(|(key, _)| *key).chain(["name", "base", "version", SPLIT_KEY]);
    if let Some(key) = table.keys().find(|key| !known().any(|known| known == *key)) {
        bail!("unknown key {key:?}{}", ge_files::did_you_mean(key, known()));
    }
    let is_split =
        table.get(SPLIT_KEY).map_or(Some(false), Value::as_bool).context("split must be true or false")?;
    let (own, others) = if is_split { (SPLIT, COUPLED) } else { (COUPLED, SPLIT) };
    if let Some((key, _)) = others.iter().find(|(key, _)| table.contains_key(*key)) {
        let form = if is_split { "coupled" } else { "split" };
        bail!("only a {form} chip has {key}\n  help: remove it, or write `split = {}`", !is_split);
    }
    let missing = |key: &str| {
        let base = if is_split { "ascend910b4" } else { Target::DEFAULT_NAME };
        format!("{key} is missing\n  help: add it, or take what is missing from `base = \"{base}\"`")
    };
    let name = table.get("name").with_context(|| missing("name"))?;
    ensure!(name.as_str().is_some_and(|name| !name.is_empty()), "name must be text in quotes, not {name}");
    if let Some((key, _)) = NUMBERS.iter().chain(own).find(|(key, _)| !table.contains_key(*key)) {
        bail!(missing(key));
    }
    numbers().try_for_each(|(key, allowed)| table.get(*key).map_or(Ok(()), |value| allowed.check(key, value)))
}

#[cfg(test)]
mod tests {
    use ge_isa::Space;

    use super::*;

    #[test]
    fn built_in_targets_print_and_parse() {
        for name in Target::built_in_names() {
            let target = Target::load(&name.to_uppercase()).unwrap();
            assert_eq!(target.name, name);
            assert_eq!(Target::from_toml(&target.to_toml()).unwrap(), target);
        }
    }

    #[test]
    fn the_stored_sample_loads() {
        let target = Target::load(concat!(env!("CARGO_MANIFEST_DIR"), "/samples/small.toml")).unwrap();
        assert_eq!((target.name.as_str(), target.cores, target.clock_mhz), ("small", 4, 1060));
        assert_eq!(target.capacity(Space::Ub), 128 << 10);
    }

    #[test]
    fn every_number_is_refused_outside_its_range() {
        let coupled = NUMBERS.iter().chain(COUPLED).chain(Costs::KEYS).map(|row| ("ascend310", row));
        for (base, (key, allowed)) in coupled.chain(SPLIT.iter().map(|row| ("ascend910b4", row))) {
            let with = |value: &str| Target::from_toml(&format!("base = '{base}'\n{key} = {value}"));
            let (ends, outside) = match allowed {
                Whole(range) => (
                    [range.start(), range.end()].map(i64::to_string),
                    [(range.start() - 1).to_string(), (range.end() + 1).to_string(), "8.5".into()],
                ),
                Allowed::Real(range) => (
                    [range.start(), range.end()].map(f64::to_string),
                    ["-0.5".into(), (range.end() + 1.0).to_string(), "nan".into()],
                ),
            };
            for target in ends.map(|end| with(&end).unwrap()) {
                assert_eq!(Target::from_toml(&target.to_toml()).unwrap(), target);
            }
            let never = ["-1", "9223372036854775807", "inf", "true", "[8]"];
            for value in outside.iter().map(String::as_str).chain(never) {
                let message = with(value).unwrap_err().to_string();
                assert!(message.starts_with(&format!("{key} is {value}\n  help:")), "{message}");
            }
        }
    }

    #[test]
    fn only_costs_that_differ_are_written() {
        let slow =
            Target::from_toml("version = 1\nbase = 'ascend310'\nlaunch_us = 7\ngm_latency = 150").unwrap();
        assert_eq!(slow.costs, Costs { launch_us: 7.0, ..Costs::default() });
        let text = slow.to_toml();
        assert!(
            text.starts_with("version = 2\n") && text.ends_with("ub_to_l1_rate = 128\nlaunch_us = 7.0\n")
        );
        assert!(Target::default().to_toml().starts_with("version = 1\n"));
    }

    #[test]
    fn the_manual_has_every_key() {
        let manual =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/npu.md")).unwrap();
        for (key, _) in NUMBERS.iter().chain(COUPLED).chain(SPLIT).chain(Costs::KEYS) {
            assert!(manual.contains(&format!("`{key}`")), "{key}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (text, expected) in [
            ("version = 3", "version 3 is newer"),
            ("base = 'ascend310'\nCores = 0", "cores is 0\n  help: it must be a whole number from 1 to 256"),
            ("base = 'ascend310'\ncorse = 2", "unknown key \"corse\""),
            ("base = 'ascend'", "unknown target \"ascend\""),
            ("base = 'ascend310'\ncores = 99999999999999999999", "line 2"),
            ("base = 'ascend910b1'\nub_to_l1_rate = 8", "only a coupled chip has ub_to_l1_rate"),
            ("base = 'ascend310'\nbias_kib = 1", "only a split chip has bias_kib"),
            ("base = 'ascend310'\nsplit = true", "bias_kib is missing"),
            ("name = 'mine'", "cores is missing"),
            ("name = 'mine'\ncores =", "line 2"),
        ] {
            let message = Target::from_toml(text).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
