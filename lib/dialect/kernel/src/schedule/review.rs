//! Takes up kernels that come with a schedule, which a person may have written or edited.

use anyhow::{Result, anyhow, bail, ensure};
use ge_ir::Module;
use ge_ops::Computation;
use ge_schedule::{Config, Region, Schedule, scalar};
use ge_target::Target;

use super::decision::{Decision, only_cores};
use super::questions::{Question, answer_each_once, fixed_region};
use crate::{Fused, ScheduleKind, target_of};

/// Makes the config of every scheduled kernel complete and legal, and its estimates and workspace true.
/// A positional `tiling` becomes a config.
pub fn review_schedules(module: &Module) -> Result<()> {
    review(module.operation().descendants::<Fused>(), &target_of(module)?)
}

pub fn review<'ir>(kernels: impl IntoIterator<Item = Fused<'ir>>, target: &Target) -> Result<()> {
    let mut requests = Vec::new();
    for kernel in kernels {
        let Some(kind) = kernel.schedule() else { continue };
        check_cores(kernel, target)?;
        match kind.tiled() {
            Some(schedule) => {
                let Some(region) = fixed_region(kernel)? else { continue };
                migrate(kernel, &region, target, schedule).map_err(|error| kernel.blame(error))?;
                requests.push((kernel, (schedule, (region, kernel.uncached(), kernel.config()))));
            }
            None => review_untiled(kernel, kind, target).map_err(|error| kernel.blame(error))?,
        }
    }
    let complete = |(schedule, (computation, uncached, config)): &(Schedule, Question)| {
        let region = Region { computation, uncached };
        let found = match Decision::search(region, target, target.vector_cores(), config)? {
            Decision::Tiled(plan) if plan.schedule == *schedule => return Ok(Decision::Tiled(plan)),
            Decision::Tiled(plan) => plan.schedule.into(),
            Decision::Scalar(..) => ScheduleKind::Scalar,
        };
        bail!("its ops need the {found} schedule, not {schedule}\n  help: remove its `schedule`")
    };
    for (kernels, decision) in answer_each_once(requests, complete) {
        let decision = decision.map_err(|error| kernels[0].blame(error))?;
        kernels.into_iter().for_each(|kernel| decision.record(kernel, &kernel.pinned()));
    }
    Ok(())
}

fn check_cores(kernel: Fused, target: &Target) -> Result<()> {
    let (cores, name, most) = (kernel.cores().unwrap_or(1), &target.name, target.available(kernel.takes()));
    ensure!(
        cores <= most,
        kernel.error(format!(
            "the kernel is scheduled for {cores} cores, and {name} has {most}\n  \
             help: remove its `schedule`, `cores` and `config`, so that they are chosen anew"
        ))
    );
    Ok(())
}

/// A `tiling` replaces a config that a pass wrote. One that a person wrote beside it changes it.
fn migrate(kernel: Fused, region: &Computation, target: &Target, schedule: Schedule) -> Result<()> {
    let Some(tiling) = kernel.stored_tiling() else { return Ok(()) };
    let mut config =
        ge_schedule::config_from_tiling(region, target, schedule, kernel.cores().unwrap_or(1), &tiling)
            .map_err(|reason| anyhow!("{reason}\n  help: remove its `tiling`, so that the search chooses"))?;
    if !kernel.has_signed_config() {
        config.extend(kernel.config().into_iter().filter(|(key, _)| key != Config::CORES));
    }
    kernel.set_config(&config, &config);
    Ok(())
}

fn review_untiled(kernel: Fused, kind: ScheduleKind, target: &Target) -> Result<()> {
    let (pinned, cores) = (kernel.pinned(), kernel.cores().unwrap_or(1));
    only_cores(&pinned, target.available(kernel.takes()), &format!("has the {kind} schedule"))?;
    kernel.set_config(&Config::default().with(Config::CORES, cores), &pinned);
    if kind == ScheduleKind::Scalar
        && let Some(region) = fixed_region(kernel)?
    {
        let plan = scalar::plan(&region, cores)?;
        kernel.set_cycles(plan.cycles).set_workspace_bytes(plan.workspace_bytes);
    }
    Ok(())
}
