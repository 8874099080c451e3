//! Collects tasks as they are issued, checks them against other streams, and times them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use ge_emulator::L2;
use ge_model::Task;
use ge_target::Target;
use ge_tensor::Tensor;

use crate::engine::{Effort, Traffic};
use crate::timeline::{self, Job, Order};
use crate::{Run, TaskRun};

pub struct Log {
    chip: timeline::Chip,
    check: bool,
    l2: L2,
    /// Holds the tasks that have been timed.
    run: Run,
    open: Phase,
}

/// All that was issued since the streams last met.
#[derive(Default)]
struct Phase {
    order: Order,
    jobs: Vec<Job>,
    efforts: Vec<Effort>,
    tasks: Vec<TaskRun>,
    jobs_of_stream: BTreeMap<usize, Vec<usize>>,
}

impl Log {
    pub fn new(target: &Target, sink: bool, check: bool) -> Self {
        let chip = timeline::Chip {
            cores: target.cores,
            dram_bytes_per_us: (target.dram_rate * target.clock_mhz) as f64,
            launch_us: target.costs.launch_us,
            dispatch_us: target.costs.dispatch_us,
            sink,
        };
        Self { chip, check, l2: L2::new(target), run: Run::default(), open: Phase::default() }
    }

    pub fn issued(&self) -> usize {
        self.run.tasks.len() + self.open.tasks.len()
    }

    pub fn task(&mut self, task: &Arc<Task>, effort: Effort, results: Vec<Tensor>) -> Result<()> {
        let (phase, stream) = (&mut self.open, task.stream);
        if self.check {
            phase.check_hazards(task, &effort)?;
        }
        let job = phase.jobs.len();
        let after = phase.order.issue(stream, job);
        let Effort { by_host, cores, busy_us, .. } = effort;
        phase.jobs.push(Job { stream, after, by_host, cores, busy_us });
        phase.jobs_of_stream.entry(stream).or_default().push(job);
        phase.efforts.push(effort);
        phase.tasks.push(TaskRun { results, ..TaskRun::new(task) });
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
        let Phase { jobs, efforts, tasks, .. } = std::mem::take(&mut self.open);
        let misses = |job: usize| match &efforts[job].traffic {
            Traffic::None => 0,
            Traffic::Kernel(kernel) => self.l2.replay(kernel),
            Traffic::Uncached(bytes) => *bytes,
        };
        let spans = timeline::time(self.chip, &jobs, self.run.time_us, misses);
        for ((mut task, effort), span) in tasks.into_iter().zip(efforts).zip(spans) {
            (task.start_us, task.end_us, task.dram_bytes) = (span.start_us, span.end_us, span.dram_bytes);
            match effort.traffic {
                Traffic::None => {}
                Traffic::Kernel(kernel) => {
                    (task.gm_bytes, task.cube_macs, task.cores) =
                        (kernel.gm_bytes, kernel.cube_macs, kernel.cores);
                }
                Traffic::Uncached(bytes) => task.gm_bytes = bytes,
            }
            self.run.time_us = self.run.time_us.max(span.end_us);
            self.run.tasks.push(task);
        }
        self.run.time_us += pause_us;
    }

    pub fn finish(mut self) -> Run {
        self.meet(0.0);
        self.run
    }
}

impl Phase {
    /// Compares a task with those of other streams that no event puts before it.
    fn check_hazards(&mut self, task: &Task, effort: &Effort) -> Result<()> {
        let clock = self.order.clock(task.stream);
        for (&stream, jobs) in &self.jobs_of_stream {
            for &job in jobs.iter().rev().take_while(|&&job| !clock.has_ended(stream, job)) {
                let earlier = &self.efforts[job];
                let pairs = [
                    ("reads", &effort.reads, "writes", &earlier.writes),
                    ("writes", &effort.writes, "reads", &earlier.reads),
                    ("writes", &effort.writes, "also writes", &earlier.writes),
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
