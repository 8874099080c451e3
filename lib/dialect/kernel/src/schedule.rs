//! Gives each NPU kernel its schedule, cores, tile sizes and workspace.

use anyhow::{Context, Result, ensure};
use ge_graph::Custom;
use ge_ir::{Builder, Mapping, Module, Options, Pass, func};
use ge_ops::{Computation, ValueId};
use ge_schedule::scalar::{self, ScalarPlan};
use ge_schedule::{Plan, Schedule, Unsupported};
use ge_target::Target;
use indexmap::IndexMap;
use rayon::prelude::*;

use crate::fuse::{self, Settings};
use crate::{Engine, Fused, ScheduleKind, target_of};

/// On a hand-written kernel's function: the most cores that it may run on.
pub const CUSTOM_MAX_CORES: &str = "ascend.max_cores";
/// On a hand-written kernel's function: the GM that its cores share.
pub const CUSTOM_WORKSPACE_BYTES: &str = "ascend.workspace_bytes";

/// Leaves alone the kernels that have a schedule, and those with symbolic sizes.
pub const SCHEDULE_KERNELS: Pass =
    Pass::new("schedule-kernels", "Chooses each kernel's schedule, cores and tile sizes", run)
        .with_options(fuse::OPTIONS);

enum Decision {
    Tiled(Plan),
    Scalar(ScalarPlan, Unsupported),
}

fn run(module: &mut Module, options: &Options) -> Result<()> {
    let target = target_of(module)?;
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
    let mut equal_kernels: IndexMap<Computation, Vec<Fused>> = IndexMap::new();
    for kernel in module.operation().descendants::<Fused>() {
        if kernel.engine() == Engine::Host || kernel.schedule().is_some() {
            check_cores(kernel, target)?;
            continue;
        }
        if let Some(custom) = kernel.custom_op() {
            schedule_custom(kernel, custom, target.cores)?;
            continue;
        }
        let region = kernel.computation().with_context(|| kernel.place())?;
        if (0..region.value_count()).all(|id| region.ty(ValueId(id)).is_fixed()) {
            equal_kernels.entry(region).or_default().push(kernel);
        }
    }
    let regions: Vec<_> = equal_kernels.keys().collect();
    let decisions: Vec<_> =
        regions.into_par_iter().map(|region| decide(region, target, target.cores)).collect();

    let mut misfits = Vec::new();
    for (kernels, decision) in equal_kernels.values().zip(decisions) {
        let decision = decision.with_context(|| kernels[0].place())?;
        for &kernel in kernels {
            if spare_misfits && matches!(decision, Decision::Scalar(..)) && kernel.rule().is_some() {
                misfits.push(kernel);
            } else {
                record(kernel, &decision);
            }
        }
    }
    Ok(misfits)
}

/// For a kernel that came with its schedule.
fn check_cores(kernel: Fused, target: &Target) -> Result<()> {
    let (cores, name, most) = (kernel.cores().unwrap_or(1), &target.name, target.cores);
    ensure!(
        cores <= most,
        kernel.error(format!(
            "the kernel is scheduled for {cores} cores, and {name} has {most}\n  \
             help: remove its `schedule`, so that one is chosen anew"
        ))
    );
    Ok(())
}

/// Schedules one kernel of fixed shapes on at most `max_cores`, replacing what it had.
pub fn schedule_kernel(kernel: Fused, target: &Target, max_cores: usize) -> Result<()> {
    if let Some(custom) = kernel.custom_op() {
        return schedule_custom(kernel, custom, max_cores);
    }
    let decision = kernel.computation().and_then(|region| decide(&region, target, max_cores));
    record(kernel, &decision.with_context(|| kernel.place())?);
    Ok(())
}

/// Gives a kernel this plan instead of the search's.
pub fn impose(kernel: Fused, plan: Plan) {
    record(kernel, &Decision::Tiled(plan));
}

/// Takes `kernels` apart, and groups their ops anew with `rule` turned off.
pub fn fuse_again_without(module: &Module, rule: &str, kernels: Vec<Fused>, options: &Options) -> Result<()> {
    let mut settings = Settings::from_options(options)?;
    settings.rules.disable(rule);
    kernels.into_iter().for_each(dissolve);
    fuse::regroup(module, &settings).map(drop)
}

fn decide(region: &Computation, target: &Target, max_cores: usize) -> Result<Decision> {
    Ok(match ge_schedule::plan(region, target, max_cores) {
        Ok(plan) => Decision::Tiled(plan),
        Err(unsupported) => Decision::Scalar(scalar::plan(region, max_cores)?, unsupported),
    })
}

fn record(kernel: Fused, decision: &Decision) {
    match decision {
        Decision::Tiled(plan) => {
            kernel.set_schedule(match plan.schedule {
                Schedule::Vector => ScheduleKind::Vector,
                Schedule::Cube => ScheduleKind::Cube,
                Schedule::Attention => ScheduleKind::Attention,
            });
            kernel.set_cores(plan.cores).set_tiling(&plan.tiling).set_workspace_bytes(0);
            kernel.set_cycles(plan.cycles).set_gm_bytes(plan.gm_bytes);
        }
        Decision::Scalar(plan, unsupported) => {
            let operands = plan.region.inputs.iter().chain(plan.region.output_types());
            let bytes = operands.filter_map(|ty| ty.bytes()).fold(0, usize::saturating_add);
            kernel.set_schedule(ScheduleKind::Scalar).set_reason(&unsupported.reason);
            kernel.set_cores(plan.cores).set_workspace_bytes(plan.workspace_bytes);
            kernel.set_cycles(plan.cycles).set_gm_bytes(bytes as u64);
        }
    }
}

fn schedule_custom(kernel: Fused, custom: Custom, max_cores: usize) -> Result<()> {
    let functions = kernel.ancestor::<func::Func>().map(|caller| caller.block().ops_of::<func::Func>());
    let function = functions.into_iter().flatten().find(|function| function.sym_name() == custom.op_type());
    let function = function.ok_or_else(|| {
        let op_type = custom.op_type();
        custom.error(format!("no kernel implements {op_type}\n  help: give one with --custom-ops"))
    })?;
    let cores = function.attribute(CUSTOM_MAX_CORES)?.unwrap_or(max_cores).clamp(1, max_cores.max(1));
    let workspace_bytes = function.attribute(CUSTOM_WORKSPACE_BYTES)?.unwrap_or(0);
    kernel.set_schedule(ScheduleKind::Custom).set_cores(cores).set_workspace_bytes(workspace_bytes);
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
