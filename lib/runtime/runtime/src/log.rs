//! Collects tasks as they are issued, checks them against other streams, and times them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow, bail};
use ge_emulator::Intervals;
use ge_model::{Step, Task};
use ge_target::Target;
use ge_tensor::Tensor;

use crate::engine::{Effort, is_by_host};
use crate::timeline::{Job, Order, Span, Timeline};
use crate::{Run, TaskRun};

pub struct Log<'a> {
    timeline: Timeline<'a>,
    check: bool,
    /// Holds the tasks from before the streams last met.
    run: Run,
    open: Phase,
    /// The first trap that timing has found.
    trap: Option<Error>,
}

/// All that was issued since the streams last met.
#[derive(Default)]
struct Phase {
    order: Order,
    tasks: Vec<TaskRun>,
    touched: Vec<Touched>,
    jobs_of_stream: BTreeMap<usize, Vec<usize>>,
}

struct Touched {
    reads: Intervals,
    writes: Intervals,
}

/// Splits steps where the streams meet. A branch or a loop stands alone.
pub fn phases(steps: &[Step]) -> impl Iterator<Item = &[Step]> {
    let is_straight = |step: &Step| !matches!(step, Step::Branch { .. } | Step::While { .. });
    steps.chunk_by(move |a, b| is_straight(a) && is_straight(b))
}

impl<'a> Log<'a> {
    pub fn new(target: &'a Target, sink: bool, check: bool) -> Self {
        Self {
            timeline: Timeline::new(target, sink),
            check,
            run: Run::default(),
            open: Phase::default(),
            trap: None,
        }
    }

    pub fn issued(&self) -> usize {
        self.run.tasks.len() + self.open.tasks.len()
    }

    /// Lets the streams meet, and tells the timeline of one of the [`phases`], which is issued next.
    pub fn announce(&mut self, phase: &[Step]) {
        self.meet(0.0);
        let (mut order, mut jobs) = (Order::default(), Vec::new());
        for step in phase {
            match step {
                Step::Task(task) => {
                    let after = order.issue(task.stream, jobs.len());
                    jobs.push(Job { stream: task.stream, after, by_host: is_by_host(task) });
                }
                Step::Record { stream, event } => order.record(*stream, *event),
                Step::Wait { stream, event } => order.wait(*stream, *event),
                Step::Branch { .. } | Step::While { .. } => {}
            }
        }
        self.timeline.open(&jobs);
    }

    pub fn task(&mut self, task: &Arc<Task>, effort: Effort, results: Vec<Tensor>) -> Result<()> {
        let (phase, Effort { work, reads, writes }) = (&mut self.open, effort);
        if self.check {
            let (job, touched) = (phase.tasks.len(), Touched { reads, writes });
            phase.check_hazards(task, &touched)?;
            phase.order.issue(task.stream, job);
            phase.jobs_of_stream.entry(task.stream).or_default().push(job);
            phase.touched.push(touched);
        }
        phase.tasks.push(TaskRun { results, ..TaskRun::new(task) });
        self.timeline.supply(work);
        Ok(())
    }

    pub fn record(&mut self, stream: usize, event: usize) {
        self.open.order.record(stream, event);
    }

    pub fn wait(&mut self, stream: usize, event: usize) {
        self.open.order.wait(stream, event);
    }

    /// Lets all streams end, and then `pause_us` pass.
    pub fn meet(&mut self, pause_us: f64) {
        for (ran, span) in std::mem::take(&mut self.open).tasks.into_iter().zip(self.timeline.meet(pause_us))
        {
            let Span { start_us, end_us, placed_on, cores, gm_bytes, dram_bytes, cube_macs, trap } = span;
            if let (None, Some(trap)) = (&self.trap, trap) {
                self.trap = Some(anyhow!("task \"{}\": {trap}", ran.task.name));
            }
            // A copy has no code to profile.
            let (cores, placed_on) =
                if ran.task.launch().is_some() { (cores, placed_on) } else { Default::default() };
            self.run.tasks.push(TaskRun {
                start_us,
                end_us,
                cores,
                placed_on,
                gm_bytes,
                dram_bytes,
                cube_macs,
                ..ran
            });
        }
        self.run.time_us = self.timeline.met_us();
    }

    pub fn finish(mut self) -> Result<Run> {
        self.meet(0.0);
        self.trap.map_or(Ok(self.run), Err)
    }
}

impl Phase {
    /// Compares a task with those of other streams that no event puts before it.
    fn check_hazards(&mut self, task: &Task, touched: &Touched) -> Result<()> {
        let clock = self.order.clock(task.stream);
        for (&stream, jobs) in &self.jobs_of_stream {
            for &job in jobs.iter().rev().take_while(|&&job| !clock.has_ended(stream, job)) {
                let earlier = &self.touched[job];
                let pairs = [
                    ("reads", &touched.reads, "writes", &earlier.writes),
                    ("writes", &touched.writes, "reads", &earlier.reads),
                    ("writes", &touched.writes, "also writes", &earlier.writes),
                ];
                for (does, ours, other_does, theirs) in pairs {
                    let Some(shared) = ours.overlap(theirs) else { continue };
                    bail!(
                        "hazard between streams: task \"{}\" on stream {} {does} bytes {shared:#x?}, which task \
                         \"{}\" on stream {stream} {other_does}, and no event orders the two",
                        task.name,
                        task.stream,
                        self.tasks[job].task.name,
                    );
                }
            }
        }
        Ok(())
    }
}
