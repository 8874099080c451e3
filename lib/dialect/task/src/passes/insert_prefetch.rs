//! Reads later kernels' weights into L2 while DRAM would idle: during launches, start-ups and
//! kernels that compute.

use std::collections::HashSet;

use ge_ir::Statistic;
use ge_target::{PREFETCH_BYTES, Target};
use ge_tensor::{DType, TensorType};

use crate::estimate;
use crate::program::{Home, Marker, Program, Task, View, Work};

const PREFETCHES: Statistic = Statistic::new("prefetches", "Prefetch tasks that were added");
const BYTES: Statistic = Statistic::new("bytes", "What they read together");

/// A prefetch pays if DRAM would take this share of its kernel's time for those bytes.
const WORTH_A_TASK: f64 = 0.02;
/// The share of L2 that may be touched between a prefetch and its kernel.
const L2_SHARE: f64 = 0.5;

pub fn run(program: &mut Program, target: &Target, max_streams: usize) {
    if program.tasks.iter().any(|task| task.work == Work::Prefetch) {
        return;
    }
    let first_stream = program.tasks.iter().map(|task| task.stream + 1).max().unwrap_or(0);
    // Each reads at one core's rate, so more than these could only wait for DRAM.
    let streams = max_streams
        .saturating_sub(first_stream)
        .min((target.dram_rate / target.gm_read_rate).max(1) as usize);
    let planner = Planner { program, target, first_stream, free_at: vec![0.0; streams], planned: Vec::new() };
    let mut planned = planner.plan().into_iter().peekable();
    for (index, task) in std::mem::take(&mut program.tasks).into_iter().enumerate() {
        while let Some((_, prefetch)) = planned.next_if(|(before, _)| *before == index) {
            PREFETCHES.add(1);
            BYTES.add(prefetch.inputs[0].bytes() as usize);
            program.tasks.push(prefetch);
        }
        program.tasks.push(task);
    }
}

/// Times are estimates, in microseconds.
struct Planner<'a> {
    program: &'a Program,
    target: &'a Target,
    first_stream: usize,
    /// For each stream of prefetches.
    free_at: Vec<f64>,
    /// Each with the index of the task that it is issued before.
    planned: Vec<(usize, Task)>,
}

/// Where and when the prefetches for one kernel may run.
#[derive(Clone, Copy)]
struct Window {
    before: usize,
    opens: f64,
    closes: f64,
    least_bytes: u64,
}

impl Planner<'_> {
    fn plan(mut self) -> Vec<(usize, Task)> {
        let Self { program, target, .. } = self;
        let mut ends = estimate::end_times(program, target);
        let dram_bytes_per_us = (target.dram_rate * target.clock_mhz) as f64;
        let touched = |task: &Task| task.views().map(View::bytes).sum::<u64>();
        let (mut seen, mut before, mut in_window, mut depth) = (HashSet::new(), 0, 0, 0);
        let (mut opens, mut dram_busy, mut saved) = (0.0, 0.0, 0.0);
        for (index, task) in program.tasks.iter().enumerate() {
            in_window += touched(task);
            // All streams meet at a marker, so a prefetch cannot run across one.
            let is_barrier = task.marker().is_some();
            while before <= index && (is_barrier || in_window as f64 > L2_SHARE * target.l2_bytes() as f64) {
                in_window -= touched(&program.tasks[before]);
                if is_barrier || matches!(program.tasks[before].work, Work::Launch(_)) {
                    opens = ends[before];
                }
                before += 1;
            }
            match task.marker() {
                Some(Marker::While) => depth += 1,
                Some(Marker::EndWhile) => depth -= 1,
                _ => {}
            }
            let cost = estimate::task(program, task, target);
            let is_weight = |view: &&View| matches!(program.buffers[view.buffer].home, Home::Weight(_));
            let weights: Vec<_> = task
                .inputs
                .iter()
                .filter(is_weight)
                .filter(|view| seen.insert((view.buffer, view.offset)))
                .collect();
            // The estimate leaves out what a kernel has no time to read, such as most rows of a table.
            let most_read = (cost.memory_time * dram_bytes_per_us) as u64 + PREFETCH_BYTES;
            let is_read_whole = |view: &&View| view.bytes() <= most_read;
            // After its first round, a loop finds its weights in L2.
            if matches!(task.work, Work::Launch(_)) && depth == 0 && before < index {
                let window = Window {
                    before,
                    opens,
                    closes: ends[index] - saved - cost.time,
                    least_bytes: PREFETCH_BYTES.max((WORTH_A_TASK * cost.time * dram_bytes_per_us) as u64),
                };
                let mut idle_bytes = ((window.closes - dram_busy) * dram_bytes_per_us) as u64;
                for weight in weights.into_iter().filter(is_read_whole) {
                    let bytes = self.prefetch(weight, idle_bytes, window);
                    idle_bytes -= bytes;
                    // The kernel gains at most that time, and less the more of it is spent computing.
                    saved += bytes as f64 / dram_bytes_per_us * cost.memory_time / cost.time;
                }
            }
            dram_busy += cost.memory_time;
            ends[index] -= saved;
        }
        self.planned
    }

    /// Plans as much of a weight as can arrive in time, and returns how many bytes that is.
    fn prefetch(&mut self, weight: &View, most_bytes: u64, window: Window) -> u64 {
        let move_us = self.target.microseconds(self.target.prefetch_cycles(PREFETCH_BYTES));
        let (wanted, mut done) = (weight.bytes().min(most_bytes / PREFETCH_BYTES * PREFETCH_BYTES), 0);
        while wanted - done >= window.least_bytes {
            let start_on =
                |stream: usize| self.free_at[stream].max(window.opens) + self.target.costs.launch_us;
            let room = |stream: usize| ((window.closes - start_on(stream)) / move_us) as u64 * PREFETCH_BYTES;
            // The first stream that can take it all, so that few are used, or else the one that takes most.
            let streams = (0..self.free_at.len()).map(|stream| (stream, room(stream).min(wanted - done)));
            let best = streams.rev().max_by_key(|&(_, bytes)| bytes);
            let Some((stream, bytes)) = best.filter(|&(_, bytes)| bytes >= window.least_bytes) else { break };
            self.free_at[stream] =
                start_on(stream) + self.target.microseconds(self.target.prefetch_cycles(bytes));

            let mut part = weight.clone();
            if bytes < weight.bytes() {
                (part.ty, part.offset) = (TensorType::new(DType::U8, [bytes as usize]), weight.offset + done);
            }
            let task = Task::new(format!("prefetch {}", weight.name), Work::Prefetch, vec![part], Vec::new());
            self.planned.push((window.before, Task { stream: self.first_stream + stream, ..task }));
            done += bytes;
        }
        done
    }
}
