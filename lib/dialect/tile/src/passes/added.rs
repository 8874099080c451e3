//! Schedules that are not built in.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use ge_ir::{Builder, Module, Symbol, Type, Value};
use ge_kernel::{Engine, Fused, ScheduleKind};
use ge_ops::{Computation, ValueId};
use ge_schedule::tile::{self, Program, Tile};
use ge_schedule::{Config, program};
use ge_target::{Takes, Target};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::kernel::{IMPLEMENTATION, SIGNATURE};
use crate::{Origins, write};

/// A kernel's inputs and then its outputs, as they lie in GM.
pub fn arguments_of(region: &Computation) -> Arc<[Tile]> {
    region.inputs.iter().chain(region.output_types()).map(Tile::in_gm).collect()
}

/// What a schedule made of a region.
struct Offer {
    symbol: String,
    takes: Takes,
    cores: usize,
    workspace_bytes: usize,
    cycles: u64,
}

/// Offers `schedule` each NPU kernel that has fixed shapes, and no schedule or setting yet. A program
/// that it gives takes the place of a built-in schedule's. It takes [`arguments_of`] its region, and one
/// more if it needs a workspace.
///
/// Call this in a pass before `plan-tasks`, so that streams and memory are planned around the result.
pub fn apply_schedule(
    module: &Module,
    schedule: impl Fn(&Computation, &Target) -> Option<Program>,
) -> Result<()> {
    let target = ge_kernel::target_of(module)?;
    let taken: FxHashSet<_> = module.functions().into_iter().map(|function| function.sym_name()).collect();
    let mut symbols = (0..).map(|number| format!("schedule{number}")).filter(|name| !taken.contains(&**name));
    let mut offers = FxHashMap::default();
    for fused in module.operation().descendants::<Fused>().into_iter().filter(|&fused| is_open(fused)) {
        let region = fused.computation().with_context(|| fused.place())?;
        if !offers.contains_key(&region) {
            let is_fixed = (0..region.value_count()).all(|id| region.ty(ValueId(id)).is_fixed());
            let program = is_fixed.then(|| schedule(&region, &target)).flatten();
            let offer = program.zip(symbols.next()).map(|(program, symbol)| {
                define(module, fused, &region, program, symbol, &target).context("its added schedule")
            });
            offers.insert(region.clone(), offer.transpose().with_context(|| fused.place())?);
        }
        if let Some(Offer { symbol, takes, cores, workspace_bytes, cycles }) = &offers[&region] {
            fused
                .set_schedule(ScheduleKind::Custom)
                .set_workspace_bytes(*workspace_bytes)
                .set_cycles(*cycles)
                .set_takes(*takes);
            fused.set_attribute(IMPLEMENTATION, Symbol(symbol.as_str()));
            ge_kernel::write_config(*fused, &Config::default().with(Config::CORES, *cores));
        }
    }
    Ok(())
}

fn is_open(fused: Fused) -> bool {
    let is_decided = fused.schedule().is_some() || !fused.pinned().is_empty();
    fused.engine() == Engine::Npu && fused.custom_op().is_none() && !is_decided
}

/// Checks `program`, and adds it to the module as a template.
fn define<'ir>(
    module: &'ir Module,
    fused: Fused<'ir>,
    region: &Computation,
    mut program: Program,
    symbol: String,
    target: &Target,
) -> Result<Offer> {
    let (tensors, (takes, cores)) = (arguments_of(region), program.needs(target));
    let workspace = program.arguments.strip_prefix(&tensors[..]).filter(|rest| rest.len() <= 1);
    workspace.context("it must take the kernel's inputs and outputs, then at most a workspace")?;
    let most = target.available(takes);
    ensure!(cores <= most, "it takes {cores} cores, and {} has {most}", target.name);
    let check =
        |program: &Program| tile::verify(program, Some(target)).map_err(|fault| anyhow!(fault.reason));
    check(&program)?;

    let builder = Builder::at_end(module.body()).located(fused.location());
    let types = |values: Vec<Value<'ir>>| values.into_iter().map(Value::ty).collect_vec();
    let signature = Type::function(module.context(), &types(fused.inputs()), &types(fused.outputs()));
    write::create(&builder, &symbol, &program, &Origins::default())?.set_attribute(SIGNATURE, signature);

    program.prepare(tensors.len(), target)?;
    check(&program)?;
    let lowered = tile::lower(&program, target, cores).map_err(|fault| anyhow!(fault.reason))?;
    let workspace_bytes = program.arguments.get(tensors.len()).map_or(0, Tile::bytes);
    Ok(Offer { symbol, takes, cores, workspace_bytes, cycles: program::cycles(&lowered, target) })
}
