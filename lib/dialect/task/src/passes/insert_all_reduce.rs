//! Makes a training step data-parallel: each gradient is averaged as soon as it is complete.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use ge_collective::{Schedule, Topology};
use ge_model::Parallel;
use ge_target::Target;

use crate::estimate;
use crate::program::{Area, Home, Marker, Program, Task, View, Work};

/// With `overlap` the collectives get a stream of their own. Without it they follow all else.
pub fn run(program: &mut Program, target: &Target, parallel: Parallel, overlap: bool) -> Result<()> {
    for &output in &parallel.averaged {
        let View { name, ty, .. } = &program.outputs[output];
        ensure!(
            ty.dtype.is_float(),
            "the gradient {name:?} is {ty}, and only floats can be averaged\n  help: narrow --gradients"
        );
    }
    if parallel.topology.ranks() > 1 {
        let mut gradients = isolate(program, &parallel.averaged);
        sort_by_readiness(program, target, &mut gradients);
        insert(program, target, gradients, &parallel.topology, overlap);
    }
    program.parallel = Some(parallel);
    Ok(())
}

/// The task that averages `data`, by the quickest algorithm for its size.
pub fn all_reduce(data: View, target: &Target, topology: &Topology, stream: usize) -> Task {
    let element_bytes = data.ty.dtype.bytes();
    let algorithm = Schedule::quickest_with_costs(
        &target.costs,
        topology,
        data.bytes() as usize / element_bytes,
        element_bytes,
    )
    .algorithm();
    let name = format!("average {}", data.name);
    Task { stream, ..Task::new(name, Work::AllReduce(algorithm), vec![data.clone()], vec![data]) }
}

/// Gives the gradients whole buffers that hold no other output, and returns each buffer once.
/// Averaging works in place, and must not change an input, a weight or a rank's own results.
fn isolate(program: &mut Program, averaged: &[usize]) -> Vec<View> {
    let is_gradient: HashSet<usize> = averaged.iter().copied().collect();
    let others = program.outputs.iter().enumerate().filter(|(output, _)| !is_gradient.contains(output));
    let shared: HashSet<_> = others.map(|(_, view)| view.buffer).collect();
    let (mut gradients, mut seen) = (Vec::new(), HashSet::new());
    for &output in averaged {
        let view = program.outputs[output].clone();
        let is_of_its_buffer = program.buffers[view.buffer].ty.dtype == view.ty.dtype;
        if program.area(&view).is_none() || shared.contains(&view.buffer) || !is_of_its_buffer {
            let own = program.add_buffer(view.name.clone(), view.ty.clone(), Home::Planned(Area::Output));
            program.tasks.push(Task::copy(format!("copy {}", view.name), view, own.clone()));
            program.outputs[output] = own;
        }
        let View { name, buffer, .. } = program.outputs[output].clone();
        if program.buffers[buffer].bytes() > 0 && seen.insert(buffer) {
            gradients.push(View { name, ..program.whole(buffer) });
        }
    }
    gradients
}

/// With several streams, that need not be the order of the list.
fn sort_by_readiness(program: &Program, target: &Target, gradients: &mut [View]) {
    let (users, ends) = (program.users(), estimate::end_times(program, target));
    let ready = |view: &View| users[view.buffer].iter().map(|&task| ends[task]).fold(0.0, f64::max);
    gradients.sort_by(|a, b| ready(a).total_cmp(&ready(b)));
}

fn insert(program: &mut Program, target: &Target, gradients: Vec<View>, topology: &Topology, overlap: bool) {
    let users = program.users();
    let last_user = |view: &View| users[view.buffer].last().copied().unwrap_or(0);
    let stream =
        if overlap { program.tasks.iter().map(|task| task.stream + 1).max().unwrap_or(0) } else { 0 };
    let end = program.tasks.len().saturating_sub(1);
    let mut after: HashMap<usize, Vec<Task>> = HashMap::new();
    let mut position = if overlap { 0 } else { end };
    for gradient in gradients {
        position = position.max(last_user(&gradient));
        after.entry(position).or_default().push(all_reduce(gradient, target, topology, stream));
    }

    // Ranks may take different branches, so a collective waits until none is open.
    let (mut depth, mut pending) = (0, Vec::new());
    for (index, task) in std::mem::take(&mut program.tasks).into_iter().enumerate() {
        match task.marker() {
            Some(Marker::If | Marker::While) => depth += 1,
            Some(Marker::EndIf | Marker::EndWhile) => depth -= 1,
            _ => {}
        }
        program.tasks.push(task);
        pending.extend(after.remove(&index).unwrap_or_default());
        if depth == 0 {
            program.tasks.append(&mut pending);
        }
    }
}
