//! `lower-tiles`: turns each NPU kernel into loops of instructions.

use std::collections::HashMap;

use anyhow::{Context, Result};
use ge_ir::func::Func;
use ge_ir::{Builder, Module, Options, Pass};
use ge_kernel::{Fused, ScheduleKind};
use ge_schedule::{Config, Sizes, tile};
use ge_target::{Takes, Target};
use itertools::Itertools;

use crate::custom::SIGNATURE;
use crate::emit::{Address, Emitter, Num};
use crate::{custom, kernel, program, scalar};

/// Also takes the kernels that have no tiles: scalar ones, and those written in `ascend` ops.
pub const PASS: Pass =
    Pass::new("lower-tiles", "Turns tile ops into instructions: bursts, repeats and masks", run)
        .with_options(&[ge_kernel::SUPER_KERNEL]);

fn run(module: &mut Module, options: &Options) -> Result<()> {
    let target = ge_kernel::target_of(module)?;
    let untiled = ge_tile::definitions(module)?;
    if let Some((_, fused)) = untiled.iter().find(|(_, fused)| fused.is_tiled()) {
        return Err(fused.error("it has no tiles yet\n  help: run --convert-kernel-to-tile first"));
    }
    if !untiled.is_empty() {
        ge_task::record_configs(module)?;
    }
    for (definition, fused) in untiled {
        lower_untiled(definition, fused).with_context(|| fused.place())?;
    }
    // Each use of a hand-written kernel now has a copy of its own.
    for written in module.functions().into_iter().filter(|function| function.has_attribute(SIGNATURE)) {
        written.erase();
    }

    let is_joined = options.flag("super-kernel");
    let lower = |tiled: Func<'_>| Ok((tiled.sym_name().to_owned(), lower_tiled(tiled, &target, is_joined)?));
    let needs: HashMap<_, _> = ge_tile::kernels(module).into_iter().map(lower).collect::<Result<_>>()?;
    ge_task::amend_records(module, |symbol, record| {
        if let Some(needs) = needs.get(symbol) {
            record.config.set(Config::CORES, needs.cores);
            (record.takes, record.cycles) = (needs.takes, Some(needs.cycles));
        }
    })
}

/// What a kernel's code takes. An edit at the tile level may have changed it since it was scheduled.
struct Needs {
    takes: Takes,
    cores: usize,
    cycles: u64,
}

fn lower_tiled(tiled: Func, target: &Target, is_joined: bool) -> Result<Needs> {
    let (tiles, origins) = ge_tile::read(tiled, target.vector_cores())?;
    let (takes, cores) = tiles.needs(target);
    let lowered = tile::verify(&tiles, Some(target)).and_then(|()| tile::lower(&tiles, target, cores));
    let lowered = lowered.map_err(|fault| origins.error(fault))?;
    let kernel = successor(tiled, tiles.arguments.len(), &tiles.sizes);
    kernel.set_flag(kernel::HAS_RINGS, tiles.ring_bytes() > 0);
    let emitter = start(kernel);
    let (numbers, buffers) = arguments(&emitter, kernel, &tiles.sizes);
    program::emit(&emitter, &lowered, &numbers, &buffers, &origins.locations())
        .with_context(|| tiled.place())?;
    finish(kernel);
    tiled.erase();
    let cycles = ge_schedule::program::cycles(&lowered, target);
    if is_joined {
        let in_l2 = ge_schedule::program::cycles_in_l2(lowered, target);
        kernel.set_attribute(kernel::CYCLES_IN_L2, in_l2.map(|cycles| cycles as i64).to_vec());
    }
    Ok(Needs { takes, cores, cycles })
}

fn lower_untiled<'ir>(definition: Func<'ir>, fused: Fused<'ir>) -> Result<()> {
    let workspace_bytes = fused.workspace_bytes().unwrap_or(0);
    let sizes = fused.computation().map(|region| Sizes::of(&region)).unwrap_or_default();
    let kernel = successor(
        definition,
        fused.inputs().len() + fused.outputs().len() + usize::from(workspace_bytes > 0),
        &sizes,
    );
    kernel.set_location(fused.location());
    if fused.schedule() == Some(ScheduleKind::Custom) {
        custom::instantiate(fused, kernel)?;
    } else {
        let plan = ge_schedule::scalar::plan(&fused.computation()?, fused.cores().unwrap_or(1))?;
        let emitter = start(kernel);
        let (numbers, buffers) = arguments(&emitter, kernel, &sizes);
        scalar::emit(&emitter, &plan, &numbers, &buffers);
        finish(kernel);
    }
    definition.erase();
    Ok(())
}

/// An empty kernel with the name of `old`, which is to take its place.
fn successor<'ir>(old: Func<'ir>, buffers: usize, sizes: &Sizes) -> Func<'ir> {
    kernel::create(&Builder::before(old), old.sym_name(), buffers, sizes.dims().len()).set_private()
}

fn start(kernel: Func<'_>) -> Emitter<'_> {
    Emitter::new(kernel.entry(), Builder::at_end(kernel.entry()).located(kernel.location()))
}

/// The core's number followed by the sizes, and the start of each buffer.
fn arguments<'e>(
    emitter: &'e Emitter<'e>,
    kernel: Func<'e>,
    sizes: &Sizes,
) -> (Vec<Num<'e>>, Vec<Address<'e>>) {
    let [buffers, given] = kernel::buffers_and_sizes(kernel);
    // This shows later passes the ranges.
    let clamped = given
        .into_iter()
        .zip(sizes.dims())
        .map(|(size, dim)| emitter.existing(size).max(dim.bounds().0).min(dim.bounds().1));
    (
        [emitter.existing(kernel.entry().argument(0))].into_iter().chain(clamped).collect(),
        buffers.into_iter().map(|buffer| emitter.start_of(buffer)).collect_vec(),
    )
}

fn finish(kernel: Func) {
    kernel.finish(&[]);
    kernel.erase_dead_ops();
}
