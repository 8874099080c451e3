//! Launches a task: runs its cores on host threads, and joins what they did in core order.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use ge_target::Target;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::check;
use crate::code::Code;
use crate::core::{Core, Finished, Task, Workspace};
use crate::fault::{Fault, Outcome, trap};
use crate::host::Host;
use crate::memory::Memory;
use crate::run::KernelRun;
use crate::trace::Trace;

/// How long a thread that has run out of cores waits for the others before it may sleep.
const LONGEST_WAKEFUL_WAIT: Duration = Duration::from_millis(5);

/// How a chip is emulated. None of it changes a result or a modelled time.
#[derive(Clone, Debug)]
pub struct Options {
    /// Whether to look for hazards and for reads of unwritten bytes.
    pub check: bool,
    /// The host threads to use. 0 means one for each of the host's cores.
    pub threads: usize,
    /// What launches record, until [`Chip::set_trace`] changes it.
    pub trace: Trace,
    /// Whether to do without the host's SIMD extensions.
    pub portable: bool,
    /// A core is in a runaway loop once its instructions and its Vector and Cube cycles add up to
    /// this, in one task. So is one that does about a 32nd of that work with no new result in global
    /// memory, or whose record of moves and atomic adds takes a 128th as many bytes.
    pub work_limit: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { check: false, threads: 0, trace: Trace::Off, portable: false, work_limit: 1 << 35 }
    }
}

/// The cores of one device.
pub struct Chip {
    target: Target,
    options: Options,
    /// The threads beside the caller's own.
    helpers: Option<ThreadPool>,
    /// One for each thread, since a core keeps nothing between tasks.
    workspaces: Vec<Workspace>,
}

impl Chip {
    /// A chip whose buffers are reserved at the first launch.
    pub fn new(target: &Target, options: Options) -> Self {
        let threads = match options.threads {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            threads => threads,
        };
        // If the host refuses more threads, the caller's does all the work.
        let helpers = match threads.min(target.cores) {
            0 | 1 => None,
            threads => ThreadPoolBuilder::new().num_threads(threads - 1).build().ok(),
        };
        Self { target: target.clone(), options, helpers, workspaces: Vec::new() }
    }

    /// Changes what later launches record.
    pub fn set_trace(&mut self, trace: Trace) {
        self.options.trace = trace;
    }

    /// Runs the kernel `symbol` on `cores` cores. Each is called with its number, and then `arguments`.
    pub fn launch(
        &mut self,
        code: &Code,
        symbol: &str,
        cores: usize,
        arguments: &[u64],
        memory: &mut Memory,
    ) -> Result<KernelRun, Fault> {
        let finished = self.run_cores(code, symbol, cores, arguments, memory);
        finished
            .and_then(|finished| join(finished, memory))
            .map_err(|fault| fault.at(format_args!("kernel {symbol}")))
    }

    fn run_cores(
        &mut self,
        code: &Code,
        symbol: &str,
        cores: usize,
        arguments: &[u64],
        memory: &Memory,
    ) -> Outcome<Vec<Finished>> {
        let Self { target, options, helpers, workspaces } = self;
        let Some(entry) = code.entry(symbol) else { trap!("the code has no such kernel") };
        if cores > target.cores {
            trap!("it asks for {cores} cores, and {} has {}", target.name, target.cores);
        }
        let threads = helpers.as_ref().map_or(1, |pool| pool.current_num_threads() + 1).min(cores.max(1));
        while workspaces.len() < threads {
            match Workspace::new(target, options.check) {
                Ok(workspace) => workspaces.push(workspace),
                Err(error) => trap!("the host has no room for a core's buffers: {error}"),
            }
        }

        let host = if options.portable { Host::PORTABLE } else { Host::detect() };
        let task = Task { target, options, host, code, entry, arguments, memory };
        let next_core = AtomicUsize::new(0);
        let mut results: Vec<_> = (0..threads).map(|_| Vec::new()).collect();
        let working = AtomicUsize::new(threads);
        let mut jobs = workspaces.iter_mut().zip(&mut results).map(|(workspace, results)| {
            || {
                *results = take_cores(&task, &next_core, cores, workspace);
                working.fetch_sub(1, Ordering::Relaxed);
                stay_awake(&working);
            }
        });
        let mut own_job = jobs.next().expect("there is at least one thread");
        match helpers {
            Some(pool) if threads > 1 => pool.in_place_scope(|scope| {
                jobs.for_each(|mut job| scope.spawn(move |_| job()));
                own_job();
                // Lets the helpers leave first, since the scope would sleep until they have.
                std::thread::yield_now();
            }),
            _ => own_job(),
        }
        let mut results: Vec<_> = results.into_iter().flatten().collect();
        results.sort_by_key(|(core, _)| *core);
        results.into_iter().map(|(_, finished)| finished).collect()
    }
}

/// Runs cores until none is left. They are taken in order, so the lowest one that faults always runs.
fn take_cores(
    task: &Task,
    next_core: &AtomicUsize,
    cores: usize,
    workspace: &mut Workspace,
) -> Vec<(usize, Outcome<Finished>)> {
    let mut results = Vec::new();
    loop {
        let core = next_core.fetch_add(1, Ordering::Relaxed);
        if core >= cores {
            return results;
        }
        let finished = Core::new(task, workspace).run(core);
        if finished.is_err() {
            next_core.store(cores, Ordering::Relaxed);
        }
        results.push((core, finished));
    }
}

/// Waits a while for the other threads. Waking a thread can take as long as a small task does, and the
/// next task follows at once.
fn stay_awake(working: &AtomicUsize) {
    let start = Instant::now();
    while working.load(Ordering::Relaxed) > 0 && start.elapsed() < LONGEST_WAKEFUL_WAIT {
        std::thread::yield_now();
    }
}

/// Where the cores meet: checks them against each other, and applies their atomic adds.
fn join(finished: Vec<Finished>, memory: &mut Memory) -> Outcome<KernelRun> {
    let mut run = KernelRun::default();
    let mut touched = Vec::new();
    for core in finished {
        core.sums.apply(memory)?;
        touched.extend(core.touched);
        run.gm_bytes += core.gm_bytes;
        run.cube_macs += core.cube_macs;
        run.moves.push(core.moves);
        run.cores.push(core.run);
    }
    (run.reads, run.writes) = check::join_cores(&touched, memory)?;
    Ok(run)
}
