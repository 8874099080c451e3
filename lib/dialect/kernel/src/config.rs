//! How a kernel's settings are stored, and which of them are the user's.
//!
//! `cores` is an attribute of its own, and the other settings are in the dictionary `config`. These
//! attributes are not declared in TableGen: bytecode stores an op's declared ones by position, so
//! one more would make older files unreadable.

use anyhow::{Context as _, Result, bail, ensure};
use ge_ir::{Attribute, Context, FromAttribute, Operation, ToAttribute};
use ge_schedule::{Config, Setting};
use itertools::Itertools;

use crate::Fused;

const CONFIG: &str = "config";
/// The keys that no search may change.
const PINNED: &str = "pinned";
/// Tells the settings that a pass wrote from those that a person has written or edited.
const HASH: &str = "config_hash";

struct Dictionary(Config);

impl ToAttribute for Dictionary {
    fn to_attribute<'ir>(&self, context: Context<'ir>) -> Attribute<'ir> {
        let value = |setting: &Setting| match setting {
            Setting::Number(number) if i64::try_from(*number).is_ok() => number.to_attribute(context),
            other => other.to_string().to_attribute(context),
        };
        let entries = self.0.iter().map(|(key, setting)| (key, value(setting))).collect_vec();
        Attribute::dictionary(context, &entries)
    }
}

impl FromAttribute<'_> for Dictionary {
    fn from_attribute(attribute: Attribute<'_>) -> Result<Self> {
        let setting = |(key, value): (&str, Attribute)| {
            let word = |word: &str| {
                word.parse().map_or_else(|_| Setting::Word(word.to_lowercase()), Setting::Number)
            };
            let setting = value.get().map(Setting::Number).or_else(|_| value.get().map(word)).ok();
            let setting =
                setting.with_context(|| format!("{key} must be a count or a string, not {value}"))?;
            anyhow::Ok((key.to_owned(), setting))
        };
        attribute.entries()?.into_iter().map(setting).try_collect().map(Self)
    }
}

/// The settings of a kernel or a launch, `cores` among them.
pub fn read_config(op: Operation) -> Result<Config> {
    let mut config = op.attribute(CONFIG)?.map(|Dictionary(config)| config).unwrap_or_default();
    ensure!(
        config.get(Config::CORES).is_none(),
        "has `cores` inside its `config`\n  help: write it beside `config`, as an attribute of its own"
    );
    if let Some(cores) = op.attribute::<usize>(Config::CORES)? {
        config.set(Config::CORES, cores);
    }
    Ok(config)
}

/// Replaces the settings of a kernel or a launch, and signs them.
pub fn write_config(op: Operation, config: &Config) {
    let mut others = config.clone();
    op.remove_attribute(Config::CORES);
    op.remove_attribute(CONFIG);
    if let Some(Setting::Number(cores)) = others.remove(Config::CORES) {
        op.set_attribute(Config::CORES, cores);
    }
    if !others.is_empty() {
        op.set_attribute(CONFIG, Dictionary(others));
    }
    op.set_attribute(HASH, hash(config));
}

/// Whether the op has a config, and not just the `cores` that version 1 gave it.
pub fn has_config(op: Operation) -> bool {
    op.has_attribute(CONFIG) || op.has_attribute(HASH)
}

/// Whether the op's settings have changed since [`write_config`] wrote them.
pub fn is_config_edited(op: Operation) -> Result<bool> {
    let config = read_config(op)?;
    Ok(op.attribute::<&str>(HASH)?.is_some_and(|written| written != hash(&config)))
}

/// It is stored in files, so it must never change.
fn hash(config: &Config) -> String {
    let settings = config.iter().map(|(key, value)| format!("{key}={value}")).sorted().join(",");
    format!("{:08x}", crc32fast::hash(settings.as_bytes()))
}

impl Fused<'_> {
    /// The kernel's settings, `cores` among them. They are complete once it has been scheduled.
    pub fn config(self) -> Config {
        read_config(*self).expect("the op is valid")
    }

    /// The settings that the user has fixed. In a config that was written or edited by hand, that is all.
    pub fn pinned(self) -> Config {
        let mut config = self.config();
        if let Some(keys) = self.pinned_keys().expect("the op is valid") {
            config = config.into_iter().filter(|(key, _)| keys.iter().any(|pinned| pinned == key)).collect();
        } else if self.schedule().is_none() && self.stored_tiling().is_some() {
            // In version 1, removing the schedule discarded the tiling and the cores with it.
            config.remove(Config::CORES);
        }
        config
    }

    /// The config as the list of numbers that version 1 stored, if it can be written as one.
    pub fn tiling(self) -> Option<Vec<u32>> {
        self.stored_tiling().or_else(|| {
            let target = crate::target::target_at(*self).ok().filter(|_| self.is_tiled())?;
            let tiling = ge_schedule::tiling_of(&self.computation().ok()?, &target, &self.config());
            tiling.ok().filter(|tiling| !tiling.is_empty())
        })
    }

    /// `pinned` is a part of `config`.
    pub(crate) fn set_config(self, config: &Config, pinned: &Config) {
        write_config(*self, config);
        self.remove_attribute("tiling");
        self.remove_attribute(PINNED);
        if !pinned.is_empty() {
            self.set_attribute(PINNED, pinned.iter().map(|(key, _)| key).sorted().collect_vec());
        }
    }

    /// Whether a pass has written the config, even if someone has edited it since.
    pub(crate) fn has_signed_config(self) -> bool {
        self.has_attribute(HASH)
    }

    /// `None` unless the config is as a pass wrote it.
    fn pinned_keys(self) -> Result<Option<Vec<String>>> {
        let keys = self.attribute(PINNED)?.unwrap_or_default();
        Ok((!is_config_edited(*self)? && self.has_signed_config()).then_some(keys))
    }

    pub(crate) fn verify_config(self) -> Result<()> {
        // Any other attribute may be someone's own, but a slip in these would lose their settings.
        for (name, _) in self.attributes() {
            if let Some(meant) =
                ge_files::closest(name, [CONFIG, Config::CORES]).filter(|&meant| meant != name)
            {
                bail!("has the attribute `{name}`\n  help: did you mean `{meant}`?");
            }
        }
        let config = read_config(*self)?;
        if let Some(key) = self.pinned_keys()?.into_iter().flatten().find(|key| config.get(key).is_none()) {
            bail!("pins {key:?}, which is not among its settings");
        }
        ensure!(
            self.engine() == crate::Engine::Npu || !self.has_attribute(CONFIG),
            "is on the host, so it cannot have a config"
        );
        Ok(())
    }
}
