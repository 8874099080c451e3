//! Puts independent tasks on different streams, where a model of the chip shows a gain.
//!
//! The list is cut at the tasks that nothing can run beside. Each stretch between two cuts is
//! tried on several numbers of streams, with and without sharing out the cores, and simulated.

mod happens_before;
mod machine;
mod simulate;

use std::ops::Range;

pub use happens_before::{HappensBefore, Slot};
pub use machine::{Cost, Engine, Machine};
pub use simulate::{Job, end_times};

/// Streams cost memory and estimates err, so a plan must take at most this share of the time of
/// a simpler one to replace it.
const WORTH_MORE_STREAMS: f64 = 0.97;
/// Other core counts mean other tiles, whose estimates err apart from the first ones.
const WORTH_FEWER_CORES: f64 = 0.88;

/// The tasks to assign.
pub trait Workload {
    /// For each task, the earlier tasks that it depends on.
    fn dependences(&self) -> &[Vec<usize>];

    /// The cost of `task` if it may take at most `max_cores` whole cores, or their part of one
    /// kind. It may take more if it has to.
    fn cost(&mut self, task: usize, max_cores: usize) -> Cost;
}

/// For each task, its stream and the `max_cores` that its cost was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamPlan {
    pub streams: Vec<usize>,
    pub max_cores: Vec<usize>,
}

impl StreamPlan {
    fn serial(tasks: usize, machine: Machine) -> Self {
        Self { streams: vec![0; tasks], max_cores: vec![machine.cores; tasks] }
    }
}

/// Assigns tasks to at most `max_streams` streams.
pub fn assign_streams(workload: &mut impl Workload, machine: Machine, max_streams: usize) -> StreamPlan {
    let mut plan = StreamPlan::serial(workload.dependences().len(), machine);
    if max_streams < 2 {
        return plan;
    }
    for tasks in stretches(workload.dependences()) {
        let within =
            |earlier: &Vec<usize>| earlier.iter().filter_map(|task| task.checked_sub(tasks.start)).collect();
        let dependences = workload.dependences()[tasks.clone()].iter().map(within).collect();
        let best = Stretch { workload, machine, first: tasks.start, dependences }.best_plan(max_streams);
        plan.streams[tasks.clone()].copy_from_slice(&best.streams);
        plan.max_cores[tasks].copy_from_slice(&best.max_cores);
    }
    plan
}

/// The runs of tasks between those that follow every earlier task and precede every later one.
fn stretches(dependences: &[Vec<usize>]) -> Vec<Range<usize>> {
    let count = dependences.len();
    let mut first_successor = vec![count; count];
    let mut precedes_the_rest = vec![false; count];
    // The least, over the later tasks, of one more than the last task that each depends on.
    let mut reach = count;
    for task in (0..count).rev() {
        precedes_the_rest[task] = reach > task;
        reach = reach.min(dependences[task].iter().max().map_or(0, |last| last + 1));
        for &earlier in &dependences[task] {
            first_successor[earlier] = task;
        }
    }

    let (mut stretches, mut start, mut all_joined_at) = (Vec::new(), 0, 0);
    for task in 0..count {
        if all_joined_at <= task && precedes_the_rest[task] {
            stretches.push(start..task);
            start = task + 1;
        }
        all_joined_at = all_joined_at.max(first_successor[task]);
    }
    stretches.push(start..count);
    stretches.retain(|tasks| tasks.len() > 1);
    stretches
}

/// Tasks between two cuts, numbered from 0.
struct Stretch<'a, W> {
    workload: &'a mut W,
    machine: Machine,
    first: usize,
    dependences: Vec<Vec<usize>>,
}

impl<W: Workload> Stretch<'_, W> {
    fn best_plan(&mut self, max_streams: usize) -> StreamPlan {
        let serial = StreamPlan::serial(self.dependences.len(), self.machine);
        let costs = self.costs(&serial);
        let (mut best_time, mut best) = (self.time(&serial), serial.clone());
        let mut count = 1;
        while count < max_streams {
            count = (2 * count).min(max_streams);
            let (streams, busy) = self.earliest_streams(&costs, count);
            let all_used = streams.contains(&(count - 1));
            let shared = StreamPlan { streams: streams.clone(), max_cores: self.shares(&costs, &busy) };
            for plan in [StreamPlan { streams, ..serial.clone() }, shared] {
                let newly_shared = plan.max_cores != serial.max_cores && best.max_cores == serial.max_cores;
                let worth = if newly_shared { WORTH_FEWER_CORES } else { WORTH_MORE_STREAMS };
                let time = self.time(&plan);
                if time < worth * best_time {
                    (best_time, best) = (time, plan);
                }
            }
            if !all_used {
                break;
            }
        }
        best
    }

    fn costs(&mut self, plan: &StreamPlan) -> Vec<Cost> {
        let caps = plan.max_cores.iter().enumerate();
        caps.map(|(task, &max_cores)| self.workload.cost(self.first + task, max_cores)).collect()
    }

    fn time(&mut self, plan: &StreamPlan) -> f64 {
        let costs = self.costs(plan);
        let job = |task: usize| Job {
            cost: costs[task],
            stream: plan.streams[task],
            after: &self.dependences[task],
        };
        end_times(&(0..costs.len()).map(job).collect::<Vec<_>>(), self.machine)
            .into_iter()
            .fold(0.0, f64::max)
    }

    /// Gives each task the stream where it would start first if cores were plentiful. Returns the
    /// streams, and when each task would run.
    fn earliest_streams(&self, costs: &[Cost], count: usize) -> (Vec<usize>, Vec<Range<f64>>) {
        let mut free_at = vec![0.0f64; count];
        let (mut streams, mut busy): (Vec<usize>, Vec<Range<f64>>) = (Vec::new(), Vec::new());
        for (earlier, cost) in self.dependences.iter().zip(costs) {
            let latest = earlier.iter().copied().max_by(|&a, &b| busy[a].end.total_cmp(&busy[b].end));
            let ready = latest.map_or(0.0, |task| busy[task].end);
            // On a tie, staying on the stream of the last operand saves an event.
            let choices = latest.map(|task| streams[task]).into_iter().chain(0..count);
            let start_on = |stream: usize| free_at[stream].max(ready);
            let stream = choices.min_by(|&a, &b| start_on(a).total_cmp(&start_on(b))).unwrap_or(0);
            let start = start_on(stream);
            free_at[stream] = start + self.machine.launch + cost.time;
            streams.push(stream);
            busy.push(start..free_at[stream]);
        }
        (streams, busy)
    }

    /// Divides the cores by the number of tasks that want their kind, on average, while each task runs.
    fn shares(&self, costs: &[Cost], busy: &[Range<f64>]) -> Vec<usize> {
        let [cubes, vectors] = [0, 1].map(|kind| rivals(busy, |task| costs[task].engine.cores()[kind] > 0));
        // Powers of two keep the number of distinct kernels low.
        let share = |(a, b): (usize, usize)| (self.machine.cores / a.max(b).next_power_of_two()).max(1);
        cubes.into_iter().zip(vectors).map(share).collect()
    }
}

/// For each task that `competes`, how many such run at once while it does, on average.
fn rivals(busy: &[Range<f64>], competes: impl Fn(usize) -> bool) -> Vec<usize> {
    let mut changes: Vec<(f64, usize, f64)> = (0..busy.len())
        .filter(|&task| competes(task))
        .flat_map(|task| [(busy[task].start, task, 1.0), (busy[task].end, task, -1.0)])
        .collect();
    changes.sort_by(|a, b| a.0.total_cmp(&b.0));
    // A task's demand is the integral of the number of running tasks from its start to its end.
    let mut demand = vec![0.0; busy.len()];
    let (mut now, mut running, mut integral) = (0.0, 0.0, 0.0);
    for (time, task, change) in changes {
        integral += running * (time - now);
        demand[task] -= change * integral;
        (now, running) = (time, running + change);
    }
    demand
        .iter()
        .zip(busy)
        .map(|(demand, busy)| (demand / (busy.end - busy.start)).round() as usize)
        .collect()
}
