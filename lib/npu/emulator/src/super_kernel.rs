//! Runs a super kernel: a program that calls many kernels in one launch, with a `mark` before each.
//!
//! The cores are stopped at each mark, though they do not wait for each other there. So values are computed
//! kernel by kernel, and each is checked as if it had been launched alone.

use crate::call::{Call, Names, Operand};
use crate::check;
use crate::chip::{Chip, Stop};
use crate::code::Code;
use crate::core::Team;
use crate::fault::{Fault, Outcome, hazard, trap};
use crate::intervals::Intervals;
use crate::memory::Memory;
use crate::run::{KernelRun, MemberRun};
use crate::task::Task;
use crate::trace::Trace;

/// One of the kernels of a super kernel.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    /// What messages call it.
    pub name: &'a str,
    /// `None` for a copy, which the super kernel's own code makes.
    pub symbol: Option<&'a str>,
    pub operands: &'a [Operand<'a>],
    pub trace: Trace,
}

/// What a super kernel has come to, with the number of a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Starts(usize),
    HasEnded(usize),
}

/// What a member has touched since the last `sync_all`.
struct Unordered {
    member: usize,
    /// Its core, if it has only one. A mark orders the members of one core.
    only_core: Option<usize>,
    reads: Intervals,
    writes: Intervals,
}

impl Chip {
    /// As [`Self::call`], for a super kernel. Its marks count through `members`, and a fault is about the one
    /// that `observe` has last heard of.
    pub fn call_super_kernel(
        &mut self,
        code: &Code,
        call: Call,
        members: &[Member],
        memory: &Memory,
        observe: &mut dyn FnMut(Progress),
    ) -> Result<KernelRun, Fault> {
        let place = |fault: Box<Fault>| fault.at(format_args!("super kernel {}", call.symbol));
        let own = self.task(code, call, memory).map_err(place)?;
        let of_member = |member: &Member<'_>| -> (&_, Trace) {
            (code.source_map(member.symbol.unwrap_or_default()), member.trace)
        };
        let tasks: Vec<_> = members
            .iter()
            .map(|member| {
                let (map, trace) = of_member(member);
                let caller = Some((own.names, code.extent(call.symbol)));
                Task { names: Names { map, operands: member.operands }, caller, trace, ..own.clone() }
            })
            .collect();
        self.run_members(&own, &tasks, members, observe).map_err(place)
    }

    fn run_members<'a>(
        &self,
        own: &'a Task<'a>,
        tasks: &'a [Task<'a>],
        members: &[Member],
        observe: &mut dyn FnMut(Progress),
    ) -> Outcome<KernelRun> {
        let trace = members.iter().map(|member| member.trace).max().unwrap_or_default();
        let mut run = KernelRun { trace, roster: own.roster, ..KernelRun::default() };
        let mut stop = self.start(own)?;
        let (mut current, mut written, mut unordered) = (None, Intervals::default(), Vec::new());
        loop {
            let task = current.map_or(own, |(member, _)| &tasks[member]);
            let (teams, why, reads, writes) = self.meet(task, stop, &mut run)?;
            if let Some((member, only_core)) = current.filter(|_| own.options.check) {
                written.include(writes.clone());
                let latest = Unordered { member, only_core, reads, writes };
                unordered.iter().try_for_each(|earlier| check_apart(earlier, &latest, members))?;
                unordered.push(latest);
            }
            if why != Stop::SyncAll
                && let Some((member, _)) = current
            {
                if own.options.check {
                    check::results_are_whole(members[member].operands, &std::mem::take(&mut written))?;
                }
                observe(Progress::HasEnded(member));
            }
            let mut teams: Vec<Team<'a>> = teams;
            match why {
                Stop::End => return Ok(run.with_teams(teams)),
                Stop::SyncAll => unordered.clear(),
                Stop::Mark { kernel, only_core } => {
                    let Some(next) = tasks.get(kernel) else { trap!("it has no kernel number {kernel}") };
                    observe(Progress::Starts(kernel));
                    if own.options.check {
                        check::forget_stale_bytes(next.names.operands, own.memory);
                    }
                    teams.iter_mut().for_each(|team| team.enter(next));
                    run.members.push(MemberRun { member: kernel, ..MemberRun::default() });
                    current = Some((kernel, only_core));
                }
            }
            stop = self.go_on(teams)?;
        }
    }
}

fn check_apart(earlier: &Unordered, later: &Unordered, members: &[Member]) -> Outcome {
    if earlier.only_core.is_some() && earlier.only_core == later.only_core {
        return Ok(());
    }
    let pairs = [
        ("reads", &later.reads, "writes", &earlier.writes),
        ("writes", &later.writes, "reads", &earlier.reads),
        ("writes", &later.writes, "also writes", &earlier.writes),
    ];
    for (does, ours, other_does, theirs) in pairs {
        if let Some(shared) = ours.overlap(theirs) {
            let other = members[earlier.member].name;
            hazard!(
                "it {does} bytes {shared:#x?}, which {other:?} {other_does}, and no sync_all orders the two"
            );
        }
    }
    Ok(())
}
