//! Lays small gradients side by side so that one collective averages them, and splits large ones.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use ge_collective::{Algorithm, Schedule, Topology};
use ge_target::Target;
use ge_tensor::{DType, TensorType};
use itertools::Itertools;

use super::insert_all_reduce::all_reduce;
use crate::estimate;
use crate::program::{Area, Home, Merger, Program, Task, View, Work};

/// The search cuts at no more places than this, since its time grows with their square.
const MOST_CUTS: usize = 256;
const MOST_PIECES: u64 = 100_000;

/// A collective that averages one whole buffer.
struct Gradient {
    task: usize,
    view: View,
    /// When it and the gradients before it are expected to be complete.
    ready_us: f64,
}

/// `bucket_bytes` of `None` lets the cost model choose, and 0 leaves one collective a gradient.
pub fn run(program: &mut Program, target: &Target, bucket_bytes: Option<u64>) -> Result<()> {
    let Some(topology) = program.parallel.as_ref().map(|parallel| parallel.topology.clone()) else {
        return Ok(());
    };
    if bucket_bytes == Some(0) {
        return Ok(());
    }
    let gradients = gradients(program, target);
    let mut replacements: HashMap<usize, Vec<Task>> =
        gradients.iter().map(|gradient| (gradient.task, Vec::new())).collect();
    let mut moves = Vec::new();
    for dtype in gradients.iter().map(|gradient| gradient.view.ty.dtype).unique() {
        let alike: Vec<_> = gradients.iter().filter(|gradient| gradient.view.ty.dtype == dtype).collect();
        let buckets = match bucket_bytes {
            Some(limit) => fill_to(&alike, limit),
            None => soonest_done(&alike, target, &topology, dtype),
        };
        for members in buckets.into_iter().map(|bucket| &alike[bucket]) {
            let bucket = lay_out(program, members, &mut moves);
            let last = members[members.len() - 1].task;
            let pieces = split(bucket, bucket_bytes.unwrap_or(u64::MAX))?.into_iter();
            replacements.insert(
                last,
                pieces
                    .map(|piece| all_reduce(piece, target, &topology, program.tasks[last].stream))
                    .collect(),
            );
        }
    }

    let tasks = std::mem::take(&mut program.tasks).into_iter().enumerate();
    program.tasks =
        tasks.flat_map(|(index, task)| replacements.remove(&index).unwrap_or_else(|| vec![task])).collect();
    let mut merger = Merger::new(program);
    for (gradient, place) in &moves {
        merger.relocate(gradient, place);
    }
    merger.apply(program);
    Ok(())
}

fn gradients(program: &Program, target: &Target) -> Vec<Gradient> {
    let timed = program.tasks.iter().zip(estimate::end_times(program, target)).enumerate();
    timed
        .filter(|(_, (task, _))| {
            matches!(task.work, Work::AllReduce(_)) && program.is_whole(&task.outputs[0])
        })
        .map(|(index, (task, ready_us))| Gradient { task: index, view: task.outputs[0].clone(), ready_us })
        .collect()
}

/// Starts a new bucket whenever the next gradient would take it past `limit`.
fn fill_to(gradients: &[&Gradient], limit: u64) -> Vec<Range<usize>> {
    let (mut buckets, mut bytes): (Vec<Range<usize>>, u64) = (Vec::new(), 0);
    for (index, gradient) in gradients.iter().enumerate() {
        bytes += gradient.view.bytes();
        match buckets.last_mut() {
            Some(bucket) if bytes <= limit => bucket.end = index + 1,
            _ => {
                buckets.push(index..index + 1);
                bytes = gradient.view.bytes();
            }
        }
    }
    buckets
}

/// The buckets with which the last collective ends soonest, by dynamic programming. A bucket
/// starts once its last gradient is ready and the bucket before it is done.
fn soonest_done(
    gradients: &[&Gradient],
    target: &Target,
    topology: &Topology,
    dtype: DType,
) -> Vec<Range<usize>> {
    let time = collective_time(target, topology, dtype);
    let count = gradients.len();
    let cuts: Vec<usize> = (0..count).step_by(count.div_ceil(MOST_CUTS)).chain([count]).collect();
    let bytes_before: Vec<u64> =
        cuts.iter().map(|&cut| gradients[..cut].iter().map(|g| g.view.bytes()).sum()).collect();
    // For each cut: when all before it can be done, and the previous cut that achieves this.
    let mut best = vec![(0.0f64, 0)];
    for end in 1..cuts.len() {
        let ready = gradients[cuts[end] - 1].ready_us;
        let done =
            |start: usize| (best[start].0.max(ready) + time(bytes_before[end] - bytes_before[start]), start);
        best.push((0..end).map(done).min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is an earlier cut"));
    }
    let ends = std::iter::successors(Some(cuts.len() - 1), |&end| (end > 0).then(|| best[end].1));
    let mut buckets: Vec<_> = ends.tuple_windows().map(|(end, start)| cuts[start]..cuts[end]).collect();
    buckets.reverse();
    buckets
}

/// The time of the quickest algorithm by bytes. Each is close to linear, so two sizes describe it.
fn collective_time(target: &Target, topology: &Topology, dtype: DType) -> impl Fn(u64) -> f64 + use<> {
    const ELEMENTS: usize = 1 << 20;
    let lines = Algorithm::ALL.map(|algorithm| {
        let [small, large] = [0, ELEMENTS].map(|count| {
            Schedule::with_costs(&target.costs, algorithm, topology, count, dtype.bytes()).microseconds()
        });
        (target.costs.launch_us + small, (large - small) / (ELEMENTS * dtype.bytes()) as f64)
    });
    move |bytes| lines.iter().map(|(fixed, slope)| fixed + slope * bytes as f64).fold(f64::INFINITY, f64::min)
}

/// The view of a bucket. If it has several members, it gets a buffer and they are to move into it.
fn lay_out(program: &mut Program, members: &[&Gradient], moves: &mut Vec<(View, View)>) -> View {
    let [first, .., last] = members else { return members[0].view.clone() };
    let bytes = members.iter().map(|member| member.view.bytes()).sum();
    let name = format!("{} to {}", first.view.name, last.view.name);
    let bucket = program.add_buffer(name, flat(first.view.ty.dtype, bytes), Home::Planned(Area::Output));
    let mut place = bucket.clone();
    for member in members {
        moves.push((member.view.clone(), place.clone()));
        place.offset += member.view.bytes();
    }
    bucket
}

fn split(bucket: View, limit: u64) -> Result<Vec<View>> {
    let (bytes, dtype) = (bucket.bytes(), bucket.ty.dtype);
    if bytes <= limit {
        return Ok(vec![bucket]);
    }
    let step = limit - limit % dtype.bytes() as u64;
    ensure!(
        step > 0 && bytes / step <= MOST_PIECES,
        "--bucket-bytes {limit} is too small for the gradient {:?}, which is {}\n  help: it counts bytes; try 1048576",
        bucket.name,
        bucket.ty,
    );
    let piece = |(index, offset): (usize, u64)| View {
        name: format!("{} part {}", bucket.name, index + 1),
        ty: flat(dtype, step.min(bytes - offset)),
        buffer: bucket.buffer,
        offset,
    };
    Ok((0..bytes).step_by(step as usize).enumerate().map(piece).collect())
}

fn flat(dtype: DType, bytes: u64) -> TensorType {
    TensorType::new(dtype, [bytes as usize / dtype.bytes()])
}
