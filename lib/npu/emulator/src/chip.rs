//! Launches a task: runs its cores on host threads, and joins what they did wherever they meet.

use std::sync::Mutex;

use ge_target::{CoreKind, Takes, Target};
use itertools::Itertools;

use crate::call::{Call, Names};
use crate::check;
use crate::code::Code;
use crate::core::{Core, Share, Team, Workspace};
use crate::fault::{Fault, Outcome, trap, trap_with};
use crate::host::Host;
use crate::intervals::Intervals;
use crate::l2::L2;
use crate::memory::Memory;
use crate::roster::Roster;
use crate::run::KernelRun;
use crate::task::{Options, Task};
use crate::threads::{POISONED, Threads};
use crate::trace::Trace;

/// Where all cores of a task have stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    SyncAll,
    /// With the core that runs that kernel, if it is a single one.
    Mark {
        kernel: usize,
        only_core: Option<usize>,
    },
    End,
}

type Stopped<'a> = Vec<(Share, Team<'a>)>;

/// The cores of one device.
pub struct Chip {
    target: Target,
    options: Options,
    threads: Threads,
    /// Those that no core holds. A core keeps nothing between tasks, so there is one for each thread,
    /// until a kernel's cores wait for each other.
    workspaces: Mutex<Vec<Workspace>>,
}

impl Chip {
    /// A chip whose buffers are reserved at the first launch.
    pub fn new(target: &Target, options: Options) -> Self {
        let threads = match options.threads {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            threads => threads,
        };
        let threads = Threads::new(threads.min(target.vector_cores()));
        Self { target: target.clone(), options, threads, workspaces: Mutex::default() }
    }

    /// Changes what later launches record.
    pub fn set_trace(&mut self, trace: Trace) {
        self.options.trace = trace;
    }

    /// Runs the kernel `symbol` on `cores` cores. Each is called with its number, and then `arguments`.
    /// The times are those of a task that has the chip to itself, and finds L2 empty. A split chip gives
    /// it Vector cores.
    pub fn launch(
        &mut self,
        code: &Code,
        symbol: &str,
        cores: usize,
        arguments: &[u64],
        memory: &mut Memory,
    ) -> Result<KernelRun, Fault> {
        let call = Call { symbol, cores, takes: Takes::Vector, arguments, operands: &[] };
        self.call_alone(code, call, memory)
    }

    /// As [`Self::launch`], for any call.
    pub fn call_alone(&mut self, code: &Code, call: Call, memory: &mut Memory) -> Result<KernelRun, Fault> {
        let mut run = L2::new(&self.target).time(self.call(code, call, memory)?);
        run.late_trap.take().map_or(Ok(run), |trap| Err(trap.at(format_args!("kernel {}", call.symbol))))
    }

    /// Computes a kernel's values. The run is yet to be timed, by a [`crate::Playback`] or [`L2::time`].
    pub fn call(&mut self, code: &Code, call: Call, memory: &mut Memory) -> Result<KernelRun, Fault> {
        self.run(code, call, memory).map_err(|fault| fault.at(format_args!("kernel {}", call.symbol)))
    }

    fn run(&self, code: &Code, call: Call, memory: &Memory) -> Outcome<KernelRun> {
        let task = self.task(code, call, memory)?;
        if self.options.check {
            check::forget_stale_bytes(call.operands, memory);
        }
        let mut run = KernelRun { trace: task.trace, roster: task.roster, ..KernelRun::default() };
        let mut stopped = self.start(&task)?;
        let run = loop {
            match self.meet(&task, stopped, &mut run)? {
                (teams, Stop::End, ..) => break run.with_teams(teams),
                (teams, Stop::SyncAll, ..) => stopped = self.go_on(teams)?,
                (_, Stop::Mark { .. }, ..) => trap!("only a super kernel has marks"),
            }
        };
        if self.options.check {
            check::results_are_whole(call.operands, &run.writes)?;
        }
        Ok(run)
    }

    pub(crate) fn task<'a>(
        &'a self,
        code: &'a Code,
        call: Call<'a>,
        memory: &'a Memory,
    ) -> Outcome<Task<'a>> {
        let Self { target, options, .. } = self;
        let Call { symbol, cores, takes, arguments, operands } = call;
        let Some(entry) = code.entry(symbol) else { trap!("the code has no such kernel") };
        if cores > target.available(takes) {
            trap!("it asks for {cores} cores, and {} has {}", target.name, target.available(takes));
        }
        let host = if options.portable { Host::PORTABLE } else { Host::detect() };
        let names = Names { map: code.source_map(symbol), operands };
        let roster = Roster::new(target, takes, cores);
        let runs = CoreKind::ALL.map(|kind| {
            code.blanks.iter().map(|blank| blank.runs_on(roster.takes.and(Some(kind)))).collect()
        });
        let (trace, caller) = (options.trace, None);
        Ok(Task { target, options, host, code, entry, arguments, names, caller, trace, memory, roster, runs })
    }

    /// Runs each team until it ends, or reaches a `sync_all` or a `mark`.
    pub(crate) fn start<'a>(&self, task: &'a Task<'a>) -> Outcome<Stopped<'a>> {
        let start = |number| self.resume(Team::new(task, number, || self.workspace())?);
        self.threads.map((0..task.roster.teams).collect(), start)
    }

    /// The same from where they have met.
    pub(crate) fn go_on<'a>(&self, mut teams: Vec<Team<'a>>) -> Outcome<Stopped<'a>> {
        teams.iter_mut().for_each(Team::pass);
        self.threads.map(teams, |team| self.resume(team))
    }

    /// Applies the cores' atomic adds in order, and checks the cores against each other. Also gives what they
    /// have read and written since they last met.
    pub(crate) fn meet<'a>(
        &self,
        task: &Task,
        stopped: Stopped<'a>,
        run: &mut KernelRun,
    ) -> Outcome<(Vec<Team<'a>>, Stop, Intervals, Intervals)> {
        let (shares, teams): (Vec<Share>, Vec<_>) = stopped.into_iter().unzip();
        let stop = stop_of(&teams)?;
        let (mut sums, mut touched) = (Vec::new(), Vec::new());
        for share in shares {
            sums.extend(share.sums);
            touched.push(share.touched);
        }
        sums.sort_by_key(|(core, _)| *core);
        sums.iter().try_for_each(|(_, sums)| sums.apply(task.memory))?;
        let (reads, writes) = check::join_teams(&touched, task)?;
        run.reads.include(reads.clone());
        run.writes.include(writes.clone());
        Ok((teams, stop, reads, writes))
    }

    fn resume<'a>(&self, mut team: Team<'a>) -> Outcome<(Share, Team<'a>)> {
        let share = team.resume(|workspace| self.workspaces.lock().expect(POISONED).push(workspace))?;
        Ok((share, team))
    }

    fn workspace(&self) -> Outcome<Workspace> {
        let spare = self.workspaces.lock().expect(POISONED).pop();
        match spare.map_or_else(|| Workspace::new(&self.target, self.options.check), Ok) {
            Ok(workspace) => Ok(workspace),
            Err(error) => trap!("the host has no room for a core's buffers: {error}"),
        }
    }
}

/// Fails unless all cores have stopped for the same reason.
fn stop_of(teams: &[Team]) -> Outcome<Stop> {
    let waiting = teams.iter().flat_map(Team::waiting).sorted_by_key(|core| core.number()).collect_vec();
    let ended = teams.iter().flat_map(Team::ended).sorted().collect_vec();
    let Some(first) = waiting.first() else { return Ok(Stop::End) };
    if !ended.is_empty() {
        return Err(deadlock(&waiting, &ended));
    }
    let kernel_of = |core: &Core| core.mark().map(|(kernel, _)| kernel);
    if let Some(other) = waiting.iter().find(|core| kernel_of(core) != kernel_of(first)) {
        trap!(
            "core {} is at {} and core {} at {}, but all must pass the same marks and sync_alls",
            first.number(),
            first.place(),
            other.number(),
            other.place()
        );
    }
    let taking_part = waiting.iter().filter(|core| matches!(core.mark(), Some((_, true))));
    let only_core = taking_part.map(|core| core.number()).exactly_one().ok();
    Ok(kernel_of(first).map_or(Stop::SyncAll, |kernel| Stop::Mark { kernel, only_core }))
}

#[cold]
fn deadlock(waiting: &[&Core], ended: &[usize]) -> Box<Fault> {
    let list = |cores: &[usize]| match cores {
        [core] => format!("core {core}"),
        _ => format!("cores {}", cores.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")),
    };
    let waits = waiting.chunk_by(|a, b| a.place() == b.place()).map(|cores| {
        let numbers: Vec<_> = cores.iter().map(|core| core.number()).collect();
        format!("{} at {}", list(&numbers), cores[0].place())
    });
    trap_with(format_args!(
        "deadlock: the sync_all of {} waits for {}, which ended without reaching it\n  \
         help: every core of a task must pass equally many",
        waits.collect::<Vec<_>>().join(" and of "),
        list(ended),
    ))
}
