//! When each task runs: dispatches, launches, the share of the cores and of DRAM.
//!
//! Values are computed before, in issue order. This only needs to know what each task cost.

mod order;
mod simulate;

pub use order::Order;

/// The costs of a chip that lie between its kernels.
#[derive(Clone, Copy)]
pub struct Chip {
    pub cores: usize,
    pub dram_bytes_per_us: f64,
    pub launch_us: f64,
    pub dispatch_us: f64,
    pub sink: bool,
}

#[derive(Clone)]
pub struct Job {
    pub stream: usize,
    /// Earlier jobs that must end first.
    pub after: Vec<usize>,
    /// The host runs it, so it needs no dispatch, and ends a sunk run for whatever waits for it.
    pub by_host: bool,
    pub cores: usize,
    /// Its length if DRAM keeps up.
    pub busy_us: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub start_us: f64,
    pub end_us: f64,
    pub dram_bytes: u64,
}

/// Times `jobs` from `start_us`. `dram_bytes(job)` is called as each job starts.
pub fn time(chip: Chip, jobs: &[Job], start_us: f64, mut dram_bytes: impl FnMut(usize) -> u64) -> Vec<Span> {
    let mut nodes: Vec<_> = jobs
        .iter()
        .map(|job| simulate::Node {
            stream: job.stream,
            after: job.after.clone(),
            delay_us: chip.launch_us,
            cores: job.cores.min(chip.cores),
            busy_us: job.busy_us,
        })
        .collect();
    add_dispatches(chip, jobs, &mut nodes);
    let misses = |node| if node < jobs.len() { dram_bytes(node) } else { 0 };
    let mut spans = simulate::simulate(chip, &nodes, start_us, misses);
    spans.truncate(jobs.len());
    spans
}

/// The host dispatches one run after another. A sunk run goes on until a task needs something
/// that the host does after dispatching the run.
fn add_dispatches(chip: Chip, jobs: &[Job], nodes: &mut Vec<simulate::Node>) {
    let mut first_of_run = None;
    for (index, job) in jobs.iter().enumerate().filter(|(_, job)| !job.by_host) {
        let is_new_host_work = |earlier: &usize| jobs[*earlier].by_host && Some(*earlier) > first_of_run;
        let mut after: Vec<_> = job.after.iter().copied().filter(is_new_host_work).collect();
        if !chip.sink || first_of_run.is_none() || !after.is_empty() {
            after.extend(first_of_run.map(|_| nodes.len() - 1));
            let busy_us = chip.dispatch_us;
            nodes.push(simulate::Node { stream: job.stream, after, delay_us: 0.0, cores: 0, busy_us });
            first_of_run = Some(index);
        }
        let dispatch = nodes.len() - 1;
        nodes[index].after.push(dispatch);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHIP: Chip =
        Chip { cores: 8, dram_bytes_per_us: 100.0, launch_us: 2.0, dispatch_us: 12.0, sink: true };

    fn job(stream: usize, after: &[usize], cores: usize, busy_us: f64) -> Job {
        Job { stream, after: after.to_vec(), by_host: cores == 0, cores, busy_us }
    }

    fn spans(chip: Chip, jobs: &[Job], misses: &[u64]) -> Vec<(f64, f64)> {
        let spans = time(chip, jobs, 0.0, |job| misses.get(job).copied().unwrap_or(0));
        spans.iter().map(|span| (span.start_us, span.end_us)).collect()
    }

    #[test]
    fn a_sunk_run_has_one_dispatch() {
        let jobs = [job(0, &[], 8, 1.0), job(0, &[0], 8, 1.0)];
        assert_eq!(spans(CHIP, &jobs, &[]), [(14.0, 15.0), (17.0, 18.0)]);
        assert_eq!(spans(Chip { sink: false, ..CHIP }, &jobs, &[]), [(14.0, 15.0), (26.0, 27.0)]);
    }

    #[test]
    fn host_work_ends_a_run_only_for_what_needs_it() {
        let jobs = [job(0, &[], 8, 1.0), job(1, &[0], 0, 5.0), job(0, &[0], 8, 1.0), job(0, &[1, 2], 8, 1.0)];
        assert_eq!(spans(CHIP, &jobs, &[]), [(14.0, 15.0), (17.0, 22.0), (17.0, 18.0), (36.0, 37.0)]);
    }

    #[test]
    fn streams_overlap_only_while_there_are_cores() {
        let jobs = [job(0, &[], 4, 10.0), job(1, &[], 4, 5.0), job(2, &[], 4, 1.0)];
        assert_eq!(spans(CHIP, &jobs, &[]), [(14.0, 24.0), (14.0, 19.0), (19.0, 20.0)]);
    }

    #[test]
    fn running_tasks_share_dram() {
        // Both get 50 bytes a µs for 2 µs. The second then has 200 bytes left, and all of DRAM.
        let jobs = [job(0, &[], 1, 1.0), job(1, &[], 1, 1.0)];
        assert_eq!(spans(CHIP, &jobs, &[100, 300]), [(14.0, 16.0), (14.0, 18.0)]);
    }
}
