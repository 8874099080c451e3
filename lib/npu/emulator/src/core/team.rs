//! The cores that one host thread runs by turns: a group with its counters, or a core alone.
//!
//! Values are thus computed in an order that respects the counters, and that is the same on every host.

use std::collections::VecDeque;

use ge_isa::MAX_COUNT;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Core, Finished, Pause, Workspace};
use crate::PIPES;
use crate::check::{Knowledge, Touched};
use crate::execute::Sums;
use crate::fault::{Fault, Outcome, trap_with};
use crate::roster::partners;
use crate::run::KernelRun;
use crate::task::Task;

/// What a team brings when the cores meet.
pub(crate) struct Share {
    /// With the number of each core.
    pub sums: Vec<(usize, Sums)>,
    pub touched: Touched,
}

/// The sets that no wait has taken yet, by setter, waiter and id. Each carries what its setter knew.
type Counters = FxHashMap<(usize, usize, usize), VecDeque<Knowledge>>;

pub(crate) struct Team<'a> {
    /// By member, until all have ended.
    cores: Vec<Core<'a>>,
    finished: Vec<(usize, Finished)>,
    counters: Counters,
}

impl<'a> Team<'a> {
    pub fn new(
        task: &'a Task<'a>,
        number: usize,
        workspace: impl Fn() -> Outcome<Workspace>,
    ) -> Outcome<Self> {
        let core = |member| Core::new(task, task.roster.core(number, member), workspace()?);
        let cores = (0..task.roster.team_size()).map(core).try_collect()?;
        Ok(Self { cores, finished: Vec::new(), counters: Counters::default() })
    }

    /// Runs until each core has ended or is at a `sync_all`. Once all have ended, it calls `release`.
    pub fn resume(&mut self, release: impl Fn(Workspace)) -> Outcome<Share> {
        let mut touched = Touched::default();
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for member in 0..self.cores.len() {
                while self.may_go_on(member) {
                    self.cores[member].resume(&mut touched)?;
                    has_moved = true;
                }
            }
        }
        if self.cores.iter().any(|core| matches!(core.pause, Some(Pause::Set(_) | Pause::Wait(_)))) {
            return Err(self.stuck());
        }
        let sums = self.cores.iter_mut().map(|core| (core.number, std::mem::take(&mut core.sums))).collect();
        if self.cores.iter().all(Core::has_ended) {
            for core in self.cores.drain(..) {
                self.finished.push((core.number, core.finish(&release)));
            }
        }
        Ok(Share { sums, touched })
    }

    /// Carries out the `cross_set` or `cross_wait` at which a core has paused, if that is possible.
    fn may_go_on(&mut self, member: usize) -> bool {
        let (core, counters) = (&mut self.cores[member], &mut self.counters);
        // More than its queues and a counter hold, so only a counter that must overflow holds a setter for ever.
        let most_ahead = PIPES * core.task.target.costs.queue_depth + MAX_COUNT + 1;
        let count = |key| counters.get(&key).map_or(0, VecDeque::len);
        match core.pause {
            None => return !core.has_ended(),
            Some(Pause::Set(id)) if partners(member).all(|to| count((member, to, id)) < most_ahead) => {
                let known = core.checker.as_ref().map(|checker| checker.tell()).unwrap_or_default();
                partners(member)
                    .for_each(|to| counters.entry((member, to, id)).or_default().push_back(known));
            }
            Some(Pause::Wait(id)) if partners(member).all(|from| count((from, member, id)) > 0) => {
                for from in partners(member) {
                    let known = counters.get_mut(&(from, member, id)).and_then(VecDeque::pop_front);
                    core.checker.iter_mut().zip(known).for_each(|(checker, known)| checker.learn(known));
                }
            }
            Some(_) => return false,
        }
        core.pass();
        true
    }

    /// The cores that are at a `sync_all` or a `mark`.
    pub fn waiting(&self) -> impl Iterator<Item = &Core<'a>> {
        self.cores.iter().filter(|core| !core.has_ended())
    }

    pub fn ended(&self) -> impl Iterator<Item = usize> {
        let early = self.cores.iter().filter(|core| core.has_ended()).map(Core::number);
        early.chain(self.finished.iter().map(|(number, _)| *number))
    }

    pub fn enter(&mut self, task: &'a Task<'a>) {
        self.cores.iter_mut().for_each(|core| core.enter(task));
    }

    /// Steps over the `sync_all` or the `mark` at which all cores stand.
    pub fn pass(&mut self) {
        self.cores.iter_mut().for_each(Core::pass);
    }

    /// With the number of each core.
    pub fn into_finished(self) -> Vec<(usize, Finished)> {
        self.finished
    }

    /// Says what each core of the group waits for.
    #[cold]
    fn stuck(&self) -> Box<Fault> {
        let name = |member: usize| self.cores[member].name();
        for (member, core) in self.cores.iter().enumerate() {
            if let Some(Pause::Set(id)) = core.pause {
                return trap_with(format_args!(
                    "{}, at {}: its cross_set takes counter {id} above {MAX_COUNT}, since no cross_wait subtracts",
                    name(member),
                    core.place()
                ));
            }
        }
        let mut states = self.cores.iter().enumerate().map(|(member, core)| match core.pause {
            Some(Pause::Wait(id)) => {
                let is_missing =
                    |&from: &usize| self.counters.get(&(from, member, id)).is_none_or(VecDeque::is_empty);
                let missing = partners(member).filter(is_missing).map(name).join(" and ");
                format!("{} waits at {} for counter {id} from {missing}", name(member), core.place())
            }
            Some(_) => format!("{} waits at {} for a sync_all", name(member), core.place()),
            None => format!("{} has ended", name(member)),
        });
        trap_with(format_args!(
            "deadlock: {}\n  help: each cross_wait needs a cross_set of the same id, \
             and a Cube core's needs one from each of its Vector cores",
            states.join("; ")
        ))
    }
}

impl KernelRun {
    /// With what its cores leave, now that all have ended.
    pub(crate) fn with_teams(mut self, teams: Vec<Team>) -> Self {
        let cores = teams.into_iter().flat_map(Team::into_finished);
        for (_, core) in cores.sorted_by_key(|(number, _)| *number) {
            self.add_core(core);
        }
        self
    }

    fn add_core(&mut self, core: Finished) {
        for (member, stretch) in self.members.iter_mut().zip(&core.script.stretches) {
            member.gm_bytes += stretch.gm_bytes;
            member.cube_macs += stretch.cube_macs;
        }
        self.gm_bytes += core.gm_bytes;
        self.cube_macs += core.cube_macs;
        self.scripts.push(core.script);
        self.cores.push(core.run);
    }
}
