//! `tile-kernels`: replaces each NPU kernel's graph ops with the code that its schedule generates.

use anyhow::{Context, Result, anyhow};
use ge_ir::{Builder, Module, Options, Pass, func};
use ge_kernel::{Engine, Fused, ScheduleKind};
use ge_schedule::tile;
use ge_target::Target;
use itertools::Itertools;

use crate::custom::SIGNATURE;
use crate::emit::Emitter;
use crate::{custom, kernel, program, scalar};

pub const PASS: Pass = Pass::new("tile-kernels", "Generates each NPU kernel's loops and instructions", run);

fn run(module: &mut Module, _: &Options) -> Result<()> {
    let target = ge_kernel::target_of(module)?;
    ge_task::record_configs(module)?;
    for function in module.functions() {
        let fused = function.descendants::<Fused>();
        let on_npu = fused.into_iter().filter(|fused| fused.engine() == Engine::Npu).collect_vec();
        match on_npu[..] {
            [] => {}
            [fused] if is_definition(function, fused) => {
                tile(function, fused, &target).with_context(|| fused.place())?;
            }
            [fused, ..] => {
                return Err(fused.error("its memory is not planned\n  help: run --plan-memory first"));
            }
        }
    }
    // Each use of a hand-written kernel now has a copy of its own.
    for written in module.functions().into_iter().filter(|function| function.has_attribute(SIGNATURE)) {
        written.erase();
    }
    Ok(())
}

/// Whether the function is what `--plan-memory` makes of a kernel: its region and nothing else.
fn is_definition(function: func::Func, fused: Fused) -> bool {
    let is_alone = function.entry().ops().len() == 2 && fused.schedule().is_some();
    is_alone && fused.inputs() == function.entry().arguments() && fused.outputs() == function.returned()
}

fn tile<'ir>(definition: func::Func<'ir>, fused: Fused<'ir>, target: &Target) -> Result<()> {
    let tensors = fused.inputs().len() + fused.outputs().len();
    let has_workspace = fused.workspace_bytes().is_some_and(|bytes| bytes > 0);
    let builder = Builder::before(definition).located(fused.location());
    let kernel = kernel::create(&builder, definition.sym_name(), tensors + usize::from(has_workspace));
    kernel.set_private();
    match fused.schedule() {
        Some(ScheduleKind::Custom) => custom::instantiate(fused, kernel)?,
        _ => generate(fused, kernel, target)?,
    }
    definition.erase();
    Ok(())
}

fn generate(fused: Fused, kernel: func::Func, target: &Target) -> Result<()> {
    let region = ge_graph::block_computation(fused.body().block())?;
    let cores = fused.cores().unwrap_or(1);
    let scalar_plan;
    let emitter = Emitter::new(kernel.entry(), Builder::at_end(kernel.entry()).located(fused.location()));
    let arguments = kernel.entry().arguments();
    let core = emitter.existing(arguments[0]);
    let buffers = arguments[1..].iter().map(|&buffer| emitter.start_of(buffer)).collect_vec();
    if fused.is_tiled() {
        let mut tiles = ge_schedule::generate_tiles(&region, target, &fused.config())?;
        tile::pipeline_loops(&mut tiles);
        tile::expand_maps(&mut tiles);
        let generated = tile::lower(&tiles, cores).map_err(|fault| anyhow!(fault.reason))?;
        program::emit(&emitter, &generated, core, &buffers, &[])?;
    } else {
        scalar_plan = ge_schedule::scalar::plan(&region, cores)?;
        scalar::emit(&emitter, &scalar_plan, core, &buffers);
    }
    kernel.finish(&[]);
    kernel.erase_dead_ops();
    Ok(())
}
