//! `convert-kernel-to-tile`: replaces each kernel's graph ops with the loops of its schedule.

use anyhow::{Context, Result, anyhow};
use ge_ir::func::Func;
use ge_ir::{Builder, Module, Options, Pass};
use ge_kernel::{Engine, Fused, ScheduleKind};
use ge_schedule::Region;
use ge_schedule::tile::Program;
use ge_target::Target;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::template;
use crate::kernel::{IMPLEMENTATION, is_template};
use crate::{Origins, write};

/// Leaves alone the kernels that have no tiles: scalar ones, and those written in `ascend` ops.
pub const PASS: Pass =
    Pass::new("convert-kernel-to-tile", "Generates each NPU kernel's loops over tiles", run);

fn run(module: &mut Module, _: &Options) -> Result<()> {
    let target = ge_kernel::target_of(module)?;
    ge_task::record_configs(module)?;
    let templates = module.functions().into_iter().filter(|&function| is_template(function));
    let templates: FxHashMap<_, _> = templates.map(|template| (template.sym_name(), template)).collect();
    for (definition, fused) in definitions(module)? {
        let (program, origins) = if fused.is_tiled() {
            (generate(fused, &target).with_context(|| fused.place())?, Origins::default())
        } else if let Some(template) = template_of(fused, &templates)? {
            template::instantiate(template, fused, &target).with_context(|| fused.place())?
        } else {
            continue;
        };
        let builder = Builder::before(definition).located(fused.location());
        write::create(&builder, definition.sym_name(), &program, &origins).with_context(|| fused.place())?;
        definition.erase();
    }
    // Each use now has a copy of its own.
    templates.into_values().for_each(|template| template.erase());
    Ok(())
}

/// The NPU kernels that are still graph ops, each with the function that `--plan-memory` made of it.
pub fn definitions(module: &Module) -> Result<Vec<(Func<'_>, Fused<'_>)>> {
    let mut definitions = Vec::new();
    for function in module.functions().into_iter().filter(|&function| !crate::is_kernel(function)) {
        let fused = function.descendants::<Fused>();
        match fused.into_iter().filter(|fused| fused.engine() == Engine::Npu).collect_vec()[..] {
            [] => {}
            [fused] if is_definition(function, fused) => definitions.push((function, fused)),
            [fused, ..] => {
                return Err(fused.error("its memory is not planned\n  help: run --plan-memory first"));
            }
        }
    }
    Ok(definitions)
}

/// Whether the function holds the region and nothing else.
fn is_definition(function: Func, fused: Fused) -> bool {
    let is_alone = function.entry().ops().len() == 2 && fused.schedule().is_some();
    is_alone && fused.inputs() == function.entry().arguments() && fused.outputs() == function.returned()
}

fn generate(fused: Fused, target: &Target) -> Result<Program> {
    let region = Region { computation: &fused.computation()?, uncached: &fused.uncached() };
    ge_schedule::generate_tiles(region, target, &fused.config()).map_err(|reason| {
        anyhow!("{reason}\n  help: compile from the fused IR or the model, to plan it for {}", target.name)
    })
}

fn template_of<'ir>(fused: Fused<'ir>, templates: &FxHashMap<&str, Func<'ir>>) -> Result<Option<Func<'ir>>> {
    if fused.schedule() != Some(ScheduleKind::Custom) {
        return Ok(None);
    }
    match fused.attribute::<ge_ir::Symbol<&str>>(IMPLEMENTATION).with_context(|| fused.place())? {
        Some(ge_ir::Symbol(name)) => match templates.get(name) {
            Some(&template) => Ok(Some(template)),
            None => {
                Err(fused.error(format!("its `{IMPLEMENTATION}` is @{name}, which is not a tile kernel")))
            }
        },
        None => Ok(fused.custom_op().and_then(|op| templates.get(op.op_type()).copied())),
    }
}
