//! The chip's one timeline: dispatches, launches, the streams, each core's pipes, L2 and DRAM.
//!
//! Values are computed apart from it, in issue order. It learns of a run of tasks ahead, and is played
//! as far as their work is known, so that it holds the scripts of few tasks at a time.

mod cores;
mod job;
mod order;
mod simulate;
#[cfg(test)]
mod tests;

use ge_emulator::L2;
use ge_target::Target;
pub use job::{Collective, Job, Span, Work};
pub use order::Order;

use self::simulate::{Node, Simulation};

pub struct Timeline<'a> {
    target: &'a Target,
    sink: bool,
    l2: L2,
    /// The cycle at which the streams last met.
    met_at: f64,
    open: Option<Simulation<'a>>,
    /// The open jobs whose work has been supplied.
    supplied: usize,
}

impl<'a> Timeline<'a> {
    pub fn new(target: &'a Target, sink: bool) -> Self {
        Self { target, sink, l2: L2::new(target), met_at: 0.0, open: None, supplied: 0 }
    }

    /// Announces all that comes before the streams next meet.
    pub fn open(&mut self, jobs: &[Job]) {
        let delay_us = self.target.costs.launch_us;
        let node = |job: &Job| Node { stream: job.stream, after: job.after.clone(), delay_us, work: None };
        let mut nodes = jobs.iter().map(node).collect();
        self.add_dispatches(jobs, &mut nodes);
        (self.open, self.supplied) = (Some(Simulation::new(self.target, nodes, self.met_at)), 0);
    }

    /// Gives the next job its work.
    pub fn supply(&mut self, work: Work) {
        let simulation = self.open.as_mut().expect("its job has been announced");
        simulation.supply(self.supplied, work);
        self.supplied += 1;
        simulation.play(&mut self.l2);
    }

    /// Lets all streams end, and then `pause_us` pass. Returns a span for each job.
    pub fn meet(&mut self, pause_us: f64) -> Vec<Span> {
        let (mut spans, end) = self.open.take().map_or((Vec::new(), self.met_at), Simulation::finish);
        spans.truncate(self.supplied);
        self.met_at = end + pause_us * self.target.clock_mhz as f64;
        spans
    }

    /// When the streams last met.
    pub fn met_us(&self) -> f64 {
        self.met_at / self.target.clock_mhz as f64
    }

    /// The host dispatches one run after another. A sunk run goes on until a task needs something
    /// that the host does after dispatching the run.
    fn add_dispatches(&self, jobs: &[Job], nodes: &mut Vec<Node>) {
        let mut first_of_run = None;
        for (index, job) in jobs.iter().enumerate().filter(|(_, job)| !job.by_host) {
            let is_new_host_work = |earlier: &usize| jobs[*earlier].by_host && Some(*earlier) > first_of_run;
            let mut after: Vec<_> = job.after.iter().copied().filter(is_new_host_work).collect();
            if !self.sink || first_of_run.is_none() || !after.is_empty() {
                after.extend(first_of_run.map(|_| nodes.len() - 1));
                let work = Some(Work::Pause { microseconds: self.target.costs.dispatch_us });
                nodes.push(Node { stream: job.stream, after, delay_us: 0.0, work });
                first_of_run = Some(index);
            }
            let dispatch = nodes.len() - 1;
            nodes[index].after.push(dispatch);
        }
    }
}
