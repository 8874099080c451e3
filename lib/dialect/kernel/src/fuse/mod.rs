//! Runs the fusion engine on the IR.

mod explain;
mod read;
mod record;
mod settings;
mod siblings;
mod write;

use anyhow::Result;
use ge_fusion::{Fusion, Step};
use ge_graph::{Custom, Primitive, SIMPLIFY};
use ge_ir::func::Func;
use ge_ir::{Block, Builder, Mapping, Module, Operation, Options, Pass};
use itertools::Itertools;
pub use record::{not_fused, rule_counts};
pub use settings::{OPTIONS, Settings};
pub use siblings::MERGE_SIBLINGS;

use crate::Fused;
use crate::estimate::ByWeights;

pub const FORM_KERNELS: Pass =
    Pass::new("form-kernels", "Groups graph ops into kernels", |module, options| {
        form_kernels(module, &Settings::from_options(options)?)
    })
    .with_options(OPTIONS);

pub const NORMALISE: Pass =
    Pass::new("normalise", "Runs simplify-graph, unless the graph is already fused", normalise)
        .with_steps(&[SIMPLIFY]);

fn normalise(module: &mut Module, options: &Options) -> Result<()> {
    let is_loose = |function: &Func| open_blocks(**function).into_iter().any(has_loose_ops);
    if module.operation().descendants::<Fused>().is_empty() && module.functions().iter().any(is_loose) {
        module.run(&SIMPLIFY, options)?;
    }
    Ok(())
}

/// Puts each op that computes into a `kernel.fused`, and records in the module what did not fuse.
pub fn form_kernels(module: &Module, settings: &Settings) -> Result<()> {
    let fusions = regroup(module, settings)?;
    if fusions.iter().flat_map(|fusion| &fusion.steps).any(|step| matches!(step, Step::Kernel(_))) {
        let notices = settings.notices.iter().chain(fusions.iter().flat_map(|fusion| &fusion.notices));
        notices.unique().for_each(|notice| tracing::warn!("{notice}"));
        record::append(module, &fusions)?;
    }
    Ok(())
}

/// Forms kernels from the ops that are in none.
pub fn regroup(module: &Module, settings: &Settings) -> Result<Vec<Fusion>> {
    let costs = ByWeights::new(module, settings.are_joined)?;
    let mut names = write::Names::of(module);
    let mut fusions = Vec::new();
    for function in module.functions() {
        if !open_blocks(*function).into_iter().any(has_loose_ops) {
            continue;
        }
        function.erase_dead_ops();
        for block in open_blocks(*function).into_iter().filter(|&block| has_loose_ops(block)) {
            copy_generators_into(block);
            let read = read::BlockGraph::new(block, settings)?;
            let fusion = ge_fusion::fuse(&read.graph, &settings.rules, &costs);
            explain::explain(&fusion, &read.ops);
            write::apply(read, &fusion, &mut names);
            fusions.push(fusion);
        }
    }
    Ok(fusions)
}

fn has_loose_ops(block: Block) -> bool {
    block.ops().into_iter().any(|op| op.is::<Custom>() || Primitive::of(op).is_some())
}

/// The blocks inside `op` that are not in a kernel, inner ones first.
fn open_blocks(op: Operation<'_>) -> Vec<Block<'_>> {
    let mut blocks = Vec::new();
    for block in op.blocks() {
        let holders =
            block.ops().into_iter().filter(|inner| inner.region_count() > 0 && !inner.is::<Fused>());
        blocks.extend(holders.flat_map(open_blocks));
        blocks.push(block);
    }
    blocks
}

/// A splat from outside a branch or a loop would otherwise have to be stored.
fn copy_generators_into(block: Block) {
    let builder = Builder::at_start(block);
    let mut copies = Mapping::new();
    for op in block.ops().into_iter().filter(|&op| Primitive::of(op).is_some()) {
        for (index, operand) in op.operands().into_iter().enumerate() {
            let outer =
                operand.defining_op().filter(|outer| outer.block() != block && outer.operand_count() == 0);
            if let Some(generator) = outer.filter(|&outer| Primitive::of(outer).is_some()) {
                if !copies.contains_key(&operand) {
                    builder.clone_op(generator, &mut copies);
                }
                op.set_operand(index, copies[&operand]);
            }
        }
    }
}
