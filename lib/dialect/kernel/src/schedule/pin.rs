//! `configure-kernels`: writes what `--kernel-config` says onto the kernels that it names.

use std::str::FromStr;

use anyhow::{Error, Result, anyhow, bail, ensure};
use ge_ir::{Module, Operation, Options, Pass, PassOption};
use ge_schedule::Config;
use ge_target::Target;
use itertools::Itertools;

use super::review_schedules;
use crate::estimate::representative;
use crate::{Engine, Fused, ScheduleKind, target_of};

/// It must see the whole model, to know that every glob names something. Sizes may be symbolic.
pub const CONFIGURE_KERNELS: Pass =
    Pass::new("configure-kernels", "Fixes settings of the kernels that hold a matching node", run)
        .with_options(&[PassOption::value(
            "kernel-config",
            "GLOB:key=value,... with ; before each further glob",
        )]);

/// The value of `--kernel-config`: `conv*:tile_m=64,stages=3;dense:cores=2`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelConfigs(Vec<Entry>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Entry {
    glob: String,
    config: Config,
}

impl FromStr for KernelConfigs {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let entries = text.split(';').filter(|entry| !entry.trim().is_empty());
        let entries: Vec<_> = entries.map(Entry::from_str).try_collect()?;
        ensure!(!entries.is_empty(), "it is empty; write a node and its settings, as in \"dense:tile_m=64\"");
        Ok(Self(entries))
    }
}

impl FromStr for Entry {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let misshapen =
            || anyhow!("{text:?} is not a node and its settings, as in \"dense:tile_m=64,stages=3\"");
        // A node's name may hold colons, and a setting may not.
        let (glob, settings) = text.rsplit_once(':').ok_or_else(misshapen)?;
        let (glob, config) = (glob.trim().to_owned(), settings.parse::<Config>()?);
        ensure!(!glob.is_empty() && !config.is_empty(), misshapen());
        config
            .number(Config::CORES, 0..=u32::MAX as usize)
            .map_err(|_| config.refuse(Config::CORES, "is not a number of cores"))?;
        Ok(Self { glob, config })
    }
}

impl Entry {
    fn names(&self, kernel: Fused) -> bool {
        names_of(kernel).any(|name| ge_files::matches_glob(&self.glob, name))
    }
}

/// Its source nodes, and the name that its task will have.
fn names_of(kernel: Fused<'_>) -> impl Iterator<Item = &str> {
    kernel.location().sources().into_iter().map(|source| source.name).chain([kernel.kernel_name()])
}

fn run(module: &mut Module, options: &Options) -> Result<()> {
    let Some(KernelConfigs(entries)) = options.parse("kernel-config")? else { return Ok(()) };
    let is_planned = |op: &Operation| op.name().starts_with("task.");
    ensure!(
        !module.operation().descendants().iter().any(is_planned),
        "this IR is past the point where --kernel-config applies\n  \
         help: start from the imported model, or edit the `config` of a kernel.fused"
    );
    let kernels = module.operation().descendants::<Fused>();
    if let Some(Entry { glob, .. }) =
        entries.iter().find(|entry| !kernels.iter().any(|&kernel| entry.names(kernel)))
    {
        let help = match ge_files::did_you_mean(glob, kernels.iter().flat_map(|&kernel| names_of(kernel))) {
            none if none.is_empty() => {
                "\n  help: `ge run --tasks` lists them, and * stands for any text".into()
            }
            help => help,
        };
        bail!("--kernel-config: no kernel holds a node that matches {glob:?}{help}");
    }
    review_schedules(module)?;
    let target = target_of(module)?;
    for kernel in kernels {
        let own = entries.iter().filter(|entry| entry.names(kernel)).collect_vec();
        if !own.is_empty() {
            joined(&own).and_then(|config| pin(kernel, config)).map_err(|error| kernel.blame(error))?;
            warn_of_unknown_keys(kernel, &target);
        }
    }
    Ok(())
}

fn joined(entries: &[&Entry]) -> Result<Config> {
    for (first, second) in entries.iter().tuple_combinations() {
        for (key, value) in first.config.iter() {
            if let Some(other) = second.config.get(key).filter(|&other| other != value) {
                bail!(
                    "--kernel-config gives its kernel both {key}={value} (for {:?}) and {key}={other} (for {:?})\n  \
                     help: narrow one glob, or keep the nodes apart with --no-fuse-nodes",
                    first.glob,
                    second.glob
                );
            }
        }
    }
    Ok(entries.iter().flat_map(|entry| entry.config.clone()).collect())
}

/// The option wins over the IR. What an earlier search chose is discarded.
fn pin(kernel: Fused, config: Config) -> Result<()> {
    ensure!(
        kernel.engine() == Engine::Npu,
        "--kernel-config cannot set {config}, since the node runs on the host ({})\n  \
         help: write a glob that leaves it out",
        kernel.reason().unwrap_or("the IR says so")
    );
    let mut pinned = kernel.pinned();
    pinned.extend(config);
    if kernel.schedule() == Some(ScheduleKind::Scalar) {
        // The scalar schedule may itself be the user's choice.
        let mut all = kernel.config();
        all.extend(pinned.clone());
        kernel.set_config(&all, &pinned);
    } else {
        ["schedule", "takes", "cycles", "gm_bytes", "workspace_bytes"]
            .into_iter()
            .for_each(|name| kernel.remove_attribute(name));
        kernel.set_config(&pinned, &pinned);
    }
    Ok(())
}

/// A kernel with open sizes is checked when it first runs, which is late for a misspelt key. Its keys may
/// depend on the sizes, so this cannot refuse one.
fn warn_of_unknown_keys(kernel: Fused, target: &Target) {
    let Some(region) = kernel.computation().ok().as_ref().and_then(representative) else { return };
    let usual =
        ge_schedule::plan(&region, target, target.vector_cores()).map(|plan| plan.config).unwrap_or_default();
    let is_known = |key: &str| key == Config::CORES || key.starts_with("part") || usual.get(key).is_some();
    for (key, _) in kernel.pinned().iter().filter(|(key, _)| !is_known(key)) {
        let help = ge_files::did_you_mean(key, usual.iter().map(|(known, _)| known));
        tracing::warn!(
            "--kernel-config: kernel {:?} has no setting {key} at typical sizes, so a run may be refused{help}",
            kernel.kernel_name()
        );
    }
}
