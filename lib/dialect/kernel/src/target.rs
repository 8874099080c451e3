//! The module carries its target, so that every pass compiles for the same chip.

use anyhow::{Context, Result};
use ge_ir::{Module, Operation, Options, Pass, PassOption};
use ge_isa::Instr;
use ge_target::Target;

/// A built-in target's name, or the whole TOML description of a user's.
const ATTRIBUTE: &str = "ge.target";

pub const SET_TARGET: Pass = Pass::new("set-target", "Names the chip that later passes compile for", run)
    .with_options(&[PassOption::value("target", "A built-in target, or a TOML file")]);

fn run(module: &mut Module, options: &Options) -> Result<()> {
    if let Some(name) = options.text("target") {
        set_target(module, &Target::load(name)?);
    }
    Ok(())
}

/// Stores a built-in target's name, or the whole description of any other.
pub fn set_target(module: &Module, target: &Target) {
    let is_built_in = Target::built_in(&target.name).as_ref() == Some(target);
    let text = if is_built_in { target.name.clone() } else { target.to_toml() };
    module.operation().set_attribute(ATTRIBUTE, text);
}

/// The default target, if the module names none.
pub fn target_of(module: &Module) -> Result<Target> {
    target_at(module.operation())
}

/// The target of the module that holds `op`.
pub fn target_at(op: Operation) -> Result<Target> {
    // While a file is parsed, its module lies inside another.
    let mut around = std::iter::successors(Some(op), |inner| inner.parent());
    let module = around.find(|outer| outer.has_attribute(ATTRIBUTE)).unwrap_or(op);
    match module.attribute::<&str>(ATTRIBUTE)? {
        None => Ok(Target::default()),
        Some(text) if text.contains('=') => Target::from_toml(text).context(ATTRIBUTE),
        Some(name) => Target::built_in(name).with_context(|| {
            format!(
                "{ATTRIBUTE}: unknown target {name:?}{}",
                ge_files::did_you_mean(name, Target::built_in_names())
            )
        }),
    }
}

/// The option of the passes that prepare and make super kernels.
pub const SUPER_KERNEL: PassOption =
    PassOption::flag("super-kernel", "Join each run of NPU tasks into one launch");

/// In a super kernel, about half of a kernel's weights have been read ahead.
const READ_AHEAD_GAIN: u64 = 2;

/// The chip as it looks to a kernel of a super kernel, if the kernels `are_joined`: it starts after a `sync_all`.
pub(crate) fn target_to_plan_for(module: &Module, are_joined: bool) -> Result<Target> {
    let mut target = target_of(module)?;
    if are_joined {
        let sync_all = target.cost(&Instr::<(), u64>::SyncAll {});
        target.costs.launch_us = target.microseconds(sync_all.busy + sync_all.latency);
        target.dram_rate *= READ_AHEAD_GAIN;
        target.skip_startup();
    }
    Ok(target)
}
