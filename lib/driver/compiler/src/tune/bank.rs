//! What the tuner found, keyed by target and kernel, so that it serves any model with such kernels.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use ge_ir::{Module, Options};
use ge_kernel::{Engine, Fused};
use ge_ops::Computation;
use ge_schedule::{Config, Plan, Schedule};
use ge_target::Target;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

const VERSION: u64 = 2;

/// The file that `ge tune` writes and `--tuning` reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bank {
    version: u64,
    target: String,
    /// A hash of the target's description, since a user's file may take any name.
    target_key: String,
    /// By [`key_of`].
    pub(crate) kernels: BTreeMap<String, Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    /// One kernel that it was found for. This is only for the reader.
    pub example: String,
    pub choice: Choice,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Choice {
    /// A kernel's settings. Those that are left out are searched for.
    Config(Config),
    /// Version 1's form of a config. Only its kernel can turn it into one, so it stays until that is tuned.
    Tiling { schedule: String, cores: usize, tiling: Vec<u32>, cycles: u64, gm_bytes: u64 },
    /// Its ops are grouped again, without the rule that made it.
    Unfuse,
}

fn hash(text: &str) -> String {
    format!("{:016x}", xxh3_64(text.as_bytes()))
}

/// Covers a region's ops, shapes, types and layouts, and no name or weight.
pub(crate) fn key_of(region: &Computation) -> String {
    hash(&region.to_string())
}

/// The NPU kernels of `graph` ops that have no schedule yet.
pub(crate) fn open_kernels(module: &Module) -> Vec<(Fused<'_>, Computation)> {
    let kernels = module.operation().descendants::<Fused>().into_iter();
    let open = kernels.filter(|kernel| kernel.engine() == Engine::Npu && kernel.schedule().is_none());
    open.filter_map(|kernel| Some((kernel, kernel.computation().ok()?))).collect()
}

impl Bank {
    pub(crate) fn new(target: &Target) -> Self {
        let target_key = hash(&target.to_toml());
        Self { version: VERSION, target: target.name.clone(), target_key, kernels: BTreeMap::new() }
    }

    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&ge_files::read_text(path)?).with_context(|| path.display().to_string())
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        let not_a_bank = |error| anyhow!("this is not a tuning bank: {error}\n  help: `ge tune` writes one");
        let version = ge_json::parse::<serde_json::Value>(text).map_err(not_a_bank)?["version"].as_u64();
        let version = version.unwrap_or(VERSION);
        ensure!(
            version <= VERSION,
            "the bank has version {version}, and this GE reads up to {VERSION}\n  help: use a newer GE, or tune again"
        );
        Ok(Self { version: VERSION, ..serde_json::from_str(text).map_err(not_a_bank)? })
    }

    /// A bank for another target gets a warning, and counts as empty.
    pub(crate) fn load_for(path: &Path, target: &Target) -> Result<Self> {
        let (bank, empty) = (Self::load(path)?, Self::new(target));
        if bank.target_key == empty.target_key {
            return Ok(bank);
        }
        let (path, theirs, ours) = (path.display(), &bank.target, &target.name);
        tracing::warn!(
            "{path}: this bank is for another target ({theirs}) than this {ours}, so it is not used"
        );
        Ok(empty)
    }

    pub fn has_target_of(&self, other: &Self) -> bool {
        self.target_key == other.target_key
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a bank has only string keys") + "\n"
    }

    pub fn kernel_count(&self) -> usize {
        self.kernels.len()
    }

    fn choice(&self, region: &Computation) -> Option<&Choice> {
        Some(&self.kernels.get(&key_of(region))?.choice)
    }

    /// A kernel with a pinned setting stays whole.
    pub(crate) fn apply_fusions(&self, module: &Module, options: &Options) -> Result<()> {
        let unwanted = open_kernels(module).into_iter().filter(|(kernel, region)| {
            self.choice(region) == Some(&Choice::Unfuse) && kernel.pinned().is_empty()
        });
        let by_rule = unwanted.filter_map(|(kernel, _)| Some((kernel.rule()?, kernel))).into_group_map();
        for (rule, kernels) in by_rule.into_iter().sorted_by_key(|&(rule, _)| rule) {
            ge_kernel::fuse_again_without(module, rule, kernels, options)?;
        }
        Ok(())
    }

    /// A config that its schedule no longer takes gets a warning, and the search's own is used.
    /// One that differs from a pinned setting gives way to it.
    pub(crate) fn apply_configs(&self, module: &Module, target: &Target) {
        let mut plans = BTreeMap::new();
        for (kernel, region) in open_kernels(module) {
            let plan = plans.entry(key_of(&region)).or_insert_with(|| {
                let warn = |error: &_| {
                    tracing::warn!("--tuning: {}: the bank's config is not used: {error}", kernel.describe());
                };
                self.choice(&region)?.plan(&region, target).inspect_err(warn).ok()?
            });
            if let Some(plan) = plan
                && kernel.pinned().iter().all(|(key, value)| plan.config.get(key) == Some(value))
            {
                ge_kernel::impose(kernel, Plan { tiling: Vec::new(), ..plan.clone() });
            }
        }
    }
}

impl Choice {
    fn plan(&self, region: &Computation, target: &Target) -> Result<Option<Plan>> {
        let config = match self {
            Self::Config(config) => config.clone(),
            Self::Tiling { schedule, cores, tiling, .. } => {
                let schedule: Schedule =
                    schedule.parse().map_err(|_| anyhow!("there is no schedule \"{schedule}\""))?;
                ge_schedule::config_from_tiling(region, target, schedule, *cores, tiling)?
            }
            Self::Unfuse => return Ok(None),
        };
        Ok(Some(ge_schedule::configure(region, target, target.vector_cores(), &config)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_version_is_named() {
        let error = Bank::parse(r#"{"version": 3, "future": true}"#).unwrap_err();
        assert!(error.to_string().starts_with("the bank has version 3"));
    }
}
