//! Gives each NPU kernel its schedule, config and workspace.

mod decision;
mod pin;
mod questions;
mod review;
mod split;
pub(crate) mod uncached;

use anyhow::Result;
use ge_graph::{Custom, While};
use ge_ir::{Builder, Mapping, Module, Options, Pass, Remark, Statistic, func};
use ge_schedule::tile::workspace_with_rings;
use ge_schedule::{Config, Plan, Region};
use ge_target::Target;
pub use pin::{CONFIGURE_KERNELS, KernelConfigs};
pub use review::review_schedules;
pub use split::SPLIT_REDUCTIONS;

use self::decision::{Decision, only_cores};
use self::questions::{Question, answer_each_once, fixed_region, unscheduled};
use crate::fuse::{self, Settings};
use crate::target::target_to_plan_for;
use crate::{Fused, ScheduleKind};

/// On a hand-written kernel's function: the most cores that it may run on.
pub const CUSTOM_MAX_CORES: &str = "ascend.max_cores";
/// On a hand-written kernel's function: the GM that its cores share.
pub const CUSTOM_WORKSPACE_BYTES: &str = "ascend.workspace_bytes";

/// Checks the kernels that have a schedule, and leaves alone those with symbolic sizes, unless
/// `index-by-sizes` has run.
pub const SCHEDULE_KERNELS: Pass =
    Pass::new("schedule-kernels", "Chooses each kernel's schedule, and the settings that are not fixed", run)
        .with_options(fuse::OPTIONS);

const SCHEDULED: Statistic = Statistic::new("scheduled", "Kernels that were given a schedule");
const SEARCHES: Statistic = Statistic::new("searches", "Distinct kernels among them");
const SCALAR: Statistic = Statistic::new("scalar", "Kernels that no tiled schedule takes");

fn run(module: &mut Module, options: &Options) -> Result<()> {
    let target = target_to_plan_for(module, options.flag("super-kernel"))?;
    // A kernel that tasks launch is reviewed together with them.
    let kernels = module.operation().descendants::<Fused>();
    review::review(kernels.into_iter().filter(|kernel| !kernel.is_planned()), &target)?;
    let misfits = schedule_all(module, &target, true)?;
    if !misfits.is_empty() {
        // These were fused at another size of their symbols. Their ops are grouped anew, since the
        // scalar schedule would be far slower.
        misfits.into_iter().for_each(dissolve);
        fuse::regroup(module, &Settings::from_options(options)?)?;
        schedule_all(module, &target, false)?;
    }
    Ok(())
}

/// With `spare_misfits`, fused kernels that no tiled schedule takes are returned instead.
fn schedule_all<'ir>(module: &'ir Module, target: &Target, spare_misfits: bool) -> Result<Vec<Fused<'ir>>> {
    let mut requests = Vec::new();
    for (kernel, uncached) in unscheduled(module, target) {
        if let Some(custom) = kernel.custom_op() {
            schedule_custom(kernel, custom, &kernel.pinned(), target, usize::MAX)?;
        } else if let Some(region) = fixed_region(kernel)? {
            let mut fixed = kernel.pinned();
            if let Some(split) = kernel.config().get(Config::SPLIT_K) {
                fixed.set(Config::SPLIT_K, split.clone());
            }
            kernel.set_uncached(&uncached);
            requests.push((kernel, ((region, uncached, fixed), kernel.ancestor::<While>().is_some())));
        }
    }
    let decide = |((computation, uncached, fixed), repeats): &(Question, bool)| {
        let search = if *repeats { Decision::search_for_loop } else { Decision::search };
        search(Region { computation, uncached }, target, target.vector_cores(), fixed)
    };
    let mut misfits = Vec::new();
    for (kernels, decision) in answer_each_once(requests, decide) {
        SEARCHES.add(1);
        let decision = decision.map_err(|error| kernels[0].blame(error))?;
        for kernel in kernels {
            let pinned = kernel.pinned();
            let is_misfit = matches!(decision, Decision::Scalar(..)) && kernel.rule().is_some();
            if spare_misfits && is_misfit && pinned.is_empty() {
                misfits.push(kernel);
            } else {
                decision.record(kernel, &pinned);
                explain(kernel, &decision);
            }
        }
    }
    Ok(misfits)
}

fn explain(kernel: Fused, decision: &Decision) {
    SCHEDULED.add(1);
    match decision {
        Decision::Tiled(Plan { schedule, config, cycles, .. }) => {
            let message = || format!("{schedule} schedule, about {cycles} cycles with {config}");
            kernel.remark(Remark::Passed, "Scheduled", message);
        }
        Decision::Scalar(_, unsupported) => {
            SCALAR.add(1);
            kernel.remark(Remark::Missed, "Scalar", || format!("scalar schedule: {unsupported}"));
        }
    }
}

/// Schedules one kernel of fixed shapes anew, on at most `max_cores`. Its pinned settings stay.
pub fn schedule_kernel(kernel: Fused, target: &Target, max_cores: usize) -> Result<()> {
    let pinned = kernel.pinned();
    if let Some(custom) = kernel.custom_op() {
        return schedule_custom(kernel, custom, &pinned, target, max_cores);
    }
    let decision = kernel.computation().and_then(|computation| {
        let region = Region { computation: &computation, uncached: &kernel.uncached() };
        // A split that was chosen for other cores is chosen again.
        let split = kernel.is_split().then(|| split::choose(region, target, max_cores, &pinned)).flatten();
        Decision::search(region, target, max_cores, &split.unwrap_or_else(|| pinned.clone()))
    });
    decision.map_err(|error| kernel.blame(error))?.record(kernel, &pinned);
    Ok(())
}

/// Gives a kernel this plan instead of the search's. Where the plan's `tiling` is not empty and differs
/// from its `config`, the tiling counts.
pub fn impose(kernel: Fused, plan: Plan) {
    let kept =
        kernel.pinned().into_iter().filter(|(key, value)| plan.config.get(key) == Some(value)).collect();
    let (cores, tiling) = (plan.cores, plan.tiling.clone());
    let decision = Decision::Tiled(plan);
    decision.record(kernel, &kept);
    if !tiling.is_empty() && (kernel.cores() != Some(cores) || kernel.tiling().as_ref() != Some(&tiling)) {
        kernel.set_cores(cores).set_tiling(&tiling);
    }
}

/// Takes `kernels` apart, and groups their ops anew with `rule` turned off.
pub fn fuse_again_without(module: &Module, rule: &str, kernels: Vec<Fused>, options: &Options) -> Result<()> {
    let mut settings = Settings::from_options(options)?;
    settings.rules.disable(rule);
    kernels.into_iter().for_each(dissolve);
    fuse::regroup(module, &settings).map(drop)
}

fn schedule_custom(
    kernel: Fused,
    custom: Custom,
    pinned: &Config,
    target: &Target,
    max_cores: usize,
) -> Result<()> {
    let functions = kernel.ancestor::<func::Func>().map(|caller| caller.block().ops_of::<func::Func>());
    let function = functions.into_iter().flatten().find(|function| function.sym_name() == custom.op_type());
    let function = function.ok_or_else(|| {
        let op_type = custom.op_type();
        custom.error(format!("no kernel implements {op_type}\n  help: give one with --custom-ops"))
    })?;
    if target.is_split() {
        kernel.set_takes(crate::takes::needed_by(function));
    }
    let max_cores = max_cores.min(target.available(kernel.takes()));
    let most = function.attribute(CUSTOM_MAX_CORES)?.unwrap_or(max_cores).clamp(1, max_cores.max(1));
    let cores = only_cores(pinned, most, "is hand-written").map_err(|error| kernel.blame(error))?;
    let workspace_bytes = function.attribute(CUSTOM_WORKSPACE_BYTES)?.unwrap_or(0);
    let ring_bytes = cores.unwrap_or(most) * crate::takes::ring_room(function, kernel.takes(), target);
    kernel
        .set_schedule(ScheduleKind::Custom)
        .set_workspace_bytes(workspace_with_rings(workspace_bytes, ring_bytes));
    kernel.set_config(&Config::default().with(Config::CORES, cores.unwrap_or(most)), pinned);
    Ok(())
}

/// Puts a kernel's ops in its place.
fn dissolve(kernel: Fused) {
    let body = kernel.body().block();
    let builder = Builder::before(kernel);
    let mut mapping: Mapping = body.arguments().into_iter().zip(kernel.inputs()).collect();
    let ops = body.ops();
    let (terminator, ops) = ops.split_last().expect("a kernel ends in a yield");
    for &op in ops {
        builder.clone_op(op, &mut mapping);
    }
    kernel.replace_with(&terminator.operands().iter().map(|value| mapping[value]).collect::<Vec<_>>());
}
