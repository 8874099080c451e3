//! What an export cannot hold, said before any of it is generated.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use ge_model::{Action, Body, Model, Region, SourceNode, Task};
use ge_ops::{Computation, Op};
use ge_tensor::{DType, Layout};
use itertools::Itertools;

/// How many tasks an error lists.
const MOST_LISTED: usize = 20;

pub fn check(model: &Model, regions: &[HashMap<String, Computation>]) -> Result<()> {
    if let Body::Open(script) = &model.body {
        if let Some(port) = model.inputs.iter().find(|port| !port.ty.is_fixed()) {
            bail!(
                "an export needs fixed shapes, and input \"{}\" is {}\n  help: give its sizes with --input-shape, or \
                 list gears with --dynamic-batch-size or --dynamic-dims",
                port.name,
                port.ty
            );
        }
        let on_host = script.kernels.iter().filter(|kernel| kernel.on_host);
        ensure_none_on_host(on_host.map(|kernel| (named(&kernel.name, &kernel.nodes), &kernel.reason)))?;
        bail!(
            "an export needs fixed shapes, and this model's data decides some\n  help: cut it short with --out-nodes"
        );
    }
    ensure!(
        model.parallel().is_none(),
        "an export runs on one device\n  help: leave out --data-parallel and --rank-table"
    );
    if let Some(port) =
        model.inputs.iter().chain(&model.outputs).find(|port| port.ty.layout != Layout::RowMajor)
    {
        bail!("an export takes and gives row-major tensors, and \"{}\" is {}", port.name, port.ty);
    }
    ensure!(regions.len() == model.executables().len(), "internal fault: a gear's regions are missing");
    for (executable, regions) in model.executables().iter().zip(regions) {
        let tasks = executable.tasks.tasks();
        let on_host = tasks.iter().filter(|task| matches!(task.action, Action::Host(_) | Action::Custom(_)));
        ensure_none_on_host(on_host.map(|task| (describe(task), &task.reason)))?;
        for task in tasks {
            let is_in_gm =
                task.inputs.iter().chain(&task.outputs).all(|operand| operand.address.region != Region::Host);
            ensure!(
                is_in_gm,
                "{}: it needs the host's memory, which an export does not have",
                describe(task)
            );
            let Some(launch) = task.launch() else { continue };
            let Some(region) = regions.get(&launch.symbol) else {
                bail!(
                    "{}: a hand-written kernel cannot be exported\n  help: write the op in graph ops, in --custom-ops",
                    describe(task)
                );
            };
            ensure!(
                !region.nodes.iter().any(|node| matches!(node.op, Op::Aipp { .. })),
                "Triton cannot reach AIPP\n  help: leave out --aipp, and preprocess the images yourself"
            );
        }
    }
    Ok(())
}

fn ensure_none_on_host<'a>(tasks: impl Iterator<Item = (String, &'a Option<String>)>) -> Result<()> {
    let line = |(nodes, reason): (String, &Option<String>)| match reason {
        Some(reason) => format!("\n    {nodes}: {reason}"),
        None => format!("\n    {nodes}"),
    };
    let mut lines = tasks.map(line).collect_vec();
    if lines.len() > MOST_LISTED {
        let rest = lines.drain(MOST_LISTED..).count();
        lines.push(format!("\n    and {rest} more"));
    }
    ensure!(
        lines.is_empty(),
        "an export has only kernels, and these nodes need the host:{}\n  help: end the model before them with \
         --out-nodes, and compute them yourself",
        lines.concat()
    );
    Ok(())
}

/// Names the first task with a type that Huawei's compiler lacks. Other Triton compilers have them all.
pub fn foreign_types(model: &Model, regions: &[HashMap<String, Computation>]) -> Option<String> {
    model.executables().iter().zip(regions).find_map(|(executable, regions)| {
        executable.tasks.tasks().into_iter().find_map(|task| {
            let region = regions.get(&task.launch()?.symbol)?;
            let mut types = region.inputs.iter().chain(region.nodes.iter().map(|node| &node.ty));
            let dtype = types.find(|ty| matches!(ty.dtype, DType::F64 | DType::U64))?.dtype;
            Some(format!(
                "{}: triton-ascend has no {dtype}, so this export needs a GPU's Triton",
                describe(task)
            ))
        })
    })
}

pub fn describe(task: &Task) -> String {
    named(&task.name, &task.nodes)
}

fn named(task: &str, nodes: &[SourceNode]) -> String {
    match nodes {
        [] => format!("task {task:?}"),
        _ => nodes.iter().map(|node| format!("node {:?} ({})", node.name, node.op_type)).join(", "),
    }
}
