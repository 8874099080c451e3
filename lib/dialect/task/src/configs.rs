//! Keeps launches in step with their kernels' configs, which a person may have edited.

use anyhow::{Result, ensure};
use ge_ir::{Module, Value};
use ge_kernel::Fused;
use ge_schedule::Config;

use crate::dialect::{AnyOp, Launch};
use crate::kernels::Kernels;
use crate::program::bytes_of;

/// Completes and checks each scheduled kernel's config, and gives its launches its cores and estimate.
pub fn review_launches(module: &Module) -> Result<()> {
    ge_kernel::review_schedules(module)?;
    for (launch, kernel) in launches(module)? {
        let (given, needed) = (launch.workspace().map_or(0, bytes_at), kernel.workspace_bytes().unwrap_or(0));
        ensure!(
            given >= needed as u64,
            kernel.error(format!(
                "its config needs {needed} bytes of workspace, and its task has {given}\n  \
                 help: make this edit before --plan-memory, or use --kernel-config"
            ))
        );
        launch.remove_attribute("tiling");
        ge_kernel::write_takes(*launch, kernel.takes());
        if let (Some(schedule), Some(cores)) = (kernel.schedule(), kernel.cores()) {
            launch.set_schedule(&schedule.to_string()).set_cores(cores);
        }
        if let Some(cycles) = kernel.cycles() {
            launch.set_cycles(cycles);
        }
    }
    Ok(())
}

/// [`review_launches`], for a pass that replaces kernels by code. The launches keep the configs for the report.
pub fn record_configs(module: &Module) -> Result<()> {
    review_launches(module)?;
    for (launch, kernel) in launches(module)? {
        ge_kernel::write_config(*launch, &kernel.config());
    }
    Ok(())
}

/// What [`record_configs`] or a person wrote on a launch, if anything.
pub fn record_on(launch: Launch) -> Result<Config> {
    let config = ge_kernel::read_config(*launch)?;
    Ok(if ge_kernel::has_config(*launch) { config } else { Config::default() })
}

/// Those whose kernel is still a scheduled `kernel.fused`.
fn launches(module: &Module) -> Result<Vec<(Launch<'_>, Fused<'_>)>> {
    let kernels = Kernels::of(module)?;
    let all = module.operation().descendants::<Launch>().into_iter();
    let pairs = all.filter_map(|launch| Some((launch, kernels.kernel(launch.kernel())?)));
    Ok(pairs.filter(|(_, kernel)| kernel.schedule().is_some()).collect())
}

fn bytes_at(place: Value) -> u64 {
    match place.producer() {
        Some(AnyOp::Buffer(buffer)) => bytes_of(&buffer.contents()),
        Some(AnyOp::View(view)) => bytes_of(&view.contents()),
        _ => 0,
    }
}
