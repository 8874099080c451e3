//! Estimates how long tasks take on their streams, when they compete for cores and memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::machine::{Cost, Engine, Machine};
use crate::dependence::successors;

/// A task to simulate.
pub struct Job<'a> {
    pub cost: Cost,
    pub stream: usize,
    /// The earlier jobs that it depends on.
    pub after: &'a [usize],
}

/// The time at which each job ends. Jobs get their engines in the order that they are ready.
pub fn end_times(jobs: &[Job], machine: Machine) -> Vec<f64> {
    let mut last_on_stream = vec![None; jobs.iter().map(|job| job.stream + 1).max().unwrap_or(0)];
    let dependences: Vec<Vec<usize>> = (jobs.iter().enumerate())
        .map(|(index, job)| {
            job.after.iter().copied().chain(last_on_stream[job.stream].replace(index)).collect()
        })
        .collect();
    let successors = successors(&dependences);
    let mut waiting_for: Vec<usize> = dependences.iter().map(Vec::len).collect();
    let mut ready_at = vec![0.0f64; jobs.len()];
    // Times are not negative, so their bits sort as they do.
    let mut ready: BinaryHeap<_> = (0..jobs.len())
        .filter(|&index| waiting_for[index] == 0)
        .map(|index| Reverse((0u64, index)))
        .collect();

    let cores = Engine::Cores(machine.cores).cores().map(|count| vec![0.0; count]);
    let mut chip = Chip { launch: machine.launch, cores, host: 0.0, link: 0.0, memory: 0.0 };
    let mut ends = vec![0.0; jobs.len()];
    while let Some(Reverse((_, index))) = ready.pop() {
        let end = chip.run(jobs[index].cost, ready_at[index]);
        ends[index] = end;
        for &next in &successors[index] {
            ready_at[next] = ready_at[next].max(end);
            waiting_for[next] -= 1;
            if waiting_for[next] == 0 {
                ready.push(Reverse((ready_at[next].to_bits(), next)));
            }
        }
    }
    ends
}

/// When each resource is next free.
struct Chip {
    launch: f64,
    /// The Cube cores and the Vector cores, each in ascending order.
    cores: [Vec<f64>; 2],
    host: f64,
    link: f64,
    memory: f64,
}

impl Chip {
    /// Books a task that is ready at `ready`, and returns when it ends.
    fn run(&mut self, cost: Cost, ready: f64) -> f64 {
        let take_turn = |free_at: &mut f64| {
            *free_at = free_at.max(ready) + cost.time;
            *free_at
        };
        match cost.engine {
            Engine::Host => take_turn(&mut self.host),
            Engine::Link => take_turn(&mut self.link),
            Engine::Cores(_) | Engine::Cubes(_) | Engine::Vectors(_) => {
                let counts = cost.engine.cores();
                let last_free = self
                    .cores
                    .iter()
                    .zip(counts)
                    .filter_map(|(cores, count)| cores.iter().take(count).next_back());
                let start = last_free.copied().fold(ready + self.launch, f64::max);
                self.memory = self.memory.max(start) + cost.memory_time;
                let end = self.memory.max(start + cost.time);
                for (cores, count) in self.cores.iter_mut().zip(counts) {
                    cores.iter_mut().take(count).for_each(|free_at| *free_at = end);
                    cores.sort_by(f64::total_cmp);
                }
                end
            }
        }
    }
}
