//! Collects tasks as they are issued, checks them against other streams, and times them.

use std::collections::BTreeMap;

use anyhow::{Error, Result, anyhow, bail};
use ge_emulator::Intervals;
use ge_model::{Step, SuperKernel};
use ge_target::Target;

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
    jobs: Vec<Issued>,
    touched: Vec<Touched>,
    jobs_of_stream: BTreeMap<usize, Vec<usize>>,
}

/// One task, or a super kernel with all the tasks that it has carried out.
pub struct Issued {
    pub name: String,
    pub stream: usize,
    pub tasks: Vec<TaskRun>,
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
        self.run.tasks.len() + self.open.jobs.len()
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
                &Step::SuperKernel(SuperKernel { stream, .. }) => {
                    jobs.push(Job { stream, after: order.issue(stream, jobs.len()), by_host: false });
                }
                Step::Record { stream, event } => order.record(*stream, *event),
                Step::Wait { stream, event } => order.wait(*stream, *event),
                Step::Branch { .. } | Step::While { .. } => {}
            }
        }
        self.timeline.open(&jobs);
    }

    pub fn job(&mut self, issued: Issued, effort: Effort) -> Result<()> {
        let (phase, Effort { work, reads, writes }) = (&mut self.open, effort);
        if self.check {
            let (job, touched) = (phase.jobs.len(), Touched { reads, writes });
            phase.check_hazards(&issued, &touched)?;
            phase.order.issue(issued.stream, job);
            phase.jobs_of_stream.entry(issued.stream).or_default().push(job);
            phase.touched.push(touched);
        }
        phase.jobs.push(issued);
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
        for (job, mut span) in
            std::mem::take(&mut self.open).jobs.into_iter().zip(self.timeline.meet(pause_us))
        {
            if let (None, Some(trap)) = (&self.trap, span.trap.take()) {
                self.trap = Some(anyhow!("task \"{}\": {trap}", job.name));
            }
            let super_kernel = (!span.members.is_empty()).then_some(self.run.super_kernels);
            self.run.super_kernels += usize::from(super_kernel.is_some());
            let spans = if super_kernel.is_some() { span.members } else { vec![span] };
            for (ran, span) in job.tasks.into_iter().zip(spans) {
                let Span { start_us, end_us, placed_on, cores, gm_bytes, dram_bytes, cube_macs, .. } = span;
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
                    super_kernel,
                    ..ran
                });
            }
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
    fn check_hazards(&mut self, task: &Issued, touched: &Touched) -> Result<()> {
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
                        self.jobs[job].name,
                    );
                }
            }
        }
        Ok(())
    }
}
